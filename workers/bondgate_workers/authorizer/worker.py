"""Issue and redeem blocks: the `Kernel`'s rules, plus operators' approvals, session checks and single use."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

from msgspec.structs import replace

from bondgate_contracts.actions import blocks
from bondgate_contracts.actions.approvals import ActionRequest
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock, Binding
from bondgate_contracts.actions.queries import (
    AnswerAction,
    Authorize,
    AwaitAnswer,
    DeleteActionPolicy,
    ExecutorConsent,
    GetActionPolicy,
    GetSessionSince,
    GetWaiting,
    JoinSession,
    ListActionPolicies,
    ListGrants,
    ListWaiting,
    MarkSession,
    Permit,
    PermitCall,
    PutActionPolicy,
    Redeem,
    VerifyBlock,
)
from bondgate_contracts.audit import events
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.orders import EraseText
from bondgate_contracts.bonds.queries import ConfirmRevocations
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_contracts.orgs.records import AttachmentKind
from bondgate_contracts.wire.usage import Usage
from bondgate_policies import action_rules as rules
from bondgate_policies.constraints.logged import logged_values
from bondgate_workers.authorizer.approvals import Approvals
from bondgate_workers.authorizer.decisions import Allowed, Decisions, action_of, for_trail
from bondgate_workers.authorizer.grants import Grants
from bondgate_workers.authorizer.org_store import OrgScope, OrgStore
from bondgate_workers.authorizer.orgs import OrgHandlers
from bondgate_workers.authorizer.policies import PolicyHandlers
from bondgate_workers.authorizer.sessions import SessionReads, Sessions, mark_session
from bondgate_workers.authorizer.tables import SCHEMA, actions, orgs
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.worker import Handlers, Worker
from bondgate_workers.storage.transaction import Transaction


class Authorizer(Worker):
    schema = SCHEMA

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._org_store, self._sessions, self._grants = OrgStore(), Sessions(self), Grants(self)
        self.action_policies, self._orgs = PolicyHandlers(self, self._org_store), OrgHandlers(self, self._org_store)
        self._approvals = Approvals(self, self._grants, self._org_store)
        self._decisions = Decisions(self, self._approvals, self._grants, self._org_store)

    def handlers(self) -> Handlers:
        return {
            **self._orgs.handlers(),
            PutActionPolicy: self.action_policies.put,
            GetActionPolicy: self.action_policies.get,
            ListActionPolicies: self.action_policies.list,
            DeleteActionPolicy: self.action_policies.delete,
            Authorize: self.authorize,
            VerifyBlock: self.verify_block,
            Redeem: self.redeem,
            ListWaiting: self._approvals.list_waiting,
            GetWaiting: self._approvals.get_waiting,
            GetSessionSince: self._sessions.since_request,
            AnswerAction: self._approvals.answer,
            EraseText: self._approvals.erase_text,
            JoinSession: self._sessions.join,
            MarkSession: self._sessions.mark,
            PermitCall: self.permit_call,
            AwaitAnswer: self._approvals.await_answer,
            ListGrants: self._grants.list,
            ConfirmRevocations: self.confirm,
        }

    async def tick(self) -> None:
        async with self.store.transaction() as transaction:
            await actions.erase_expired_requests(transaction, now=self.confirmed_now())
            await actions.delete_expired(transaction, now=self.confirmed_now())
            await orgs.delete_expired(transaction, now=self.confirmed_now())
        await super().tick()

    async def require_ready(self) -> None:
        await super().require_ready()
        self.home.hmac_key()

    async def usage(self, *_: object) -> Usage:
        usage = await super().usage()
        own = [*await self.action_policies.warnings(), *await self._orgs.warnings()]
        return replace(usage, warnings=[*usage.warnings, *own])

    async def authorize(self, query: Authorize, gateway: Participant) -> AuthorizationBlock:
        async with self._recording_refusals(gateway, action_of(query), query):
            outcome = await self._issue_or_ask(query, gateway)
            if (
                isinstance(outcome, ActionRequest)
                and query.wait
                and await self._approvals.await_answer(AwaitAnswer(outcome.id, query.wait), gateway)
            ):
                outcome = await self._issue_or_ask(query, gateway)
        if isinstance(outcome, ActionRequest):
            raise Refused(Reason.APPROVAL_PENDING, f"the request {outcome.id} waits for an operator; ask again later")
        return outcome

    async def permit_call(self, query: PermitCall, gateway: Participant) -> Permit:
        """The mark is committed before the call is made, so it also covers progress, logs and errors (G11)."""
        call, request = query.call, query.call.request
        async with self._recording_refusals(gateway, action_of(request), request):
            consent = verify(query.consent, ExecutorConsent, self.trust())
            if (consent.gateway, consent.call_digest) != (gateway.name, digest(call)):
                raise Refused(Reason.NOT_PERMITTED, f"{consent.by} has agreed to another call")
            async with self._deciding(request, gateway) as (transaction, session):
                allowed = await self._decisions.at_issue(transaction, request, gateway, session, call)
                if isinstance(allowed, ActionRequest):
                    return Permit(allowed.id)
                block, binding = self._sign_block(transaction, request, gateway, allowed)
                blocks.require_issued_under(block, self.trust().participants[consent.by].action_policies)
                for fact in _redemption_facts(consent.by, allowed, binding, session):
                    transaction.record(None, fact)
                permit = Permit(None, allowed.rule.result, allowed.rule.redact) if allowed.rule else Permit(None)
                if permit.result == "unreviewed" and request.session:
                    await mark_session(
                        transaction, gateway.name, binding.agent_id, request.session, binding.action_type
                    )
        return permit

    async def confirm(self, query: ConfirmRevocations, _asker: Participant) -> None:
        await self.revocations.require_length(query.length)

    async def verify_block(self, query: VerifyBlock, _asker: Participant) -> None:
        blocks.verify_token(query.block, self.home.hmac_key(), now=self.clock())
        if query.block.binding:
            blocks.verify_binding(query.block, self.trust().keys_of(Role.AUTHORIZER))

    async def redeem(self, query: Redeem, executor: Participant) -> None:
        block, action = query.block, query.action
        async with self._recording_refusals(executor, action, block):
            blocks.verify_token(block, self.home.hmac_key(), now=self.clock())
            binding = blocks.verify_binding(block, self.trust().keys_of(Role.AUTHORIZER), action)
            blocks.require_issued_under(block, executor.action_policies)
            blocks.require_issued_under(block, [query.policy_id] if query.policy_id else None)
            session = await self._sessions.check(
                binding.session, [str(binding.receiver)], action.agent_id, block.policy_id
            )
            async with self.store.transaction() as transaction:
                blocks.verify_token(block, self.home.hmac_key(), now=self.clock())  # It may have expired meanwhile.
                self._require_still_untainted(session)
                allowed = await self._decisions.at_redemption(transaction, block, binding, session)
                for fact in _redemption_facts(executor.name, allowed, binding, session):
                    transaction.record(None, fact)

    async def _issue_or_ask(self, query: Authorize, gateway: Participant) -> AuthorizationBlock | ActionRequest:
        async with self._deciding(query, gateway) as (transaction, session):
            allowed = await self._decisions.at_issue(transaction, query, gateway, session)
            if isinstance(allowed, ActionRequest):
                return allowed
            block, binding = self._sign_block(transaction, query, gateway, allowed)
            expires_at = math.ceil(datetime.fromisoformat(block.expires_at).timestamp())
            await actions.add_block(transaction, binding.block_id, expires_at, allowed.basis)
            if query.session and (
                others := {*(query.receivers or ()), *await actions.session_receivers(transaction, query.session)}
            ):
                await actions.add_session_receivers(transaction, query.session, others, expires_at)
            return block

    @asynccontextmanager
    async def _deciding(
        self, query: Authorize, gateway: Participant
    ) -> AsyncIterator[tuple[Transaction, SessionReads]]:
        """Check the request and its session, and open the transaction in which to decide it."""
        ask = query.ask
        rules.require_complete(ask)
        gateway.require_speaks_for(ask.agent_id)
        receivers = [str(gateway.receiver), *(query.receivers or ())]
        session = await self._sessions.check(query.session, receivers, ask.agent_id, ask.policy_id)
        async with self.store.transaction() as transaction:
            self._require_still_untainted(session)
            yield transaction, session

    def _require_still_untainted(self, session: SessionReads) -> None:
        """The receivers may have taken seconds to answer, in which the log can have grown, or gone stale."""
        self.revocations.require_current()
        session.require_unrevoked(self.revocations.log.targets)

    def _sign_block(
        self, transaction: Transaction, query: Authorize, gateway: Participant, allowed: Allowed
    ) -> tuple[AuthorizationBlock, Binding]:
        policy, ask = allowed.policy, replace(query.ask, approved_by=allowed.operator or query.ask.approved_by)
        receiver = gateway.receiver if query.session else None
        block, binding = rules.issue_block(
            policy,
            ask,
            query.arguments,
            self.home.hmac_key(),
            self.identity(),
            now=self.now(),
            ttl=rules.lifetime(policy, ask.ttl_seconds, allowed.scope.tree),
            receiver=receiver,
            session=query.session,
        )
        approver = events.name_or_placeholder(ask.approved_by)
        fact = events.Authorized(
            gateway.name, policy.policy_id, approver, for_trail(binding, policy), allowed.request_id
        )
        transaction.record(None, allowed.scope.added_to(fact))
        if allowed.rule and allowed.rule.log:
            values = logged_values(allowed.rule, parse_arguments(query.arguments))
            transaction.record(None, allowed.scope.added_to(events.ArgumentsLogged(binding.block_id, values)))
        return block, binding

    @asynccontextmanager
    async def _recording_refusals(
        self, asker: Participant, action: Action, about: Authorize | AuthorizationBlock
    ) -> AsyncIterator[None]:
        try:
            yield
        except Refused as refusal:
            named = Action(action.agent_id, events.name_or_placeholder(action.action_type), action.arguments_digest)
            async with self.store.transaction() as transaction:
                scope = await self._scope_of_refusal(transaction, about)
                transaction.record(None, scope.added_to(events.ActionRefused(asker.name, named, refusal.reason)))
            raise

    async def _scope_of_refusal(self, transaction: Transaction, about: Authorize | AuthorizationBlock) -> OrgScope:
        """A goal that is refused is the asker's own text, in which a model could quote its context (G8)."""
        policy_id = about.ask.policy_id if isinstance(about, Authorize) else about.policy_id
        scope = await self._org_store.scope(transaction, await actions.find_policy(transaction, policy_id))
        if scope.org and isinstance(about, Authorize) and about.goal:
            is_known = await orgs.find_attachment(transaction, scope.org, AttachmentKind.GOAL, about.goal)
            return scope._replace(goal=about.goal if is_known else None)
        if scope.org and isinstance(about, AuthorizationBlock) and about.binding:
            return scope._replace(goal=await actions.goal_of_block(transaction, about.binding.block_id))
        return scope


def _redemption_facts(
    executor: str, allowed: Allowed, binding: Binding, session: SessionReads
) -> list[events.Redeemed]:
    """One fact for the block's own receiver, and one for each other, so that `exposure` finds the action from any."""
    policy_id, binding = allowed.policy.policy_id, for_trail(binding, allowed.policy)
    own = session.states.get(binding.receiver or "")
    others = {name: state for name, state in session.states.items() if name != binding.receiver and state.bond_count}
    return [
        allowed.scope.added_to(events.Redeemed(executor, policy_id, binding, own.as_of if own else 0)),
        *(events.RedeemedElsewhere(executor, policy_id, binding, state.as_of, name) for name, state in others.items()),
    ]
