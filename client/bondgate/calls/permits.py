"""Get a call authorized and redeemed in one round trip, with both a gateway's and an executor's key."""

import secrets

from msgspec import UNSET

from bondgate.bus.retry import with_fallback
from bondgate.calls.actions import other_receivers
from bondgate.calls.caller import Caller
from bondgate_contracts.actions.arguments import arguments_digest, canonical_arguments
from bondgate_contracts.actions.blocks import Action
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import (
    Ask,
    Authorize,
    AwaitAnswer,
    Call,
    ExecutorConsent,
    JoinSession,
    Permit,
    PermitCall,
    Redeem,
)
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.queries import ListLive, ModelSession
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_contracts.orgs.queries import GetOrgLimits
from bondgate_contracts.wire.requests import ANSWER_SECONDS


async def permit_call(
    gateway: Caller,
    executor: Caller,
    ask: Ask,
    arguments: object,
    session: str,
    *,
    tool_digest: str | None,
    can_review: bool,
) -> Permit:
    """If the permit names no waiting request, the action is redeemed: make the call now, once."""
    executor._require_role(Role.EXECUTOR)
    request = Authorize(ask, canonical_arguments(arguments), session, 0.0, other_receivers(gateway, session) or UNSET)
    call = Call(secrets.token_hex(16), request, tool_digest, can_review)
    consent = executor._identity.sign(ExecutorConsent(executor.name, gateway.name, digest(call)))

    async def in_two_steps() -> Permit:
        block = await gateway._ask(Role.AUTHORIZER, request)
        action = Action(ask.agent_id, ask.action_type, arguments_digest(request.arguments))
        await executor._ask(Role.AUTHORIZER, Redeem(block, action))
        return Permit(None)

    return await with_fallback(gateway._ask(Role.AUTHORIZER, PermitCall(call, consent)), in_two_steps)


async def require_untainted(gateway: Caller, session: ModelSession) -> None:
    """Ask every receiver that the session has used. An authorizer of release 0.1.0 cannot, so then ask the own one."""
    own = str(gateway._me.receiver)

    async def ask_own_receiver() -> None:
        await gateway._ask(own, ListLive(session, 0))

    query = JoinSession(session.id, [own, *other_receivers(gateway, session.id)])
    await with_fallback(gateway._ask(Role.AUTHORIZER, query), ask_own_receiver)


async def wait_for_answer(gateway: Caller, request_id: str, seconds: float) -> bool:
    """Return whether the request has stopped waiting."""
    return await gateway._ask(Role.AUTHORIZER, AwaitAnswer(request_id, seconds), seconds + ANSWER_SECONDS)


async def org_limits(gateway: Caller, policy: ActionPolicy) -> EffectivePolicy | None:
    """Return what narrows an action policy, if it has an organization."""
    return await gateway._ask(Role.AUTHORIZER, GetOrgLimits(policy.policy_id)) if policy.org else None
