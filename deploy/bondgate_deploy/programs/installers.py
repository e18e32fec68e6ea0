"""Download a program into a scratch folder, without root, from conda-forge or Debian."""

import asyncio
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Final

FETCH_SECONDS_MAX: Final = 180
_DEBIAN_KEYRING: Final = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


class NotFetched(Exception):
    pass


def from_conda_forge(name: str, folder: Path, cache: Path | None = None) -> Path:
    import rattler  # Slow to import, and needed only for the first install.

    cache = cache or folder

    async def fetch() -> None:
        async with asyncio.timeout(FETCH_SECONDS_MAX):
            gateway = rattler.Gateway(cache_dir=cache / "index")
            virtual = rattler.VirtualPackage.detect()
            records = await rattler.solve(["conda-forge"], [name], gateway=gateway, virtual_packages=virtual)
            await rattler.install(records, folder / "prefix", cache_dir=cache / "packages", show_progress=False)

    try:
        with ThreadPoolExecutor(1) as thread:  # The caller may have an event loop of its own.
            thread.submit(asyncio.run, fetch()).result()
    except Exception as error:  # py-rattler's errors share no base class.
        raise NotFetched(str(error).strip().partition("\n")[0][:160] or "no answer in time") from None
    return folder / "prefix" / "bin" / name


def from_debian(suite: str | None, name: str, folder: Path) -> Path:
    """Download and unpack a Debian package. apt uses a private state folder, and checks signatures as usual.

    Without a `suite`, the system's own sources are used.
    """
    (folder / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-q", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]
    apt += ["-o", "Acquire::Languages=none", "-o", "Acquire::Retries=1"]
    if suite:
        sources = folder / "sources.list"
        mirror = _debian_mirror(_run([*apt, "update", "--print-uris"], folder))
        sources.write_text(f"deb [signed-by={_DEBIAN_KEYRING}] {mirror} {suite} main\n")
        apt += ["-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=/dev/null"]
    _run([*apt, "update"], folder)
    _run([*apt, "download", name], folder)
    for package in folder.glob("*.deb"):
        _run(["dpkg-deb", "--extract", str(package), "root"], folder)
    for program in folder.glob(f"root/usr/*bin/{name}"):
        return program
    raise NotFetched("its package has no such program")


def _debian_mirror(uris: str) -> str:
    if found := re.search(r"^'(\S+/debian)/dists/[^/]+/InRelease'", uris, re.MULTILINE):
        return found[1]
    raise NotFetched("this system's apt sources name no Debian mirror")


def _run(command: list[str], folder: Path) -> str:
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=FETCH_SECONDS_MAX)
    except FileNotFoundError:
        raise NotFetched(f"this system has no {command[0]}") from None
    except subprocess.TimeoutExpired:
        raise NotFetched("no answer in time") from None
    if done.returncode:
        raise NotFetched(done.stderr.strip().rpartition("\n")[2][:160])
    return done.stdout


# Newest first. A Go program from a later Debian needs little more than libc, so it usually runs on an earlier one.
SOURCES: Final[list[tuple[str, Callable[[str, Path], Path]]]] = [
    ("conda-forge", from_conda_forge),
    ("Debian testing", partial(from_debian, "testing")),
    ("Debian stable", partial(from_debian, "stable")),
    ("this system's apt sources", partial(from_debian, None)),
]
