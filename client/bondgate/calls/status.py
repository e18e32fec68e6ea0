"""Calls that show where a bond is and what the policy says of items, for operators and the bond's service."""

from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from bondgate.bus.retry import Deadline, is_unavailable, poll, retry, with_fallback
from bondgate.calls.caller import Caller, bond_prefix, versioned_rows
from bondgate.calls.items import Items, whole_items
from bondgate.calls.trail import followed_trail, trail_records
from bondgate_contracts.audit.queries import GetStatus, ListStatuses, TrailRecord
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import BondgateError, Reason, Unavailable
from bondgate_contracts.base.limits import LONG_POLL_SECONDS_MAX, PAGE_SIZE
from bondgate_contracts.bonds.comments import GetComments
from bondgate_contracts.bonds.documents import GetTitles
from bondgate_contracts.bonds.editions import TITLE_ID
from bondgate_contracts.bonds.items import Item, Verdict
from bondgate_contracts.bonds.policy import Policy, denied_detectors
from bondgate_contracts.bonds.queries import Preview
from bondgate_contracts.bonds.recall import CheckRecalled, CheckRecalledTexts
from bondgate_contracts.bonds.text_match import fingerprint
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import PROTOCOL_VERSION
from bondgate_contracts.wire.requests import ANSWER_SECONDS

PREVIEW_SECONDS: Final = 3
_CHECKED_CHARS_PER_SECOND: Final = 250_000
# The model for names must be loaded, and then reads several times this fast.
_NAMES_SECONDS_MIN: Final = 20
_NAMES_SECONDS_MAX: Final = 120
_NAMES_CHARS_PER_SECOND: Final = 1000
_RECALLED_SECONDS: Final = 2


class NotSettled(Unavailable):
    """The deadline passed while the bond was still pending or releasing."""

    def __init__(self, status: BondStatus) -> None:
        awaited = status.waiting_on or Role.AUDITOR
        super().__init__(awaited, f"the bond is still {status.state}, waiting on {awaited}", Reason.TIMEOUT)
        self.status = status


def with_recalls(verdicts: Sequence[Verdict], recalled: Container[int]) -> list[Verdict]:
    return [
        replace(verdict, reasons=sorted({*verdict.reasons, "recalled"})) if position in recalled else verdict
        for position, verdict in enumerate(verdicts)
    ]


class StatusCalls(Caller):
    async def preview(self, items: Items, *, policy_id: str | None = None) -> list[Verdict]:
        """Return what the policy would say of each item if all were approved. This submits nothing."""
        whole = await whole_items(self, items, self.home.policy(policy_id), reason=Reason.INVALID_INPUT)
        return await preview_items(self, whole, policy_id)

    async def status(self, bond: str) -> BondStatus:
        return await self._with_text(await get_status(self, bond))

    async def wait(self, bond: str, timeout: float = 60, *, follow: bool = False) -> BondStatus:
        """Return the status once it is neither pending nor releasing. Raise `Unavailable` at the deadline.

        With `follow`, wait for the amendment of a bond that operators amend.
        """
        try:
            return await self._with_text(await wait_until_settled(self, bond, timeout, follow=follow))
        except NotSettled as late:
            raise NotSettled(await self._with_text(late.status)) from None

    async def statuses(self, state: State | None = None, *, skip_renewed: bool = False) -> list[BondStatus]:
        """Oldest first. A service gets its own bonds only. `skip_renewed` gives an edition as its newest renewal."""

        def page(after: int, version: int | UnsetType) -> ListStatuses:
            return ListStatuses(state, after, version, True if skip_renewed and version else UNSET)

        return await self._with_titles(await versioned_rows(self, Role.AUDITOR, page))

    async def audit_log(self, bond: str | None = None, *, after: int = 0) -> list[TrailRecord]:
        """Return the records with an index greater than `after`, of one bond or of all."""
        return [record async for record in trail_records(self, bond, after)]

    def follow_audit_log(
        self, bond: str | None = None, *, after: int = 0, on_outage: Callable[[Unavailable], None] | None = None
    ) -> AsyncIterator[TrailRecord]:
        """Yield what `audit_log` returns, and then each new record, for ever. It waits out an outage."""
        return followed_trail(self, bond, after, on_outage)

    async def _with_text(self, status: BondStatus) -> BondStatus:
        """Add the title and the comments, which the trail does not hold."""
        return (await self._with_titles([await with_comments(self, status)]))[0]

    async def _with_titles(self, statuses: list[BondStatus]) -> list[BondStatus]:
        """Titles are text, so only the reviewer has them. A status is worth having even while it is away."""
        editions, titles = list(dict.fromkeys(each.edition for each in statuses if each.edition)), dict[str, str]()
        with suppress(Unavailable):
            for start in range(0, len(editions), PAGE_SIZE):
                titles |= await self._ask(
                    Role.REVIEWER, GetTitles(editions[start : start + PAGE_SIZE]), PREVIEW_SECONDS
                )
        return [replace(each, title=titles.get(each.edition)) if each.edition else each for each in statuses]


async def get_status(caller: Caller, bond: str, wait: float = 0) -> BondStatus:
    ask, prefix = partial(caller._ask, Role.AUDITOR, timeout=wait + ANSWER_SECONDS), bond_prefix(bond)
    return await with_fallback(ask(GetStatus(prefix, wait, PROTOCOL_VERSION)), lambda: ask(GetStatus(prefix, wait)))


async def with_comments(caller: Caller, status: BondStatus) -> BondStatus:
    """A status is worth having even while the reviewer is away."""
    if status.has_comments:
        with suppress(Unavailable):
            comments = await caller._ask(Role.REVIEWER, GetComments(status.bond_id), PREVIEW_SECONDS)
            return replace(status, items=[replace(each, comment=comments.get(each.id)) for each in status.items])
    return status


async def wait_until_settled(caller: Caller, bond: str, timeout: float, *, follow: bool = False) -> BondStatus:
    deadline = Deadline(timeout)

    async def long_poll() -> BondStatus:
        return await get_status(caller, bond, min(deadline.left, LONG_POLL_SECONDS_MAX))

    status = await poll(
        lambda: retry(long_poll, deadline.pauses(), is_unavailable), deadline.pauses(0), lambda now: now.is_settled
    )
    if not status.is_settled:
        raise NotSettled(status)
    if follow and status.amended_by:
        return await wait_until_settled(caller, status.amended_by, deadline.left, follow=True)
    return status


async def preview_items(caller: Caller, items: Sequence[Item], policy_id: str | None) -> list[Verdict]:
    policy = caller.home.policy(policy_id)
    query = validated(Preview(policy.policy_id, list(items)), Preview)
    verdicts = await caller._ask(Role.POLICY_FILTER, query, _preview_seconds(items, policy))
    return with_recalls(verdicts, await _recalled_among(caller, items))


def _preview_seconds(items: Sequence[Item], policy: Policy) -> float:
    if not policy.marks_names:
        return PREVIEW_SECONDS + _seconds_to_check(items)
    return min(_NAMES_SECONDS_MIN + sum(len(item.text) for item in items) / _NAMES_CHARS_PER_SECOND, _NAMES_SECONDS_MAX)


def _seconds_to_check(items: Sequence[Item]) -> int:
    """The time that a worker gets for a lot of text, on top of its usual timeout."""
    return sum(len(item.text) for item in items) // _CHECKED_CHARS_PER_SECOND


async def _recalled_among(caller: Caller, items: Sequence[Item]) -> list[int]:
    """Ask the reviewer which items are recalled. A preview goes on if the reviewer is away, but not if it is busy."""
    ask = partial(caller._ask, Role.REVIEWER, timeout=_RECALLED_SECONDS + _seconds_to_check(items))
    texts = [item.text for item in items]
    try:
        return await with_fallback(
            ask(CheckRecalledTexts(texts)), lambda: ask(CheckRecalled([*map(fingerprint, texts)]))
        )
    except BondgateError as error:
        if error.reason is Reason.RATE_LIMITED:
            raise
        return []


async def preview_title(caller: Caller, title: str, policy: Policy) -> Verdict:
    """Run the detectors on a title. Its `reasons` are those for which the whole bond would be refused."""
    as_item = Item(TITLE_ID, "fact", policy.context.topics[0], policy.required_labels, title)
    (verdict,) = await preview_items(caller, [as_item], policy.policy_id)
    recalled = ["recalled"] if "recalled" in verdict.reasons else []
    return replace(verdict, reasons=[*denied_detectors(verdict.findings, policy), *recalled])
