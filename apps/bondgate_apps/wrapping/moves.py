"""Move servers from a settings file to the home and back, each with its text as the user wrote it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from bondgate_apps.hosts.kinds import entry_name
from bondgate_apps.hosts.object_text import ObjectText
from bondgate_apps.hosts.servers_file import WORKSPACE_KEY, unused_name
from bondgate_apps.hosts.settings_file import Keys, decode, value_at
from bondgate_apps.hosts.variables import carrier, variables_in
from bondgate_apps.wrapping.folder import WrapFolder, WrappedList, WrapRecord
from bondgate_apps.wrapping.host_file import HostFile, changed_meanwhile, label
from bondgate_apps.wrapping.survey import Found
from bondgate_contracts.base.errors import Reason, Refused

_MOVED: Keys = ("mcpServers",)


@dataclass
class Unwrapped:
    data: bytes
    servers: list[str]
    notes: list[str] = field(default_factory=list)


def still_wrapped(host: HostFile, folder: WrapFolder) -> list[WrappedList]:
    """Leave out the lists whose gateway entry is gone, as after the user restored the file by hand."""
    lists = record.lists if (record := folder.record()) else []
    return [each for each in lists if host.entry_for(each.keys, folder.servers_file(each.keys))]


def move_in(
    surveyed: HostFile, folder: WrapFolder, found: Sequence[Found], agent: str, commands: Mapping[Keys, list[str]]
) -> Path:
    """Wrap the servers, and return the backup. The settings file changes last, so a failure leaves it working."""
    host = HostFile.read(surveyed.path)  # Claude Code writes its file all the time.
    if host.lists() != surveyed.lists():
        raise changed_meanwhile(host.path)
    record, lists = folder.record(), {each.keys: each for each in still_wrapped(host, folder)}
    earlier = record if lists else None
    restorable = earlier is None or earlier.written == folder.digest(host.data, earlier.lists)
    backup, text = folder.back_up(host.path.name, host.data), host.text
    for keys in dict.fromkeys(each.keys for each in found):
        names = {each.prefix: each.name for each in found if each.keys == keys}
        listed = ObjectText.at(text, keys)
        moved = _store(host, folder, keys, {prefix: listed.values()[name] for prefix, name in names.items()})
        _put_entry(host, listed, keys, folder.servers_file(keys), commands[keys], moved, list(names.values()))
        lists[keys], text = WrappedList(keys, (lists[keys].names if keys in lists else {}) | names), str(listed)
    data = host.encoded(text)
    written = folder.digest(data, lists.values()) if restorable else None
    new = WrapRecord(agent, earlier.backup if earlier else backup.name, written, list(lists.values()))
    folder.write(folder.record_file, msgspec.json.encode(new))
    host.replace(data)
    return backup


def moved_out(host: HostFile, folder: WrapFolder, record: WrapRecord) -> Unwrapped:
    """Return the file without the gateway: the backup if nothing was edited, or else with every edit kept."""
    backup = folder.path / "backups" / record.backup
    if record.written == folder.digest(host.data, record.lists) and backup.exists():
        return Unwrapped(backup.read_bytes(), [name for each in record.lists for name in each.names.values()])
    result, text = Unwrapped(b"", [], ["What was edited since the wrap is kept."]), host.text
    for each in record.lists:
        if isinstance(value_at(host.document, each.keys), dict):
            _put_back(host, listed := ObjectText.at(text, each.keys), folder, each, result)
            text = str(listed)
        else:
            result.notes.append(
                f"{' > '.join(each.keys)} is gone. Its servers stay in {folder.servers_file(each.keys)}."
            )
    result.data = host.encoded(text)
    return result


def move_out(host: HostFile, folder: WrapFolder, unwrapped: Unwrapped) -> Path:
    """Write the file without the gateway, and return the backup of the wrapped one."""
    backup = folder.back_up(host.path.name, host.data)
    host.replace(unwrapped.data)
    folder.note_undone()
    return backup


def _store(host: HostFile, folder: WrapFolder, keys: Keys, values: dict[str, str]) -> Any:
    """Add entries to the list's file in the home, and return all that it then has."""
    path = folder.servers_file(keys)
    text = f'{{\n  "{WORKSPACE_KEY}": {json.dumps(str(host.workspace(keys)))},\n  "mcpServers": {{\n  }}\n}}\n'
    if path.exists():
        folder.back_up(path.name, path.read_bytes())
        text = _read_moved(path).text if host.entry_for(keys, path) else text
    moved = ObjectText.at(text, _MOVED)
    for prefix, value in reversed(values.items()):
        moved.remove(prefix)
        moved.add(prefix, value)
    folder.write(path, str(moved).encode())
    return decode(moved.text)


def _put_entry(
    host: HostFile, listed: ObjectText, keys: Keys, servers: Path, command: list[str], moved: Any, names: list[str]
) -> None:
    """Put the gateway's entry in the place of `names`. An entry that is there only gains missing variables."""
    carried = {carrier(each): each for each in variables_in(moved)}
    if own := host.entry_for(keys, servers):
        entry = value_at(host.document, (*keys, own))
        if carried.keys() - (env := entry.get("env") or {}).keys():
            listed.replace(own, listed.laid_out(entry | {"env": carried | env}))
    else:
        entry = {} if keys == ("mcpServers",) else {"type": "stdio"}
        entry |= {"command": command[0], "args": [*command[1:], "--servers", str(servers)]}
        name = unused_name(entry_name(host.path, keys), listed.values())
        listed.add(name, listed.laid_out(entry | ({"env": carried} if carried else {})), before=names[0])
    for name in names:
        listed.remove(name)


def _put_back(host: HostFile, listed: ObjectText, folder: WrapFolder, wrapped: WrappedList, result: Unwrapped) -> None:
    path = folder.servers_file(wrapped.keys)
    own = host.entry_for(wrapped.keys, path)
    for prefix, value in ObjectText.at(_read_moved(path).text, _MOVED).values().items():
        wanted, present = wrapped.names.get(prefix, prefix), listed.values()
        name = wanted
        if wanted not in present or decode(present[wanted]) != decode(value):
            listed.add(name := unused_name(wanted, present), value, before=own)
        if name != wanted:
            result.notes.append(f"There is another {label(wrapped.keys, wanted)} now, so the wrapped one is {name}.")
        result.servers.append(name)
    if own:
        listed.remove(own)


def _read_moved(path: Path) -> HostFile:
    moved = HostFile.read(path)
    if not isinstance(value_at(moved.document, _MOVED), dict):
        raise Refused(Reason.INVALID_INPUT, f"{path} has no `mcpServers`; see the folder `backups` beside it")
    return moved
