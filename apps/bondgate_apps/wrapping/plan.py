"""Work out what `wrap` would do, without changing anything, and then do it."""

from dataclasses import dataclass
from pathlib import Path

from bondgate.gate import Gate
from bondgate.home import Home
from bondgate_apps.hosts.settings_file import Keys
from bondgate_apps.shared.launch import bondgate_command
from bondgate_apps.wrapping.folder import WrapFolder
from bondgate_apps.wrapping.host_file import HostFile
from bondgate_apps.wrapping.moves import move_in, still_wrapped
from bondgate_apps.wrapping.participants import (
    default_agent,
    entries_of_other_agents,
    gateway_for,
    named_sessions,
    require_executor,
)
from bondgate_apps.wrapping.pinned import keep_definitions
from bondgate_apps.wrapping.starter_policy import Draft, draft_policy
from bondgate_apps.wrapping.survey import AskForValue, Survey, survey
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason, Refused


@dataclass(frozen=True)
class Plan:
    host: HostFile
    folder: WrapFolder
    agent: str
    sessions: dict[Keys, str | None]
    of_other_agents: list[str]
    already_wrapped: list[str]
    survey: Survey
    in_force: ActionPolicy | None
    draft: Draft

    @property
    def servers(self) -> list[str]:
        """Name every server that is behind the gateway afterwards."""
        return list(dict.fromkeys([*self.already_wrapped, *(each.name for each in self.survey.found)]))

    @property
    def changes_something(self) -> bool:
        return bool(self.survey.found) or self.draft.policy != self.in_force


async def plan_wrap(
    home: Home, host: HostFile, in_force: ActionPolicy | None, agent: str | None, ask: AskForValue
) -> Plan:
    folder = WrapFolder.of(home, host.path)
    if not host.lists():
        raise Refused(Reason.INVALID_INPUT, f"{host.path} lists no MCP servers under `mcpServers` or `servers`")
    wrapped = still_wrapped(host, folder)
    if wrapped and (record := folder.record()):
        if agent not in (None, record.agent):
            raise Refused(Reason.INVALID_INPUT, f"{host.path} is wrapped for the agent {record.agent}; --undo it first")
        agent = record.agent
    agent = agent or default_agent(home, host)
    if home.exists():
        gateway_for(home, agent)
        require_executor(home, folder.policy_id)
    surveyed = await survey(host, folder, wrapped, ask)
    if not (surveyed.found or wrapped):
        reasons = "; ".join(f"{name}: {reason}" for name, reason in surveyed.skipped.items())
        raise Refused(Reason.INVALID_INPUT, f"no server of {host.path} can be wrapped. {reasons}")
    names = [name for each in wrapped for name in each.names.values()]
    sessions = named_sessions(host, [each.keys for each in wrapped] + [each.keys for each in surveyed.found])
    draft = draft_policy(folder, in_force, agent, surveyed.found)
    return Plan(
        host, folder, agent, sessions, entries_of_other_agents(home, host, agent), names, surveyed, in_force, draft
    )


async def carry_out(plan: Plan, gate: Gate) -> Path | None:
    """Put the policy in force, and then change the file. Return its backup, if it changed."""
    home, folder = gate.home, plan.folder
    if await policy_in_force(gate, folder.policy_id) != plan.in_force:
        raise Refused(Reason.STATE_MISMATCH, f"the action policy {folder.policy_id} changed meanwhile; run this again")
    await gate.put_policy(plan.draft.policy)
    keep_definitions(home, (tool for server in plan.survey.found for tool in server.tools.values()))
    if plan.draft.sets_aside:
        folder.back_up(folder.policy_file.name, folder.policy_file.read_bytes())
    folder.write(folder.policy_file, str(plan.draft.text).encode())
    if not plan.survey.found:
        return None
    who = ("--home", home.path, "--as", gateway_for(home, plan.agent), "--agent", plan.agent)
    commands = {
        keys: bondgate_command("mcp", *who, *(("--session", session) if session else ()), "--guard", folder.policy_id)
        for keys, session in plan.sessions.items()
    }
    return move_in(plan.host, folder, plan.survey.found, plan.agent, commands)


async def policy_in_force(gate: Gate, policy_id: str) -> ActionPolicy | None:
    try:
        return await gate.get_policy(policy_id)
    except Refused as refusal:
        if refusal.reason is not Reason.NOT_FOUND:
            raise
        return None
