"""Decide which requests a worker accepts, and whose runs next. Pure: the caller passes the time.

Callers take turns, round-robin. How many requests a caller may run at once depends on the CPU time that its last ones
took, so that each caller holds the event loop for about equally long.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Final, Generic, TypeVar

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Unavailable

T = TypeVar("T")

# The CPU time that one caller's running requests may add up to, when it has the worker to itself and when it has not.
_SECONDS_ALONE: Final = 0.1
_SECONDS_SHARED: Final = 0.005
_SHARED_FOR_SECONDS: Final = 2
"""A worker counts as shared for this long after it last worked for someone else."""
_RUNNING_PER_CALLER_MAX: Final = 16
# A costly request blocks the event loop. In a shared worker, a caller with more of them then rests this much longer.
_REST_FACTOR: Final = 3
_REST_SECONDS_MAX: Final = 0.5
_ALWAYS_ACCEPTED: Final = 8
"""A caller may have this many small requests in flight even at a worker that is full."""
_SMALL_BYTES_MAX: Final = 64 * 2**10


def is_large(size: int) -> bool:
    return size > _SMALL_BYTES_MAX


@dataclass
class _Caller(Generic[T]):
    requests: int = 0
    size: int = 0
    running: int = 0
    cost: float = _SECONDS_ALONE / 4
    rests_until: float = 0
    waiting: dict[T, None] = field(default_factory=dict)


class FairQueue(Generic[T]):
    def __init__(self, worker: str) -> None:
        self._worker = worker
        self._callers: defaultdict[str, _Caller[T]] = defaultdict(_Caller)
        self._in_flight: dict[str, _Caller[T]] = {}
        """The callers that have requests in flight, in the order of their next turns."""
        self._served_at: dict[str | None, float] = {}

    def accept(self, name: str, size: int) -> None:
        """Count a request as in flight, or refuse it. The shares always leave room for one more caller."""
        caller, shares = self._callers[name], len(self._in_flight) + 1
        if caller.requests and caller.requests >= (most := limits.REQUESTS_IN_FLIGHT_MAX // shares):
            raise self.refusal(f"{name} has {most:,} requests in flight there, which is its share")
        is_over_share = caller.size + size > limits.REQUEST_BYTES_IN_FLIGHT_MAX // shares
        if is_over_share and is_large(caller.size):
            raise self.refusal(f"{name} has {caller.size:,} bytes of requests in flight there, which is its share")
        total = sum(each.size for each in self._in_flight.values())
        if is_large(size) and total + size > limits.REQUEST_BYTES_IN_FLIGHT_MAX:
            raise self.refusal("it has no room for another large request")
        # Callers that came first keep the larger shares that they had then, so the shares alone do not bound the total.
        count = sum(each.requests for each in self._in_flight.values())
        is_full = count >= limits.REQUESTS_IN_FLIGHT_MAX or total + size > limits.REQUEST_BYTES_IN_FLIGHT_MAX
        if is_full and caller.requests >= _ALWAYS_ACCEPTED:
            raise self.refusal("it has no room for more requests")
        caller.requests, caller.size = caller.requests + 1, caller.size + size
        self._in_flight[name] = caller

    def leave(self, name: str, size: int, cost: float, *, now: float) -> None:
        """Count an accepted request as done. `cost` is the CPU time that it took, in seconds."""
        caller = self._callers[name]
        caller.requests, caller.size = caller.requests - 1, caller.size - size
        caller.cost = max(cost, caller.cost / 2)
        if not caller.requests:
            del self._in_flight[name]
        elif cost > _SECONDS_SHARED and caller.waiting and self._is_shared(name, now):
            backlogs = sum(bool(each.waiting) for each in self._in_flight.values())
            caller.rests_until = now + min(cost * _REST_FACTOR * backlogs, _REST_SECONDS_MAX)

    def note_work(self, name: str | None, *, now: float) -> None:
        """Note that the worker is working for this caller, or with None, on a stream message."""
        self._served_at.pop(name, None)
        self._served_at[name] = now

    def wait(self, name: str, request: T) -> None:
        self._callers[name].waiting[request] = None

    def stop_waiting(self, name: str, request: T) -> None:
        self._callers[name].waiting.pop(request, None)

    def start_next(self, *, now: float) -> T | None:
        """Return the request that may run now, if any. Call `end_turn` when it is done or has to wait for long."""
        for name, caller in self._in_flight.items():
            if caller.waiting and caller.rests_until <= now and caller.running < self._window(name, now):
                self._in_flight[name] = self._in_flight.pop(name)
                caller.running += 1
                del caller.waiting[request := next(iter(caller.waiting))]
                return request
        return None

    def end_turn(self, name: str) -> None:
        self._callers[name].running -= 1

    def next_rest_end(self, *, now: float) -> float | None:
        ends = (each.rests_until for each in self._in_flight.values() if each.waiting and each.rests_until > now)
        return min(ends, default=None)

    def refusal(self, why: str) -> Unavailable:
        return Unavailable(self._worker, f"{self._worker} is busy: {why}; send fewer at once", Reason.RATE_LIMITED)

    def _window(self, name: str, now: float) -> float:
        seconds = _SECONDS_SHARED if self._is_shared(name, now) else _SECONDS_ALONE
        return max(1, min(seconds // max(self._callers[name].cost, 1e-6), _RUNNING_PER_CALLER_MAX))

    def _is_shared(self, name: str, now: float) -> bool:
        latest = next((at for other, at in reversed(self._served_at.items()) if other != name), None)
        return latest is not None and now - latest < _SHARED_FOR_SECONDS
