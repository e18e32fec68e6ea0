"""Decide whether an action policy allows an action. The in-process `Kernel` and the authorizer share these rules.

They are Delegatic's rules, plus Bondgate's for operator approval and required context.
"""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from bondgate_contracts.actions import blocks
from bondgate_contracts.actions.arguments import arguments_digest
from bondgate_contracts.actions.blocks import AuthorizationBlock, Binding
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Ask
from bondgate_contracts.actions.rules import Effect, Rule
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.read_rules import FRESH_SESSION
from bondgate_contracts.identity.signatures import Identity
from bondgate_policies.constraints.arguments import ArgumentChecker
from bondgate_policies.constraints.outcome import Fit
from bondgate_policies.constraints.unmatched import Unmatched
from bondgate_policies.orgs.limits import longest_lifetime, org_refusal, require_active
from bondgate_policies.orgs.tree import OrgTree

APPROVAL_SECONDS: Final = 900
_REFUSAL_ORDER: Final = (Reason.DENIED_BY_POLICY, Reason.AGENT_NOT_ALLOWED, Reason.NOT_IN_ALLOWLIST)
_PROBLEMS_SHOWN: Final = 3
_PLAINLY: Final = "give one value at a time, in its plainest form, or tell the user"


def action_policy_of(value: ActionPolicy | Mapping[str, object]) -> ActionPolicy:
    if isinstance(value, Mapping) and not value.get("policy_id"):
        raise Refused(Reason.MISSING_POLICY_ID, "an action policy needs a policy_id")
    return validated(value, ActionPolicy, Reason.INVALID_POLICY)


def require_complete(ask: Ask) -> None:
    for name in ("action_type", "policy_id", "agent_id", "approved_by"):
        if not getattr(ask, name):
            raise Refused(Reason.MISSING_REQUIRED_FIELD, f"{name} is missing or empty")
    if "|" in ask.approved_by:
        raise Refused(Reason.INVALID_INPUT, "approved_by cannot hold `|`, which separates the fields under the token")


def require_found(policy: ActionPolicy | None, policy_id: str) -> ActionPolicy:
    if policy is None:
        raise Refused(Reason.NOT_FOUND, f"there is no action policy {policy_id}; see `bondgate action-policy list`")
    return policy


@dataclass(frozen=True)
class Decision:
    effect: Effect
    reason: str
    code: Reason | None = None
    """Why it is denied, or `approval_pending` if it asks."""
    rule: int | None = None
    """The number of the rule that decided, from 1."""
    matched: Rule | None = None

    def require_not_denied(self) -> None:
        if self.code and self.effect == "deny":
            raise Refused(self.code, self.reason)


Outcomes = dict[str, dict[str, Fit]]
"""By `Rule.scope`: how each argument fits the rule's constraint. It holds nothing of the arguments."""


def decide(
    policy: ActionPolicy, agent: str | None, action: str, arguments: object, *, unreviewed: bool = False
) -> Decision:
    """Decide one call. `unreviewed` says that the session has had an unreviewed result. No `agent` means any."""
    return decide_by(policy, agent, action, check_arguments(policy, action, arguments), unreviewed=unreviewed)


def check_arguments(policy: ActionPolicy, action: str, arguments: object) -> Outcomes:
    checker = ArgumentChecker(arguments)
    return {rule.scope: checker.fits(rule) for _, rule in rules_for(policy, action) if rule.when}


def decide_by(
    policy: ActionPolicy, agent: str | None, action: str, outcomes: Outcomes, *, unreviewed: bool
) -> Decision:
    """The first rule that matches decides, and with none `allow_actions` does.

    A redemption decides again by the outcomes from when the block was issued, since the arguments are not stored.
    """
    if refusal := _refusal_by_lists(policy, agent, action):
        return refusal
    unmatched: list[Unmatched] = []
    for number, rule in rules_for(policy, action):
        fits = outcomes.get(rule.scope) if rule.when else {}
        if fits is None:
            reason = f"rule {number} of {policy.policy_id} is newer than the block; ask for a new block"
            return Decision(
                "deny", reason, Reason.DENIED_BY_POLICY if rule.effect == "deny" else Reason.ARGUMENT_NOT_ALLOWED
            )
        failed: dict[str, Fit] = {name: fit for name, fit in fits.items() if fit != "yes"}
        if not failed or (rule.effect == "deny" and "no" not in failed.values()):
            decision = _apply(rule, number, f"rule {number} of {policy.policy_id}", action, unreviewed)
            break
        unmatched.append(Unmatched(number, rule, failed))
    else:
        if action not in policy.allow_actions:
            return _refusal_by_rules(policy, action, unmatched)
        decision = _by_allow_list(policy, action)
    # An odd spelling must not get a call past a stricter rule, and on to a looser one.
    for skipped in unmatched if decision.effect != "deny" else ():
        if skipped.is_evaded(decision.matched, decision.effect, unreviewed=unreviewed):
            names = " and ".join(f"`{name}`" for name in skipped.failed)
            reason = f"rule {skipped.number} of {policy.policy_id} cannot judge {names}; {_PLAINLY}"
            return Decision("deny", reason, Reason.ARGUMENT_NOT_ALLOWED)
    return decision


def _refusal_by_rules(policy: ActionPolicy, action: str, unmatched: Sequence[Unmatched]) -> Decision:
    refusal = f"{policy.policy_id} does not allow {action}"
    if not unmatched:
        return Decision("deny", refusal, Reason.NOT_IN_ALLOWLIST)
    shown = [each for each in unmatched if each.rule.effect != "deny"][:_PROBLEMS_SHOWN]
    advice = (
        "; or ".join(each.demand for each in shown) + ". Change them, or tell the user"
        if shown
        else "no rule allows it. Tell the user"
    )
    return Decision("deny", f"{refusal} with these arguments: {advice}", Reason.ARGUMENT_NOT_ALLOWED)


def rules_for(policy: ActionPolicy, action: str) -> list[tuple[int, Rule]]:
    return [(number, rule) for number, rule in enumerate(policy.rules or (), 1) if rule.names(action)]


def is_spelt_out(policy: ActionPolicy, action: str) -> bool:
    """Return whether an operator wrote this very name. One that only fits a glob is the asker's own text."""
    return (
        action in policy.allow_actions
        or action in (policy.pins or ())
        or any(action in rule.globs for rule in policy.rules or ())
    )


def may_be_allowed(policy: ActionPolicy, agent: str | None, action: str) -> bool:
    """Return whether some arguments could get the action allowed or approved, so that it is worth offering."""
    if _refusal_by_lists(policy, agent, action):
        return False
    for _, rule in rules_for(policy, action):
        if rule.effect != "deny" or not rule.when:
            return rule.effect != "deny"
    return action in policy.allow_actions


def _refusal_by_lists(policy: ActionPolicy, agent: str | None, action: str) -> Decision | None:
    """Names in these lists are exact: no wildcards, and letter case counts."""
    if action in policy.deny_actions:
        return Decision("deny", f"{policy.policy_id} denies {action}", Reason.DENIED_BY_POLICY)
    if agent is not None and policy.agents is not None and agent not in policy.agents:
        return Decision("deny", f"{policy.policy_id} does not list the agent {agent}", Reason.AGENT_NOT_ALLOWED)
    return None


def _apply(rule: Rule, number: int, name: str, action: str, unreviewed: bool) -> Decision:
    """Of `effect` and, once it applies, `after_unreviewed`, the stricter one wins."""
    after = rule.after_unreviewed if unreviewed else "allow"
    decision = partial(Decision, rule=number, matched=rule)
    if rule.effect == "deny":
        because = f" because of {', '.join(f'`{each}`' for each in rule.when)}" if rule.when else ""
        return decision(
            "deny", f"{name} denies {action}{because}. Do not retry; tell the user", Reason.DENIED_BY_POLICY
        )
    if after == "deny":
        reason = f"{name} denies {action} once the session has had an unreviewed result; {FRESH_SESSION} for it"
        return decision("deny", reason, Reason.UNREVIEWED_CONTEXT)
    if "ask" in (rule.effect, after):
        why = ", since the session has had an unreviewed result" if after == "ask" else ""
        return decision("ask", f"{name} asks an operator about {action}{why}", Reason.APPROVAL_PENDING)
    return decision("allow", f"{name} allows {action}")


def _by_allow_list(policy: ActionPolicy, action: str) -> Decision:
    limited_to = policy.approval_actions
    if policy.require_approval_by and (not isinstance(limited_to, list) or action in limited_to):
        reason = f"{action} needs the approval of {' or '.join(policy.require_approval_by)}"
        return Decision("ask", reason, Reason.APPROVAL_PENDING)
    return Decision("allow", f"{policy.policy_id} lists {action} under allow_actions")


def narrowed(decision: Decision, tree: OrgTree, policy: ActionPolicy, agent: str | None, action: str) -> Decision:
    """Apply the limits of the policy's organization, if it has one. Of two refusals, Delegatic's earlier one wins."""
    if not policy.org:
        return decision
    require_active(tree, policy.org)
    refusal = org_refusal(tree, policy.org, agent, action)
    if refusal is None or decision.code in _REFUSAL_ORDER[: _REFUSAL_ORDER.index(refusal.reason)]:
        return decision
    return Decision("deny", str(refusal), refusal.reason)


def require_context(policy: ActionPolicy, bonds_read: int) -> None:
    if policy.require_context and not bonds_read:
        raise Refused(Reason.CONTEXT_REQUIRED, f"{policy.policy_id} needs a model session that has read a bond")


def require_within_limit(decision: Decision, nth_latest: float | None, *, now: float) -> None:
    """Under a limit of n calls, `nth_latest` is the time of the agent's nth latest call, if it has made that many."""
    limit = decision.matched.limit if decision.matched else None
    if limit and nth_latest is not None and (wait := math.ceil(nth_latest + limit.seconds - now)) > 0:
        allowed = f"rule {decision.rule} allows {count(limit.calls, 'call')} in {limit.seconds:,} s"
        raise Refused(Reason.LIMIT_REACHED, f"{allowed}; try again in {wait:,} s, or tell the user")


def approval_seconds(policy: ActionPolicy) -> int:
    """How long a request waits for an operator's answer, and also how long that answer stays valid."""
    return policy.approval_seconds or APPROVAL_SECONDS


def lifetime(policy: ActionPolicy, requested: int | None, tree: OrgTree) -> int:
    of_org = longest_lifetime(tree.effective(policy.org)) if policy.org else None
    return min(filter(None, (requested, policy.max_ttl_seconds, of_org)))


def issue_block(
    policy: ActionPolicy,
    ask: Ask,
    arguments: str,
    hmac_key: bytes,
    signer: Identity,
    *,
    now: int,
    ttl: int,
    receiver: str | None = None,
    session: str | None = None,
) -> tuple[AuthorizationBlock, Binding]:
    """Sign a block for a request that has passed the checks. `arguments` is in canonical form."""
    binding = Binding(
        secrets.token_hex(16), ask.agent_id, ask.action_type, arguments_digest(arguments), receiver, session
    )
    return blocks.issue(policy.policy_id, ask.approved_by, binding, hmac_key, signer, now=now, ttl=ttl), binding
