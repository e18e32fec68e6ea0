"""Loading one policy file, or a folder of them."""

from collections.abc import Iterable
from pathlib import Path

from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.policy import Policy
from bondgate_policies.files import load_yaml


def load_policy(path: Path) -> Policy:
    return load_yaml(path, Policy, Reason.INVALID_POLICY)


def policy_paths(folder: Path) -> list[Path]:
    """Hidden files are left out, since editors keep their locks and drafts in them."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))


def load_policies(paths: Iterable[Path]) -> dict[str, Policy]:
    policies: dict[str, Policy] = {}
    for path in paths:
        policy = load_policy(path)
        require_distinct(policy, policies.values(), path)
        policies[policy.policy_id] = policy
    return policies


def require_distinct(policy: Policy, others: Iterable[Policy], path: Path) -> None:
    """A capsule names its audience and purpose, so those two must pick out one policy."""
    for other in others:
        if other.policy_id == policy.policy_id:
            raise Refused(Reason.INVALID_POLICY, f"{path}: there is already a policy {policy.policy_id}")
        if (other.audience, other.purpose) == (policy.audience, policy.purpose):
            raise Refused(
                Reason.INVALID_POLICY, f"{path}: the policy {other.policy_id} has the same audience and purpose"
            )
