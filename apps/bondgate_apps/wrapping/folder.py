"""The folder in the home that holds what `wrap` keeps about one settings file. Only its owner can read it."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from bondgate.home import Home
from bondgate.home.private_files import replace_file
from bondgate_apps.hosts.kinds import host_of
from bondgate_apps.hosts.servers_file import unused_name
from bondgate_apps.hosts.settings_file import Keys
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_policies.system.files import load_yaml


class WrappedList(msgspec.Struct, frozen=True):
    """One list of servers in the settings file. `names` has the name that each moved server had there, by prefix."""

    keys: Keys
    names: dict[str, str]


class WrapRecord(msgspec.Struct, frozen=True):
    """`backup` undoes everything for as long as the files still have the digest `written`."""

    agent: str
    backup: str
    written: str | None
    lists: list[WrappedList]


@dataclass(frozen=True)
class WrapFolder:
    path: Path

    @classmethod
    def of(cls, home: Home, file: Path) -> "WrapFolder":
        """Find the folder by the file's real path, so that every link to the file has the same one."""
        ending = sha256(os.fsencode(file.resolve()))[:8]
        existing = sorted(home.hosts_folder.glob(f"*-{ending}"))
        return cls(existing[0] if existing else home.hosts_folder / f"{host_of(file)}-{ending}")

    @classmethod
    def of_policy(cls, home: Home, policy_id: str) -> "WrapFolder | None":
        return next((cls(each) for each in home.hosts_folder.glob("*") if each.name == policy_id), None)

    @property
    def policy_id(self) -> str:
        return self.path.name

    @property
    def policy_file(self) -> Path:
        return self.path / "policy.yaml"

    @property
    def record_file(self) -> Path:
        return self.path / "wrapped.json"

    def servers_file(self, keys: Keys) -> Path:
        ending = "" if keys == ("mcpServers",) else "-" + sha256(ascii(keys).encode())[:8]
        return self.path / f"servers{ending}.json"

    def record(self) -> WrapRecord | None:
        record = load_yaml(self.record_file, WrapRecord, Reason.INVALID_HOME) if self.record_file.exists() else None
        return record if record and record.lists else None

    def note_undone(self) -> None:
        """Leave a record of no servers, since a restore would bring back a file that is missing."""
        self.write(self.record_file, msgspec.json.encode(WrapRecord("", "", None, [])))

    def write(self, path: Path, data: bytes) -> None:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(mode=0o700, exist_ok=True)
        replace_file(path, data)

    def back_up(self, name: str, data: bytes) -> Path:
        """Keep a copy under a new name. Backups are never overwritten or deleted."""
        folder = self.path / "backups"
        taken = [each.name.partition(".")[0] for each in folder.glob("*")]
        copy = folder / f"{unused_name(time.strftime('%Y%m%d-%H%M%S'), taken)}.{name.lstrip('.')}"
        self.write(copy, data)
        return copy

    def digest(self, settings: bytes, lists: Iterable[WrappedList]) -> str:
        """Digest the settings file together with the servers that were moved out of it."""
        files = [self.servers_file(each.keys) for each in lists]
        return sha256(
            "".join(map(sha256, [settings, *(each.read_bytes() for each in files if each.exists())])).encode()
        )


def wrapped_agents(home: Home) -> set[str]:
    """Return the agents that this home's wrapped hosts act as. It is only for advice, so it skips damaged records."""
    agents = set()
    for path in home.hosts_folder.glob("*"):
        with suppress(Refused):
            if record := WrapFolder(path).record():
                agents.add(record.agent)
    return agents
