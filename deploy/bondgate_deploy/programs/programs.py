"""Find nats-server and OPA: by environment variable, then on PATH, then in the cache, where they are installed."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from platformdirs import user_cache_path

from bondgate.home.locks import exclusive
from bondgate_contracts.base.errors import Unavailable
from bondgate_deploy.programs import installers, releases

Progress = Callable[[str], None]
Version = tuple[int, ...]

_UPGRADE_RETRY_SECONDS: Final = 86_400


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Program:
    name: str
    variable: str
    version_argument: str
    oldest: Version

    def version_of(self, path: Path) -> Version | None:
        """Return the program's version, or None if it does not run here or is too old."""
        try:
            done = subprocess.run([path, self.version_argument], capture_output=True, timeout=20, check=True)
        except (OSError, subprocess.SubprocessError):
            return None
        found = re.search(rb"(\d+)\.(\d+)\.(\d+)", done.stdout)
        version = tuple(map(int, found.groups())) if found else ()
        return version if version >= self.oldest else None

    @property
    def wanted(self) -> str:
        return f"{self.name} {dotted(self.oldest)} or later"


NATS_SERVER: Final = Program("nats-server", "BONDGATE_NATS_SERVER", "--version", (2, 9))
OPA: Final = Program("opa", "BONDGATE_OPA", "version", (1, 0))
DEPENDABLE_NATS: Final = (2, 10, 27)
CLUSTER_NATS: Final = (2, 12)
_LACKS_ACCOUNT_FIX: Final = (2, 11, 0)  # CVE-2025-30215, which 2.10.27 and 2.11.1 fix.


def nats_warning(version: Version, *, is_cluster: bool = False) -> str | None:
    """Return what is wrong with this version of nats-server, if anything."""
    name, wanted = f"nats-server {dotted(version)}", dotted(CLUSTER_NATS if is_cluster else DEPENDABLE_NATS)
    if version < DEPENDABLE_NATS:
        needs = "Surviving a power loss, and keeping participants apart"
        return f"{name} serves for a trial. {needs}, need {wanted} or later."
    if version == _LACKS_ACCOUNT_FIX:
        wanted = wanted if is_cluster else "2.11.1"
        return f"{name} does not keep participants apart (CVE-2025-30215). Upgrade to {wanted} or later."
    if is_cluster and version < CLUSTER_NATS:
        flaw = "can acknowledge a message that a full stream refused, which Bondgate 0.1.0 then loses"
        return f"a cluster of {name} {flaw}. Upgrade to {wanted} or later."
    return None


@dataclass(frozen=True)
class Executable:
    path: Path
    version: Version


def find(program: Program, progress: Progress) -> Executable:
    if setting := os.environ.get(program.variable):
        if found := _usable(program, Path(shutil.which(setting) or setting)):
            return found
        raise Unavailable(program.name, f"{program.variable} names {setting}, which is not {program.wanted}")
    if (on_path := shutil.which(program.name)) and (found := _usable(program, Path(on_path))):
        return found
    cached = _usable(program, target := user_cache_path("bondgate") / "bin" / program.name)
    try:
        return cached if cached and not _is_upgrade_due(program, cached) else _install(program, target, progress)
    except OSError as error:
        if cached:  # As in a container, whose cache cannot be written.
            return cached
        raise _not_found(program, [f"{target.parent}: {error.strerror}"]) from None


def _usable(program: Program, path: Path) -> Executable | None:
    version = program.version_of(path)
    return Executable(path.absolute(), version) if version else None


def _is_upgrade_due(program: Program, cached: Executable) -> bool:
    """A failed upgrade is tried again after a day, so that a machine with no way out does not wait at every start."""
    if cached.version >= releases.RELEASES[program.name].version or not releases.releases_url():
        return False
    mark = _attempt_mark(program, cached.path)
    return not mark.exists() or abs(time.time() - mark.stat().st_mtime) > _UPGRADE_RETRY_SECONDS


def _attempt_mark(program: Program, target: Path) -> Path:
    return target.with_name(f"{program.name}-{dotted(releases.RELEASES[program.name].version)}.tried")


def _install(program: Program, target: Path, progress: Progress) -> Executable:
    """Install the program, or replace an older one with the pinned release. If that fails, the older one stays."""
    failures = []
    with exclusive(target.with_suffix(".lock"), f"an install of {program.name}", seconds=600):
        if (older := _usable(program, target)) and not _is_upgrade_due(program, older):
            return older
        _attempt_mark(program, target).touch()
        pinned = [("its makers' releases", releases.from_release)] if releases.releases_url() else []
        for source, fetch in pinned if older else [*pinned, *installers.SOURCES]:
            progress(f"Looking for {'a newer ' * bool(older)}{program.name} in {source}; this happens once.")
            try:
                return _fetch_into(target, program, fetch, progress)
            except installers.NotFetched as failure:
                failures.append(f"{source}: {failure}")
                progress(f"It could not be had there: {failure}.")
    if older:
        return older
    raise _not_found(program, failures)


def _fetch_into(target: Path, program: Program, fetch: Callable[[str, Path], Path], progress: Progress) -> Executable:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        if not (fetched := _usable(program, fetch(program.name, Path(folder)))):
            raise installers.NotFetched("its build is too old or does not run here")
        fetched.path.resolve().replace(target)
    progress(f"Installed {program.name} {dotted(fetched.version)} as {target}.")
    return Executable(target, fetched.version)


def _not_found(program: Program, failures: list[str]) -> Unavailable:
    return Unavailable(
        program.name,
        f"install {program.wanted} on PATH, or set {program.variable} to it."
        f" Bondgate could not install it ({'; '.join(failures)})",
    )
