"""Actions: operators set the policies and answer requests, gateways ask for blocks, executors redeem them."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, cast

from msgspec import UNSET

from bondgate.bus.retry import Deadline, retry
from bondgate.calls.caller import Caller
from bondgate.delegatic.edges import TypedAction, action_and_arguments
from bondgate.home.session_marks import SessionMarks
from bondgate_contracts.actions.approvals import REQUEST_PREFIX, ActionAnswer, ActionRequest, Grant
from bondgate_contracts.actions.arguments import arguments_digest, canonical_arguments, parse_arguments
from bondgate_contracts.actions.blocks import Action, AuthorizationBlock
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import (
    AnswerAction,
    Ask,
    Authorize,
    DeleteActionPolicy,
    GetActionPolicy,
    GetSessionSince,
    GetWaiting,
    ListActionPolicies,
    ListGrants,
    ListWaiting,
    MarkSession,
    PutActionPolicy,
    Redeem,
    SessionSince,
    VerifyBlock,
)
from bondgate_contracts.actions.rules import Effect, Rule
from bondgate_contracts.base.encoding import Record, digest, validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.limits import LONG_POLL_SECONDS_MAX
from bondgate_contracts.identity.trust import Label, Role
from bondgate_contracts.wire.requests import ANSWER_SECONDS
from bondgate_policies.action_rules import action_policy_of, decide


class ActionCheck(Record, frozen=True):
    """`rule` is the number of the rule that decided, if one did."""

    effect: Effect
    rule: int | None
    reason: str


def check_action(
    policy: ActionPolicy, action: str, arguments: object, agent: str | None, *, unreviewed: bool
) -> ActionCheck:
    canonical_arguments(arguments)  # Refuses what the authorizer would.
    decision = decide(policy, agent, action, arguments, unreviewed=unreviewed)
    return ActionCheck(decision.effect, decision.rule, decision.reason)


class PendingAction(Record, frozen=True):
    """`bonds_read` lists the latest bonds that the model session had read, and `bonds_read_count` is the total."""

    kind: Literal["action"]
    request_id: str
    policy_id: str
    agent: str
    action: str
    arguments: Any
    gateway: str
    session: str | None
    bonds_read: list[str]
    bonds_read_count: int
    expires_at: int
    rule_number: int | None = None
    rule: Rule | None = None
    reason: str | None = None
    marked_by: list[str] = []
    """The actions whose unreviewed results the session has had."""
    goal: str | None = None
    title: None = None
    """Only a document has one. The field is here so that every row of `pending` has it."""

    @classmethod
    def of(cls, request: ActionRequest) -> "PendingAction":
        shared = {name: getattr(request, name) for name in cls.__struct_fields__[2:-1]}
        shared = {name: value for name, value in shared.items() if value is not UNSET}
        return cls("action", request.id, **shared | {"arguments": parse_arguments(request.arguments)})


def is_request(typed: str) -> bool:
    return typed.strip().lower().startswith(REQUEST_PREFIX)


def is_approval_pending(error: Exception) -> bool:
    return isinstance(error, Refused) and error.reason is Reason.APPROVAL_PENDING


class ActionCalls(Caller):
    async def put_policy(self, policy: ActionPolicy | Mapping[str, object]) -> ActionPolicy:
        checked = action_policy_of(policy)
        await self._ask(Role.AUTHORIZER, PutActionPolicy(checked))
        return checked

    async def get_policy(self, policy_id: str) -> ActionPolicy:
        return await self._ask(Role.AUTHORIZER, GetActionPolicy(_named(policy_id)))

    def check_action(
        self,
        policy: ActionPolicy | Mapping[str, object],
        action_type: str,
        arguments: Mapping[str, object] | None = None,
        *,
        agent_id: str | None = None,
        unreviewed: bool = False,
    ) -> ActionCheck:
        """Say what a policy decides about one call, without the limits of its organization. No worker is asked."""
        return check_action(action_policy_of(policy), action_type, arguments or {}, agent_id, unreviewed=unreviewed)

    async def list_policies(self) -> list[ActionPolicy]:
        return [row async for row in self._rows(Role.AUTHORIZER, ListActionPolicies)]

    async def delete_policy(self, policy_id: str) -> bool:
        """False if there was no such policy."""
        return await self._ask(Role.AUTHORIZER, DeleteActionPolicy(_named(policy_id)))

    async def authorize(
        self,
        action_type: str,
        *,
        policy_id: str,
        approved_by: str,
        agent_id: str | None = None,
        arguments: object = None,
        ttl_seconds: int | None = None,
        session: str | Literal[False] | None = None,
        wait: float = 0,
        goal: str | None = None,
    ) -> AuthorizationBlock:
        """A block for this exact action. `wait` is how long to wait for an operator, where one is needed.

        The model session is by default the one of this gate's reads. `False` says that there is none.
        A `goal` must be attached to the action policy's organization, and goes into the trail.
        """
        agent = self.model_session().agent if agent_id is None else agent_id
        ask, text = Ask(action_type, policy_id, agent, approved_by, ttl_seconds), canonical_arguments(arguments)
        session_id, deadline = None if session is False else session or self.session, Deadline(wait)

        async def request() -> AuthorizationBlock:
            seconds, receivers = min(deadline.left, LONG_POLL_SECONDS_MAX), other_receivers(self, session_id)
            return await self._ask(
                Role.AUTHORIZER,
                Authorize(ask, text, session_id, seconds, receivers or UNSET, UNSET if goal is None else goal),
                seconds + ANSWER_SECONDS,
            )

        return await retry(request, deadline.pauses(0), is_approval_pending)

    def authorizer_for(
        self,
        *,
        policy_id: str,
        approved_by: str,
        agent_id: str | None = None,
        ttl_seconds: int | None = None,
        session: str | None = None,
        wait: float = 0,
        goal: str | None = None,
    ) -> Callable[[TypedAction], Awaitable[AuthorizationBlock]]:
        """A coroutine function that gives a fresh block on every call, as OS-011 replay demands."""

        async def authorizer(action: TypedAction) -> AuthorizationBlock:
            action_type, arguments = action_and_arguments(action)
            return await self.authorize(
                action_type,
                policy_id=policy_id,
                approved_by=approved_by,
                agent_id=agent_id,
                arguments=arguments,
                ttl_seconds=ttl_seconds,
                session=session,
                wait=wait,
                goal=goal,
            )

        return authorizer

    async def verify(self, block: object) -> AuthorizationBlock:
        """Raises `Refused` unless the block is genuine and unexpired. Only `redeem` permits its action."""
        checked = AuthorizationBlock.of(block)
        await self._ask(Role.AUTHORIZER, VerifyBlock(checked))
        return checked

    async def redeem(
        self, block: object, action_type: str, *, agent_id: str, arguments: object = None, policy_id: str | None = None
    ) -> None:
        """Use a block up; this succeeds once. Pass the action that is about to run, never the block's own fields.

        With `policy_id`, a block that was issued under any other action policy is refused.
        """
        action = Action(agent_id, action_type, arguments_digest(canonical_arguments(arguments)))
        await self._ask(
            Role.AUTHORIZER,
            Redeem(AuthorizationBlock.of(block), action, UNSET if policy_id is None else _named(policy_id)),
        )

    async def pending_actions(self) -> list[PendingAction]:
        return [PendingAction.of(row) async for row in self._rows(Role.AUTHORIZER, ListWaiting)]

    async def show_action(self, request: str) -> PendingAction:
        return PendingAction.of(await self._waiting(request))

    async def session_since(self, request: str) -> SessionSince:
        """Whether a waiting request's model session is tainted by now, and what it has taken in since it asked."""
        return await self._ask(Role.AUTHORIZER, GetSessionSince(request.strip().lower()))

    async def approve_action(self, request: str, *, grant_for: float | None = None) -> str:
        """Let the asker have one block, for exactly the arguments shown, and return the request's whole id.

        With `grant_for`, its session may repeat the action under the same rule for that many seconds.
        """
        if grant_for is not None and not 0 < grant_for < math.inf:
            raise Refused(Reason.INVALID_INPUT, "a grant must last for a positive number of seconds")
        return await self._answer(request, approves=True, reason="", grant_for=grant_for)

    async def reject_action(self, request: str, reason: str) -> str:
        return await self._answer(request, approves=False, reason=reason)

    async def grants(self) -> list[Grant]:
        """Return the grants that are in force. `withdraw` ends one."""
        return await list_grants(self)

    async def mark_unreviewed(
        self, action_type: str, *, agent_id: str | None = None, session: str | None = None
    ) -> None:
        """Call this before you hand a model the result of an action that nobody has reviewed. It cannot be undone."""
        reader = self.model_session(agent_id, session)
        await self._ask(Role.AUTHORIZER, MarkSession(reader.agent, reader.id, action_type))

    async def _answer(self, typed: str, *, approves: bool, reason: str, grant_for: float | None = None) -> str:
        request = await self._waiting(typed)
        now = int(time.time())
        not_after = UNSET if grant_for is None else now + math.ceil(grant_for)
        answer = validated(ActionAnswer(self.name, digest(request), approves, reason, now, not_after), ActionAnswer)
        await self._ask(Role.AUTHORIZER, AnswerAction(request.id, await self._sign(answer)))
        return request.id

    async def _waiting(self, typed: str) -> ActionRequest:
        """Fetch a waiting request, and recompute its id, so that an answer covers exactly what that id showed."""
        prefix = typed.strip().lower()
        request = await self._ask(Role.AUTHORIZER, GetWaiting(prefix))
        if not request.id.startswith(prefix):
            raise Refused(Reason.INVALID_MESSAGE, "the authorizer answered with another request")
        return request


def _named(policy_id: str) -> str:
    if not policy_id:
        raise Refused(Reason.MISSING_POLICY_ID, "give a policy_id")
    return policy_id


async def list_grants(caller: Caller) -> list[Grant]:
    try:
        return [row async for row in caller._rows(Role.AUTHORIZER, ListGrants)]
    except Unavailable as error:
        if error.reason is not Reason.UPGRADE_REQUIRED:
            raise
    return []  # Release 0.1.0 has no grants.


def other_receivers(gateway: Caller, session: str | None) -> list[str]:
    """Return the receivers that the session has used through the home's other gateways."""
    gateway._require_role(Role.GATEWAY)
    if session is None:
        return []
    marks, own = SessionMarks(gateway.home, validated(session, cast(Any, Label))), str(gateway._me.receiver)
    marks.add_receiver(own)
    return [name for name in marks.receivers() if name != own]
