"""Every name that a program can be written against. Run as a script, it adds the new ones to surface.txt."""

import inspect
from enum import Enum
from pathlib import Path

import msgspec
import typer.main

import bondgate
import bondgate.calls.tasks  # Its queries are not among those of `Gate`.
from bondgate.home.settings import Settings
from bondgate_apps.cli.catalog import app_for
from bondgate_apps.mcp.server import TOOLS_OF
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.schemas import PUBLISHED
from bondgate_contracts.wire.requests import Query

PROMISED = Path(__file__).with_name("surface.txt")


def surface():
    """A line for each command, tool, function or record: its name, a colon, and its parts."""
    found = dict(_commands("bondgate", typer.main.get_command(app_for([]))))
    for role, tools in TOOLS_OF.items():
        found |= {f"tool {role} {each.name}": list(each.arguments.__struct_encode_fields__) for each in tools}
    for name in bondgate.__all__:
        found |= _python(f"python {name}", getattr(bondgate, name))
    queries = [each for each in Query.__subclasses__() if each.__module__.startswith("bondgate")]
    for name, component in msgspec.json.schema_components([Settings, Policy, *queries, *PUBLISHED.values()])[1].items():
        found[f"json {name}"] = list(component.get("properties", component.get("enum", ())))
    return {name: set(parts) for name, parts in found.items()}


def _commands(path, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    flags = [flag for each in command.params if each not in arguments for flag in each.opts]
    yield f"command {path}", [*flags, *(f"argument-{n}" for n in range(len(arguments)))]
    for name, each in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", each)


def _python(path, value):
    if inspect.ismodule(value):
        return {
            key: parts
            for name in value.__all__
            for key, parts in _python(f"{path}.{name}", getattr(value, name)).items()
        }
    if not inspect.isclass(value):
        return {path: _parameters(value)}
    if issubclass(value, Enum):
        return {path: [each.value for each in value]}
    ours = [each for each in value.__mro__ if each.__module__.startswith("bondgate")]
    members = {name: member for each in ours for name, member in vars(each).items() if name[0] != "_"}
    found = {path: [*members, *getattr(value, "__struct_fields__", ())]}
    callables = [name for name in ("__init__", *members) if inspect.isfunction(getattr(value, name))]
    return found | {f"{path}.{name}": _parameters(getattr(value, name)) for name in callables}


def _parameters(function):
    """List a function's parameters. A positional parameter must also keep its position."""
    return [
        each.name if each.kind is each.KEYWORD_ONLY else f"{n}={each.name}"
        for n, each in enumerate(inspect.signature(function).parameters.values())
        if each.name != "self"
    ]


def promised():
    lines = (line.partition(":") for line in PROMISED.read_text().splitlines())
    return {name: set(parts.split()) for name, _, parts in lines}


if __name__ == "__main__":
    old, new = promised(), surface()
    merged = {name: sorted(old.get(name, set()) | new.get(name, set())) for name in sorted(old | new)}
    PROMISED.write_text("".join(" ".join([f"{name}:", *parts]) + "\n" for name, parts in merged.items()))
