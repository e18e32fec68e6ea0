"""Debian's Chromium, and a console process on a terminal of its own."""

import os
import pty
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager

import pytest
from playwright.async_api import async_playwright, expect

from bondgate_apps.launch import bondgate_command

expect.set_options(timeout=20_000)


def chromium():
    """The program's path. If it is missing it is installed, since tests never skip."""
    if not shutil.which("chromium"):
        _install_chromium()
    return shutil.which("chromium")


def _install_chromium():
    as_root = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes", "-o", "DPkg::Lock::Timeout=120"]
    try:
        for step in (["update"], ["install", "--no-install-recommends", "chromium", "fonts-liberation"]):
            subprocess.run([*apt, *step], check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        said = (getattr(error, "stderr", None) or str(error)).strip()[-300:]
        advice = "The console's tests need `chromium` on PATH: run `sudo apt-get install chromium`."
        raise pytest.fail.Exception(f"{advice} Installing it failed: {said}", pytrace=False) from None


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
        """Press Enter."""
        os.write(self._keyboard, b"\n")
        return self._process.stdout.readline().strip()


@contextmanager
def console(deployment, operator):
    """Its standard error goes among the deployment's logs."""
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
