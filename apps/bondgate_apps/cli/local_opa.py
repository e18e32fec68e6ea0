"""Compile and evaluate policies with a temporary OPA server, without the bus."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.bonds.items import Item, Verdict
from bondgate_contracts.bonds.policy import Policy
from bondgate_policies.policy_files import load_policy

if TYPE_CHECKING:
    from bondgate_policies.opa.server import Opa


async def load_and_compile_policy(file: Path) -> Policy:
    """Load a policy file, and check that its custom Rego compiles and that its detectors are installed."""
    from bondgate_policies.item_verdicts import require_detectors

    require_detectors(policy := load_policy(file))
    if policy.rego:
        async with temporary_opa() as opa:
            await opa.include(policy.rego)
    return policy


async def evaluate_locally(policy: Policy, items: Sequence[Item]) -> list[Verdict]:
    """Evaluate items as the policy filter would, in this process."""
    from bondgate_policies.item_verdicts import preview_items

    async with temporary_opa() as opa:
        return await preview_items(opa, policy, items)


def temporary_opa(program: Path | None = None) -> "Opa":
    """Return an OPA server that runs for this command only."""
    from bondgate_deploy.programs import programs
    from bondgate_policies.opa.server import Opa

    return Opa(program.absolute() if program else programs.find(programs.OPA, echo_err).path)
