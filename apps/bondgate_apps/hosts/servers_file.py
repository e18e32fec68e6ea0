"""Turn the entries of a host's settings file into servers that the gateway can start or call."""

import io
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, pairwise, takewhile
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

import msgspec
from dotenv import dotenv_values

from bondgate_apps.hosts.settings_file import parse_settings, read_settings, server_lists, value_at, workspace_of
from bondgate_apps.hosts.variables import VARIABLE, Variables
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_policies.system.files import InputFile

WORKSPACE_KEY: Final = "workspaceFolder"  # `wrap` moves servers to another file, and notes here where they belong.

_PREFIX_LENGTH_MAX: Final = 32
_TYPES: Final = ("stdio", "local", "http", "streamablehttp")
# Settings that only the host can honour, and that a server must not silently lose.
_NEEDS_THE_HOST: Final = {
    "oauth": "it signs in with OAuth, which only the host can do",
    "auth": "it signs in with OAuth, which only the host can do",
    "headersHelper": "the host runs a command to get its headers",
    "sandboxEnabled": "the host runs it in a sandbox, which it would lose",
    "disabledTools": "the host hides some of its tools, which would come back",
}

_Scalar = str | int | float | bool


@dataclass(frozen=True)
class ServerConfig:
    """One server, with its variables expanded. What may hold a secret is left out of its `repr`."""

    name: str
    prefix: str
    command: str | None = None
    args: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Loaded:
    servers: list[ServerConfig]
    skipped: dict[str, str]


class _Entry(msgspec.Struct, rename="camel"):
    type: str | None = None
    command: str | None = None
    args: list[_Scalar] | None = None
    env: dict[str, _Scalar | None] | None = None
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, _Scalar | None] | None = None


def load_servers(path: Path, environment: Mapping[str, str] = os.environ) -> Loaded:
    source = read_settings(path)
    document = parse_settings(source)
    if not (lists := server_lists(document)):
        raise source.fault("lists no MCP servers: it has neither `mcpServers` nor `servers`")
    entries = {name: entry for keys in lists for name, entry in value_at(document, keys).items()}
    workspace = document.get(WORKSPACE_KEY)
    variables = Variables(Path(workspace) if isinstance(workspace, str) else workspace_of(path), environment)
    loaded = Loaded([], {})
    for name, prefix in prefixes(entries).items():
        try:
            loaded.servers.append(server_config(name, prefix, entries[name], variables))
        except Refused as refusal:
            loaded.skipped[name] = str(refusal)
    return loaded


def prefixes(names: Collection[str], taken: Collection[str] = ()) -> dict[str, str]:
    """Give each name its own prefix, which model APIs accept and which has no `__`. A name that is one keeps it."""
    given: dict[str, str] = {}
    for name in sorted(names, key=lambda each: _as_prefix(each) != each):
        used, wanted = {*taken, *given.values()}, _as_prefix(name)
        choices = chain([wanted], (_as_prefix(f"{wanted}-{number}") for number in count(2)))
        given[name] = next(each for each in choices if each not in used)
    return {name: given[name] for name in names}


def _as_prefix(name: str) -> str:
    """A name that is cut ends with its hash, so that names with the same start do not share a prefix."""
    safe = "_".join(re.findall(r"[A-Za-z0-9-]+", name)) or "server"
    if len(safe) <= _PREFIX_LENGTH_MAX:
        return safe
    ending = f"-{sha256(safe.encode())[:6]}"
    return safe[: _PREFIX_LENGTH_MAX - len(ending)] + ending


def unused_name(wanted: str, taken: Collection[str]) -> str:
    choices = [wanted, *(f"{wanted}-{number}" for number in range(2, len(taken) + 2))]
    return next(each for each in choices if each not in taken)


def server_config(name: str, prefix: str, written: object, variables: Variables) -> ServerConfig:
    """Read one entry, or raise `Refused` with the reason why the gateway cannot serve it."""
    entry = _supported(written)
    if missing := variables.missing(written):
        raise _unusable(f"only the host can expand {missing[0]}")
    if entry.command:
        return ServerConfig(
            name,
            prefix,
            command=_expand_path(entry.command, variables),
            args=[_text(each, variables) for each in entry.args or ()],
            env=_env_file(entry.env_file, variables) | _texts(entry.env, variables),
            cwd=str(variables.workspace / _expand_path(entry.cwd, variables)) if entry.cwd else None,
        )
    url = variables.expand(entry.url or "").strip()
    if VARIABLE.search(url):
        raise _unusable("a variable in its url is not set")
    if not url.lower().startswith(("http://", "https://")):
        raise _unusable("it has neither a command nor an http or https url")
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise _unusable("its url has no valid host or port") from None
    return ServerConfig(name, prefix, url=url, headers=_texts(entry.headers, variables))


def is_bondgate(written: Any) -> bool:
    return bondgate_options(written) is not None


def bondgate_options(written: Any) -> list[str] | None:
    """If an entry runs `bondgate mcp`, directly or through a launcher, return its options: up to a guarded command."""
    arguments = value_at(written, ["args"])
    words = [str(each) for each in (value_at(written, ["command"]), *(arguments if type(arguments) is list else ()))]
    for position, (program, following) in enumerate(pairwise(words)):
        if Path(program).stem in ("bondgate", "bondgate_apps") and following == "mcp":
            return list(takewhile(lambda each: each != "--", words[position + 2 :]))
    return None


def _supported(written: Any) -> _Entry:
    try:
        entry = msgspec.convert(written, _Entry)
    except msgspec.ValidationError as error:
        raise _unusable(f"its entry is malformed: {error}") from None
    except UnicodeEncodeError:
        raise _unusable("its entry is not valid Unicode") from None
    if written.get("disabled") is True or written.get("enabled") is False:
        raise _unusable("it is disabled")
    if is_bondgate(written):
        raise _unusable("it is Bondgate's own entry")
    if entry.type and re.sub("[-_]", "", entry.type.lower()) not in _TYPES:
        raise _unusable(f"its type is {entry.type[:20]}, and the gateway speaks stdio and streamable HTTP")
    for key, reason in _NEEDS_THE_HOST.items():
        if written.get(key):
            raise _unusable(reason)
    return entry


def _env_file(written: str | None, variables: Variables) -> dict[str, str]:
    if not written:
        return {}
    text = InputFile.read(variables.workspace / _expand_path(written, variables), Reason.INVALID_INPUT).text()
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {key: value for key, value in values.items() if value is not None}


def _expand_path(written: str, variables: Variables) -> str:
    """The result is text, since `Path` would drop the "./" of a command."""
    if "\0" in (path := variables.expand(written)):
        raise _unusable("a path in its entry has a null character")
    return os.path.expanduser(path)


def _texts(values: Mapping[str, _Scalar | None] | None, variables: Variables) -> dict[str, str]:
    return {key: _text(value, variables) for key, value in (values or {}).items() if value is not None}


def _text(value: _Scalar, variables: Variables) -> str:
    return variables.expand(value) if isinstance(value, str) else msgspec.json.encode(value).decode()


def _unusable(reason: str) -> Refused:
    return Refused(Reason.INVALID_INPUT, reason)
