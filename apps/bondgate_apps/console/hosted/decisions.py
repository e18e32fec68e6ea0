"""Run a page's handler in the background, and suspend it whenever it needs the operator's passkey.

This is what lets one handler serve both consoles. It calls the gate, and never learns where the signature came from.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from starlette.responses import Response

from bondgate_apps.console.access import Session
from bondgate_apps.console.hosted.ceremonies import Answer
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Message, PasskeyRequest, Signed

Ask = Callable[[Sequence[Message], Sequence[str]], Awaitable[list[Signed]]]
"""Asks for a touch on these messages, and shows these summaries of them."""


class Decision:
    """One posted form. `handle` is given the function that asks for a touch."""

    def __init__(self, session: Session, handle: Callable[[Ask], Coroutine[Any, Any, Response]]) -> None:
        self.id, self.session = secrets.token_urlsafe(16), session
        self.waiting_for: PasskeyRequest | None = None
        self.summaries: Sequence[str] = ()
        self._answer: asyncio.Future[Answer | None] = asyncio.Future()
        self._one_at_a_time, self._has_paused = asyncio.Lock(), asyncio.Event()
        self._handler = asyncio.create_task(handle(self._touch))
        self._handler.add_done_callback(lambda _: self._has_paused.set())

    async def outcome(self) -> Response | PasskeyRequest:
        """Wait until the handler has finished or needs a touch. Asking again repeats the response, not the work."""
        while not (self.waiting_for or self._handler.done()):
            self._has_paused.clear()
            await self._has_paused.wait()
        return self.waiting_for or self._handler.result()

    def resume(self, answer: Answer | None) -> None:
        """Give the handler its signature, or None if the operator has cancelled."""
        self.waiting_for = None
        if not self._answer.done():
            self._answer.set_result(answer)

    async def _touch(self, messages: Sequence[Message], summaries: Sequence[str] = ()) -> list[Signed]:
        async with self._one_at_a_time:
            self.waiting_for = request = PasskeyRequest(messages)
            self._answer, self.summaries = asyncio.Future(), summaries
            self._has_paused.set()
            try:
                async with asyncio.timeout(limits.TOUCH_SECONDS):
                    answer = await self._answer
            except TimeoutError:
                raise Refused(
                    Reason.NOT_CONFIRMED, "your passkey was not used in time, so this is not signed"
                ) from None
            finally:
                self.waiting_for, self.summaries = None, ()  # They may quote a text that is now erased.
        if answer is None:
            raise Refused(Reason.NOT_CONFIRMED, "you cancelled, so this is not signed")
        return request.envelopes(answer.passkey.key_id, answer.signature, answer.assertion)


class Decisions:
    """The decisions that have asked for a touch. Each is kept a while longer, so that a reload shows its outcome."""

    def __init__(self) -> None:
        self._kept: dict[str, Decision] = {}

    def keep(self, decision: Decision) -> None:
        own = [each for each in self._kept.values() if each.session is decision.session]
        if len(own) >= limits.DECISIONS_PER_SESSION_MAX:
            self._forget(own[0].id)
        self._kept[decision.id] = decision
        asyncio.get_running_loop().call_later(2 * limits.TOUCH_SECONDS, self._forget, decision.id)

    def find(self, decision_id: str, session: Session) -> Decision | None:
        found = self._kept.get(decision_id)
        return found if found and found.session is session else None

    def _forget(self, decision_id: str) -> None:
        if decision := self._kept.pop(decision_id, None):
            decision.resume(None)
