"""Decide a request for a block, and decide again when the block is redeemed.

The rules themselves are the pure functions that the `Kernel` uses. This adds what needs a store: the session's marks,
limits, grants and operators' approvals.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec import UNSET

from bondgate_contracts.actions.approvals import ActionAnswer, ActionRequest
from bondgate_contracts.actions.arguments import arguments_digest, parse_arguments
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock, Binding
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Authorize, Call
from bondgate_contracts.actions.rules import Rule
from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import Participant
from bondgate_policies import action_rules as rules
from bondgate_policies.orgs.limits import require_young_enough
from bondgate_policies.pins import require_as_pinned
from bondgate_workers.authorizer.approvals import Approvals
from bondgate_workers.authorizer.grants import Grants
from bondgate_workers.authorizer.org_store import OrgScope, OrgStore
from bondgate_workers.authorizer.sessions import Attempt, SessionReads
from bondgate_workers.authorizer.tables import actions
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_Named = TypeVar("_Named", Action, Binding)


@dataclass(frozen=True)
class Allowed:
    policy: ActionPolicy
    rule: Rule | None
    basis: actions.StoredBlock
    scope: OrgScope
    operator: str | None = None
    """Who approved it, or gave the grant."""
    request_id: str | None = None


class Decisions:
    def __init__(self, worker: Worker, approvals: Approvals, grants: Grants, orgs: OrgStore) -> None:
        self._worker, self._approvals, self._grants, self._orgs = worker, approvals, grants, orgs

    async def at_issue(
        self,
        transaction: Transaction,
        query: Authorize,
        gateway: Participant,
        session: SessionReads,
        call: Call | None = None,
    ) -> Allowed | ActionRequest:
        """Return what allows the action, or the request that an operator must answer first."""
        ask, now = query.ask, self._worker.clock()
        policy, marks = (
            await actions.get_policy(transaction, ask.policy_id),
            await actions.marks(transaction, query.session),
        )
        outcomes = rules.check_arguments(policy, ask.action_type, policy.rules and parse_arguments(query.arguments))
        scope = await self._orgs.scope(transaction, policy, query.goal or None)
        decision = _decide(policy, scope, action_of(query), outcomes, session, marks)
        await scope.require_goal_attached(transaction)
        rule = decision.matched
        if call:
            _require_gateway_can_call(call, policy, decision)
        if rule and rule.limit:
            counter = digest([policy.policy_id, rule.scope, ask.agent_id])
            nth_latest = await actions.nth_latest_call(transaction, counter, rule.limit.calls)
            rules.require_within_limit(decision, nth_latest, now=now)
        allowed = Allowed(policy, rule, actions.StoredBlock(outcomes, goal=scope.goal), scope)
        outcome: Allowed | ActionRequest = allowed
        if decision.effect == "ask":
            outcome = await self._approval_for(transaction, query, gateway, session, marks, decision, allowed)
        if rule and rule.limit and isinstance(outcome, Allowed):
            await actions.add_call(transaction, counter, now, now + rule.limit.seconds)
        return outcome

    async def at_redemption(
        self, transaction: Transaction, block: AuthorizationBlock, binding: Binding, session: SessionReads
    ) -> Allowed:
        """Use the block up, if today's policy still allows it for the session as it is now (G9, G11)."""
        basis = await actions.mark_redeemed(transaction, binding.block_id)
        policy, marks = (
            await actions.get_policy(transaction, block.policy_id),
            await actions.marks(transaction, binding.session),
        )
        scope = await self._orgs.scope(transaction, policy, basis.goal)
        decision = _decide(policy, scope, binding.action, basis.outcomes, session, marks)
        await scope.require_goal_attached(transaction)
        if scope.org:
            age = self._worker.clock() - datetime.fromisoformat(block.approved_at).timestamp()
            require_young_enough(scope.tree.effective(scope.org), age)
        allowed = Allowed(policy, decision.matched, basis, scope)
        attempt = Attempt(binding.action, binding.receiver, binding.session)
        if decision.effect == "allow" or await self._grants.operator_for(
            transaction, attempt, policy, decision.matched
        ):
            return allowed
        answer = self._approvals.verified(basis.answer)
        if answer is None or not policy.accepts_approver(answer.by):
            raise Refused(Reason.APPROVAL_PENDING, decision.reason)
        if basis.bonds_read not in (None, session.count) or basis.marks != _mark_count(policy, marks):
            lapsed = "the approval has lapsed, as the model session has taken in more since; ask for a new block"
            raise Refused(Reason.APPROVAL_PENDING, lapsed)
        return allowed

    async def _approval_for(
        self,
        transaction: Transaction,
        query: Authorize,
        gateway: Participant,
        session: SessionReads,
        marks: Mapping[str, int],
        decision: rules.Decision,
        unapproved: Allowed,
    ) -> Allowed | ActionRequest:
        policy, action, now = unapproved.policy, action_of(query), self._worker.now()
        request_key, mark_count = (
            digest([gateway.name, query.session, policy.policy_id, action, *filter(None, [query.goal])]),
            _mark_count(policy, marks),
        )
        stored = await actions.find_request(transaction, request_key, now=now)
        is_approved = stored and self._approvals.is_approved(stored, policy)  # A rejection raises, and does not lapse.
        attempt = Attempt(action, gateway.receiver, query.session)
        if operator := await self._grants.operator_for(transaction, attempt, policy, decision.matched):
            if stored:
                await actions.erase_request(transaction, stored.request)
            return replace(unapproved, operator=operator, request_id=stored.request.id if stored else None)
        # The operator is shown what the session has taken in. Once it has taken in more, the request is made anew.
        if stored and (stored.request.bonds_read_count, stored.marks) == (session.count, mark_count):
            if stored.answer is None:
                return stored.request
            # An approval that was given as a grant counts only while the grant does.
            if is_approved and (answer := unverified(stored.answer, ActionAnswer)).not_after is UNSET:
                await actions.erase_request(transaction, stored.request)
                basis = replace(unapproved.basis, answer=stored.answer, bonds_read=session.count, marks=mark_count)
                return replace(unapproved, basis=basis, operator=answer.by, request_id=stored.request.id)
        request = _new_request(query, gateway, session, now + rules.approval_seconds(policy))
        if decision.matched and decision.rule:
            request = msgspec.structs.replace(
                request, rule_number=decision.rule, rule=decision.matched, reason=decision.reason
            )
        if policy.rules:  # Without rules, the request keeps the form that release 0.1.0 reads.
            request = msgspec.structs.replace(request, marked_by=list(marks)[: limits.PAGE_SIZE])
        await actions.add_request(transaction, request_key, request, mark_count, now=now)
        if query.session:  # An operator who opens the request is shown what the session has read there since.
            await actions.add_session_receivers(transaction, query.session, session.states, request.expires_at)
        fact = events.ActionRequested(request.id, policy.policy_id, for_trail(action, policy))
        transaction.record(None, unapproved.scope.added_to(fact))
        return request


def _decide(
    policy: ActionPolicy,
    scope: OrgScope,
    action: Action,
    outcomes: rules.Outcomes,
    session: SessionReads,
    marks: Mapping[str, int],
) -> rules.Decision:
    decision = rules.decide_by(policy, action.agent_id, action.action_type, outcomes, unreviewed=bool(marks))
    rules.narrowed(decision, scope.tree, policy, action.agent_id, action.action_type).require_not_denied()
    rules.require_context(policy, session.count_for_agent)
    return decision


def _mark_count(policy: ActionPolicy, marks: Mapping[str, int]) -> int:
    """Under a policy without rules, as in release 0.1.0, another call does not lapse an approval."""
    return sum(marks.values()) if policy.rules else 0


def action_of(query: Authorize) -> Action:
    return Action(query.ask.agent_id, query.ask.action_type, arguments_digest(query.arguments))


def for_trail(named: _Named, policy: ActionPolicy) -> _Named:
    """G8: a model could quote its context in an action's name that fits a glob."""
    if rules.is_spelt_out(policy, named.action_type):
        return named
    return msgspec.structs.replace(named, action_type=events.name_or_placeholder(named.action_type))


def _require_gateway_can_call(call: Call, policy: ActionPolicy, decision: rules.Decision) -> None:
    require_as_pinned(policy, call.request.ask.action_type, call.tool_digest)
    if decision.matched and decision.matched.result == "review" and not call.can_review:
        advice = "tell the user to start the gateway with --propose-as"
        raise Refused(
            Reason.INVALID_POLICY, f"rule {decision.rule} of {policy.policy_id} has `result: review`; {advice}"
        )


def _new_request(query: Authorize, gateway: Participant, session: SessionReads, expires_at: int) -> ActionRequest:
    parse_arguments(query.arguments)  # Refuse arguments that could not be shown to an operator.
    return ActionRequest(
        nonce=secrets.token_hex(16),
        gateway=gateway.name,
        policy_id=query.ask.policy_id,
        agent=query.ask.agent_id,
        action=query.ask.action_type,
        arguments=query.arguments,
        session=query.session,
        bonds_read=session.newest,
        bonds_read_count=session.count,
        expires_at=expires_at,
        goal=query.goal,
    )
