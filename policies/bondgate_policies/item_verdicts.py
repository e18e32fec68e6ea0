"""Evaluate a policy on a list of items: run the detectors, query OPA once, and return a verdict for each item."""

import asyncio
from collections.abc import Container, Sequence
from typing import Final

from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.items import Finding, Item, Verdict
from bondgate_contracts.bonds.policy import (
    DetectRules,
    Policy,
    RuleFile,
    denied_detectors,
    require_acceptable,
)
from bondgate_policies.detectors import detect
from bondgate_policies.opa.custom_rules import reason_for
from bondgate_policies.opa.rule_input import ItemFacts, PolicyFacts, representatives
from bondgate_policies.opa.server import Opa

# Below this much text, switching to a thread takes longer than running the detectors.
_CHARS_WORTH_A_THREAD: Final = 50_000


async def evaluate_items(
    opa: Opa,
    policy: Policy,
    items: Sequence[Item],
    reviewed: Container[int] | None = None,
    recalled: Container[int] = (),
    *,
    local_rules: Sequence[RuleFile] = (),
    bare: bool = False,
) -> list[Verdict]:
    """Return every reason to drop each item. `reviewed` has the approved positions; None means all of them."""
    require_acceptable(items, policy)
    modes, custom = policy.detect_rules(bare=bare), [*(policy.rego or ()), *local_rules]
    await opa.include(custom)
    findings = await _detect_all(items, modes)
    facts = [
        ItemFacts.of(item, findings[at], reviewed=reviewed is None or at in reviewed, recalled=at in recalled)
        for at, item in enumerate(items)
    ]
    rules = PolicyFacts.of(policy, modes, custom)
    distinct, representative_of = representatives(facts, rules)
    decision = await opa.decide(rules, distinct)
    reasons: dict[int, set[str]] = {number: set() for number in range(len(distinct))}
    for number, reason in [*decision.denials, *((at, reason_for(value, custom)) for at, value in decision.custom)]:
        reasons.setdefault(number, set()).add(reason)
    if decision.keep != {number for number, found in reasons.items() if not found}:
        raise Unavailable(opa.name, f"the policy engine {opa.name} gave a decision that contradicts itself")
    return [Verdict(item.id, sorted(reasons[representative_of[at]]), findings[at]) for at, item in enumerate(items)]


async def recheck_items(
    opa: Opa, policy: Policy, items: Sequence[Item], local_rules: Sequence[RuleFile] = (), *, bare: bool = False
) -> list[Verdict]:
    """Evaluate the policy again at a receiver. Too many items, duplicate ids or excess size reject the capsule."""
    try:
        require_acceptable(items, policy)
    except Refused as refusal:
        raise Refused(Reason.POLICY_REJECTED, str(refusal)) from None
    return await evaluate_items(opa, policy, items, local_rules=local_rules, bare=bare)


def check_title(title: str, policy: Policy) -> None:
    """A title cannot be dropped as an item can, so a finding that the policy denies refuses the whole bond."""
    if denied := denied_detectors(detect(title, policy.detect_rules()), policy):
        raise Refused(Reason.POLICY_REJECTED, f"the policy denies the title, for: {', '.join(denied)}")


async def _detect_all(items: Sequence[Item], modes: DetectRules) -> list[list[Finding]]:
    def run() -> list[list[Finding]]:
        return [detect(item.text, modes) for item in items]

    return await asyncio.to_thread(run) if sum(len(item.text) for item in items) > _CHARS_WORTH_A_THREAD else run()
