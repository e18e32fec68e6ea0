"""The programs of release 0.1.0, installed from this repository's history, and today's beside them."""

import fcntl
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
from mcp import Client, StdioServerParameters

from support.commands import Ran
from support.programs import environment_with, free_ports, run

VERSION, COMMIT = "0.1.0", "767e0b3aa105c6f761dadc5e163da923647ab5e7"
HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]

_PRINT_ORIGINS = """
import importlib, importlib.metadata, json
names = [name for name, owners in importlib.metadata.packages_distributions().items() if "bondgate" in owners]
print(json.dumps({name: importlib.import_module(name).__file__ for name in names}))
"""


@dataclass(frozen=True)
class Release:
    """One installation. Its code runs in processes of its own, and never in the tests'."""

    bin: Path

    def cli(self, home, *arguments):
        command = [self.bin / "bondgate", *arguments, "--home", home, "--json"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=_environment())
        return Ran(done.returncode, done.stdout, done.stderr)

    def python(self, *arguments):
        return run(self.bin / "python", *arguments, cwd=self.bin, env=_environment())

    def mcp(self, home, *arguments, **options):
        """The official client, on this release's server."""
        server = StdioServerParameters(command=str(self.bin / "bondgate"), args=["mcp", f"--home={home}", *arguments])
        return Client(server, **options)

    @contextmanager
    def running(self, home):
        """Gives the health of the parts."""
        try:
            yield self.cli(home, "up", "--detach").ok.json["parts"]
        finally:
            self.cli(home, "down").ok
        assert '"internal error"' not in (home / "state/up.log").read_text()

    def runs(self, pid):
        """A forked worker has a title in place of its command line, and runs its parent's code."""
        worker = psutil.Process(pid)
        programs = (Path(each.cmdline()[0]) for each in (worker, *worker.parents()))
        return next(each for each in programs if each.is_absolute()).parent.samefile(self.bin)


TODAY = Release(Path(sys.executable).parent)


@cache
def has_history():
    """False in a source archive, in a shallow clone, and without git."""
    command = ["git", "cat-file", "-e", f"{COMMIT}^{{commit}}"]
    try:
        return subprocess.run(command, cwd=REPOSITORY, capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def installed(folder):
    """Release 0.1.0, under its own constraints. Of the processes that share `folder`, only the first installs it."""
    source, done = folder / "source", folder / "done"
    source.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            run("git", "archive", "--output", folder / "source.tar", COMMIT, cwd=REPOSITORY)
            run("tar", "-xf", folder / "source.tar", "-C", source)
            environment_with(folder / "venv", "--constraint", source / "constraints.txt", source)
            done.touch()
    release = Release(folder / "venv/bin")
    origins = json.loads(release.python("-c", _PRINT_ORIGINS))
    assert "bondgate" in origins
    assert all(Path(each).resolve().is_relative_to(folder.resolve() / "venv") for each in origins.values()), origins
    return release


def move_to_a_free_port(home):
    settings = home / "bondgate.yaml"
    settings.write_text(re.sub(r"(?m)^bus: .*", f"bus: nats://127.0.0.1:{free_ports(1)[0]}", settings.read_text()))


def _environment():
    """Nothing may put the checkout on an older release's import path."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
