"""Reason codes and exceptions, grouped by whether the caller should retry. Messages never contain item text."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Why something was refused or is unavailable. The values are the public error codes."""

    # A candidate or its review
    INVALID_CANDIDATE = auto()
    TOO_LARGE = auto()
    TOO_MANY_ITEMS = auto()
    DUPLICATE_IDS = auto()
    UNKNOWN_POLICY = auto()
    INVALID_REVIEW = auto()
    ALREADY_DECIDED = auto()
    NOTHING_KEPT = auto()
    REVIEW_EXPIRED = auto()
    NOT_PERMITTED = auto()
    TEXT_ERASED = auto()
    STANDING_TOO_LONG = auto()
    NOT_COVERED = auto()
    REVIEW_CHANGED = auto()

    # A delivery
    INVALID_ENVELOPE = auto()
    BAD_SIGNATURE = auto()
    NOT_YET_VALID = auto()
    EXPIRED = auto()
    LEASE_TOO_LONG = auto()
    AUDIENCE_MISMATCH = auto()
    PURPOSE_MISMATCH = auto()
    POLICY_MISMATCH = auto()
    BAD_EVIDENCE = auto()
    POLICY_REJECTED = auto()
    STATE_MISMATCH = auto()
    REPLAYED = auto()
    REVOKED = auto()
    RETIRED = auto()

    # A read
    UNKNOWN_BOND = auto()
    TOOL_NOT_ALLOWED = auto()
    SESSION_TAINTED = auto()

    # An action: Delegatic's codes, and then ours
    MISSING_REQUIRED_FIELD = auto()
    MISSING_POLICY_ID = auto()
    NOT_FOUND = auto()
    DENIED_BY_POLICY = auto()
    AGENT_NOT_ALLOWED = auto()
    NOT_IN_ALLOWLIST = auto()
    INVALID_BLOCK = auto()
    INVALID_TIMESTAMP = auto()
    TOKEN_MISMATCH = auto()
    APPROVAL_PENDING = auto()
    APPROVAL_REJECTED = auto()
    CONTEXT_REQUIRED = auto()
    UNBOUND = auto()
    BINDING_MISMATCH = auto()
    ALREADY_REDEEMED = auto()
    UNKNOWN_REQUEST = auto()
    TOO_MANY_PENDING = auto()
    ARGUMENT_NOT_ALLOWED = auto()
    LIMIT_REACHED = auto()
    UNREVIEWED_CONTEXT = auto()
    TOOL_CHANGED = auto()
    REVIEW_PENDING = auto()

    # An organization
    ORG_INACTIVE = auto()
    WIDENING = auto()
    CYCLE_DETECTED = auto()
    MAX_DEPTH_EXCEEDED = auto()
    LAST_OWNER = auto()
    GOAL_NOT_ATTACHED = auto()

    # The audit trail
    TRAIL_BROKEN = auto()
    ARCHIVED = auto()
    UNKNOWN_ITEM = auto()
    UNKNOWN_KEY = auto()

    # Input from a user or a caller
    INVALID_INPUT = auto()
    INVALID_MESSAGE = auto()
    INVALID_POLICY = auto()
    INVALID_HOME = auto()
    AMBIGUOUS_ID = auto()
    ALREADY_EXISTS = auto()
    NOT_CONFIRMED = auto()

    # A dependency is unavailable or overloaded
    UNAVAILABLE = auto()
    REVOCATION_STALE = auto()
    TRUST_BEHIND = auto()
    STORE_INVALID = auto()
    TIMEOUT = auto()
    RATE_LIMITED = auto()
    STREAM_FULL = auto()
    UPGRADE_REQUIRED = auto()
    SERVER_UNAVAILABLE = auto()


class BondgateError(Exception):
    """An expected failure: `reason` is its code, and its text says what happened."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Refused(BondgateError):
    """A permanent failure: record why, and never retry."""


class Unavailable(BondgateError):
    """A temporary failure of the dependency named by `waiting_on`: release nothing, and retry later."""

    def __init__(self, waiting_on: str, message: str, reason: Reason = Reason.UNAVAILABLE) -> None:
        super().__init__(reason, message)
        self.waiting_on = waiting_on
