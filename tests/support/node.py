"""Node.js, the official MCP client and servers, and axe-core. As a script, it installs them."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from bondgate.home.locks import exclusive
from bondgate_deploy.programs import installers
from bondgate_deploy.programs.programs import Program

NODE = Program("node", "", "--version", (20,))
SCRIPTS = Path(__file__).parents[1] / "conformance" / "node"
PACKAGES = SCRIPTS / "node_modules" / "@modelcontextprotocol"
AXE = SCRIPTS / "node_modules" / "axe-core" / "axe.min.js"


@cache
def node():
    """The program's path. What is missing is installed, since tests never skip."""
    cached = user_cache_path("bondgate") / "node"
    with exclusive(cached.with_suffix(".lock"), "an install of Node.js and its packages", seconds=600):
        program = _usable(shutil.which("node")) or _usable(cached / "prefix/bin/node") or _fetch(cached)
        _install_packages(program)
    return str(program)


def _usable(program):
    if program and NODE.version_of(program) and Path(program).with_name("npm").exists():
        return Path(program)
    return None


def _fetch(folder):
    shutil.rmtree(folder, ignore_errors=True)
    try:
        return installers.from_conda_forge("nodejs", folder).with_name("node")
    except installers.NotFetched as error:
        raise RuntimeError(f"The tests need {NODE.wanted} and npm on PATH. Fetching them failed: {error}") from None


def _install_packages(program):
    """Run `npm ci`, unless it has run with this lock file."""
    wanted, installed = (SCRIPTS / "package-lock.json").read_bytes(), PACKAGES.with_name(".installed")
    if not installed.exists() or installed.read_bytes() != wanted:
        command = [
            program.with_name("npm"),
            "ci",
            "--no-audit",
            "--no-fund",
            "--no-update-notifier",
            "--loglevel=error",
        ]
        path = os.pathsep.join([str(program.parent), *os.get_exec_path()])
        subprocess.run(command, cwd=SCRIPTS, env=os.environ | {"PATH": path}, check=True, stdout=subprocess.DEVNULL)
        installed.write_bytes(wanted)


if __name__ == "__main__":
    node()
