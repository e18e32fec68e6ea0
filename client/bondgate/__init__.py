"""Bondgate's Python library. `connect` opens a `Gate` as one participant of a home."""

from bondgate.calls.actions import PendingAction
from bondgate.calls.audit import TrailReport
from bondgate.calls.exposure import ExposedAction, ExposedRead, Exposure
from bondgate.calls.operator import Review, ReviewItem
from bondgate.calls.recall import Confirmation, FoundItem
from bondgate.delegatic.kernel import Kernel
from bondgate.delegatic.policy_stores import MemoryStore, PolicyStore, SqliteStore
from bondgate.delegatic.traces import ReplayResult, replay
from bondgate.gate import Gate, connect
from bondgate.text.similarity import EarlierItem
from bondgate_contracts.actions.approvals import Grant
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock, Binding, verify_binding
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.audit.evidence import EvidenceFile
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.audit.status import BondStatus, ItemStatus, State
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.items import Finding, Item, StateItem, Verdict
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.bonds.queries import Context, LiveBond, PendingBond, ReviewProgress, StandingApproval
from bondgate_contracts.bonds.review_queries import QueueEntry, ReviewRecord
from bondgate_contracts.identity.trust import Right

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
    "Edge",
    "EvidenceFile",
    "ExposedAction",
    "ExposedRead",
    "Exposure",
    "Finding",
    "FoundItem",
    "Gate",
    "Grant",
    "Item",
    "ItemStatus",
    "Kernel",
    "LiveBond",
    "MemoryStore",
    "PendingAction",
    "PendingBond",
    "PolicyStore",
    "QueueEntry",
    "Reason",
    "Refused",
    "ReplayResult",
    "Review",
    "ReviewItem",
    "ReviewProgress",
    "ReviewRecord",
    "Right",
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
