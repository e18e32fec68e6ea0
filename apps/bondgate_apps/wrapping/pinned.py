"""Keep the definitions behind a policy's pins, and compare them with what the servers offer now."""

import difflib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from bondgate.home import Home
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.encoding import sha256
from bondgate_policies.pins import tool_digest

Definition = dict[str, Any]


class ToolChange(msgspec.Struct, frozen=True):
    """`difference` is a unified diff. It has the whole definition if the pinned one is not in this home."""

    tool: str
    change: Literal["new", "changed", "gone"]
    difference: list[str]


def keep_definitions(home: Home, definitions: Iterable[Definition]) -> None:
    for each in definitions:
        replace_file(_file(home, tool_digest(each)), json.dumps(each).encode())


def kept_definitions(home: Home, pins: Mapping[str, str]) -> dict[str, Definition]:
    return {name: definition for name, pin in pins.items() if (definition := _kept(home, pin))}


def changes(home: Home, pins: Mapping[str, str], tools: Mapping[str, Definition]) -> list[ToolChange]:
    found = [
        ToolChange(name, "changed" if name in pins else "new", _difference(_kept(home, pins.get(name)), definition))
        for name, definition in tools.items()
        if pins.get(name) != tool_digest(definition)
    ]
    return found + [ToolChange(name, "gone", []) for name in pins if name not in tools]


def _kept(home: Home, pin: str | None) -> Definition | None:
    try:
        definition: Definition = json.loads(_file(home, pin or "").read_bytes())
    except (OSError, ValueError):
        return None
    return definition if tool_digest(definition) == pin else None


def _difference(old: Definition | None, new: Definition) -> list[str]:
    before, after = (
        json.dumps(each, indent=2, sort_keys=True, ensure_ascii=False).split("\n") if each else []
        for each in (old, new)
    )
    return list(difflib.unified_diff(before, after, lineterm=""))[2:]


def _file(home: Home, pin: str) -> Path:
    return home.pins_folder / f"{sha256(pin.encode())}.json"
