"""The slow steps of a first run, with progress messages: create a home, and install nats-server and OPA."""

from pathlib import Path
from typing import TYPE_CHECKING, Final

from bondgate.home import Home
from bondgate_apps.shared.terminal import echo_err

if TYPE_CHECKING:
    from bondgate_deploy.programs.programs import Executable

_NOT_A_SANDBOX: Final = (
    "Warning: a home does not confine an agent that has a shell under this account. Such an agent can read"
    " the keys and approve its own items. Run agents under another account, or in a container."
)


def find_programs() -> tuple["Executable", "Executable"]:
    """Find or install nats-server and OPA in the foreground, where the user can see the progress."""
    from bondgate_deploy.programs import programs

    nats, opa = programs.find(programs.NATS_SERVER, echo_err), programs.find(programs.OPA, echo_err)
    if warning := programs.nats_warning(nats.version):
        echo_err(f"Warning: {warning}")
    return nats, opa


def make_home(home: Home, policy: Path | None) -> None:
    from bondgate_deploy.homes.setup import init_home
    from bondgate_policies import detectors

    init_home(home, policy)
    echo_err(f"Made a home at {home.path}.")
    echo_err(_NOT_A_SANDBOX)
    detectors.warm()
