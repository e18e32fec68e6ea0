"""Find what a home's trust and policies make impossible, although every part is ready."""

from collections.abc import Iterable, Iterator

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Right, Role, Trust, key_id


def trust_warnings(trust: Trust, policies: Iterable[Policy], threshold: int) -> list[str]:
    usable = _with_keys(trust)
    keyless = [name for name in trust.participants if name not in usable.participants]
    return [
        *(warning for policy in policies for warning in _of_policy(usable, policy)),
        *_of_threshold(usable, threshold),
        *(f"no operator has the right {right}" for right in Right if _is_unheld(usable, right)),
        *["no service can submit a bond"] * (not usable.having(Role.SERVICE)),
        *(f"{name} has no key in force; give it a new one, or remove it" for name in keyless),
    ]


def approver_warnings(trust: Trust, policies: Iterable[ActionPolicy]) -> list[str]:
    reviewers = [each.name for each in _with_keys(trust).having_right(Right.REVIEW)]
    return [
        f"no operator can approve under the action policy {policy.policy_id}"
        for policy in policies
        if _may_ask(policy) and not any(map(policy.accepts_approver, reviewers))
    ]


def _with_keys(trust: Trust) -> Trust:
    return Trust({owner.name: owner for owner, _ in trust.keys.values()}.values(), trust.ended)


def _of_threshold(trust: Trust, threshold: int) -> Iterator[str]:
    """A passkey cannot sign a release."""
    able = sum(any(key_id(key) in trust.keys for key in each.keys) for each in trust.having_right(Right.ADMINISTER))
    if able < threshold > 1:
        yield f"the trust_threshold of {threshold} cannot be reached, with {count(able, 'administrator')} able to sign"


def _is_unheld(trust: Trust, right: Right) -> bool:
    """Each policy has a warning of its own about reviewers."""
    return right in (Right.RECALL, Right.ADMINISTER) and not trust.having_right(right)


def _of_policy(trust: Trust, policy: Policy) -> Iterator[str]:
    rules = policy.review_rules
    if (able := sum(rules.admits(each.name) for each in trust.having_right(Right.REVIEW))) < rules.quorum:
        yield (
            f"the policy {policy.policy_id} cannot reach its quorum of {rules.quorum}, with"
            f" {count(able, 'operator')} able to review under it"
        )
    if not trust.receivers_of(policy.audience):
        yield f"no receiver serves the audience {policy.audience} of the policy {policy.policy_id}"


def _may_ask(policy: ActionPolicy) -> bool:
    rules = policy.rules or ()
    return bool(policy.require_approval_by) or any("ask" in (each.effect, each.after_unreviewed) for each in rules)
