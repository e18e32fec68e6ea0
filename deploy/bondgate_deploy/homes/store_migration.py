"""Move a stopped home's stores to PostgreSQL, to another server, or back to SQLite."""

import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Final

from bondgate.home import Home, trust_versions
from bondgate.home.edits import change_settings, locked_for_change
from bondgate.home.locks import exclusive
from bondgate.home.private_files import write_private
from bondgate.home.store_url import connection_options, without_login
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_deploy.homes.stores import locked_remote, set_aside, snapshot_of_file, stores_of
from bondgate_deploy.processes.control import lock_file
from bondgate_workers.storage import snapshots
from bondgate_workers.storage.schema import Schema, store_fault
from bondgate_workers.storage.sqlite import require_not_moved

if TYPE_CHECKING:
    from bondgate_workers.storage.postgres.copies import RemoteStore

SQLITE: Final = "sqlite"
_EDIT_THE_URL: Final = "to reach the same database in another way, edit `store_url` in bondgate.yaml"


class Migration(Record, frozen=True):
    to: str
    """`sqlite`, or the URL without its user and password."""
    rows: dict[str, int]
    """How many rows were copied and checked, by worker."""
    left: list[str]
    """Where the earlier stores still are. They hold item text, which no recall erases from now on."""


def migrate_stores(home: Home, target: str) -> Migration:
    """`target` is a PostgreSQL URL, or `sqlite`. Until every store is copied and checked, the home stays as it was."""
    url = None if target == SQLITE else target
    if url:
        _require_absolute_paths(url)
    to = without_login(url) if url else SQLITE
    with locked_for_change(home), ExitStack() as stack:
        stack.enter_context(exclusive(lock_file(home), "this home, which must be down for a move,"))
        schemas = {worker.name: schema for worker, schema in stores_of(home)}
        if not schemas:
            raise Refused(Reason.INVALID_INPUT, "this home has no worker with a store; use the home of one")
        for name in schemas:
            stack.enter_context(exclusive(home.run_folder / f"{name}.lock", name))
        if (source := _source_url(home, list(schemas))) and without_login(source) == to:
            raise Refused(Reason.ALREADY_EXISTS, f"the stores are in {to} already; {_EDIT_THE_URL}")
        if not (source or url):
            for name in schemas:
                require_not_moved(name, home.store_position_file(name))
            raise Refused(Reason.ALREADY_EXISTS, "the stores are in SQLite already")
        sources = _locked(stack, home, schemas, source)
        try:
            targets = _locked(stack, home, schemas, url)
        except Refused as refusal:
            if source and refusal.reason is Reason.ALREADY_EXISTS:  # This very command may hold the lock.
                raise Refused(refusal.reason, f"that database has the stores already; {_EDIT_THE_URL}") from None
            raise
        for store in targets.values():
            store.require_replaceable()
        move_id = _move_id(home)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home.state_folder)))
        copies = {name: _copy_of(home, name, sources.get(name), move_id, folder) for name in schemas}
        rows = {name: snapshots.row_count(name, copy) for name, copy in copies.items()}
        for name, store in targets.items():
            store.replace_with(copies[name])
        for store in sources.values():  # A standby on another machine would otherwise go on with the old store.
            store.mark_moved(to, move_id)
        left = [
            f"the schema and role {sources[name].role} in {without_login(source)}"
            if source
            else str(home.store_file(name))
            for name in schemas
        ]
        if not url:
            left += _move_in(home, copies)
        change_settings(home, store_url=url and _url_to_keep(home, url, list(schemas)))
        for name in schemas:
            targets[name].note_position() if url else home.store_position_file(name).unlink(missing_ok=True)
        _move_file(home).unlink()
    return Migration(to, rows, left)


def _require_absolute_paths(url: str) -> None:
    """Workers run in another folder than this command."""
    options = connection_options(url)
    for name in ("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile"):
        if options.get(name, "system") != "system" and not Path(options[name]).is_absolute():
            raise Refused(Reason.INVALID_INPUT, f"give {name} in the URL as an absolute path")


def _move_file(home: Home) -> Path:
    return home.state_folder / "unfinished-move"


def _move_id(home: Home) -> str:
    """Only the home that began a move can repeat it. From a standby's home, that would fork the store."""
    if not _move_file(home).exists():
        write_private(_move_file(home), secrets.token_hex(16).encode())
    return _move_file(home).read_text()


def _source_url(home: Home, names: list[str]) -> str | None:
    """Return None if the stores are in SQLite, as they still are after `store_url` was only written by hand."""
    is_in_files = all(home.store_file(name).exists() and not home.store_position_file(name).exists() for name in names)
    return None if is_in_files else home.settings.store_url


def _url_to_keep(home: Home, url: str, names: list[str]) -> str:
    """Only the main home keeps a login that can create roles, as it does the key of the bus's administrator."""
    has_own_roles = all(home.store_password_file(name).exists() for name in names)
    return without_login(url) if has_own_roles and not trust_versions.is_main(home) else url


def _locked(stack: ExitStack, home: Home, schemas: dict[str, Schema], url: str | None) -> dict[str, "RemoteStore"]:
    return {
        name: stack.enter_context(locked_remote(home, name, schema, url)) for name, schema in schemas.items() if url
    }


def _copy_of(home: Home, name: str, source: "RemoteStore | None", move_id: str, folder: Path) -> Path:
    if source is None:
        return snapshot_of_file(home, name, folder)
    source.require_not_moved(except_by=move_id)
    if loss := source.export(copy := folder / f"{name}.copy").loss:
        raise store_fault(name, f"{loss}; back it up and restore it first")
    return copy


def _move_in(home: Home, copies: dict[str, Path]) -> list[str]:
    """Return the folder with the files that an earlier move had left, if there were any."""
    aside = Path(tempfile.mkdtemp(dir=home.state_folder, prefix="before-migration-"))
    for name, copy in copies.items():
        set_aside(home, name, aside)
        copy.rename(home.store_file(name))
    if any(aside.iterdir()):
        return [str(aside)]
    aside.rmdir()
    return []
