"""A host's settings file, as `wrap` reads and replaces it."""

import codecs
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bondgate.home.private_files import write_private
from bondgate_apps.hosts.servers_file import bondgate_options
from bondgate_apps.hosts.settings_file import (
    Keys,
    parse_settings,
    project_lists,
    read_settings,
    server_lists,
    value_at,
    workspace_of,
)
from bondgate_contracts.base.errors import Reason, Refused


@dataclass(frozen=True)
class HostFile:
    path: Path
    data: bytes
    text: str
    document: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "HostFile":
        source = read_settings(path)
        return cls(path.absolute(), source.data, source.text(), parse_settings(source))

    def lists(self) -> dict[Keys, dict[str, Any]]:
        every = [*server_lists(self.document), *project_lists(self.document)]
        return {keys: entries for keys in every if (entries := value_at(self.document, keys))}

    def workspace(self, keys: Keys) -> Path:
        return Path(keys[1]) if keys[0] == "projects" else workspace_of(self.path)

    def entry_for(self, keys: Keys, servers_file: Path) -> str | None:
        """Find the gateway's entry by the file that it serves, since the user may rename it."""
        for name, entry in self.lists().get(keys, {}).items():
            served = option_of(entry, "--servers")
            if served and os.path.realpath(served) == os.path.realpath(servers_file):
                return name
        return None

    def encoded(self, text: str) -> bytes:
        return text.encode("utf-8-sig" if self.data.startswith(codecs.BOM_UTF8) else "utf-8")

    def require_writable(self) -> None:
        target = self.path.resolve()
        if not (target.is_file() and os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)):
            raise Refused(Reason.INVALID_INPUT, f"{target} cannot be replaced: it or its folder is read-only")

    def replace(self, data: bytes) -> None:
        """Replace the file atomically. A symbolic link stays one, and the mode and the owner stay."""
        target = self.path.resolve()
        status, draft = target.stat(), target.with_name(f".{target.name}.{os.getpid()}")
        try:
            write_private(draft, data)
            with suppress(PermissionError):
                os.chown(draft, status.st_uid, status.st_gid)
            draft.chmod(stat.S_IMODE(status.st_mode))
            if target.read_bytes() != self.data:
                raise changed_meanwhile(self.path)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def option_of(entry: dict[str, Any], flag: str) -> str | None:
    arguments = bondgate_options(entry) or []
    joined = (each.removeprefix(f"{flag}=") for each in arguments if each.startswith(f"{flag}="))
    return arguments[arguments.index(flag) + 1] if flag in arguments[:-1] else next(joined, None)


def label(keys: Keys, name: str) -> str:
    return f"{name} (in {keys[1]})" if keys[0] == "projects" else name


def changed_meanwhile(path: Path) -> Refused:
    return Refused(Reason.STATE_MISMATCH, f"{path} changed meanwhile, and is left as it is; run this again")
