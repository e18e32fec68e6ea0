"""Write the Rego rules as an OPA bundle, and validate it with `opa check`."""

import json
import re
from asyncio.subprocess import PIPE, STDOUT
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Final

from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_policies.opa.rule_input import custom_input_schema
from bondgate_policies.opa.syntax_tree import Node, refers_outside
from bondgate_policies.system import child_processes

_BUILT_IN: Final = ("items.rego", "authz.rego")


def built_in_modules() -> dict[str, str]:
    return {name: (files("bondgate_policies.opa") / "rego" / name).read_text() for name in _BUILT_IN}


@cache
def allowed_builtins() -> frozenset[str]:
    return frozenset(re.sub("#.*", "", (files("bondgate_policies.opa") / "allowed_builtins.txt").read_text()).split())


async def checked_bundle(program: Path, engine: str, folder: Path, modules: Mapping[str, str]) -> Path:
    """Refuse rules that call a builtin which is not allowed here, since `opa run` cannot disable any."""
    (bundle := folder / "bundle").mkdir()
    for name, text in modules.items():
        (bundle / name).write_bytes(text.encode())
    (bundle / ".manifest").write_text(json.dumps({"revision": digest(modules)}))
    (allowed := folder / "capabilities.json").write_text(json.dumps(await _safe_capabilities(program, engine)))
    await _check(program, bundle, "--capabilities", allowed, "--bundle", bundle)
    if custom := [bundle / name for name in modules if name not in _BUILT_IN]:
        (schema := folder / "input.json").write_text(json.dumps(custom_input_schema()))
        await _check(program, bundle, "--capabilities", allowed, "--schema", schema, *custom)
    return bundle


async def parse_module(program: Path, path: Path) -> Node:
    """Return a module's syntax tree. Refuse a schema in its metadata that would make OPA open a file or a URL."""
    status, output = await _run(program, "parse", "--format", "json", "--json-include", "locations", path)
    try:
        module: Node = {} if status else json.loads(output)  # `opa check` words a syntax error better.
    except RecursionError:
        raise Refused(Reason.INVALID_POLICY, f"{path.name}: nested too deeply") from None
    if refers_outside(module):
        raise Refused(Reason.INVALID_POLICY, f"{path.name}: a schema in its metadata may only have a `$ref` to itself")
    return module


async def _safe_capabilities(program: Path, engine: str) -> object:
    status, output = await _run(program, "capabilities", "--current")
    if status:
        raise Unavailable(engine, f"{program} is not a working OPA")
    capabilities = json.loads(output)
    builtins = [each for each in capabilities["builtins"] if each["name"] in allowed_builtins()]
    return capabilities | {"builtins": builtins, "allow_net": []}


async def _check(program: Path, bundle: Path, *options: str | Path) -> None:
    status, output = await _run(program, "check", *options)
    if status:
        message = re.sub(rf"(?:load error: )?(?:bundle )?{re.escape(str(bundle))}(?:/|: )?", "", output)
        hint = "; a rule cannot use files, the network, the clock or random numbers" * ("undefined function" in message)
        raise Refused(Reason.INVALID_POLICY, " ".join(message.split()) + hint)


async def _run(*command: str | Path) -> tuple[int | None, str]:
    process = await child_processes.start(command, stdout=PIPE, stderr=STDOUT)
    output, _ = await process.communicate()
    if (process.returncode or 0) < 0:  # This says nothing about the rules.
        raise Unavailable("opa", f"{command[0]} was ended by a signal while it checked the rules")
    return process.returncode, output.decode(errors="replace")
