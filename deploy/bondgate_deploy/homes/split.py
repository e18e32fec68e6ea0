"""Split a home: move some of its participants into a separate one."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Final

import msgspec

from bondgate.home import Home, trust_versions
from bondgate.home.edits import locked_for_change
from bondgate.home.journal import current_settings
from bondgate.home.key_ring import earlier_key_files, staged_key_file
from bondgate.home.locks import exclusive
from bondgate.home.private_files import copy_file
from bondgate.home.session_marks import copy_marks
from bondgate.home.shared_files import raise_policy_changes
from bondgate.home.store_url import without_login
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.certificates import ca_certificate_of
from bondgate_deploy.homes.shared_config import (
    is_member_home,
    locked_or_new,
    merged_sealing,
    merged_trust,
    save_membership,
    write_shared_config,
)
from bondgate_deploy.homes.stores import stores_of
from bondgate_deploy.processes.control import run_state
from bondgate_policies.system.files import files_in
from bondgate_workers.catalog import schema_of

_COPIED_SETTINGS: Final = (
    "revocation_max_age",
    "retention_days",
    "history_days",
    "session_idle_days",
    "pending_bonds_max",
    "requests_per_second",
)
_AUDITOR_SETTINGS: Final = ("webhook_url", "console_url")


def split(home: Home, names: list[str], target: Home, *, follow: bool | None = None) -> None:
    """Move participants' keys and stores into a home of their own, for a container or another account.

    Done again, it only brings that home's trust and policies up to date.
    """
    settings = home.settings
    if target.path == home.path or (target.exists() and not is_member_home(target, settings.tenant)):
        raise Refused(Reason.ALREADY_EXISTS, f"{target.path} is a home already; choose another folder")
    for name in (home.participant(each).name for each in names):
        if not (home.key_file(name).exists() or target.key_file(name).exists()):
            raise Refused(Reason.INVALID_INPUT, f"the key of {name} is in neither home")
    if (state := run_state(home)) and (busy := [name for name in names if name in state.pids]):
        raise Refused(Reason.ALREADY_EXISTS, f"`up` is running {', '.join(busy)}; run `bondgate down` first")
    for path in (each for name in names for each in _private_files(home, name)):
        if (new := target.path / path.relative_to(home.path)).exists() and new.read_bytes() != path.read_bytes():
            raise Refused(Reason.ALREADY_EXISTS, f"{new} exists, and differs from {path}; remove the older one")
    store_setting = _store_setting(home, names, target)
    with locked_for_change(home), locked_or_new(target), ExitStack() as locks:
        version, threshold, publisher_key = _version_for(home, follow)
        if (held := target.membership()) and version < (oldest := held.oldest_acceptable):
            problem = f"this home has version {version} of the trust, and {target.path} has version {oldest}"
            raise Refused(Reason.REPLAYED, f"{problem}; split from the main home")
        for name in names:
            locks.enter_context(exclusive(home.run_folder / f"{name}.lock", name))
        for folder in (target.path, target.state_folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Without a gateway, a home never updates its marks, so it is safer with none: it then asks every receiver.
        if any(home.participant(name).role is Role.GATEWAY for name in names):
            copy_marks(home, target)
        shared = {name: value for name, value in msgspec.to_builtins(settings).items() if name in _COPIED_SETTINGS}
        notices = {name: getattr(settings, name) for name in _AUDITOR_SETTINGS if Role.AUDITOR in names}
        write_shared_config(
            target,
            settings.urls,
            settings.tenant,
            ca_certificate_of(home),
            merged_trust(target, home.listed()),
            home.policies(),
            sealed_bus=merged_sealing(target, settings.sealed_bus),
            hmac_key_file=str(_hmac_key_file(home)),
            **shared,
            **notices,
            **store_setting,
        )
        raise_policy_changes(target, home.policy_changes())  # A moved store dates its bonds by these counts.
        save_membership(target, home.listed(), threshold, version, None, follow, publisher_key)
        for name in names:
            _move_files(home, name, target)


def _move_files(home: Home, name: str, target: Home) -> None:
    """Nothing is removed until all is copied, and the key goes last, so that a second run can finish the move."""
    files = _private_files(home, name)
    for path in files:
        copy_file(path, target.path / path.relative_to(home.path))
    for path in files:
        path.unlink()
    home.moved_mark(name).touch(0o600)


def _hmac_key_file(home: Home) -> Path:
    """Return the path relative to the home if the file is inside it, and so moves. Otherwise it is absolute."""
    folder, path = (Path(os.path.normpath(each)) for each in (home.path, home.path / home.settings.hmac_key_file))
    return path.relative_to(folder) if path.is_relative_to(folder) else path


def _version_for(home: Home, follow: bool | None) -> tuple[int, int, bytes | None]:
    """Return the version of the home's files, the threshold, and the key that publishes new versions."""
    if trust_versions.is_main(home):
        version = trust_versions.version_to_hand_out(home)
        return version, current_settings(home).trust_threshold, trust_versions.publisher(home).public_key
    held = home.membership()
    if follow:
        raise Refused(Reason.INVALID_INPUT, "only the home that `init` made can split off a follower")
    return (held.newest, held.administrators.threshold, held.publisher_key) if held else (0, 1, None)


def _store_setting(home: Home, names: list[str], target: Home) -> dict[str, str | None]:
    """Return the target's `store_url`, if stores move there. It needs no login where each has a role of its own."""
    moving = [name for name in names if home.key_file(name).exists() and schema_of(home.participant(name).role)]
    if not moving:
        return {}
    url = home.settings.store_url
    if url and all(home.store_password_file(name).exists() for name in moving):
        url = without_login(url)
    if target.exists() and any(stores_of(target)):
        if without_login(target.settings.store_url or "") != without_login(url or ""):
            advice = "move them to the same one first, with `bondgate deploy migrate-store`"
            raise Refused(Reason.INVALID_INPUT, f"the two homes keep their stores in different places; {advice}")
        return {}
    return {"store_url": url}


def _private_files(home: Home, name: str) -> list[Path]:
    has_left_sqlite = home.store_position_file(name).exists() or (home.settings.store_url and name in home.remote())
    files = [
        *(() if has_left_sqlite else home.state_folder.glob(f"{name}.sqlite*")),
        home.store_position_file(name),
        home.store_password_file(name),
        *home.archive_files(name),
        *files_in(home.rules_folder / name, "*.rego"),
        *earlier_key_files(home, name),
        staged_key_file(home, name),
        *[home.path / _hmac_key_file(home)] * (name == Role.AUTHORIZER),
        home.key_file(name),
    ]
    return [each for each in files if each.is_relative_to(home.path) and each.exists()]
