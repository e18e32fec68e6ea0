"""Compile and evaluate policies with a temporary OPA server, without the bus."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.bonds.items import Item, Verdict
from bondgate_contracts.bonds.policy import Policy
from bondgate_policies.policy_files import load_policy_and_examples

if TYPE_CHECKING:
    from bondgate_policies.opa.server import Opa
    from bondgate_policies.policy_checks import CheckedPolicy


async def load_and_check_policy(file: Path) -> "CheckedPolicy":
    """Load a policy file, try its custom Rego and its examples if it has any, and print the warnings."""
    from bondgate_policies.item_verdicts import require_detectors
    from bondgate_policies.policy_checks import CheckedPolicy, check_policy

    policy, examples = load_policy_and_examples(file)
    require_detectors(policy)
    if not (policy.rego or examples):
        return CheckedPolicy(policy, 0, [])
    async with temporary_opa() as opa:
        checked = await check_policy(opa, file)
    for warning in checked.warnings:
        echo_err(f"Warning: {warning}.")
    return checked


async def evaluate_locally(policy: Policy, items: Sequence[Item]) -> list[Verdict]:
    """Evaluate items as the policy filter would, in this process."""
    from bondgate_policies.policy_checks import try_items

    async with temporary_opa() as opa:
        return await try_items(opa, policy, items)


def temporary_opa(program: Path | None = None) -> "Opa":
    """Return an OPA server that runs for this command only."""
    from bondgate_deploy.programs import programs
    from bondgate_policies.opa.server import Opa

    return Opa(program.absolute() if program else programs.find(programs.OPA, echo_err).path)
