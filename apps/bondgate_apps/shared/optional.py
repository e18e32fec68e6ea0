"""Calls that a page or a command can do without, as long as it says what is missing."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Generic, TypeVar

from bondgate_contracts.base.errors import BondgateError

T = TypeVar("T")


@dataclass(frozen=True)
class OptionalResult(Generic[T]):
    """A value, or an error message."""

    value: T | None
    error: str | None = None


async def optional_result(call: Awaitable[T], seconds: float | None = None) -> OptionalResult[T]:
    try:
        async with asyncio.timeout(seconds):
            return OptionalResult(await call)
    except BondgateError as error:
        return OptionalResult(None, str(error))
    except TimeoutError:
        return OptionalResult(None, "there was no answer in time")
