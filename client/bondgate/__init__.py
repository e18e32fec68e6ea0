"""Bondgate's Python library. `connect` opens a `Gate` as one participant of a home."""

from bondgate.acting import PendingAction
from bondgate.auditing import ExposedAction, ExposedRead, Exposure, TrailReport
from bondgate.gate import Gate, connect
from bondgate.kernel import Kernel
from bondgate.likeness import EarlierItem
from bondgate.operator import Review, ReviewItem
from bondgate.policy_stores import MemoryStore, PolicyStore, SqliteStore
from bondgate.recall import Confirmation, FoundItem
from bondgate.traces import ReplayResult, replay
from bondgate_contracts.actions import ActionPolicy
from bondgate_contracts.blocks import Action, AuthorizationBlock, Binding, verify_binding
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.evidence import EvidenceFile
from bondgate_contracts.items import Finding, Item, StateItem, Verdict
from bondgate_contracts.queries import Context, LiveBond, PendingBond, ReviewProgress, StandingApproval, TrailRecord
from bondgate_contracts.status import BondStatus, ItemStatus, State

__all__ = [
    "Action",
    "ActionPolicy",
    "AuthorizationBlock",
    "Binding",
    "BondStatus",
    "BondgateError",
    "Confirmation",
    "Context",
    "EarlierItem",
    "EvidenceFile",
    "ExposedAction",
    "ExposedRead",
    "Exposure",
    "Finding",
    "FoundItem",
    "Gate",
    "Item",
    "ItemStatus",
    "Kernel",
    "LiveBond",
    "MemoryStore",
    "PendingAction",
    "PendingBond",
    "PolicyStore",
    "Reason",
    "Refused",
    "ReplayResult",
    "Review",
    "ReviewItem",
    "ReviewProgress",
    "SqliteStore",
    "StandingApproval",
    "State",
    "StateItem",
    "TrailRecord",
    "TrailReport",
    "Unavailable",
    "Verdict",
    "connect",
    "replay",
    "verify_binding",
]
