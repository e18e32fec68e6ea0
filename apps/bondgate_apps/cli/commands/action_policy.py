"""`bondgate action-policy`: put, get, list, delete, check and pin action policies."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bondgate.calls.actions import check_action
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import ArgumentsOption, AsOption, HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import beside_json, present, print_json
from bondgate_apps.cli.views.action_policies import show_changes, show_policies
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role
from bondgate_policies.action_warnings import loosening_warnings, policy_warnings, tool_warnings
from bondgate_policies.system.files import load_yaml

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="An action policy's id.")]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="An action policy, in YAML or JSON.")]

_READER_ROLES = (Role.OPERATOR, Role.GATEWAY, Role.EXECUTOR)


@async_command
async def put(
    file: FileArgument,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add an action policy, or replace the one with its id.

    Example: bondgate action-policy put ops.yaml
    """
    from bondgate_apps.wrapping.pinned import kept_definitions

    policy, further = load_yaml(file, ActionPolicy, Reason.INVALID_POLICY), []
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        with suppress(Refused):  # There is none yet.
            further += loosening_warnings(await gate.get_policy(policy.policy_id), policy)
        await gate.put_policy(policy)
    if tools := kept_definitions(gate.home, policy.pins or {}):
        further += tool_warnings(policy, tools)
    result = {"policy": policy, "warnings": _warn_about(policy, further)}
    present(result, as_json, lambda _: echo(f"The action policy {policy.policy_id} is in force."))


@async_command
async def get(
    policy_id: IdArgument, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Print an action policy, in a form that `put` takes.

    Example: bondgate action-policy get ops
    """
    async with open_gate(home_path, name, *_READER_ROLES) as gate:
        policy = await gate.get_policy(policy_id)
    print_json({"policy": policy} if as_json else policy, indent=None if as_json else 2)


@async_command
async def list_(home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """List the action policies.

    Example: bondgate action-policy list
    """
    async with open_gate(home_path, name, *_READER_ROLES) as gate:
        policies = await gate.list_policies()
    present({"count": len(policies), "policies": policies}, as_json, lambda _: show_policies(policies))


@async_command
async def delete(
    policy_id: IdArgument, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Delete an action policy. Its blocks can no longer be redeemed.

    Example: bondgate action-policy delete ops
    """
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        await gate.get_policy(policy_id)  # A mistyped id must not look like a deletion.
        await gate.delete_policy(policy_id)
    present({"deleted": policy_id}, as_json, lambda _: echo(f"Deleted the action policy {policy_id}."))


def check(
    file: FileArgument,
    action: Annotated[str, typer.Argument(metavar="ACTION", help="For a guarded tool: SERVER__NAME.")],
    arguments: ArgumentsOption = "{}",
    unreviewed: Annotated[
        bool, typer.Option("--unreviewed", help="As in a session that has had an unreviewed result.")
    ] = False,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Also check that this agent may ask.")] = None,
    _home_path: Annotated[Path | None, typer.Option("--home", hidden=True)] = None,  # Unused, and harmless.
    as_json: JsonOption = False,
) -> None:
    """Say what a policy file decides about one call: allow, ask or deny. Needs no home.

    Example: bondgate action-policy check ops.yaml files__read --args '{"path": "/srv/a"}'
    """
    policy = load_yaml(file, ActionPolicy, Reason.INVALID_POLICY)
    found = check_action(policy, action, parse_arguments(arguments), agent, unreviewed=unreviewed)
    _warn_about(policy)
    if policy.org:
        echo_err(f"Warning: this leaves out the limits of the organization {policy.org}, which may deny more.")
    by_rule = f", by rule {found.rule}" if found.rule else ""
    present(found, as_json, lambda _: echo(f"{found.effect}{by_rule}: {found.reason}"))


@async_command
async def pin(
    policy_id: IdArgument,
    servers: Annotated[Path, typer.Option(metavar="FILE", help="A host's settings file, wrapped or not.")],
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how the servers' tools differ from a policy's pins, and pin them as they are now.

    Example: bondgate action-policy pin ops --servers ~/.cursor/mcp.json
    """
    from bondgate_apps.wrapping.pin_changes import compare_pins, pin_anew

    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        policy = await gate.get_policy(policy_id)
        compared = await compare_pins(gate.home, policy, servers, prompts.host_values(as_json))
        with beside_json(as_json):
            show_changes(compared.changes)
        for warning in compared.warnings:
            echo_err(f"Warning: {warning}")
        if differs := compared.pins != (policy.pins or {}):
            prompts.confirm(f"This pins the tools of {policy_id} as shown.", yes, as_json)
        await pin_anew(gate, policy_id, compared)
    result = {"policy_id": policy_id, "pins": compared.pins, "changes": compared.changes, "warnings": compared.warnings}
    present(result, as_json, lambda _: echo("Pinned." if differs else "Every tool that is offered matches its pin."))


def _warn_about(policy: ActionPolicy, further: Sequence[str] = ()) -> list[str]:
    warnings = [*policy_warnings(policy), *further]
    for warning in warnings:
        echo_err(f"Warning: {warning}")
    return warnings
