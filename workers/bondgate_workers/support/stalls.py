"""Notice that the process has not run for a while, as when it was paused or its machine was swapping."""

from typing import Final

# Longer than the pause between two of a worker's ticks.
_STALL_SECONDS: Final = 2
_BACKLOG_SECONDS: Final = 2


class Stalls:
    def __init__(self, *, now: float) -> None:
        self._running_at = now
        self._began_at = self._ended_at = float("-inf")

    def note_running(self, *, now: float) -> None:
        if now - self._running_at > _STALL_SECONDS:
            self._began_at, self._ended_at = self._running_at, now
        self._running_at = now

    def longest_wait(self, *, now: float) -> float:
        """Return how long a message that is read now may have waited, unread, because of a stall."""
        self.note_running(now=now)
        return now - self._began_at if now - self._ended_at < _BACKLOG_SECONDS else 0
