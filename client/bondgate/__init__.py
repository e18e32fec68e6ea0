"""Bondgate's Python library. `connect` opens a `Gate` as one participant of a home."""

from bondgate.gate import Gate, connect
from bondgate.operator import Review, ReviewItem
from bondgate.recall import Confirmation
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.items import Finding, Item, StateItem, Verdict
from bondgate_contracts.queries import Context, LiveBond, PendingBond, ReviewProgress
from bondgate_contracts.status import BondStatus, ItemStatus, State

__all__ = [
    "BondStatus",
    "BondgateError",
    "Confirmation",
    "Context",
    "Finding",
    "Gate",
    "Item",
    "ItemStatus",
    "LiveBond",
    "PendingBond",
    "Reason",
    "Refused",
    "Review",
    "ReviewItem",
    "ReviewProgress",
    "State",
    "StateItem",
    "Unavailable",
    "Verdict",
    "connect",
]
