"""Search, filter and sort a list of bonds."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from bondgate import BondStatus, State
from bondgate_apps.shared.bond_states import BOND_STATES
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.text_match import normalize

Order = Callable[[list[BondStatus]], list[BondStatus]]

# Each takes a list with the newest first, and keeps that order among equals.
ORDERS: Final[dict[str, tuple[str, Order]]] = {
    "newest": ("Newest first", list),
    "oldest": ("Oldest first", lambda bonds: bonds[::-1]),
    "title": ("By title", lambda bonds: sorted(bonds, key=lambda each: (not each.title, normalize(each.title or "")))),
    "state": ("By state", lambda bonds: sorted(bonds, key=lambda each: each.state)),
    "service": ("By proposer", lambda bonds: sorted(bonds, key=lambda each: each.service)),
    "policy": ("By policy", lambda bonds: sorted(bonds, key=lambda each: each.policy_id)),
    "size": ("Most items first", lambda bonds: sorted(bonds, key=lambda each: -len(each.items))),
}


@dataclass(frozen=True)
class BondFilter:
    """An empty `search`, `service` or `policy` matches every bond."""

    search: str
    state: State | None
    service: str
    policy: str
    order: str

    @classmethod
    def of(cls, query: Mapping[str, str], search: str) -> "BondFilter":
        state, order = query.get("state", ""), query.get("order") or "newest"
        if (state and state not in BOND_STATES) or order not in ORDERS:
            raise Refused(Reason.INVALID_INPUT, "there is no such list of bonds")
        return cls(search, BOND_STATES.get(state), query.get("service", ""), query.get("policy", ""), order)

    def apply(self, oldest_first: Sequence[BondStatus], holding_text: Container[str]) -> list[BondStatus]:
        """`holding_text` has the ids of the bonds with an item that matches the search."""
        wanted = normalize(self.search)
        matching = [
            each
            for each in reversed(oldest_first)
            if self.state in (None, each.state)
            and self.service in ("", each.service)
            and self.policy in ("", each.policy_id)
            and (each.bond_id in holding_text or _is_named(each, wanted))
        ]
        return ORDERS[self.order][1](matching)


def _is_named(bond: BondStatus, wanted: str) -> bool:
    names = (bond.title or "", bond.service, bond.policy_id)
    return bond.bond_id.startswith(wanted) or any(wanted in normalize(each) for each in names)
