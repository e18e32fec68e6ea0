"""Compare a policy's pins with the tools that its servers offer now."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from bondgate.gate import Gate
from bondgate.home import Home
from bondgate_apps.hosts.servers_file import WORKSPACE_KEY, ServerConfig, load_servers
from bondgate_apps.wrapping.folder import WrapFolder
from bondgate_apps.wrapping.host_file import HostFile
from bondgate_apps.wrapping.moves import still_wrapped
from bondgate_apps.wrapping.pinned import Definition, ToolChange, changes, keep_definitions
from bondgate_apps.wrapping.quiet_probe import list_tools_quietly
from bondgate_apps.wrapping.starter_policy import can_be_named, is_named, update_saved_pins
from bondgate_apps.wrapping.survey import AskForValue, environment_for
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason, Unavailable
from bondgate_policies.pins import tool_digest


@dataclass(frozen=True)
class Repinning:
    pins: dict[str, str]
    tools: dict[str, Definition]
    changes: list[ToolChange]
    warnings: list[str]


async def compare_pins(home: Home, policy: ActionPolicy, file: Path, ask: AskForValue) -> Repinning:
    """A server that does not answer keeps its pins. So does a tool that is gone, while a rule could let it return."""
    servers, skipped = _servers_behind(home, file, ask)
    probed = await list_tools_quietly(servers)
    skipped |= probed.failures
    if not (answered := tuple(f"{each.prefix}__" for each in servers if each.name not in probed.failures)):
        reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
        raise Unavailable("servers", f"no server of {file} answered. {reasons}", Reason.SERVER_UNAVAILABLE)
    old, tools = policy.pins or {}, {name: each for name, each in probed.tools.items() if can_be_named(name)}
    found = changes(home, {name: pin for name, pin in old.items() if name.startswith(answered)}, tools)
    unused = {each.tool for each in found if each.change == "gone" and not is_named(policy, each.tool)}
    pins = {name: pin for name, pin in old.items() if name not in unused}
    warnings = [f"{name} was not compared: {reason}." for name, reason in skipped.items()]
    if unruled := [each.tool for each in found if each.change == "new" and not is_named(policy, each.tool)]:
        warnings.append(f"no rule names these, so they stay refused: {', '.join(unruled)}.")
    return Repinning(pins | {name: tool_digest(each) for name, each in tools.items()}, tools, found, warnings)


async def pin_anew(gate: Gate, policy_id: str, compared: Repinning) -> None:
    """Fetch the policy again, since its rules may have changed while the operator read the differences."""
    keep_definitions(gate.home, compared.tools.values())
    if compared.pins != ((policy := await gate.get_policy(policy_id)).pins or {}):
        await gate.put_policy(msgspec.structs.replace(policy, pins=compared.pins))
        if folder := WrapFolder.of_policy(gate.home, policy_id):
            update_saved_pins(folder, compared.pins)


def _servers_behind(home: Home, file: Path, ask: AskForValue) -> tuple[list[ServerConfig], dict[str, str]]:
    """A wrapped settings file stands for the servers that were moved out of it."""
    folder, servers, skipped = WrapFolder.of(home, file), list[ServerConfig](), dict[str, str]()
    for path in [folder.servers_file(each.keys) for each in still_wrapped(HostFile.read(file), folder)] or [file]:
        host = HostFile.read(path)
        loaded = load_servers(path, environment_for(list(host.lists().values()), ask))
        workspace = host.document.get(WORKSPACE_KEY)
        servers += [replace(each, cwd=each.cwd or workspace) for each in loaded.servers]
        skipped |= loaded.skipped
    return servers, skipped
