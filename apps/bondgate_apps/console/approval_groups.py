"""Group standing approvals, so that an operator's approvals for a collection show, and are renewed, as one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bondgate import Gate, StandingApproval
from bondgate_apps.console.durations import durations_up_to
from bondgate_contracts.identity.trust import Right


@dataclass(frozen=True)
class ApprovalGroup:
    approvals: list[StandingApproval]
    """The one that ends first comes first."""
    durations: list[int]
    """For how long this operator may renew them. It is empty if they are another's."""

    @property
    def ends_soon(self) -> bool:
        return any(each.ends_soon for each in self.approvals)


def approval_groups(gate: Gate, approvals: Iterable[StandingApproval]) -> list[ApprovalGroup]:
    grouped = defaultdict[tuple[str, str], list[StandingApproval]](list)
    for each in sorted(approvals, key=lambda each: each.not_after):
        grouped[each.operator, each.collection or each.id].append(each)
    policies = gate.home.policies()

    def longest(first: StandingApproval) -> int:
        is_own, policy = first.operator == gate.name and gate.may(Right.REVIEW), policies.get(first.policy_id)
        return policy.review_rules.max_standing_seconds if policy and is_own else 0

    return [ApprovalGroup(group, durations_up_to(longest(group[0]))) for group in grouped.values()]
