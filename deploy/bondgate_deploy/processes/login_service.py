"""Start a home when its user logs in: as a systemd user service on Linux, and as a launchd agent on macOS."""

import os
import plistlib
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final

from platformdirs import user_config_path

from bondgate.home import Home
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_deploy.processes.control import STOP_SECONDS_MAX, log_file
from bondgate_policies.system import operating_system

# A service gets nothing from the user's shell. These say where its programs are, and where to fetch them.
_KEPT_VARIABLES: Final = (
    "PATH",
    "XDG_CACHE_HOME",
    "BONDGATE_NATS_SERVER",
    "BONDGATE_OPA",
    "BONDGATE_NAMES_MODEL",
    "BONDGATE_RELEASES_URL",
)

_UNIT: Final = """\
# Written by `bondgate up --at-login`. `bondgate down --remove-service` removes it.
[Unit]
Description=Bondgate

[Service]
ExecStart={command}
Environment={environment}
StandardOutput=append:{log}
StandardError=inherit
Restart=on-failure
RestartSec=5
# The home is running already, or a person has to correct one of its files.
RestartPreventExitStatus=1 2
KillMode=mixed
TimeoutStopSec={stop_seconds}
UMask=0077

[Install]
WantedBy=default.target
"""


class LoginService(ABC):
    """Each home has its own."""

    file: Path

    def __init__(self, home: Home) -> None:
        self._home, self._id = home, sha256(os.fsencode(home.path.resolve()))[:8]

    def install(self, command: Sequence[str]) -> None:
        """A failure leaves nothing behind."""
        environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        if not all(each.isprintable() for each in (*command, *environment.values())):
            raise Refused(Reason.INVALID_INPUT, "a service cannot be given a path that holds control codes")
        log_file(self._home).touch(mode=0o600)
        replace_file(self.file, self._definition(command, environment))
        try:
            self._enable()
        except Unavailable:
            self.file.unlink()
            raise

    def remove(self) -> bool:
        """Return False if there was none."""
        if not self.file.exists():
            return False
        self._disable()
        self.file.unlink()
        return True

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes: ...

    @abstractmethod
    def _enable(self) -> None: ...

    @abstractmethod
    def _disable(self) -> None: ...


class SystemdService(LoginService):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.file = user_config_path() / "systemd" / "user" / f"bondgate-{self._id}.service"

    def start(self) -> None:
        _run("systemctl", "--user", "start", self.file.name)

    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        program, *arguments = command
        return _UNIT.format(
            command=" ".join([_quoted(program), *(_quoted(each).replace("$", "$$") for each in arguments)]),
            environment=" ".join(_quoted(f"{name}={value}") for name, value in environment.items()),
            log=str(log_file(self._home)).replace("%", "%%"),
            stop_seconds=STOP_SECONDS_MAX,
        ).encode()

    def _enable(self) -> None:
        _run("systemctl", "--user", "daemon-reload")  # Unlike `enable`, this fails where no service manager runs.
        _run("systemctl", "--user", "enable", self.file.name)

    def _disable(self) -> None:
        _run("systemctl", "--user", "disable", self.file.name)


class LaunchAgent(LoginService):
    """launchd reads the folder at each login, so writing the file enables the agent."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.file = Path.home() / "Library" / "LaunchAgents" / f"bondgate.{self._id}.plist"

    def start(self) -> None:
        self._disable()  # An earlier definition may be loaded.
        _run("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.file))

    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        log = str(log_file(self._home))
        return plistlib.dumps(
            {
                "Label": self.file.stem,
                "ProgramArguments": list(command),
                "EnvironmentVariables": dict(environment),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ExitTimeOut": STOP_SECONDS_MAX,
                "StandardOutPath": log,
                "StandardErrorPath": log,
                "Umask": 0o077,
            }
        )

    def _enable(self) -> None:
        _run("launchctl", "enable", self._target)

    def _disable(self) -> None:
        _run("launchctl", "bootout", self._target, may_fail=True)

    @property
    def _target(self) -> str:
        return f"gui/{os.getuid()}/{self.file.stem}"


def login_service(home: Home) -> LoginService:
    return SystemdService(home) if operating_system.IS_LINUX else LaunchAgent(home)


def _quoted(word: str) -> str:
    return '"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))


def _run(*command: str, may_fail: bool = False) -> None:
    advice = "without a systemd or launchd user session, have your own start-up script run `bondgate up --detach`"
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        raise Unavailable(command[0], f"this system has no {command[0]} that answers; {advice}") from None
    if done.returncode and not may_fail:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise Unavailable(command[0], f"{command[0]} failed: {cause.rstrip('.')}; {advice}")
