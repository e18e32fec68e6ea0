"""Start the servers of a settings file once, to learn which can be wrapped and what they offer."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Final

from bondgate_apps.hosts.kinds import switched_off
from bondgate_apps.hosts.servers_file import ServerConfig, prefixes, server_config
from bondgate_apps.hosts.settings_file import Keys, value_at
from bondgate_apps.hosts.variables import Variables, carrier
from bondgate_apps.wrapping.folder import WrapFolder, WrappedList
from bondgate_apps.wrapping.host_file import HostFile, label
from bondgate_apps.wrapping.quiet_probe import list_tools_quietly
from bondgate_contracts.base.errors import Refused

AskForValue = Callable[[str], str | None]
_OTHER_SESSION: Final = (
    "it is Bondgate with a session of its own, so a recall of what a model reads there would not stop the wrapped"
    " servers; remove it, and let the model read through the new entry"
)


@dataclass(frozen=True)
class Found:
    """A server that answered. Its `tools` are definitions by public name."""

    keys: Keys
    name: str
    prefix: str
    tools: dict[str, dict[str, Any]]
    capabilities: dict[str, Any]


@dataclass
class Survey:
    found: list[Found] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


async def survey(host: HostFile, folder: WrapFolder, wrapped: list[WrappedList], ask: AskForValue) -> Survey:
    result, starting = Survey(), dict[str, tuple[Keys, str, ServerConfig]]()
    for keys, entries in host.lists().items():
        own = host.entry_for(keys, folder.servers_file(keys))
        # A server that is added again under its old name takes the place of the wrapped one.
        known = {name: prefix for each in wrapped if each.keys == keys for prefix, name in each.names.items()}
        taken = [*starting, *(prefix for each in wrapped for prefix in each.names)]
        for name, fresh in prefixes([each for each in entries if each != own], taken).items():
            prefix = known.get(name, fresh)
            try:
                starting[prefix] = keys, name, _config(host, keys, name, prefix, ask)
            except Refused as refusal:
                result.skipped[label(keys, name)] = str(refusal)
    probed = await list_tools_quietly([config for _, _, config in starting.values()])
    for prefix, (keys, name, _) in starting.items():
        if prefix in probed.failures:
            result.skipped[label(keys, name)] = probed.failures[prefix] + _hint(host, keys, name, ask)
        elif prefix in probed.bondgates:
            result.skipped[label(keys, name)] = _OTHER_SESSION
        else:
            tools = {tool: each for tool, each in probed.tools.items() if probed.server_of[tool] == prefix}
            result.found.append(Found(keys, name, prefix, tools, probed.capabilities.get(prefix, {})))
    return result


def environment_for(written: object, ask: AskForValue) -> Mapping[str, str]:
    """Stand in for the host. A value that no one gives stays unexpanded, which is enough for most servers to start."""
    missing = Variables(Path(), os.environ).missing(written)
    return {**os.environ, **{carrier(each): ask(each) or each for each in missing}}


def _config(host: HostFile, keys: Keys, name: str, prefix: str, ask: AskForValue) -> ServerConfig:
    written, workspace = value_at(host.document, (*keys, name)), host.workspace(keys)
    if name in switched_off(host.document, keys):
        written = {"disabled": True}
    config = server_config(prefix, prefix, written, Variables(workspace, environment_for(written, ask)))
    return replace(config, cwd=config.cwd or str(workspace))


def _hint(host: HostFile, keys: Keys, name: str, ask: AskForValue) -> str:
    variables, written = Variables(Path(), os.environ), value_at(host.document, (*keys, name))
    hints = [f"if it needs {each}, set {carrier(each)}" for each in variables.missing(written) if not ask(each)]
    hints += [f"if it needs {each}, set that in this shell" for each in variables.unset(written)]
    return "".join(f"; {each} and wrap again" for each in hints)
