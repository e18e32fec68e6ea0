"""Let a revocation wait for its key. Outside the main home, this worker cannot know that its trust is current."""

from typing import Final

from bondgate.bus.retry import Deadline
from bondgate.home import Home
from bondgate.home.trust_versions import is_main
from bondgate_contracts.base import limits
from bondgate_workers.support.logs import log

_WARNING_SECONDS: Final = 60


class UnknownKeys:
    def __init__(self, home: Home) -> None:
        self._home, self._next_warning = home, Deadline(0)
        self._waiting: set[float] = set()
        """The messages that wait, each known by the time at which the bus took it."""

    def may_be_new(self, key_id: str) -> bool:
        return not is_main(self._home) and key_id not in self._home.listed().history.keys

    def wait(self, stored_at: float, *, now: float) -> bool:
        """Return False if the message has waited too long, or too many others do."""
        self._waiting = {each for each in self._waiting if now - each < limits.UNKNOWN_KEY_WAIT_SECONDS_MAX}
        if (
            now - stored_at < limits.UNKNOWN_KEY_WAIT_SECONDS_MAX
            and len(self._waiting) < limits.UNKNOWN_KEY_WAITING_MAX
        ):
            self._waiting.add(stored_at)
        if stored_at in self._waiting and not self._next_warning.left:
            self._next_warning = Deadline(_WARNING_SECONDS)
            log.warning("waiting", on="trust", reason="trust.yaml does not list the key of a revocation yet")
        return stored_at in self._waiting

    def done(self, stored_at: float) -> None:
        self._waiting.discard(stored_at)
