"""A home with a hosted console, which runs from a separate home that has no key but its own."""

import json
import subprocess
from contextlib import contextmanager

import msgspec

from bondgate.home import Home
from bondgate.home.edits import change_settings, editing_trust
from bondgate_apps.shared.launch import bondgate_command
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.homes.split import split
from support.deployment import Deployment
from support.programs import free_port
from support.samples import write_policy


class Team(Deployment):
    """The policy `pair` needs two operators, and `solo` one. Both go to receiver-1."""

    def __init__(self, folder):
        super().__init__(folder / "home")
        init_home(self.home)
        change_settings(self.home, revocation_max_age=4)
        for name, quorum in (("pair", 2), ("solo", 1)):
            add_policy(self.home, write_policy(folder, name, review={"quorum": quorum, "max_standing_seconds": 3600}))
        add_participant(self.home, Role.CONSOLE, "console-1")
        self.console_home, self.port = Home(folder / "console"), free_port()
        self.origin = f"http://localhost:{self.port}"
        self.update_console()

    def update_console(self):
        split(self.home, ["console-1"], self.console_home)

    def list_passkey(self, authenticator, name, may=None):
        """Add an operator with a software passkey, without going through enrolment."""
        with editing_trust(self.home) as document:
            document["participants"].append(msgspec.to_builtins(authenticator.operator(name, may)))
        self.update_console()
        return authenticator

    @contextmanager
    def hosted_console(self, *options, port=None, url=None):
        port = port or self.port
        where = ("--listen", f"127.0.0.1:{port}", "--url", url or self.origin, "--home", self.console_home.path)
        with (
            (self.logs / "console").open("ab") as log,
            subprocess.Popen(
                bondgate_command("console", "--json", *where, *options), stdout=subprocess.PIPE, stderr=log, text=True
            ) as process,
        ):
            try:
                yield json.loads(_first_value(process.stdout))
            finally:
                process.terminate()


def _first_value(lines):
    text = ""
    for line in lines:
        if (text := text + line).rstrip().endswith("}"):
            break
    return text
