"""Add and replace policy files in a home."""

from pathlib import Path

from bondgate.home import Home
from bondgate.home.edits import count_policy_changes, locked_for_change
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_policies.policy_files import load_policy, policy_paths, require_distinct


def add_policy(home: Home, path: Path) -> Policy:
    policy = load_policy(path)
    with locked_for_change(home):
        if policy.policy_id in home.policies():
            raise Refused(Reason.ALREADY_EXISTS, f"there is a policy {policy.policy_id}; see `bondgate policy replace`")
        require_distinct(policy, home.policies().values(), path)
        install_policy(home, path, policy)
    return policy


def replace_policy(home: Home, path: Path) -> Policy:
    policy = load_policy(path)
    with locked_for_change(home):
        old = home.policy(policy.policy_id)
        others = [each for each in home.policies().values() if each.policy_id != old.policy_id]
        require_distinct(policy, others, path)
        (target,) = [each for each in policy_paths(home.policies_folder) if load_policy(each) == old]
        own_rules = {each.name for each in old.rego or ()} - {
            rules.name for each in others for rules in each.rego or ()
        }
        files = _files_of(home, path, policy, target)
        _require_free(files, replacing={target, *(home.policies_folder / name for name in own_rules)})
        count_policy_changes(home, {old.digest} - {policy.digest})  # First, since a second run would not know it.
        _write(files)
    return policy


def install_policy(home: Home, path: Path, policy: Policy) -> None:
    files = _files_of(home, path, policy, home.policies_folder / f"{policy.policy_id}.yaml")
    _require_free(files, replacing=set())
    _write(files)


def _files_of(home: Home, path: Path, policy: Policy, target: Path) -> dict[Path, bytes]:
    """Return the files to write, Rego first, so that a running worker never sees the policy without its rules."""
    rules = {home.policies_folder / each.name: (path.parent / each.name).read_bytes() for each in policy.rego or ()}
    return rules | {target: path.read_bytes()}


def _require_free(files: dict[Path, bytes], replacing: set[Path]) -> None:
    for target, data in files.items():
        if target not in replacing and target.exists() and target.read_bytes() != data:
            raise Refused(Reason.ALREADY_EXISTS, f"{target} exists with other content, and is not overwritten")


def _write(files: dict[Path, bytes]) -> None:
    for target, data in files.items():
        replace_file(target, data)
