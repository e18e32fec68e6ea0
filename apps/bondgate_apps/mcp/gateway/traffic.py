"""What a session has under way at one server, and what its calls there mean for that server's other messages."""

import asyncio
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from bondgate_apps.mcp.gateway import bounds
from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.host import Exchange
from bondgate_apps.mcp.gateway.jsonrpc import key_of
from bondgate_apps.mcp.gateway.redaction import redact, redact_in_thread
from bondgate_apps.mcp.gateway.results import Admission


class Traffic:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.by_progress_token: dict[int | str | None, Call] = {}
        self.questions: dict[int | str | None, asyncio.Task[None]] = {}
        """The server's open requests, by their id."""
        self.withheld = False
        """Whether the server has had a call whose result needs review. Its logs could repeat that result."""
        self.withholding_tasks: set[str] = set()
        self.detectors: set[str] = set()
        """Those of every call so far, which also redact the server's other messages."""

    @property
    def exchange(self) -> Exchange | None:
        """The newest open request of the host at this server. On stdio, a message does not say which it is for."""
        return next((call.exchange for call in reversed(self.calls) if call.exchange.open), None)

    @property
    def withholds_questions(self) -> bool:
        """After a call whose result needs review, the server may ask only during a call whose result does not."""
        admitted = [call for call in self.calls if call.admission]
        return bool(
            self.withholding_tasks or any(call.withholds for call in admitted) or (self.withheld and not admitted)
        )

    def admitted(self, admission: Admission) -> None:
        self.withheld |= admission.withholds
        self.detectors.update(admission.detectors)

    def filter(self, value: bytes) -> bytes:
        return redact(value, sorted(self.detectors))

    async def redacted(self, value: bytes) -> bytes:
        return await redact_in_thread(value, sorted(self.detectors))

    @contextmanager
    def carrying(self, call: Call) -> Iterator[str | None]:
        """Yield a new progress token if the host's own is taken, as it can be when clients share a bearer token."""
        token = key_of(call.exchange.meta.get("progressToken"))
        taken = self.by_progress_token.get(token)
        other = secrets.token_hex(8) if taken and taken in self.calls else None
        if token is not None:
            self.by_progress_token[other or token] = call
        self.calls.append(call)
        try:
            yield other
        finally:
            self.calls.remove(call)
            # A task reports progress after its call has been answered.
            if "task" not in call.exchange.params or len(self.by_progress_token) > bounds.ENTRIES_MAX:
                self.by_progress_token.pop(other or token, None)
