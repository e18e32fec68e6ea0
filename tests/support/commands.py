"""Running `bondgate`: in this process for speed, or as a process of its own."""

import io
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from bondgate_apps.cli.main import run
from bondgate_apps.shared.launch import bondgate_command


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def ok(self):
        assert self.code == 0, self
        return self

    @property
    def failure(self):
        return self.code, self.json["error"]


def cli(*arguments, stdin=b"", terminal=False):
    out, err = io.StringIO(), io.StringIO()
    typed = io.TextIOWrapper(io.BytesIO(stdin))
    typed.isatty = lambda: terminal
    with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", typed), ThreadPoolExecutor(1) as thread:
        code = thread.submit(run, [str(each) for each in arguments]).result()
    return Ran(code, out.getvalue(), err.getvalue())


def process(*arguments, **options):
    done = subprocess.run(bondgate_command(*arguments), capture_output=True, text=True, timeout=200, **options)
    return Ran(done.returncode, done.stdout, done.stderr)
