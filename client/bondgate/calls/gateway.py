"""A gateway's calls: list and read bonds at its receiver, for one agent and one model session."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial
from typing import Final, TypeVar

from bondgate.bus.retry import Deadline, is_unavailable, retry, with_fallback
from bondgate.calls.caller import Caller, bond_prefix, checked_title
from bondgate.home.session_marks import SessionMarks
from bondgate_contracts.actions.queries import JoinSession
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import LONG_POLL_SECONDS_MAX
from bondgate_contracts.bonds.queries import (
    Context,
    Hit,
    ListLive,
    ListTitled,
    LiveBond,
    ModelSession,
    Read,
    ReadPage,
    Search,
)
from bondgate_contracts.bonds.read_rules import place_of
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.requests import ANSWER_SECONDS, Page

R = TypeVar("R")
# A bond can end between being listed and being read, or its policy can bar reading. A subscriber goes on to the next.
_ENDED: Final = (
    Reason.EXPIRED,
    Reason.REVOKED,
    Reason.RETIRED,
    Reason.POLICY_MISMATCH,
    Reason.TOO_LARGE,
    Reason.TOOL_NOT_ALLOWED,
)


class GatewayCalls(Caller):
    async def bonds(self, *, agent: str | None = None, session: str | None = None) -> list[LiveBond]:
        """The live bonds at this gateway's receiver, oldest first. Listing is not a read."""
        bonds, page = list[LiveBond](), Page[LiveBond]([], 0, more=True)
        while page.more:
            page = await self.bonds_page(page.cursor, agent=agent, session=session)
            bonds += page.rows
        return bonds

    async def bonds_page(
        self,
        after: int = 0,
        *,
        limit: int = limits.PAGE_SIZE,
        max_chars: int | None = None,
        agent: str | None = None,
        session: str | None = None,
    ) -> Page[LiveBond]:
        """One page of `bonds`. While its `more` is true, ask again with its `cursor`."""
        reader = self.model_session(agent, session)
        await self._join(reader, SessionMarks(self.home, reader.id))
        return await with_fallback(
            self._ask(self._receiver, ListTitled(reader, after, limit, max_chars)),
            lambda: self._ask(self._receiver, ListLive(reader, after)),
        )

    async def read(
        self,
        bond: str | None = None,
        *,
        title: str | None = None,
        cursor: str | None = None,
        max_chars: int | None = None,
        agent: str | None = None,
        session: str | None = None,
    ) -> Context:
        """The receiver verifies the bond again, and records the read before it answers.

        With `max_chars` the result is one page of whole items, and its `next_cursor` gets the next.
        """
        prefix, name = None if bond is None else bond_prefix(bond), None if title is None else checked_title(title)
        if cursor is not None:
            place_of(cursor)
        return await self._read(ReadPage(self.model_session(agent, session), prefix, name, cursor, max_chars))

    async def search(
        self, query: str, *, limit: int = limits.HITS_DEFAULT, agent: str | None = None, session: str | None = None
    ) -> list[Hit]:
        """The items that best match a text, best first. Each hit is checked and recorded as a read of its bond."""
        if not query.strip():
            raise Refused(Reason.INVALID_INPUT, "give some words to search for")
        if len(query) > limits.QUERY_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"a query takes {limits.QUERY_CHARS_MAX:,} characters at most")
        if not 1 <= limit <= limits.HITS_MAX:
            raise Refused(Reason.INVALID_INPUT, f"the limit is a number of hits from 1 to {limits.HITS_MAX}")
        reader = self.model_session(agent, session)
        await self._before_reading(reader)
        return await self._ask(self._receiver, Search(reader, query, limit))

    async def subscribe(
        self, *, agent: str | None = None, session: str | None = None, patience: float = 60
    ) -> AsyncIterator[Context]:
        """Read each live bond, then each new one. Wait out outages shorter than `patience` seconds."""
        reader, cursor = self.model_session(agent, session), 0
        while True:
            query = ListLive(reader, cursor, LONG_POLL_SECONDS_MAX)
            page = await _retry_while_unavailable(
                partial(self._ask, self._receiver, query, query.wait + ANSWER_SECONDS), patience
            )
            cursor = page.cursor
            for bond in page.rows:
                if context := await _retry_while_unavailable(
                    partial(self._read_unless_ended, reader, bond.bond_id), patience
                ):
                    yield context

    async def _read(self, query: ReadPage) -> Context:
        await self._before_reading(query.session)
        answer = self._ask(self._receiver, query)
        if query.bond is None or query != ReadPage(query.session, query.bond):
            return await answer
        whole = Read(query.session, query.bond)
        return await with_fallback(answer, lambda: self._ask(self._receiver, whole))

    async def _before_reading(self, reader: ModelSession) -> None:
        marks = SessionMarks(self.home, reader.id)
        marks.add_receiver(self._receiver)
        await self._join(reader, marks)

    async def _join(self, reader: ModelSession, marks: SessionMarks) -> None:
        """A gateway can reach only its own receiver, so the authorizer checks the session at the others (G9)."""
        if others := [name for name in marks.receivers() if name != self._receiver]:
            await self._ask(Role.AUTHORIZER, JoinSession(reader.id, others))

    async def _read_unless_ended(self, reader: ModelSession, bond_id: str) -> Context | None:
        try:
            return await self._read(ReadPage(reader, bond_id))
        except Refused as refusal:
            if refusal.reason not in _ENDED:
                raise
        return None

    @property
    def _receiver(self) -> str:
        self._require_role(Role.GATEWAY)
        return str(self._me.receiver)


async def _retry_while_unavailable(call: Callable[[], Awaitable[R]], seconds: float) -> R:
    """Retry while a part is unavailable, for `seconds` from the first failure."""

    def pauses() -> Iterator[float]:
        yield from Deadline(seconds).pauses()

    return await retry(call, pauses(), is_unavailable)
