"""`bondgate wrap`: put a host's MCP servers behind the gateway, or take them out again."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bondgate.home import Home
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.views import wrapping as view
from bondgate_apps.shared.terminal import echo_err
from bondgate_apps.wrapping.folder import WrapFolder
from bondgate_apps.wrapping.host_file import HostFile
from bondgate_apps.wrapping.moves import move_out, moved_out
from bondgate_apps.wrapping.plan import Plan, carry_out, plan_wrap, policy_in_force
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Role


@async_command
async def wrap(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The settings of Claude Desktop, Claude Code, Cursor or VS Code.")
    ],
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The agent that the host acts as. Default: the host's name.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and change nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put the servers back. Later edits are kept.")] = False,
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put a host's MCP servers behind one guarded entry, with a starter action policy.

    It starts each server once to list its tools, with --dry-run too. Run it again after you add a server.

    Example: bondgate wrap ~/.cursor/mcp.json
    """
    home, host = Home(home_path), HostFile.read(file)
    folder = WrapFolder.of(home, host.path)
    if not dry_run:
        host.require_writable()
    if undo:
        _undo(host, folder, dry_run, as_json)
        return
    if dry_run:
        in_force = None
        with suppress(Unavailable):
            async with open_gate(home_path, name, Role.OPERATOR, Role.GATEWAY) as gate:
                in_force = await policy_in_force(gate, folder.policy_id)
        plan = await _plan(home, host, in_force, agent, as_json)
        present(view.summary(plan, None), as_json, lambda _: view.show_dry_run())
        return
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        plan, backup = await _plan(home, host, await policy_in_force(gate, folder.policy_id), agent, as_json), None
        if plan.changes_something:
            question = f"This puts that policy in force, and changes {host.path}."
            prompts.confirm(question, yes, as_json)
            backup = await carry_out(plan, gate)
    present(view.summary(plan, backup), as_json, lambda _: view.show_wrapped(plan, backup))


async def _plan(home: Home, host: HostFile, in_force: ActionPolicy | None, agent: str | None, as_json: bool) -> Plan:
    echo_err("Starting the servers, to list their tools. Their logs are not shown, since they may hold secrets.")
    plan = await plan_wrap(home, host, in_force, agent, prompts.host_values(as_json))
    view.show_plan(plan, as_json)
    return plan


def _undo(host: HostFile, folder: WrapFolder, dry_run: bool, as_json: bool) -> None:
    """Needs no running home, so that a host can always get its servers back."""
    if (record := folder.record()) is None:
        raise Refused(Reason.NOT_FOUND, f"{host.path} is not wrapped by the home at {folder.path.parent.parent}")
    unwrapped = moved_out(host, folder, record)
    backup = None if dry_run else move_out(host, folder, unwrapped)
    for note in unwrapped.notes:
        echo_err(note)
    result = {"file": str(host.path), "backup": backup and str(backup), "policy_id": folder.policy_id}
    present(result | {"servers": unwrapped.servers}, as_json, lambda _: view.show_undone(folder, unwrapped, backup))
