"""Format timestamps and durations for people."""

from datetime import datetime

from bondgate_contracts.base.plurals import count


def local_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def spoken_duration(seconds: int) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
    return next(count(seconds // size, unit) for unit, size in units if seconds % size == 0)


def time_left(deadline: float, *, now: float) -> str:
    """Round down, so that nobody is told of more time than there is."""
    left = int(deadline - now)
    units = (("day", 86_400, 2), ("hour", 3600, 2), ("minute", 60, 1))
    spoken = next((count(left // size, unit) for unit, size, least in units if left >= least * size), None)
    return f"in {spoken or 'under a minute'}" if left >= 0 else "passed"
