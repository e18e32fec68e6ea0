"""Edit a home's settings and trust file under a lock, and check the result before saving it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML

from bondgate.home import trust_versions
from bondgate.home.home import Home
from bondgate.home.journal import note_changes, queue_changes
from bondgate.home.locks import exclusive
from bondgate.home.private_files import replace_file
from bondgate.home.settings import Settings
from bondgate_contracts.administration.changes import Cause, Change
from bondgate_contracts.base.encoding import canonical, validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import TrustFile
from bondgate_policies.system.files import InputFile

T = TypeVar("T")


@contextmanager
def editing_trust(home: Home) -> Iterator[Any]:
    """Yield the trust file for editing, and then save it. ruamel.yaml's round trip keeps the user's comments."""
    home.listed()
    document = YAML().load(home.trust_file.read_bytes())
    document["participants"].fa.set_block_style()
    yield document
    _save(home.trust_file, document, TrustFile)


def entry_of(document: Any, name: str) -> Any:
    return next(each for each in document["participants"] if each["name"] == name)


def change_settings(home: Home, **changes: object) -> None:
    """None removes a setting. The others, and the user's comments, stay."""
    document = YAML().load(home.settings_file.read_bytes()) if home.exists() else {}
    for name, value in changes.items():
        if value is None:
            document.pop(name, None)
        else:
            document[name] = value
    home.settings = _save(home.settings_file, document, Settings)


def _save(path: Path, document: Any, expected: type[T]) -> T:
    """Validate the exact bytes that will be read back, and then replace the file."""
    YAML().dump(document, output := io.BytesIO())
    value = validated(InputFile(str(path), output.getvalue(), Reason.INVALID_HOME).yaml(), expected)
    replace_file(path, output.getvalue())
    return value


def end_key(home: Home, key_id: str, actor: str | None = None) -> None:
    """Mark a revoked key in `trust.yaml`, so that this home's clients and its bus refuse it too."""
    with locked_for_change(home, actor), editing_trust(home) as document:
        document.setdefault("ended_keys", {})[key_id] = 0


def count_policy_changes(home: Home, ended: set[str]) -> None:
    """Count the replacement of these digests, so that even a worker that misses the change ends their bonds."""
    if ended:
        counts = home.policy_changes()
        replace_file(home.policy_changes_file, canonical(counts | {each: counts.get(each, 0) + 1 for each in ended}))


@contextmanager
def locked_for_change(home: Home, actor: str | None = None) -> Iterator[list[Change]]:
    """Lock the home for a command. What differs before it was edited by hand, and what differs after it is its work.

    The command adds to the yielded list whatever it does that changes no configuration, for the trail.
    """
    with locked_for_notes(home):
        actor, deeds = actor or home.actor or only_administrator(home), list[Change]()
        try:
            yield deeds
        finally:
            queue_changes(home, Cause.COMMAND, actor, deeds)
            _note(home, Cause.COMMAND, actor)


@contextmanager
def locked_for_notes(home: Home) -> Iterator[None]:
    """Lock the home, and note any edit by hand."""
    home.require_exists()
    with file_errors(home), exclusive(home.run_folder / "home.lock", "another change of the home", seconds=10):
        _note(home, Cause.BY_HAND, None)
        yield


def note_edits(home: Home) -> None:
    with locked_for_notes(home):
        pass


def _note(home: Home, cause: Cause, actor: str | None) -> None:
    """Queue the changes for the trail, and sign them for followers."""
    note_changes(home, cause, actor)
    if trust_versions.is_main(home):
        trust_versions.publish_changes(home, actor)


def only_administrator(home: Home) -> str | None:
    """Nobody is named for a key with a passphrase, since the command has not shown that it can use that key."""
    with suppress(Refused):
        names = trust_versions.local_administrators(home)
        return names[0] if len(names) == 1 and not trust_versions.has_passphrase(home, names[0]) else None
    return None


@contextmanager
def file_errors(home: Home) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable("home", f"{home.path} cannot be written: {error.strerror}") from None
