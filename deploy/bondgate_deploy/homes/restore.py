"""Restore a home from a backup in a new epoch, so that no earlier bond or block becomes valid again."""

import math
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Final

from msgspec.structs import replace

from bondgate.home import Home, trust_versions
from bondgate.home.edits import file_errors, only_administrator
from bondgate.home.journal import note_changes, queue_changes
from bondgate.home.key_ring import earlier_key_files, staged_key_file
from bondgate.home.locks import exclusive
from bondgate.home.membership import Membership
from bondgate.home.private_files import copy_file
from bondgate.home.records import load_record, save_record
from bondgate.home.trust_updates import following
from bondgate_contracts.administration.changes import Cause, Change, Topic
from bondgate_contracts.audit.events import Restored
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import WORKERS, Role, TrustFile
from bondgate_deploy.homes.backups import configuration_of, require_not_broken, unpack
from bondgate_deploy.homes.restored_files import exported_store, files_below, move_in
from bondgate_deploy.homes.stores import locked_remote, snapshot_of_file, stores_of
from bondgate_deploy.processes.control import lock_file
from bondgate_policies.policy_files import policy_paths
from bondgate_policies.system.files import load_yaml
from bondgate_workers.storage import snapshots
from bondgate_workers.storage.schema import Schema, StoreLost

if TYPE_CHECKING:
    from bondgate_workers.storage.postgres.copies import RemoteStore

_UNFINISHED_FILE: Final = "unfinished-restore.json"


class Restoration(Record, frozen=True):
    epoch: int
    backup_at: int
    kept: list[str]
    """The files and stores that were intact and newer, and so were not replaced."""
    set_aside: str | None
    """The folder with what was replaced. It may hold item text."""


class _Originals(Record, frozen=True):
    """What is still the home's own. A second try could not tell it from what the first took from the backup."""

    configuration: list[str]
    stores: list[str]


def restore(home: Home, file: Path) -> Restoration:
    """Replace what is missing, damaged or older. Work in a temporary folder, so that a bad backup changes nothing."""
    with file_errors(home), ExitStack() as stack:
        stack.enter_context(exclusive(lock_file(home), "this home, which must be down for a restore,"))
        beside = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home.path, prefix=".restore-")))
        draft = Home(stack.enter_context(tempfile.TemporaryDirectory(dir=home.state_folder, prefix=".restore-")))
        backup_at = unpack(file, draft).at
        if _loads(lambda: home.settings) and home.settings.tenant != draft.settings.tenant:
            raise Refused(Reason.ALREADY_EXISTS, f"{home.path} is the home of another pipeline; choose another --home")
        _require_readable(home, draft)
        saved_membership = draft.membership() if _loads(draft.membership) else None
        kept = _keep_configuration(home, draft)
        remote = _locked_remote_stores(stack, home, draft)
        kept_stores = [
            each.name for each, schema in stores_of(draft) if _keep_store(home, draft, each.name, schema, remote)
        ]
        epochs = [snapshots.epoch_of(each.name, draft.store_file(each.name)) for each, _ in stores_of(draft)]
        epoch = max(math.floor(time.time()), *epochs, 0) + 1
        for worker, schema in stores_of(draft):
            stack.enter_context(exclusive(home.run_folder / f"{worker.name}.lock", worker.name))
            store = draft.store_file(worker.name)
            from_backup = worker.name not in kept_stores
            elsewhere = _remote_workers(draft) if from_backup and worker.role is Role.AUDITOR else []
            fact = Restored(epoch, backup_at, snapshots.progress_of(worker.name, store, schema), elsewhere)
            snapshots.begin_epoch(draft.identity(worker.name), store, schema, fact, from_backup=from_backup)
        originals = _note_originals(home, kept, kept_stores)
        for name, in_postgres in remote.items():
            in_postgres.replace_with(draft.store_file(name))
            in_postgres.note_position()
        _keep_versions_rising(Home(draft.path), originals, epoch)
        _fetch_trust_again(Home(draft.path), kept, saved_membership)
        if home.exists():
            note_changes(home, Cause.BY_HAND)
        aside = move_in(draft, home, beside, kept, kept_stores)
        _note_restore(home, Change.deed(Topic.RESTORE, file.name, f"made at {backup_at}, epoch {epoch}"))
        (home.state_folder / _UNFINISHED_FILE).unlink()
    time.sleep(min(1, max(0, epoch - time.time())))  # What is approved from now on belongs to the new epoch.
    return Restoration(epoch, backup_at, originals.configuration + originals.stores, str(aside) if aside else None)


def _note_originals(home: Home, kept: list[str], kept_stores: list[str]) -> _Originals:
    file = home.state_folder / _UNFINISHED_FILE
    earlier = load_record(file, _Originals) or _Originals(kept, kept_stores)
    originals = _Originals(
        [name for name in kept if name in earlier.configuration],
        [name for name in kept_stores if name in earlier.stores],
    )
    save_record(file, originals)
    return originals


def _note_restore(old: Home, deed: Change) -> None:
    home = Home(old.path)
    actor = old.actor or only_administrator(home)
    queue_changes(home, Cause.COMMAND, actor, [deed])
    note_changes(home, Cause.COMMAND, actor)


def _keep_versions_rising(draft: Home, originals: _Originals, epoch: int) -> None:
    """G13: the main home goes on above what it has handed out."""
    if trust_versions.is_main(draft) and draft.versions_folder.name not in originals.configuration:
        trust_versions.skip_versions(draft, epoch)


def _fetch_trust_again(draft: Home, kept: list[str], saved: Membership | None) -> None:
    """G13: a follower with the backup's trust or policies is behind, until it has fetched its version again."""
    if not (held := following(draft)) or {draft.trust_file.name, draft.policies_folder.name} <= set(kept):
        return
    if draft.trust_file.name not in kept:  # Beside a newer offer, its older entries would pass for the home's edits.
        held = replace(held, offered=saved.offered if saved else draft.listed())
    save_record(draft.membership_file, held.one_version_back())


def _require_readable(home: Home, draft: Home) -> None:
    """What is out of reach may hold newer trust or rules, or say which workers were split off."""
    in_backup = [home.path / saved.relative_to(draft.path) for saved in draft.path.rglob("*")]
    for path in in_backup:
        require_not_broken(path)
    archives = [path for path in in_backup if path.suffix == ".gz"]
    for file in (each for path in [*configuration_of(home), *archives] for each in files_below(path)):
        try:
            file.read_bytes()
        except OSError as error:
            raise Unavailable("home", f"{file} cannot be read: {error.strerror}; mend it, and try again") from None


def _remote_workers(home: Home) -> list[str]:
    return [name for name in home.remote() if home.participant(name).role in WORKERS]


def _keep_configuration(home: Home, draft: Home) -> list[str]:
    """Keep the home's configuration where it loads: an old trust file would bring back revoked keys."""
    sound = {
        home.settings_file: _loads(lambda: home.settings),
        home.trust_file: _loads(lambda: load_yaml(home.trust_file, TrustFile, Reason.INVALID_HOME)),
        home.policies_folder: _loads(home.policies),
        home.versions_folder: _loads(lambda: trust_versions.published(home).version or home.membership()),
    }
    if policy_paths(home.policies_folder):  # The backup may have none, and an empty folder is not unpacked.
        draft.policies_folder.mkdir(mode=0o700, exist_ok=True)
    kept = []
    for path in filter(Path.exists, configuration_of(home)):
        if sound.get(path, True):
            if path == home.policies_folder:
                shutil.rmtree(draft.policies_folder)
            for source in files_below(path):
                if source.stat().st_size > 0 or source.suffix == ".moved":
                    copy_file(source, draft.path / source.relative_to(home.path))
            kept.append(path.name)
    for name in draft.trust().participants:
        for path in _outdated_files(home, draft, name):
            path.unlink(missing_ok=True)
    return kept


def _outdated_files(home: Home, draft: Home, name: str) -> list[Path]:
    """Return the backup's files of a participant that the home lacks for a reason: a rotation, or a split."""
    if home.key_file(name).exists():
        is_sound = home.key_file(name).stat().st_size > 0
        return [staged_key_file(draft, name)] if is_sound and not staged_key_file(home, name).exists() else []
    if not home.moved_mark(name).exists():
        return []
    # Two copies of a worker would each redeem a block, or miss a taint.
    keys = [draft.key_file(name), staged_key_file(draft, name), *earlier_key_files(draft, name)]
    if name == Role.AUTHORIZER:
        keys.append(draft.keys_folder / Path(draft.settings.hmac_key_file).name)
    return [*keys, draft.store_file(name), draft.store_password_file(name)]


def _locked_remote_stores(stack: ExitStack, home: Home, draft: Home) -> dict[str, "RemoteStore"]:
    """Return the stores that are in PostgreSQL, by the settings that the restored home will have."""
    restored, stores = Home(draft.path), {}
    if url := restored.settings.store_url:
        for worker, schema in stores_of(restored):
            if (seen := home.store_position_file(worker.name)).exists():
                copy_file(seen, restored.store_position_file(worker.name))
            stores[worker.name] = stack.enter_context(locked_remote(restored, worker.name, schema, url))
            stores[worker.name].require_not_moved()
    return stores


def _keep_store(home: Home, draft: Home, name: str, schema: Schema, remote: dict[str, "RemoteStore"]) -> bool:
    """Use the home's own store if it is at least as new as the backup's, which may lack recalls, reads and policies.

    Return whether it is kept whole, which one that has lost commits is not.
    """
    own, saved, is_whole = exported_store(draft, name), draft.store_file(name), True
    try:
        if name in remote:
            is_whole = not remote[name].export(own).loss
        else:
            own = snapshot_of_file(home, name, draft.path)
    except StoreLost:
        own.unlink(missing_ok=True)
        return False
    if saved.exists() and not snapshots.is_at_least_as_new(name, own, saved, schema):
        return False
    own.replace(saved)
    return is_whole


def _loads(load: Callable[[], object]) -> bool:
    try:
        return bool(load())
    except BondgateError:
        return False
