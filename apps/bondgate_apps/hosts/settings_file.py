"""Read a host's settings file, which is JSON with comments, and find the objects that list its servers."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import pyjson5

from bondgate_contracts.base.errors import Reason
from bondgate_policies.system.files import InputFile

Keys = tuple[str, ...]

SETTINGS_BYTES_MAX: Final = 32 * 1024 * 1024  # Claude Code keeps its history in the same file.
_NESTING_MAX: Final = 100
_SERVER_KEYS: Final = (("mcpServers",), ("servers",), ("mcp", "servers"), ("mcp.servers",))


def read_settings(path: Path) -> InputFile:
    return InputFile.read(path, Reason.INVALID_INPUT, SETTINGS_BYTES_MAX)


def parse_settings(source: InputFile) -> dict[str, Any]:
    """Parse the file. The parser's own messages are not passed on, since they could quote a secret."""
    text = source.text()
    try:
        document = decode(text)
    except pyjson5.Json5NestingTooDeep:
        raise source.fault(f"nested too deeply; the limit is {_NESTING_MAX}") from None
    except (pyjson5.Json5DecoderException, ValueError) as error:  # A bad escape in a bare key gives the second.
        near = re.search(r"near (\d+)", str(error))
        line = text.count("\n", 0, int(near[1])) + 1 if near else None
        raise source.syntax_fault("not valid JSON", line) from None
    if not isinstance(document, dict):
        raise source.fault("not a host's settings file, which holds one JSON object")
    return document


def decode(text: str) -> Any:
    """Claude Code's history can hold half of a surrogate pair, which only the standard parser accepts."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return pyjson5.decode(text, maxdepth=_NESTING_MAX)


def value_at(document: object, keys: Sequence[str]) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def server_lists(document: dict[str, Any]) -> list[Keys]:
    """Return the paths of the objects that list the file's own servers."""
    return [keys for keys in _SERVER_KEYS if isinstance(value_at(document, keys), dict)]


def project_lists(document: dict[str, Any]) -> list[Keys]:
    """Return the paths of the objects in which Claude Code lists the servers of single projects."""
    projects = document.get("projects")
    paths = [("projects", folder, "mcpServers") for folder in projects] if isinstance(projects, dict) else []
    return [keys for keys in paths if isinstance(value_at(document, keys), dict)]


def workspace_of(path: Path) -> Path:
    """Return the folder that a settings file belongs to."""
    folder = path.absolute().parent
    return folder.parent if folder.name in (".vscode", ".cursor") else folder
