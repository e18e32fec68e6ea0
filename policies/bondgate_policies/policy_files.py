"""Load one policy file, or a folder of them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, cast

import msgspec

from bondgate_contracts.base.encoding import matching
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.policy import Policy, PolicyExample, PolicyExamples, RuleFile
from bondgate_policies.opa import custom_rules
from bondgate_policies.system.files import InputFile, files_in

# A path under the policy's folder. No component may start with a dot, which rules out path traversal.
RuleFileName = Annotated[str, matching(r"(?:\w[\w .-]*/)*\w[\w .-]*\.rego")]


def load_policy(path: Path) -> Policy:
    return load_policy_and_examples(path)[0]


def load_policy_and_examples(path: Path) -> tuple[Policy, list[PolicyExample]]:
    """Inline the Rego files that a policy lists, so that its digest covers them. The examples stay out of it."""
    source = InputFile.read(path, Reason.INVALID_POLICY)
    document, examples = source.yaml(), list[PolicyExample]()
    if isinstance(document, dict) and "context" not in document and document.keys() & {"allow_actions", "rules"}:
        raise source.fault("this is an action policy; use `bondgate action-policy put` or `action-policy check`")
    if isinstance(document, dict) and "examples" in document:
        examples = source.convert(document.pop("examples") or [], cast(Any, PolicyExamples), root="$.examples")
    if isinstance(document, dict) and "rego" in document:
        names = source.convert(document["rego"], list[RuleFileName], root="$.rego")
        document["rego"] = [msgspec.to_builtins(load_rules(path.parent / name, name)) for name in names]
    return source.convert(document, Policy), examples


def load_rules(path: Path, name: str) -> RuleFile:
    """Load a Rego file. Line endings are normalized, so that its digest is the same on every platform."""
    source = InputFile.read(path, Reason.INVALID_POLICY)
    rules = RuleFile(name, source.text().replace("\r\n", "\n"))
    if problem := custom_rules.problem_in(rules):
        raise source.fault(problem)
    return rules


def policy_paths(folder: Path) -> list[Path]:
    """List the policy files in a folder. Hidden files are skipped, since editors use them for locks and drafts."""
    return [path for path in files_in(folder, "[!.]*") if path.suffix.lower() in (".yaml", ".yml")]


def load_policies(paths: Iterable[Path]) -> dict[str, Policy]:
    policies: dict[str, Policy] = {}
    for path in paths:
        policy = load_policy(path)
        require_distinct(policy, policies.values(), path)
        policies[policy.policy_id] = policy
    return policies


def require_distinct(policy: Policy, others: Iterable[Policy], path: Path) -> None:
    """Require a unique id, and a unique (audience, purpose) pair, by which a capsule's policy is looked up."""
    for other in others:
        if other.policy_id == policy.policy_id:
            raise Refused(Reason.INVALID_POLICY, f"{path}: there is already a policy {policy.policy_id}")
        if (other.audience, other.purpose) == (policy.audience, policy.purpose):
            raise Refused(
                Reason.INVALID_POLICY, f"{path}: the policy {other.policy_id} has the same audience and purpose"
            )
