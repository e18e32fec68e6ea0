"""Measure the CPU time of one coroutine, leaving out what other tasks do while it waits."""

import time
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar, cast

T = TypeVar("T")


@types.coroutine
def metered(work: Awaitable[T], charge: Callable[[float], None]) -> Generator[Any, Any, T]:
    """Await `work`, and call `charge` with the seconds that each of its steps took."""
    steps = work.__await__()
    resume: Callable[[Any], Any] = steps.send
    value = None
    while True:
        started = time.thread_time()
        try:
            awaited = resume(value)
        except StopIteration as stop:
            return cast(T, stop.value)
        finally:
            charge(time.thread_time() - started)
        try:
            resume, value = steps.send, (yield awaited)
        except BaseException as error:
            resume, value = steps.throw, error
