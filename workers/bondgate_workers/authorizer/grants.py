"""Grants: approvals that let one model session repeat one action under one rule for a time."""

from bondgate_contracts.actions.approvals import ActionAnswer, ActionRequest, Grant
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import ListGrants
from bondgate_contracts.actions.rules import Rule
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.requests import Page
from bondgate_workers.authorizer.sessions import Attempt, mark_of
from bondgate_workers.authorizer.tables import actions
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction


class Grants:
    """A grant has the id of a standing approval, so it is withdrawn through the revocation log like one."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def add(self, transaction: Transaction, request: ActionRequest, given: Verified[ActionAnswer]) -> None:
        answer, rule = given.message, request.rule or None
        longest = rule.max_grant_seconds if rule else 0
        not_after = answer.not_after or 0
        if not (answer.approves and request.session):
            raise Refused(Reason.INVALID_INPUT, "only an approval of a model session's request can last for a time")
        if not rule or not 0 < not_after - min(answer.at, self._worker.now() + limits.CLOCK_SKEW_SECONDS) <= longest:
            raise Refused(
                Reason.STANDING_TOO_LONG,
                f"this action's rule allows a grant of {longest:,} s at most (max_grant_seconds)",
            )
        if rule not in ((await actions.get_policy(transaction, request.policy_id)).rules or ()):
            raise Refused(Reason.STANDING_TOO_LONG, "the rule has changed since this request, so it allows no grant")
        receiver = self._worker.home.listed().history.participants[request.gateway].receiver
        scope = _scope(receiver, request.session, request.agent, request.action, request.policy_id, rule)
        grant = Grant(
            "grant",
            standing_id(given.signed),
            request.policy_id,
            answer.by,
            request.agent,
            request.session,
            request.action,
            request.rule_number or 0,
            not_after,
        )
        await actions.add_grant(transaction, scope, rule, grant, given.signed, was_marked=bool(request.marked_by))

    async def operator_for(
        self, transaction: Transaction, attempt: Attempt, policy: ActionPolicy, rule: Rule | None
    ) -> str | None:
        """Return the operator whose grant covers a call, if any.

        A grant to a session with no unreviewed result says nothing about a rule that asks because of one.
        """
        if attempt.session is None or rule is None or not rule.max_grant_seconds:
            return None
        action = attempt.action
        scope = _scope(attempt.receiver, attempt.session, action.agent_id, action.action_type, policy.policy_id, rule)
        others_marked = bool((await actions.marks(transaction, attempt.session)).keys() - {mark_of(action.action_type)})
        for stored in await actions.grants(transaction, scope, now=self._worker.now()):
            has_lapsed = rule.after_unreviewed == "ask" and others_marked and not stored.was_marked
            if not has_lapsed and self._is_in_force(stored) and policy.accepts_approver(stored.grant.operator):
                return stored.grant.operator
        return None

    async def list(self, query: ListGrants, _operator: Participant) -> Page[Grant]:
        async with self._worker.store.transaction() as transaction:
            stored = await actions.grants(transaction, None, query.after, now=self._worker.now())
        return Page.of(
            [each.grant for each in stored if self._is_in_force(each)], [each.number for each in stored], query.after
        )

    def _is_in_force(self, stored: actions.StoredGrant) -> bool:
        signer, _ = self._worker.trust().keys.get(stored.answer.key_id, (None, None))
        is_withdrawn = stored.grant.id in self._worker.revocations.log.targets
        return signer is not None and signer.has_right(Right.REVIEW) and not is_withdrawn


def _scope(receiver: str | None, session: str, agent: str, action: str, policy_id: str, rule: Rule) -> str:
    """Any edit of the rule ends its grants."""
    return digest([receiver, session, agent, action, policy_id, rule])
