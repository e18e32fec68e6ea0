"""A2A: proposals as tasks, and the carrier of Parabiont's envelopes. A server needs the `a2a` extra."""

from importlib.util import find_spec
from typing import Final

from bondgate_contracts.base.errors import Unavailable

EXTENSION: Final = "https://github.com/amiencoy/parabiont-protocol/context-carrier/v0.1"
PORT: Final = 8787
TASKS_PORT: Final = 8788


def require_extra() -> None:
    if find_spec("a2a") is None:
        raise Unavailable("a2a", "serving A2A needs the extra: in Bondgate's folder, run `pip install '.[a2a]'`")
