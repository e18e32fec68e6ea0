"""Move the files that a restore has prepared into the home, and set aside what they replace."""

import shutil
import tempfile
from pathlib import Path

from bondgate.home import Home
from bondgate.home.private_files import copy_file
from bondgate.home.session_marks import copy_marks
from bondgate_deploy.homes.backups import configuration_of, tree_of
from bondgate_deploy.homes.stores import set_aside, stores_of
from bondgate_workers.storage import snapshots


def exported_store(draft: Home, name: str) -> Path:
    """Where a store from PostgreSQL is put, to be compared with the backup's."""
    return draft.path / f"{name}.from-postgres.sqlite"


def files_below(path: Path) -> list[Path]:
    return list(filter(Path.is_file, tree_of(path)))


def move_in(draft: Home, home: Home, beside: Path, kept: list[str], kept_stores: list[str]) -> Path | None:
    """Move the restored files into the home. Replaced files go under `state/`, as they may hold newer data."""
    aside = Path(tempfile.mkdtemp(dir=home.state_folder, prefix="before-restore-"))
    stores = [worker.name for worker, _ in stores_of(draft)]
    shutil.rmtree(home.tokens_folder, ignore_errors=True)
    copy_marks(draft, home)
    for name in stores:
        if (position := draft.store_position_file(name)).exists():
            position.replace(home.store_position_file(name))
            if (replaced := exported_store(draft, name)).exists():
                replaced.rename(aside / replaced.name)
        elif name in kept_stores:
            snapshots.replace_store(name, home.store_file(name), draft.store_file(name))
        else:
            set_aside(home, name, aside)
            draft.store_file(name).rename(home.store_file(name))
            home.store_position_file(name).unlink(missing_ok=True)
        _move_in_archives(draft, home, name, aside)
    # The versions go first, so that older trust is never there under a newer number.
    for new in filter(Path.exists, dict.fromkeys([draft.versions_folder, *configuration_of(draft)])):
        if new.name in kept:  # It stays in place, so that a restore that stops here loses nothing.
            for source in files_below(new):
                _copy_keeping_links(source, home, source.relative_to(draft.path))
            continue
        _replace_whole(home.path / new.name, new, beside, aside)
    if any(aside.iterdir()):
        return aside
    aside.rmdir()
    return None


def _replace_whole(old: Path, new: Path, beside: Path, aside: Path) -> None:
    """`state/` may be on another file system. So the two change places by renames within the home's own folder."""
    staged, replaced = Path(shutil.move(new, beside)), old.with_name(f"{old.name}.{aside.name}")
    if old.exists():
        old.rename(replaced)
    staged.rename(old)
    if replaced.exists():
        shutil.move(replaced, aside / old.name)


def _copy_keeping_links(source: Path, home: Home, relative: Path) -> None:
    """Leave an unchanged file behind a link as it is, since it may belong to someone else."""
    target = home.path / relative
    is_linked = any((home.path / each).is_symlink() for each in (relative, *relative.parents[:-1]))
    if not (is_linked and target.is_file() and target.read_bytes() == source.read_bytes()):
        copy_file(source, target)


def _move_in_archives(draft: Home, home: Home, worker: str, aside: Path) -> None:
    """An archive file at most grows, so the home's own is kept if it starts with the backup's."""
    for saved in draft.archive_files(worker):
        own = home.archive_folder(worker) / saved.name
        if own.exists():
            if own.read_bytes().startswith(saved.read_bytes()):
                continue
            shutil.move(own, aside / own.name)
        own.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            saved.rename(own)  # A copy would need room for the archives twice.
        except OSError:  # They are on another file system.
            copy_file(saved, own)
