"""What a service does: propose items."""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

from bondgate.client import Client
from bondgate_contracts.candidate import propose
from bondgate_contracts.encoding import validated
from bondgate_contracts.errors import Reason, Refused, Unavailable
from bondgate_contracts.events import Event, Submitted
from bondgate_contracts.items import Item
from bondgate_contracts.limits import NOTE_CHARS_MAX
from bondgate_contracts.policy import require_acceptable
from bondgate_contracts.trust import Role


class ServiceCalls(Client):
    async def submit(
        self,
        items: Sequence[Item],
        *,
        policy_id: str | None = None,
        note: str = "",
        idempotency_key: str | None = None,
    ) -> str:
        """Returns the bond id once the bus has the candidate. The same key and content give the same bond."""
        self._require_role(Role.SERVICE)
        policy = self.home.policy(policy_id)
        checked = validated(list(items), list[Item], Reason.INVALID_CANDIDATE)
        if not checked:
            raise Refused(Reason.INVALID_CANDIDATE, "there are no items to submit")
        if len(validated(note, str)) > NOTE_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"the note is over {NOTE_CHARS_MAX:,} characters")
        require_acceptable(checked, policy)
        key = validated(idempotency_key or secrets.token_hex(16), str)
        candidate = propose(self._identity, policy.policy_id, checked, note, key)
        await self._bus.send(candidate)
        bond_id = candidate.about
        with suppress(Unavailable):  # The auditor gates nothing, and hears of the bond from the reviewer too.
            await self._bus.send(Event(self.name, bond_id, 1, int(time.time()), bond_id, Submitted(candidate.manifest)))
        return bond_id
