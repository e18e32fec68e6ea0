"""Delegatic's six MCP tools. Arguments that Delegatic declares as JSON strings also accept objects and arrays."""

import json
from typing import Annotated, Any, Final

from msgspec import UNSET, Meta, UnsetType, to_builtins

from bondgate.gate import Gate
from bondgate_apps.mcp.tools import NoArguments, Tool, ToolContext
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.actions.blocks import AuthorizationBlock
from bondgate_contracts.base.encoding import Record, reject_duplicate_keys
from bondgate_contracts.base.errors import Reason, Refused

Object = dict[str, Any] | str
Names = list[str] | str | UnsetType | None

_LISTS: Final = ("allow_actions", "deny_actions", "agents", "require_approval_by", "approval_actions")


class PolicyArguments(Record, frozen=True):
    policy: Annotated[Object | None, Meta(description="The whole policy. It wins over the other arguments.")] = None
    policy_id: str = ""
    description: str | UnsetType | None = UNSET
    allow_actions: Names = UNSET
    deny_actions: Names = UNSET
    agents: Names = UNSET
    max_ttl_seconds: float | UnsetType | None = UNSET
    require_approval_by: Names = UNSET
    approval_actions: Names = UNSET
    approval_seconds: int | UnsetType = UNSET
    require_context: bool | UnsetType = UNSET
    org: str | UnsetType = UNSET


class IdArguments(Record, frozen=True):
    policy_id: str = ""


class AuthorizeArguments(Record, frozen=True):
    """The first four are required."""

    action_type: str = ""
    policy_id: str = ""
    agent_id: Annotated[str, Meta(description="Your own name as an agent.")] = ""
    approved_by: str = ""
    ttl_seconds: float | None = None
    arguments: Annotated[Object | None, Meta(description="The action's exact arguments.")] = None
    goal: Annotated[str | None, Meta(description="The id of the goal that the action serves, if you have one.")] = None


class VerifyArguments(Record, frozen=True):
    authorization_block: Any = None


async def delegatic_put_policy(caller: ToolContext[Gate], arguments: PolicyArguments) -> object:
    """Register an action policy, or replace the one with its id."""
    if arguments.policy is None:
        fields = {name: value for name, value in to_builtins(arguments).items() if value is not None}
    else:
        fields = _decode_if_string(arguments.policy, dict, "invalid_json")
    fields |= {name: _decode_if_string(fields[name], list, "invalid_list_json") for name in _LISTS if fields.get(name)}
    if "max_ttl_seconds" in fields:
        fields["max_ttl_seconds"] = _int_if_integral(fields["max_ttl_seconds"])
    return {"status": "ok", "policy": await caller.gate.put_policy(fields)}


async def delegatic_get_policy(caller: ToolContext[Gate], arguments: IdArguments) -> object:
    """Look an action policy up by its id."""
    return {"status": "ok", "policy": await caller.gate.get_policy(arguments.policy_id)}


async def delegatic_list_policies(caller: ToolContext[Gate], _: NoArguments) -> object:
    """List every action policy."""
    policies = await caller.gate.list_policies()
    return {"status": "ok", "count": len(policies), "policies": policies}


async def delegatic_delete_policy(caller: ToolContext[Gate], arguments: IdArguments) -> object:
    """Remove an action policy."""
    await caller.gate.delete_policy(arguments.policy_id)
    return {"status": "ok", "deleted": arguments.policy_id}


async def delegatic_authorize(caller: ToolContext[Gate], asked: AuthorizeArguments) -> object:
    """Get a block that permits one action, with exactly these arguments, once. On `approval_pending` a human has
    been asked: call again later with the same arguments."""
    if asked.agent_id not in ("", caller.session.agent):
        raise Refused(Reason.NOT_PERMITTED, f"this connection asks as the agent {caller.session.agent} only")
    block = await caller.gate.authorize(
        asked.action_type,
        policy_id=asked.policy_id,
        approved_by=asked.approved_by,
        agent_id=asked.agent_id,
        arguments=parse_arguments(asked.arguments) if isinstance(asked.arguments, str) else asked.arguments,
        ttl_seconds=_int_if_integral(asked.ttl_seconds),
        session=caller.session.id,
        goal=asked.goal or None,
    )
    return {"status": "ok", "authorization_block": block}


async def delegatic_verify(caller: ToolContext[Gate], arguments: VerifyArguments) -> object:
    """Say whether a block (an object, or JSON in a string) is genuine and unexpired. This does not use it up."""
    block = AuthorizationBlock.of(arguments.authorization_block)
    try:
        await caller.gate.verify(block)
    except Refused as refusal:
        return {"status": "ok", "verified": False, "reason": refusal.reason}
    return {"status": "ok", "verified": True}


def _decode_if_string(value: object, expected: type, message: str) -> Any:
    try:
        decoded = json.loads(value, object_pairs_hook=reject_duplicate_keys) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        decoded = None
    if not isinstance(decoded, expected):
        raise Refused(Reason.INVALID_POLICY, message)
    return decoded


def _int_if_integral(number: Any) -> Any:
    """Turn 60.0 into 60, since Delegatic declares these fields as numbers. Later validation refuses other values."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


AUTHORIZE_TOOLS: Final[list[Tool[Any]]] = [Tool(delegatic_authorize, AuthorizeArguments, read_only=False)]
LOOKUP_TOOLS: Final[list[Tool[Any]]] = [
    Tool(delegatic_verify, VerifyArguments),
    Tool(delegatic_get_policy, IdArguments),
    Tool(delegatic_list_policies, NoArguments),
]
POLICY_EDIT_TOOLS: Final[list[Tool[Any]]] = [
    Tool(delegatic_put_policy, PolicyArguments, read_only=False),
    Tool(delegatic_delete_policy, IdArguments, read_only=False),
]
