"""Bondgate's Python library. `connect` opens a `Gate` as one participant of a home."""

from bondgate import testing
from bondgate.blocking import SyncGate, connect_sync
from bondgate.calls.actions import ActionCheck, PendingAction
from bondgate.calls.amendments import Amendment
from bondgate.calls.collections import AnsweredDocument, Answers, SkippedDocument
from bondgate.calls.exposure import ExposedAction, ExposedRead, Exposure
from bondgate.calls.health import Disk, HealthReport
from bondgate.calls.impact import Impact
from bondgate.calls.operator import Changes, Review, ReviewItem
from bondgate.calls.org_export import GoalRecords, OrgExport
from bondgate.calls.recall import Confirmation, FoundItem
from bondgate.calls.sync_plan import SkippedFile, SyncedDocument, SyncReport
from bondgate.calls.trail_integrity import ArchiveReport, TrailReport
from bondgate.calls.trust import TrustStatus, WaitingChange
from bondgate.delegatic.kernel import Kernel
from bondgate.delegatic.policy_stores import MemoryStore, PolicyStore, PostgresStore, SqliteStore
from bondgate.delegatic.traces import ReplayResult, replay
from bondgate.gate import Gate, connect
from bondgate.home.collections import Collection
from bondgate.text.changes import ItemChanges
from bondgate.text.similarity import EarlierItem
from bondgate_contracts.actions.approvals import Grant
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock, Binding, verify_binding
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.audit.evidence import EvidenceFile
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.audit.status import BondStatus, ItemStatus, State
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.documents import Document
from bondgate_contracts.bonds.items import Finding, StateItem, Verdict
from bondgate_contracts.bonds.items import ShortItem as Item
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.bonds.queries import Context, Hit, LiveBond, PendingBond, ReviewProgress, StandingApproval
from bondgate_contracts.bonds.review_queries import QueueEntry, ReviewRecord
from bondgate_contracts.identity.trust import Right
from bondgate_contracts.orgs.policy import EffectivePolicy, OrgPolicy
from bondgate_contracts.orgs.queries import OrgEffect, OrgOutcome
from bondgate_contracts.orgs.records import Attachment, Org, OrgSummary

__all__ = [
    "Action",
    "ActionCheck",
    "ActionPolicy",
    "Amendment",
    "AnsweredDocument",
    "Answers",
    "ArchiveReport",
    "Attachment",
    "AuthorizationBlock",
    "Binding",
    "BondStatus",
    "BondgateError",
    "Changes",
    "Collection",
    "Confirmation",
    "Context",
    "Disk",
    "Document",
    "EarlierItem",
    "Edge",
    "EffectivePolicy",
    "EvidenceFile",
    "ExposedAction",
    "ExposedRead",
    "Exposure",
    "Finding",
    "FoundItem",
    "Gate",
    "GoalRecords",
    "Grant",
    "HealthReport",
    "Hit",
    "Impact",
    "Item",
    "ItemChanges",
    "ItemStatus",
    "Kernel",
    "LiveBond",
    "MemoryStore",
    "Org",
    "OrgEffect",
    "OrgExport",
    "OrgOutcome",
    "OrgPolicy",
    "OrgSummary",
    "PendingAction",
    "PendingBond",
    "PolicyStore",
    "PostgresStore",
    "QueueEntry",
    "Reason",
    "Refused",
    "ReplayResult",
    "Review",
    "ReviewItem",
    "ReviewProgress",
    "ReviewRecord",
    "Right",
    "SkippedDocument",
    "SkippedFile",
    "SqliteStore",
    "StandingApproval",
    "State",
    "StateItem",
    "SyncGate",
    "SyncReport",
    "SyncedDocument",
    "TrailRecord",
    "TrailReport",
    "TrustStatus",
    "Unavailable",
    "Verdict",
    "WaitingChange",
    "connect",
    "connect_sync",
    "replay",
    "testing",
    "verify_binding",
]
