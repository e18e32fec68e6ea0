"""Evaluate a policy on a list of items: run the detectors, query OPA once, and return a verdict for each item."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Sequence

from msgspec.structs import replace

from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.items import Finding, Item, Verdict
from bondgate_contracts.bonds.policy import (
    DetectRules,
    Policy,
    RuleFile,
    denied_detectors,
    require_acceptable,
)
from bondgate_policies.detectors import detect, name_model, names
from bondgate_policies.opa.batches import RuleError
from bondgate_policies.opa.custom_rules import reason_for
from bondgate_policies.opa.rule_errors import RULE_ERROR
from bondgate_policies.opa.rule_input import ItemFacts, PolicyFacts, representatives
from bondgate_policies.opa.server import Opa

Pause = Callable[[], Awaitable[None]]
"""Called between items, so that other tasks can run. In a thread, the detectors would compete with them for the GIL."""


async def _yield_to_others() -> None:
    await asyncio.sleep(0)


async def evaluate_items(
    opa: Opa,
    policy: Policy,
    items: Sequence[Item],
    reviewed: Container[int] | None = None,
    recalled: Container[int] = (),
    *,
    local_rules: Sequence[RuleFile] = (),
    bare: bool = False,
    pause: Pause = _yield_to_others,
) -> list[Verdict]:
    """Return every reason to drop each item. `reviewed` has the approved positions; None means all of them."""
    require_acceptable(items, policy)
    modes, custom = policy.detect_rules(bare=bare), [*(policy.rego or ()), *local_rules]
    await opa.include(custom)
    findings = await _detect_all(items, modes, pause)
    facts = [
        ItemFacts.of(item, findings[at], reviewed=reviewed is None or at in reviewed, recalled=at in recalled)
        for at, item in enumerate(items)
    ]
    rules = PolicyFacts.of(policy, modes, custom)
    distinct, representative_of = representatives(facts, rules)
    try:
        reasons = await _reasons(opa, rules, distinct, custom)
    except RuleError:  # One item's error fails the whole query.
        reasons = [await _reasons_alone(opa, rules, each, custom) for each in distinct]
    return [Verdict(item.id, sorted(reasons[representative_of[at]]), findings[at]) for at, item in enumerate(items)]


async def preview_items(
    opa: Opa, policy: Policy, items: Sequence[Item], *, pause: Pause = _yield_to_others
) -> list[Verdict]:
    """Return the verdicts as if every item were approved, with the names marked if the policy asks for that."""
    require_detectors(policy)
    verdicts = await evaluate_items(opa, policy, items, pause=pause)
    for at, item in enumerate(items) if policy.marks_names else ():
        await pause()
        marks = await asyncio.to_thread(names.detect, item.text)
        verdicts[at] = replace(verdicts[at], findings=[*verdicts[at].findings, *marks])
    return verdicts


def require_detectors(policy: Policy) -> None:
    """Raise `Unavailable` if the policy asks for an optional detector that is not installed."""
    if policy.marks_names:
        name_model.require_installed()


async def recheck_items(
    opa: Opa,
    policy: Policy,
    items: Sequence[Item],
    local_rules: Sequence[RuleFile] = (),
    *,
    bare: bool = False,
    pause: Pause = _yield_to_others,
) -> list[Verdict]:
    """Evaluate the policy again at a receiver. Too many items, duplicate ids or excess size reject the capsule."""
    try:
        require_acceptable(items, policy)
    except Refused as refusal:
        raise Refused(Reason.POLICY_REJECTED, str(refusal)) from None
    return await evaluate_items(opa, policy, items, local_rules=local_rules, bare=bare, pause=pause)


def check_title(title: str, policy: Policy) -> None:
    """A title cannot be dropped as an item can, so a finding that the policy denies refuses the whole bond."""
    if denied := denied_detectors(detect(title, policy.detect_rules()), policy):
        raise Refused(Reason.POLICY_REJECTED, f"the policy denies the title, for: {', '.join(denied)}")


async def _reasons(opa: Opa, rules: PolicyFacts, items: list[ItemFacts], custom: list[RuleFile]) -> list[set[str]]:
    decision = await opa.decide(rules, items)
    reasons: dict[int, set[str]] = {number: set() for number in range(len(items))}
    for number, reason in [*decision.denials, *((at, reason_for(value, custom)) for at, value in decision.custom)]:
        reasons.setdefault(number, set()).add(reason)
    if decision.keep != {number for number, found in reasons.items() if not found}:
        raise Unavailable(opa.name, f"the policy engine {opa.name} gave a decision that contradicts itself")
    return list(reasons.values())


async def _reasons_alone(opa: Opa, rules: PolicyFacts, item: ItemFacts, custom: list[RuleFile]) -> set[str]:
    """Drop an item on which a custom rule fails. Waiting would not help, since the same input fails again."""
    try:
        return (await _reasons(opa, rules, [item], custom))[0]
    except RuleError as error:
        return {f"{RULE_ERROR}{error}", *(await _reasons(opa, replace(rules, custom=()), [item], []))[0]}


async def _detect_all(items: Sequence[Item], modes: DetectRules, pause: Pause) -> list[list[Finding]]:
    findings: list[list[Finding]] = []
    for item in items:
        if findings:
            await pause()
        findings.append(detect(item.text, modes))
    return findings
