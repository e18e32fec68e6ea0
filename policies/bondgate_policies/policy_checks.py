"""Try a policy before it is put in force: compile its Rego, run its examples, and look for likely mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Final

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import Item, Verdict
from bondgate_contracts.bonds.policy import Policy, PolicyExample
from bondgate_policies.item_verdicts import preview_items
from bondgate_policies.opa.rule_errors import RULE_ERROR
from bondgate_policies.opa.server import Opa
from bondgate_policies.policy_files import load_policy_and_examples

_SAMPLE: Final = "The ferry leaves at 9 on weekdays."


@dataclass(frozen=True)
class CheckedPolicy:
    policy: Policy
    examples: int
    """How many it has. All of them gave their expected results."""
    warnings: list[str]


async def check_policy(opa: Opa, path: Path) -> CheckedPolicy:
    """Refuse the policy as `invalid_policy` if a rule does not compile or an example gets another result."""
    policy, examples = load_policy_and_examples(path)
    await opa.include(rules := policy.rego or [])
    for number, example in enumerate(examples, 1):
        try:
            (verdict,) = await try_items(opa, policy, [_item_of(example, policy)])
            _require_expected(example, verdict)
        except Refused as refusal:
            raise Refused(Reason.INVALID_POLICY, f"{path}: example {number}: {refusal}") from None
    warnings = opa.warnings_about(rules) + (await _errors_on_samples(opa, policy) if rules else [])
    return CheckedPolicy(policy, len(examples), warnings)


async def try_items(opa: Opa, policy: Policy, items: Sequence[Item]) -> list[Verdict]:
    """Evaluate items as if approved. A rule's error is a refusal here, while a worker would only drop the item."""
    verdicts = await preview_items(opa, policy, items)
    for verdict in verdicts:
        if error := next((each for each in verdict.reasons if each.startswith(RULE_ERROR)), None):
            raise Refused(Reason.INVALID_POLICY, f"a rule fails on {verdict.id}: {error.removeprefix(RULE_ERROR)}")
    return verdicts


def _item_of(example: PolicyExample, policy: Policy) -> Item:
    """The defaults are those of `submit`."""
    labels = example.labels or policy.required_labels
    return Item(
        id=example.id,
        kind=example.kind,
        topic=example.topic or policy.context.topics[0],
        text=example.text,
        labels=labels,
    )


def _require_expected(example: PolicyExample, verdict: Verdict) -> None:
    is_dropped = bool(verdict.reasons)
    if is_dropped != (example.expect == "drop") or example.reason not in (None, *verdict.reasons):
        wanted = f"{example.expect} it" + (f" for {example.reason}" if example.reason else "")
        got = f"drops it for {', '.join(verdict.reasons)}" if is_dropped else "keeps it"
        raise Refused(Reason.INVALID_POLICY, f"the policy should {wanted}, but {got}")


async def _errors_on_samples(opa: Opa, policy: Policy) -> list[str]:
    """Try an ordinary sentence under each topic and kind. An error is only a warning: real items may all differ."""
    for topic, kind in product(policy.context.topics, policy.context.kinds):
        try:
            await try_items(opa, policy, [_item_of(PolicyExample(_SAMPLE, "keep", kind=kind, topic=topic), policy)])
        except Refused as refusal:
            return [f'{refusal} (the {kind} "{_SAMPLE}"). Such an item would be dropped']
    return []
