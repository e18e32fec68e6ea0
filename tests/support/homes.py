"""A main home, and another that joins it."""

from contextlib import contextmanager

from bondgate.home import Home
from support.commands import cli
from support.samples import word


def at(path):
    return lambda *arguments: cli(*arguments, "--home", path, "--json")


@contextmanager
def up(path, *options):
    try:
        at(path)("up", "--detach", *options).ok
        yield
    finally:
        at(path)("down").ok


def invitation(main, role, name, *options):
    at(main.path)("invite", role, name, *options, "--out", file := main.path.parent / f"{word()}.json").ok
    return file


def enrol(main, path, role, name, *options):
    """Give a new participant its key in a following home at `path`, and return that home."""
    card = at(path)("join", invitation(main, role, name, *options), "--follow", "--yes").ok.json["public_key"]
    at(main.path)("add", role, name, *options, "--public-key", card).ok
    return Home(path)


def configuration(home):
    """Return the bytes of every file that an update may write."""
    paths = [home.trust_file, home.membership_file, home.policy_changes_file, *home.policies_folder.iterdir()]
    return {path.name: path.read_bytes() for path in paths if path.exists()}
