"""Debian's Chromium, and a console process on a terminal of its own."""

import os
import pty
import shutil
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest
from platformdirs import user_cache_path
from playwright.async_api import async_playwright, expect

from bondgate.home.locks import exclusive
from bondgate_apps.shared.launch import bondgate_command

expect.set_options(timeout=20_000)


_NAMES = ("chromium", "chromium-browser", "google-chrome")
_LAUNCHER = """#!/bin/sh
root=$(dirname "$0")
export LD_LIBRARY_PATH=$(printf '%s:' "$root"/usr/lib/*-linux-gnu "$root"/usr/lib/*-linux-gnu/pulseaudio)"$root"/usr/lib
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
"""
_FONTS = '<fontconfig><dir>/usr/share/fonts</dir><dir prefix="relative">usr/share/fonts</dir></fontconfig>'


def chromium():
    """The program's path. If it is missing it is fetched, since tests never skip."""
    cached = user_cache_path("bondgate") / "chromium" / "run"
    with exclusive(cached.parent.with_suffix(".lock"), "an install of Chromium", seconds=600):
        if found := next(filter(None, map(shutil.which, (*_NAMES, cached))), None):
            return str(found)
        _fetch(cached.parent)
    return str(cached)


def _fetch(target):
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        try:
            _unpack_debians(Path(folder)).rename(target)
        except (OSError, subprocess.CalledProcessError) as error:
            said = (getattr(error, "stderr", None) or str(error)).strip()[-300:]
            advice = "The console's tests need Chromium or Chrome on PATH."
            raise pytest.fail.Exception(f"{advice} Fetching Debian's failed: {said}", pytrace=False) from None


def _unpack_debians(folder):
    """Unpack Debian's Chromium and the libraries that this system lacks. It needs no root, and installs nothing."""
    for each in ("lists/partial", "cache/archives/partial", "root"):
        (folder / each).mkdir(parents=True)
    apt = ["apt-get", "--yes", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"]
    fetch = ["-o", "Debug::NoLocking=1", "install", "--download-only", "--no-install-recommends"]
    for step in (["update"], [*fetch, "chromium", "fonts-liberation"]):
        subprocess.run([*apt, *step], check=True, capture_output=True, text=True)
    for package in folder.glob("cache/archives/*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, folder / "root"], check=True)
    (folder / "root/fonts.conf").write_text(_FONTS)
    (folder / "root/run").write_text(_LAUNCHER)
    (folder / "root/run").chmod(0o755)
    return folder / "root"


@asynccontextmanager
async def launched(program):
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=program) as browser:
        yield browser


class Console:
    def __init__(self, process, keyboard):
        self._process, self._keyboard = process, keyboard
        self.first_line = process.stdout.readline().strip()
        assert self.first_line, "the console did not start"
        self.origin = self.first_line.partition("/login")[0]

    def link(self):
        """Press Enter in the console's terminal, and return the new sign-in link."""
        os.write(self._keyboard, b"\n")
        return self._process.stdout.readline().strip()


@contextmanager
def console(deployment, operator):
    """Run `bondgate console` on a pseudo-terminal. Its standard error goes to the deployment's logs."""
    command = bondgate_command("console", "--as", operator, "--home", deployment.home.path)
    keyboard, terminal = pty.openpty()
    with (
        os.fdopen(keyboard, "rb"),
        os.fdopen(terminal, "rb"),
        (deployment.logs / f"console-{operator}").open("ab") as log,
        subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield Console(process, keyboard)
        finally:
            process.terminate()


async def add_authenticator(page):
    """Give a page a virtual authenticator that verifies its user. Returns a function that sends it a command."""
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "internal", "automaticPresenceSimulation": True}
    options |= {"hasResidentKey": True, "hasUserVerification": True, "isUserVerified": True}
    device = await devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    return lambda command, **values: devtools.send(f"WebAuthn.{command}", device | values)
