"""Apply an action policy to one model session: which tools it is offered, and which of its calls go ahead."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import lru_cache
from typing import Any, Final

from bondgate.bus.retry import Deadline, is_running, retry
from bondgate.calls.actions import is_approval_pending
from bondgate.calls.permits import org_limits, permit_call, require_untainted, wait_for_answer
from bondgate.gate import Gate
from bondgate_apps.mcp.gateway.definitions import SAMPLING
from bondgate_apps.mcp.gateway.hidden_text import has_hidden_text
from bondgate_apps.mcp.gateway.results import Admission
from bondgate_apps.mcp.gateway.review import PROGRESS_SECONDS, OnWait, Reviews
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import Ask, Permit
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_policies.action_rules import may_be_allowed, rules_for
from bondgate_policies.action_warnings import policy_warnings, tool_warnings
from bondgate_policies.orgs.limits import org_may_allow
from bondgate_policies.pins import is_as_pinned, require_as_pinned, tool_digest

__all__ = ["Admission", "Governor"]

Definition = Mapping[str, Any]
_InForce = tuple[ActionPolicy, EffectivePolicy | None]
POLL_SECONDS: Final = 2


class Governor:
    def __init__(
        self, gate: Gate, executor: Gate, proposer: Gate | None, policy_id: str, session: ModelSession, wait: float
    ) -> None:
        self._gate, self._executor, self._policy_id = gate, executor, policy_id
        self._session, self._wait = session, wait
        self._reviews = Reviews(gate, proposer, session) if proposer else None
        self._latest: ActionPolicy | None = None
        self._org_limits: EffectivePolicy | None = None
        # What the host's lists rest on: a policy, or why there was none. None until the home has first been asked.
        self._announced: _InForce | Reason | None = None

    async def offered(self, tools: Mapping[str, Definition]) -> set[str]:
        """Return the names to list, of these definitions by public name. Warn of the others that the policy allows."""
        policy = await self._policy()
        for warning in (*policy_warnings(policy), *tool_warnings(policy, tools)):
            _warn_once(f"in the action policy {policy.policy_id}, {warning}")
        if not self._reviews and any(rule.result == "review" for rule in policy.rules or ()):
            _warn_once(f"{policy.policy_id} has `result: review`, so those calls are refused without --propose-as")
        allowed = [name for name in tools if self._may_be_allowed(policy, name)]
        return {name for name in allowed if _is_fit_to_list(policy, name, tools[name])}

    def may_review(self, action: str) -> bool:
        """After `offered`: whether a result may be replaced by reviewed text, which fits no `outputSchema`."""
        return bool(self._latest and any(rule.result == "review" for _, rule in rules_for(self._latest, action)))

    def may_redact(self, action: str) -> set[str]:
        """After `may_use`: the detectors of every rule for this action."""
        return {each for _, rule in rules_for(self._latest, action) for each in rule.redact} if self._latest else set()

    async def may_use(self, action: str) -> bool:
        """Return whether any call of this action could be allowed."""
        return self._may_be_allowed(await self._policy(), action)

    async def is_pinned(self, action: str) -> bool:
        return action in ((await self._policy()).pins or ())

    async def changes(self) -> AsyncIterator[None]:
        """Yield when the policy has changed, or the home has returned. Calls never depend on this."""
        while True:
            current: _InForce | Reason
            try:
                current = await self._policy(), self._org_limits
            except Refused as refusal:
                current = refusal.reason
            except Unavailable:
                current = Reason.UNAVAILABLE
            if not is_running():
                raise asyncio.CancelledError
            if current != self._announced:
                self._announced = current
                yield
            await asyncio.sleep(POLL_SECONDS)

    async def admit(
        self,
        action: str,
        arguments: bytes | None,
        *,
        definition: Definition | None = None,
        require_ready: Callable[[], None],
        on_wait: OnWait,
    ) -> Admission:
        """Authorize and redeem a call, and mark the session. Make the call once, with exactly these arguments."""
        parsed, deadline = _parse(arguments), Deadline(self._wait)
        digest = None if definition is None else tool_digest(definition)
        if has_hidden_text(definition):
            require_as_pinned(await self._policy(), action, digest)
            raise Refused(Reason.NOT_PERMITTED, f"the definition of {action} has hidden text; tell the user")

        async def attempt() -> Permit:
            require_ready()
            permit = await self._permit(action, parsed, digest)
            if (request := permit.waiting_request) is None:
                return permit
            if deadline.left:
                await on_wait(f"Waiting for an operator to approve the call: bondgate show {request}")
                await wait_for_answer(self._gate, request, min(deadline.left, PROGRESS_SECONDS))
            advice = "tell the user, and repeat the same call once it is approved"
            raise Refused(Reason.APPROVAL_PENDING, f"the request {request} waits for an operator; {advice}")

        permit = await retry(attempt, deadline.pauses(0), is_approval_pending)
        reviews = self._reviews if permit.result == "review" else None
        return Admission(action, parsed, permit.redact, reviews, deadline.left)

    async def require_may_answer(self) -> None:
        """A server that has asked a question may act only on the answer, so a tainted session gives none (G9)."""
        await require_untainted(self._gate, self._session)

    async def _permit(self, action: str, arguments: object, digest: str | None) -> Permit:
        """If a result could not be reviewed, the authorizer refuses a call that needs it, and redeems nothing."""
        ask, obstacle = Ask(action, self._policy_id, self._session.agent, "guard"), self._obstacle_to_review(action)
        can_review = self._reviews is not None and obstacle is None
        try:
            return await permit_call(
                self._gate, self._executor, ask, arguments, self._session.id, tool_digest=digest, can_review=can_review
            )
        except Refused as refusal:
            raise (obstacle if obstacle and refusal.reason is Reason.INVALID_POLICY else refusal) from None

    def _obstacle_to_review(self, action: str) -> BondgateError | None:
        if action.endswith(SAMPLING):
            return Refused(Reason.INVALID_POLICY, f"`result: review` cannot apply to {action}, so it is refused")
        try:
            if self._reviews:
                self._reviews.policy()
        except BondgateError as error:
            return error
        return None

    def _may_be_allowed(self, policy: ActionPolicy, action: str) -> bool:
        agent, of_org = self._session.agent, self._org_limits
        return may_be_allowed(policy, agent, action) and (of_org is None or org_may_allow(of_org, agent, action))

    async def _policy(self) -> ActionPolicy:
        try:
            policy = await self._gate.get_policy(self._policy_id)
            self._latest, self._org_limits = policy, await org_limits(self._gate, policy)
        except Unavailable:
            self._announced = Reason.UNAVAILABLE
            raise
        except Refused as refusal:
            self._announced = self._announced or refusal.reason
            raise
        self._announced = self._announced or (self._latest, self._org_limits)
        return self._latest


def _parse(arguments: bytes | None) -> dict[str, object]:
    """Refuse any spelling that the server might read differently from the rules."""
    try:
        parsed = None if arguments is None else parse_arguments(arguments.decode())
    except UnicodeDecodeError:
        raise Refused(Reason.INVALID_INPUT, "the arguments are not valid UTF-8") from None
    if not isinstance(parsed, dict | None):
        raise Refused(Reason.INVALID_INPUT, "the arguments must be a JSON object")
    return parsed or {}


def _is_fit_to_list(policy: ActionPolicy, name: str, definition: Definition) -> bool:
    if has_hidden_text(definition):
        _warn_once(f"{name} is not offered, as its definition has hidden text")
        return False
    if not is_as_pinned(policy, name, tool_digest(definition)):
        advice = f"see `bondgate action-policy pin {policy.policy_id} --servers HOST_FILE`"
        _warn_once(f"{name} is not offered, as it has changed since it was pinned; {advice}")
        return False
    return True


@lru_cache(maxsize=4096)
def _warn_once(warning: str) -> None:
    echo_err(f"Warning: {warning}")
