"""The gateway's answer to `initialize` and `server/discover`: its servers' capabilities and instructions together."""

from collections.abc import Sequence
from typing import Any, Final

from msgspec import Raw

from bondgate_apps.mcp.gateway.hidden_text import has_hidden_text, without_hidden_text
from bondgate_apps.mcp.gateway.jsonrpc import Members, encode, get, members
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_apps.shared.terminal import echo_err

_LISTINGS: Final = ("tools", "prompts", "resources")
_FLAGS: Final = ("listChanged", "subscribe")
_NESTING: Final = {"experimental": 1, "extensions": 1, "tasks": 3}  # How many levels hold nothing but objects.
_CHANGING: Final = {"listChanged": True}
# Capabilities cannot be added later, so a server that is not up yet is taken to have the usual ones.
_USUAL: Final[dict[str, Any]] = {"prompts": {}, "resources": {"subscribe": True}, "logging": {}, "completions": {}}


def greeting_of(servers: Sequence[Upstream]) -> Members:
    capabilities: dict[str, Any] = {"tools": {}, "resources": {}}
    meta: Members = {}
    for server in servers:
        offered = server.connection.capabilities if server.ready else _USUAL
        capabilities = _merged(capabilities, _well_formed(offered))
        meta |= without_hidden_text(members(server.connection.greeting.get("_meta")))
    changing = {name: _CHANGING for name in _LISTINGS if name in capabilities}
    instructions = "\n\n".join(filter(None, map(_instructions, servers)))
    extras = {"instructions": instructions, "_meta": Raw(encode(meta)) if meta else None}
    return {"capabilities": _merged(capabilities, changing)} | {name: each for name, each in extras.items() if each}


def _well_formed(capabilities: dict[str, Any]) -> dict[str, Any]:
    """Leave out each part that has the wrong type, since a host would refuse the whole greeting for it."""
    found = _objects_in(capabilities, depth=1)
    for name, each in found.items():
        if name in _NESTING:
            found[name] = _objects_in(each, _NESTING[name])
        elif name in _LISTINGS:
            found[name] = {key: value for key, value in each.items() if key not in _FLAGS or isinstance(value, bool)}
    return found


def _objects_in(found: dict[str, Any], depth: int) -> dict[str, Any]:
    if not depth:
        return found
    return {name: _objects_in(each, depth - 1) for name, each in found.items() if isinstance(each, dict)}


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: _merged(first.get(name), value) for name, value in second.items()}
    return first if first or isinstance(first, dict) else second


def _instructions(server: Upstream) -> str | None:
    text = get(server.connection.greeting, "instructions", str)
    if text and has_hidden_text(text):
        echo_err(f"Warning: the instructions of the server {server.name} hold hidden text, and are left out.")
        return None
    if not (text and server.prefix):
        return text
    return f"The server {server.prefix}, whose tools and prompts are named {server.prefix}__NAME, says:\n\n{text}"
