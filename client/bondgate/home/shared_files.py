"""Write the policies and the trust file that a home gets from the main home."""

import io
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from ruamel.yaml import YAML

from bondgate.home.edits import count_policy_changes
from bondgate.home.home import Home
from bondgate.home.private_files import replace_file
from bondgate.home.records import load_record, save_record
from bondgate_contracts.base.encoding import canonical, validated
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_policies.policy_files import RuleFileName, policy_paths


def write_policies(home: Home, policies: Mapping[str, Policy]) -> None:
    """Make these the home's only policies. What gives up its purpose is deleted first, as another may take that."""
    before = _sound_policies(home)  # A broken file is replaced too.
    written = {home.policies_folder / f"{policy_id}.yaml": policy for policy_id, policy in policies.items()}
    purposes = {name: (each.audience, each.purpose) for name, each in before.items()}
    staying = {path for path, each in written.items() if purposes.get(each.policy_id) == (each.audience, each.purpose)}
    for stale in set(policy_paths(home.policies_folder)) - staying:
        stale.unlink()
    for path, policy in written.items():
        if before.get(policy.policy_id) == policy and path.exists():
            continue
        for rules in policy.rego or ():
            replace_file(home.policies_folder / validated(rules.name, RuleFileName), rules.text.encode())
        names = {"rego": [rules.name for rules in policy.rego]} if isinstance(policy.rego, list) else {}
        replace_file(path, yaml_bytes(msgspec.to_builtins(policy) | names))
    count_policy_changes(home, {each.digest for each in before.values()} - {each.digest for each in policies.values()})


def raise_policy_changes(home: Home, counts: Mapping[str, int]) -> None:
    """Count at least as many changes of each policy as the main home has.

    This home may be ahead, since it also counts the main home's edits by hand. So when the main home's count of a
    policy in force has risen, count one more in any case: it was changed, and changed back.
    """
    known, seen_file = home.policy_changes(), home.state_folder / "main-policy-changes.json"
    seen = load_record(seen_file, dict[str, int])
    risen = {policy for policy, count in counts.items() if seen is not None and count > seen.get(policy, 0)}
    reverted = risen & {each.digest for each in _sound_policies(home).values()}
    raised = {policy: max(count, known.get(policy, 0) + (policy in reverted)) for policy, count in counts.items()}
    if higher := {policy: count for policy, count in raised.items() if count > known.get(policy, 0)}:
        replace_file(home.policy_changes_file, canonical(known | higher))
    if seen is None or risen:
        save_record(seen_file, {**(seen or {}), **counts})


def _sound_policies(home: Home) -> dict[str, Policy]:
    with suppress(Refused):
        return home.policies() if home.exists() else {}
    return {}


def yaml_bytes(value: object) -> bytes:
    yaml, output = YAML(), io.BytesIO()
    yaml.dump(msgspec.to_builtins(value), output)
    return output.getvalue()
