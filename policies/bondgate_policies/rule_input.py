"""What the rules are told of an item and of its policy. Custom Rego is checked against the same types."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from bondgate_contracts.items import Finding, Item
from bondgate_contracts.policy import DetectRules, Policy, RuleFile
from bondgate_policies.custom_rules import package_of
from bondgate_policies.detectors import FAILED


class ItemFacts(msgspec.Struct, frozen=True):
    id: str
    kind: str
    topic: str
    labels: list[str]
    text: str
    reviewed: bool
    recalled: bool
    detected: list[str]
    failed: list[str]

    @classmethod
    def of(cls, item: Item, findings: list[Finding], *, reviewed: bool, recalled: bool) -> "ItemFacts":
        detected = sorted({finding.detector for finding in findings})
        failed = [finding.detector for finding in findings if finding.kind == FAILED]
        return cls(
            item.id, item.kind, item.topic, _comparable(item.labels), item.text, reviewed, recalled, detected, failed
        )


class PolicyFacts(msgspec.Struct, frozen=True):
    policy_id: str
    audience: str
    purpose: str
    topics: Sequence[str]
    kinds: Sequence[str]
    required_labels: list[str]
    denied_labels: list[str]
    max_item_chars: int
    detect: DetectRules
    custom: list[str]

    @classmethod
    def of(cls, policy: Policy, detect: DetectRules, custom: Sequence[RuleFile]) -> "PolicyFacts":
        return cls(
            policy_id=policy.policy_id,
            audience=policy.audience,
            purpose=policy.purpose,
            topics=policy.context.topics,
            kinds=policy.context.kinds,
            required_labels=_comparable(policy.required_labels),
            denied_labels=_comparable(policy.context.denied_labels),
            max_item_chars=policy.context.max_item_chars,
            detect=detect,
            custom=[package_of(each) for each in custom],
        )


class CustomInput(msgspec.Struct):
    item: ItemFacts
    policy: PolicyFacts


def custom_input_schema() -> dict[str, Any]:
    """To Rego a misspelt field is undefined, so its rule would never deny. With this, `opa check` refuses it."""
    return msgspec.json.schema(CustomInput)


def _comparable(labels: Iterable[str]) -> list[str]:
    return [label.strip().casefold() for label in labels]
