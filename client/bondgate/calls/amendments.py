"""An operator's call that blacks out or edits the items of a pending bond."""

import secrets
from collections.abc import Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from bondgate.calls.answers import fetch
from bondgate.calls.caller import Caller
from bondgate.text.redaction import Span, new_texts, with_texts
from bondgate_contracts.base.encoding import Record, validated
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.bonds.amendments import Amend, draft_amendment
from bondgate_contracts.bonds.policy import require_acceptable
from bondgate_contracts.bonds.queries import AwaitRevocation
from bondgate_contracts.identity.trust import Role


class Amendment(Record, frozen=True):
    bond_id: str
    amends: str


class AmendmentCalls(Caller):
    async def amend(
        self, bond: str, *, redact: Mapping[str, Iterable[Span]] | None = None, edit: Mapping[str, str] | None = None
    ) -> Amendment:
        """Replace a pending bond with a new one, signed by this operator, which needs a review of its own.

        `redact` has the (start, end) ranges to black out, and `edit` whole new texts, each by item id.
        """
        self._require_role(Role.OPERATOR)
        fetched = await fetch(self, bond)
        original, policy = fetched.held.candidate, self.home.policy(fetched.manifest.policy_id)
        ranges = validated({key: list(each) for key, each in (redact or {}).items()}, dict[str, list[Span]])
        texts = new_texts(original.items, ranges, validated(dict(edit or {}), dict[str, str]))
        items = with_texts(original.items, texts, policy)
        require_acceptable(items, policy)
        manifest, unsigned = draft_amendment(original, items, self.name, partial(secrets.token_hex, 16))
        candidate = replace(unsigned, manifest=await self._sign(manifest))
        await self._ask(Role.REVIEWER, Amend(candidate))
        try:
            await self._ask(Role.REVOCATION, AwaitRevocation([], [original.about]))
        except Unavailable as error:
            advice = f"it is amended, as {candidate.about}, but the veto of the original is unconfirmed: {error}"
            raise Unavailable(error.waiting_on, advice, error.reason) from None
        return Amendment(candidate.about, original.about)
