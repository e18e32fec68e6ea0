"""Say in a few words what will become, or has become, of an item."""

from typing import Final, Literal, NamedTuple

from bondgate_contracts.audit.status import BondStatus, ItemStatus, State
from bondgate_contracts.base.errors import Reason


class Outcome(NamedTuple):
    label: str
    tone: Literal["good", "info", "warn", "bad", "plain"]


_OF_KEPT_ITEM: Final = {
    State.LIVE: Outcome("released", "good"),
    State.RELEASING: Outcome("being released", "info"),
    State.EXPIRED: Outcome("no longer served", "plain"),
    State.RETIRED: Outcome("retired", "plain"),
    State.REVOKED: Outcome("revoked", "bad"),
}
_NEVER_RELEASED: Final = Outcome("never released", "bad")


def expected_outcome(*, is_checked: bool, is_dropped: bool, is_flagged: bool) -> Outcome:
    if is_dropped:
        return Outcome("policy drops it", "bad")
    if not is_checked:
        return Outcome("not checked", "warn")
    return Outcome("flagged for you", "warn") if is_flagged else Outcome("policy allows it", "good")


def final_outcome(item: ItemStatus | None, bond: BondStatus | None) -> Outcome:
    """This goes by the trail. What the policy says of the item today does not tell what happened to it."""
    if item is None or bond is None or bond.state is State.PENDING:
        return Outcome("outcome not known", "warn")
    if bond.state is State.REJECTED:
        return Outcome("rejected", "bad")
    if bond.state is State.AMENDED:
        return Outcome("replaced, never released", "plain")
    if item.reasons:
        return Outcome("declined" if item.reasons == ["not_reviewed"] else "dropped", "bad")
    if item.kept is None:
        return Outcome("not yet released", "info") if bond.state is State.RELEASING else _NEVER_RELEASED
    return _OF_KEPT_ITEM.get(bond.state, _NEVER_RELEASED)


def describe_ending(bond: BondStatus, rejected_by: str | None = None) -> str:
    why = f": {bond.reason.rstrip('.')}." if bond.reason else "."
    if bond.code is Reason.REVIEW_EXPIRED and all(item.kept is None for item in bond.items):
        return "Its time for review ran out, so nothing was released. It can be submitted again."
    if rejected_by:
        return f"This bond was rejected by {rejected_by}{why}"
    if bond.state is State.AMENDED:
        return "This bond was amended, and can never be released. A new bond has taken its place."
    if bond.state in (State.LIVE, State.RELEASING, State.PENDING):
        return "The review is over. Each item says whether it was released."
    return f"This bond {'has expired' if bond.state is State.EXPIRED else f'was {bond.state}'}{why}"
