"""One policy run over a list of items: the detectors, then a single question to OPA."""

import asyncio
from collections.abc import Container, Iterable, Sequence

from bondgate_contracts.encoding import Record
from bondgate_contracts.errors import Reason, Refused, Unavailable
from bondgate_contracts.items import Finding, Item, Verdict
from bondgate_contracts.policy import Policy, require_acceptable
from bondgate_policies.detectors import detect
from bondgate_policies.opa import Opa


class _Decision(Record, frozen=True):
    """An item passes only when `keep` names it. `denials` says why the others do not."""

    keep: set[int]
    denials: list[tuple[int, str]]


async def screen(
    opa: Opa,
    policy: Policy,
    items: Sequence[Item],
    reviewed: Container[int] | None = None,
    recalled: Container[int] = (),
) -> list[Verdict]:
    """Every reason to drop each item. `reviewed` has the positions that were approved; None means all."""
    require_acceptable(items, policy)
    rules = policy.detect_rules
    findings = await asyncio.to_thread(lambda: [detect(item.text, rules) for item in items])
    described = [
        _describe(item, findings[position], reviewed is None or position in reviewed, position in recalled)
        for position, item in enumerate(items)
    ]
    decision = await opa.decide({"policy": _rules_of(policy), "items": described}, _Decision)
    reasons: dict[int, list[str]] = {position: [] for position in range(len(items))}
    for position, reason in sorted(decision.denials):
        reasons.setdefault(position, []).append(reason)
    if decision.keep != {position for position, against in reasons.items() if not against}:
        raise Unavailable(opa.name, f"the policy engine {opa.name} gave a decision that contradicts itself")
    return [Verdict(item.id, reasons[position], findings[position]) for position, item in enumerate(items)]


async def rescreen(opa: Opa, policy: Policy, items: Sequence[Item]) -> list[Verdict]:
    """A receiver's run, for which a fault of the whole list is a rejection of the capsule."""
    try:
        return await screen(opa, policy, items)
    except Refused as refusal:
        raise Refused(Reason.POLICY_REJECTED, str(refusal)) from None


def _rules_of(policy: Policy) -> dict[str, object]:
    return {
        "topics": policy.context.topics,
        "kinds": policy.context.kinds,
        "required_labels": _comparable(policy.required_labels),
        "denied_labels": _comparable(policy.context.denied_labels),
        "max_item_chars": policy.context.max_item_chars,
        "detect": policy.detect_rules,
    }


def _describe(item: Item, findings: list[Finding], reviewed: bool, recalled: bool) -> dict[str, object]:
    return {
        "id": item.id,
        "kind": item.kind,
        "topic": item.topic,
        "labels": _comparable(item.labels),
        "text": item.text,
        "reviewed": reviewed,
        "recalled": recalled,
        "detected": sorted({finding.detector for finding in findings}),
    }


def _comparable(labels: Iterable[str]) -> list[str]:
    return [label.strip().casefold() for label in labels]
