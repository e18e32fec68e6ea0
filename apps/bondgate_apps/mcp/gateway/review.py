"""Put a result's text through review: propose it as a bond, wait for the operators, and read what they approved."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Final

import msgspec

from bondgate.bus.retry import RETRY_SECONDS, Deadline
from bondgate.calls.item_ids import with_private_ids
from bondgate.calls.status import get_status
from bondgate.gate import Gate
from bondgate.text.documents import Defaults
from bondgate_apps.mcp.gateway.result_text import split_into_items
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.items import Item, StateItem
from bondgate_contracts.bonds.policy import Policy, require_readable
from bondgate_contracts.bonds.queries import Context, ModelSession
from bondgate_contracts.identity.trust import Role

OnWait = Callable[[str], Awaitable[None]]
PROGRESS_SECONDS: Final = 2
PURPOSE: Final = "tool-results"
# How long the workers get, even when there is no time to wait for an operator. A standing approval needs no more.
_WORKERS_SECONDS: Final = 10
_REMEMBERED_MAX: Final = 1_000


class Reviews:
    """The reviewed results of one model session. A call that is repeated with the same result gets the same bond."""

    def __init__(self, gate: Gate, proposer: Gate, session: ModelSession) -> None:
        self._gate, self._proposer, self._session = gate, proposer, session
        self._bonds: dict[str, str] = {}

    def policy(self) -> Policy:
        """Choose among the policies whose bonds reach this gateway: by purpose, else the only one, else `starter`."""
        home = self._gate.home
        audience = home.participant(str(home.participant(self._gate.name).receiver)).audience
        policies = {name: each for name, each in home.policies().items() if each.audience == audience}
        for_results = [each for each in policies.values() if each.purpose == PURPOSE]
        if len(choices := for_results or list(policies.values())) == 1:
            return choices[0]
        if "starter" in policies:
            return policies["starter"]
        advice = f"tell the user to add a policy with the audience {audience} and the purpose {PURPOSE}"
        raise Refused(Reason.INVALID_POLICY, f"no one policy is for reviewing results; {advice}")

    async def approved(self, texts: Sequence[str], note: str, seconds: float, on_wait: OnWait) -> tuple[list[str], int]:
        """Return the texts of the approved items, and how many items were submitted."""
        policy, deadline = self.policy(), Deadline(seconds)
        items = await self._items_of(texts, policy)
        key = digest([policy.policy_id, items, note])
        bond = self._bonds.get(key) or await self._submit(items, policy, note, digest(self._session))
        if not (context := await self._read_when_live(self._remember(key, bond), deadline, on_wait)):
            bond = await self._submit(items, policy, note, None)
            context = await self._read_when_live(self._remember(key, bond), deadline, on_wait)
        if not context:
            raise Refused(Reason.EXPIRED, f"the bond {bond} ended before it could be read")
        return [item.text for item in context.items], len(items)

    async def _items_of(self, texts: Sequence[str], policy: Policy) -> list[Item]:
        """An item's id depends only on its text, so that a standing approval covers it in a later result."""
        rules = policy.context
        defaults = Defaults.of(policy, None if "fact" in rules.kinds else next(iter(rules.kinds), None))
        passages = await asyncio.to_thread(split_into_items, texts, rules.max_items, rules.max_item_chars)
        items = [msgspec.convert(defaults.complete(text), Item) for text in passages]
        require_readable([*map(StateItem.of, items)], policy)
        return await with_private_ids(self._proposer, items, defaults.derived_ids, policy.policy_id)

    async def _submit(self, items: Sequence[Item], policy: Policy, note: str, idempotency_key: str | None) -> str:
        return await self._proposer.submit(
            items,
            policy_id=policy.policy_id,
            note=note,
            idempotency_key=idempotency_key,
            session=self._session.id,
            agent=self._session.agent,
        )

    def _remember(self, key: str, bond: str) -> str:
        """Submitting again would give the same bond too, but would add all that was read since to its sources."""
        self._bonds[key] = bond
        if len(self._bonds) > _REMEMBERED_MAX:
            del self._bonds[next(iter(self._bonds))]
        return bond

    async def _read_when_live(self, bond: str, deadline: Deadline, on_wait: OnWait) -> Context | None:
        """Return None if the bond has run out of time or is retired, so that another must take its place."""
        for_workers = Deadline(_WORKERS_SECONDS)
        while True:
            status = await self._status(bond, min(deadline.left, PROGRESS_SECONDS) or RETRY_SECONDS)
            if status and status.amended_by:
                bond = status.amended_by
                continue
            if status and (status.state in (State.EXPIRED, State.RETIRED) or status.code is Reason.REVIEW_EXPIRED):
                return None
            if status and status.is_settled and status.state is not State.LIVE:
                raise _not_released(status)
            if (status is None or status.is_settled) and (context := await self._read(bond)):
                return context
            if not deadline.left and (not for_workers.left or (status and status.waiting_on == Role.OPERATOR)):
                raise _pending(bond)
            await on_wait(f"Waiting for an operator to review the result: bondgate show {bond}")
            if status is None or status.is_settled:
                await asyncio.sleep(1)

    async def _status(self, bond: str, seconds: float) -> BondStatus | None:
        """The auditor gates nothing: without its answer, the receiver is asked for the bond anyway."""
        with suppress(BondgateError):
            return await get_status(self._proposer, bond, seconds)
        return None

    async def _read(self, bond: str) -> Context | None:
        """Read as this model session, so that a recall of the bond taints it. None if the receiver lacks it so far."""
        try:
            return await self._gate.read(bond, agent=self._session.agent, session=self._session.id)
        except BondgateError as error:
            if not isinstance(error, Unavailable) and error.reason is not Reason.UNKNOWN_BOND:
                raise
        return None


def _not_released(status: BondStatus) -> Refused:
    code = Reason.APPROVAL_REJECTED if status.state is State.REJECTED else status.code or Reason.POLICY_REJECTED
    return Refused(code, f"the bond {status.bond_id} is {status.state}{f': {status.reason}' if status.reason else ''}")


def _pending(bond: str) -> Refused:
    advice = "tell the user, and once it is approved get it with context_read. Repeating the call runs it again"
    return Refused(Reason.REVIEW_PENDING, f"it waits for review as the bond {bond}; {advice}")
