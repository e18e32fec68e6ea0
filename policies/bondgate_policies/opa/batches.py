"""Request batching: concurrent OPA queries under the same rules share one call. Nothing waits for a batch to fill."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Final

from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Unavailable

_BATCH_ITEMS: Final = 500


class Decision(Record, frozen=True):
    """OPA's answer, by item index. Only items in `keep` pass; `denials` and `custom` say why the others do not."""

    keep: set[int]
    denials: list[tuple[int, str]]
    custom: list[tuple[int, Any]]

    def part(self, start: int, end: int) -> "Decision":
        return Decision(
            {at - start for at in self.keep if start <= at < end},
            [(at - start, reason) for at, reason in self.denials if start <= at < end],
            [(at - start, value) for at, value in self.custom if start <= at < end],
        )


class NoDecision(Unavailable):
    """OPA is running, but returned an error or no result for this input."""


class RuleError(NoDecision):
    """A custom rule fails on this input, and will until the rule is changed."""


@dataclass(frozen=True)
class _Query:
    rules: object
    items: Sequence[object]
    answer: asyncio.Future[Decision]


class Batcher:
    """Batching is safe because every rule looks at one item at a time, so items cannot affect each other."""

    def __init__(self, ask: Callable[[object], Awaitable[Decision]]) -> None:
        self._ask = ask
        self._waiting: list[_Query] = []
        self._sender: asyncio.Task[None] | None = None

    async def decide(self, rules: object, items: Sequence[object]) -> Decision:
        self._waiting.append(query := _Query(rules, items, asyncio.get_running_loop().create_future()))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        return await query.answer

    async def _send_all(self) -> None:
        while self._waiting:
            batch, others, count = list[_Query](), list[_Query](), 0
            for each in self._waiting:
                fits = each.rules == self._waiting[0].rules and count < _BATCH_ITEMS
                (batch if fits else others).append(each)
                count += len(each.items) * fits
            self._waiting = others
            await self._send_batch(batch)

    async def _send_batch(self, queries: list[_Query]) -> None:
        try:
            decision = await self._ask(
                {"policy": queries[0].rules, "items": [i for each in queries for i in each.items]}
            )
        except Exception as error:
            for each in queries:
                if isinstance(error, NoDecision) and len(queries) > 1:  # Retry singly, to isolate a bad input.
                    await self._send_batch([each])
                elif not each.answer.done():
                    each.answer.set_exception(error)
            return
        start = 0
        for each in queries:
            if not each.answer.done():
                each.answer.set_result(decision.part(start, start + len(each.items)))
            start += len(each.items)
