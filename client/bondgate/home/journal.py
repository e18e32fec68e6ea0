"""Note each change of a home's configuration, and keep it until the audit trail has it.

The home is compared with a description of how it was last seen, so a command and an edit by hand are found alike.
"""

import os
import pwd
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from bondgate.home.home import Home
from bondgate.home.keys import is_protected
from bondgate.home.records import DamagedRecord, load_record, save_record
from bondgate.home.settings import Settings
from bondgate_contracts.administration.changes import (
    Cause,
    Change,
    ChangeSet,
    Description,
    Topic,
    changes_between,
    describe_keys,
    describe_participants,
    describe_policies,
    describe_settings,
    shortened,
)
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import BondgateError, Reason
from bondgate_contracts.base.limits import CHANGES_PER_EVENT
from bondgate_policies.system.files import load_yaml

Seen = dict[Topic, Description]


def note_changes(home: Home, cause: Cause, actor: str | None = None, instead: Sequence[Change] = ()) -> None:
    """Queue what has changed since the last call, or else `instead`. The caller holds the home's lock."""
    before = _last_seen(home)
    after = (before or {}) | _describe(home)
    changes = list(instead) or [
        change for topic in after for change in changes_between(topic, (before or {}).get(topic, {}), after[topic])
    ]
    queue_changes(home, Cause.FOUND if before is None and cause is Cause.BY_HAND else cause, actor, changes)
    if after != before:  # Second, so that a crash can repeat a record and never lose one.
        save_record(_seen_file(home), after)


def queue_changes(home: Home, cause: Cause, actor: str | None, changes: list[Change]) -> None:
    account = _account() if cause is Cause.COMMAND else None
    for start in range(0, len(changes), CHANGES_PER_EVENT):
        some = changes[start : start + CHANGES_PER_EVENT]
        noted = ChangeSet(secrets.token_hex(16), int(time.time()), cause, actor, account, some)
        save_record(home.journal_folder / f"{time.time_ns():020}-{noted.id}.json", noted)


def queued_files(home: Home) -> list[Path]:
    """Return the files of the change sets that the trail lacks, oldest first."""
    return sorted(home.journal_folder.glob("[0-9]*.json"))


def watched_paths(home: Home) -> list[Path]:
    """Return every path whose metadata changes with the configuration."""
    folders = (home.policies_folder, home.rules_folder, home.keys_folder)
    below = [path for folder in folders for path in folder.rglob("[!.]*")]
    return [home.settings_file, home.trust_file, home.tokens_folder, *folders, *below]


def current_settings(home: Home) -> Settings:
    """Read the settings file again. `home.settings` keeps what a process started with."""
    return load_yaml(home.settings_file, Settings, Reason.INVALID_HOME)


def _seen_file(home: Home) -> Path:
    return home.journal_folder / "seen.json"


def _last_seen(home: Home) -> Seen | None:
    """Without it, the whole configuration is recorded anew. After a command under sudo, it belongs to root."""
    try:
        return load_record(path, dict[Topic, Description]) if os.access(path := _seen_file(home), os.R_OK) else None
    except DamagedRecord:
        return None


def _describe(home: Home) -> Seen:
    """Leave out a topic whose files are broken. Its changes are noted once they are mended."""
    described = {}
    for topic, describe in _DESCRIBERS.items():
        with suppress(BondgateError, OSError, ValueError):
            described[topic] = describe(home)
    return described


def _key_files(home: Home) -> Description:
    def state(path: Path) -> str:
        return "with a passphrase" if is_protected(path.read_bytes()) else "without a passphrase"

    return {path.name: state(path) for path in sorted(home.keys_folder.glob("[!.]*.pem"))}


def _rules(home: Home) -> Description:
    paths = sorted(home.rules_folder.glob("*/[!.]*.rego"))
    return {
        shortened(str(each.relative_to(home.rules_folder))): f"digest {sha256(each.read_bytes())}" for each in paths
    }


def _tokens(home: Home) -> Description:
    """A token's id is the start of its hash, which `token list` shows too."""
    described = {}
    for path in sorted(home.tokens_folder.glob("[!.]*.json")):
        with suppress(ValueError, KeyError):
            token = msgspec.json.decode(path.read_bytes(), type=dict[str, str | int])
            state = f"for the agent {token['agent']} at {token['server']}, in the session {token['session']}"
            described[shortened(path.stem[:12])] = state
    return described


def _account() -> str:
    """Name the process's account, and the one that used sudo to become it."""
    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = f"uid {os.getuid()}"
    return shortened(f"{name} (sudo by {caller})" if (caller := os.environ.get("SUDO_USER")) else name)


_DESCRIBERS: Final[dict[Topic, Callable[[Home], Description]]] = {
    Topic.PARTICIPANT: lambda home: describe_participants(home.listed()),
    Topic.KEY: lambda home: describe_keys(home.listed()),
    Topic.KEY_FILE: _key_files,
    Topic.POLICY: lambda home: describe_policies(home.policies().values()),
    Topic.RULES: _rules,
    Topic.TOKEN: _tokens,
    Topic.SETTING: lambda home: describe_settings(msgspec.to_builtins(current_settings(home))),
}
