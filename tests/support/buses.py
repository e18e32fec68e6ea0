"""A bus without workers, from the files that `deploy render` writes: one node or a cluster, of a chosen version."""

import json
import subprocess
import tempfile
from contextlib import ExitStack, aclosing, contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from bondgate.bus.connection import Bus
from bondgate.home import Home
from bondgate_deploy.programs import installers, programs
from support.commands import cli
from support.programs import free_port


def nats_2_10():
    """The server of Debian 13, fetched into the cache once."""
    cached = user_cache_path("bondgate") / "bin" / "nats-server-2.10"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as folder:
            installers.from_debian("trixie", "nats-server", Path(folder)).replace(cached)
    assert programs.NATS_SERVER.version_of(cached)[:2] == (2, 10)
    return cached


def addresses(nodes, scheme="nats"):
    urls = [f"--url={scheme}://127.0.0.1:{free_port()}" for _ in range(nodes)]
    return urls + [f"--route=127.0.0.1:{free_port()}" for _ in range(nodes) if nodes > 1]


def render(home, *options):
    return cli("deploy", "render", "--home", home.path, "--json", *options)


@contextmanager
def running_bus(files, program=None, **more_config):
    program = program or programs.find(programs.NATS_SERVER, print).path
    with ExitStack() as stack:
        for path in map(Path, files):
            path.write_text(json.dumps(json.loads(path.read_text()) | more_config))
            server = stack.enter_context(subprocess.Popen([program, "--config", path], stderr=subprocess.DEVNULL))
            stack.callback(server.kill)
        yield


def provision(home, wait=90):
    return cli("deploy", "provision", "--wait", wait, "--home", home.path, "--json")


def login(home, name):
    home = Home(home.path)
    return aclosing(Bus(home, lambda: home.identity(name), home.trust))
