"""Print a command's result as text or as JSON, and save JSON files."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TypeVar

import msgspec

from bondgate.home.private_files import write_private

T = TypeVar("T")


def present(value: T, as_json: bool, show: Callable[[T], object]) -> None:
    if as_json:
        print_json(value)
    else:
        show(value)


def print_json(value: object, indent: int | None = None) -> None:
    """Print ASCII-only JSON, so that it cannot carry control codes to a terminal."""
    print(json.dumps(msgspec.to_builtins(value), indent=indent).replace("\x7f", "\\u007f"), flush=True)


def save_json(path: Path, value: object) -> None:
    write_private(path, json_bytes(value))


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def beside_json(as_json: bool) -> AbstractContextManager[object]:
    """With `--json`, send what a person must see first to standard error."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()
