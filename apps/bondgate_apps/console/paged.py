"""Cut a list into pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from bondgate_contracts.base.errors import Reason, Refused

T = TypeVar("T")


@dataclass(frozen=True)
class Paged(Generic[T]):
    everything: Sequence[T]
    size: int
    number: int
    query: QueryParams

    @classmethod
    def of(cls, everything: Sequence[T], size: int, query: QueryParams) -> "Paged[T]":
        """A page past the end gives the last one, since a list can shrink."""
        try:
            asked = int(query.get("page", 1))
        except ValueError:
            raise Refused(Reason.INVALID_INPUT, "there is no such page of the list") from None
        return cls(everything, size, max(1, min(asked, math.ceil(len(everything) / size))), query)

    @property
    def last(self) -> int:
        return math.ceil(len(self.everything) / self.size)

    @property
    def skipped(self) -> int:
        return (self.number - 1) * self.size

    @property
    def rows(self) -> Sequence[T]:
        return self.everything[self.skipped : self.skipped + self.size]

    def address(self, number: int) -> str:
        return "?" + urlencode({**self.query, "page": number})
