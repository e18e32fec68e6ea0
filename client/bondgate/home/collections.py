"""The folders that a home has synced, one file each in `collections/`. `up` runs a publisher for each kept one."""

from pathlib import Path
from typing import Final

import msgspec

from bondgate.home.edits import file_errors
from bondgate.home.home import Home
from bondgate.home.private_files import replace_file
from bondgate.home.watched_file import WatchedFile
from bondgate_contracts.base.encoding import Record, Slug, sha256
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.editions import CollectionName
from bondgate_contracts.identity.trust import Name
from bondgate_policies.system.files import InputFile, files_in

_PUBLISHER: Final = "publisher:"


class Collection(Record, frozen=True):
    name: CollectionName
    folder: str
    service: Name
    policy_id: Slug
    keep: bool
    """Whether `up` watches the folder and renews its documents."""

    @property
    def part_name(self) -> str:
        """Its publisher's name among the parts that `up` runs. No participant's name has a colon."""
        return _PUBLISHER + self.name


def collection_of_part(part_name: str) -> str | None:
    return part_name.removeprefix(_PUBLISHER) if part_name.startswith(_PUBLISHER) else None


def load_collections(home: Home) -> list[Collection]:
    return sorted(map(_load, files_in(home.collections_folder, "[!.]*.json")), key=lambda each: each.name)


def watched_collections(home: Home) -> WatchedFile[list[Collection]]:
    folder = home.collections_folder
    return WatchedFile(lambda: [folder, *folder.glob("[!.]*.json")], lambda: load_collections(home))


def find_collection(home: Home, name: str) -> Collection | None:
    return _load(path) if (path := _settings_file(home, name)).exists() else None


def save_collection(home: Home, collection: Collection) -> None:
    if collection != find_collection(home, collection.name):
        with file_errors(home):
            replace_file(_settings_file(home, collection.name), msgspec.json.format(msgspec.json.encode(collection)))


def run_file(home: Home, name: str, suffix: str) -> Path:
    """Return the path of a lock or a report of this collection."""
    return home.run_folder / f"collection-{_stem(name)}.{suffix}"


def _settings_file(home: Home, name: str) -> Path:
    return home.collections_folder / f"{_stem(name)}.json"


def _stem(name: str) -> str:
    """A name can hold any character, so files are named by its hash."""
    return sha256(name.encode())[:16]


def _load(path: Path) -> Collection:
    source = InputFile.read(path, Reason.INVALID_HOME)
    return source.convert(source.json(), Collection)
