"""The context policy (Axionorm's format, with Bondgate's additions), and its limits on candidates and reads."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Slug, canonical, digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import Finding, Item, ItemId, Kind, Labels, StateItem, Text

Mode = Literal["deny", "flag", "off"]
ToolName = Literal["context_read", "workspace_list", "workspace_read", "workspace_write", "gateway_describe"]


class ContextRules(Record, frozen=True):
    topics: Annotated[list[str], Meta(min_length=1, max_length=30)]
    kinds: list[Kind]
    denied_labels: Annotated[list[str], Meta(min_length=1)]
    required_labels: Labels | UnsetType = UNSET
    max_items: Annotated[int, Meta(ge=1, le=limits.ITEMS_MAX)] = 100
    max_item_chars: Annotated[int, Meta(ge=1, le=limits.ITEM_CHARS_MAX)] = 2000


class ToolRule(Record, frozen=True):
    name: ToolName
    allow: bool = False
    extensions: list[str] = msgspec.field(default_factory=list)
    max_bytes: Annotated[int, Meta(ge=1, le=2**20)] = 32_768


class ReviewRules(Record, frozen=True):
    quorum: Annotated[int, Meta(ge=1, le=limits.QUORUM_MAX)] = 1
    operators: Annotated[list[Slug], Meta(min_length=1)] | None = None
    window_seconds: Annotated[int, Meta(ge=1, le=30 * 86_400)] = 86_400
    max_standing_seconds: Annotated[int, Meta(ge=0, le=30 * 86_400)] = 0

    def __post_init__(self) -> None:
        if self.operators is not None and len(set(self.operators)) < self.quorum:
            raise ValueError(f"a quorum of {self.quorum} needs at least that many different operators")

    def admits(self, operator: str) -> bool:
        return self.operators is None or operator in self.operators


class DetectSettings(Record, frozen=True):
    """Detector modes as written in the file. Defaults are applied later, since they differ for bare envelopes."""

    secrets: Mode | UnsetType = UNSET
    personal_data: Mode | UnsetType = UNSET
    hidden_text: Mode | UnsetType = UNSET
    instructions: Mode | UnsetType = UNSET
    names: Literal["flag", "off"] | UnsetType = UNSET


class RuleFile(Record, frozen=True):
    """A custom Rego file: its name as the policy lists it, and its contents."""

    name: str
    text: str


class PolicyExample(Record, frozen=True):
    """An item, and what the policy must do with it. The other fields have the defaults of `submit`."""

    text: Text
    expect: Literal["keep", "drop"]
    reason: str | None = None
    id: ItemId = "example"
    kind: Kind = "fact"
    topic: Slug | None = None
    labels: Labels | None = None


PolicyExamples = Annotated[list[PolicyExample], Meta(max_length=limits.ITEMS_MAX)]


class DetectRules(Record, frozen=True):
    """Detector modes, with the defaults filled in."""

    secrets: Mode = "deny"
    personal_data: Mode = "deny"
    hidden_text: Mode = "deny"
    instructions: Mode = "flag"


class Policy(Record, frozen=True, dict=True):
    """A context policy. Unset fields are left out of the digest, so a plain Axionorm file keeps Axionorm's digest."""

    version: Literal["axionorm/v0.1"]
    policy_id: Slug
    audience: Slug
    purpose: Slug
    context: ContextRules
    tools: list[ToolRule]
    lease_seconds: Annotated[int, Meta(ge=limits.LEASE_SECONDS_MIN, le=limits.LEASE_SECONDS_MAX)] = 600
    review: ReviewRules | UnsetType = UNSET
    detect: DetectSettings | UnsetType = UNSET
    rego: Annotated[list[RuleFile], Meta(max_length=limits.RULE_FILES_MAX)] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if repeated := _first_repeated([tool.name for tool in self.tools]):
            raise ValueError(f"the tool `{repeated}` is listed twice under `tools`")

    @cached_property
    def digest(self) -> str:
        return digest(self)

    @property
    def required_labels(self) -> list[str]:
        return self.context.required_labels or ["technical"]

    @property
    def review_rules(self) -> ReviewRules:
        return self.review or ReviewRules()

    def in_other_dialect(self) -> "Policy":
        """Return this policy as Axionorm's other dialect would digest it.

        The two dialects share a version string. One always includes `required_labels` in the digest.
        """
        labels = self.context.required_labels
        other = UNSET if labels == ["technical"] else labels or ["technical"]
        return msgspec.structs.replace(self, context=msgspec.structs.replace(self.context, required_labels=other))

    def detect_rules(self, *, bare: bool = False) -> DetectRules:
        """Apply the defaults. In a bare envelope hidden text is only flagged, since the originals let it through."""
        defaults = DetectRules(hidden_text="flag" if bare else "deny")
        modes = msgspec.structs.replace(self.detect or DetectSettings(), names=UNSET)
        return msgspec.structs.replace(defaults, **msgspec.to_builtins(modes))

    @property
    def marks_names(self) -> bool:
        """Names are only marked in previews. No rule is told of them, so none can drop an item for one."""
        return self.detect is not UNSET and self.detect.names == "flag"


def require_acceptable(items: Sequence[Item], policy: Policy) -> None:
    """Refuse a whole candidate for too many items, duplicate ids or its size. Items count before any is dropped."""
    if len(items) > policy.context.max_items:
        raise Refused(
            Reason.TOO_MANY_ITEMS,
            f"{len(items)} items, but the policy {policy.policy_id} allows {policy.context.max_items}",
        )
    if repeated := _first_repeated([item.id for item in items]):
        raise Refused(Reason.DUPLICATE_IDS, f"more than one item has the id {repeated}")
    if (size := len(canonical(items))) > limits.CANDIDATE_BYTES_MAX:
        raise Refused(Reason.TOO_LARGE, f"the items take {size:,} bytes; the limit is {limits.CANDIDATE_BYTES_MAX:,}")


def require_readable(state: Sequence[StateItem], policy: Policy) -> None:
    """Enforce the policy's `context_read` rule. Size is measured the way Axionorm's gateway measures it."""
    rule = next((tool for tool in policy.tools if tool.name == "context_read" and tool.allow), None)
    if rule is None:
        raise Refused(Reason.TOOL_NOT_ALLOWED, f"the policy {policy.policy_id} does not allow context_read")
    if (size := len(json.dumps(msgspec.to_builtins(state)))) > rule.max_bytes:
        raise Refused(
            Reason.TOO_LARGE,
            f"the context takes {size:,} bytes, but the policy lets context_read return {rule.max_bytes:,}",
        )


def denied_detectors(findings: Sequence[Finding], policy: Policy) -> list[str]:
    modes = policy.detect_rules()
    return sorted(
        {
            each.detector
            for each in findings
            if getattr(modes, each.detector, "flag") == "deny" or each.kind == "detector_failed"
        }
    )


def _first_repeated(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
