"""The base class of every group of calls: a home, an identity and a connection to the bus."""

import os
import re
import secrets
import time
import unicodedata
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cached_property, partial
from typing import Any, Final, TypeVar, cast

from msgspec import UNSET, UnsetType

from bondgate.bus.connection import Bus
from bondgate.bus.retry import with_fallback
from bondgate.home import Home
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.editions import CollectionName, TitleText
from bondgate_contracts.bonds.queries import BondPrefix, ModelSession
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.signatures import Identity, Message, Signed
from bondgate_contracts.identity.trust import Right, Role
from bondgate_contracts.wire.epochs import session_id
from bondgate_contracts.wire.health import PROTOCOL_VERSION
from bondgate_contracts.wire.requests import ANSWER_SECONDS, Page, Query

R = TypeVar("R")
SESSION_VARIABLE: Final = "BONDGATE_SESSION"


def bond_prefix(typed: str) -> str:
    try:
        return cast(str, validated(typed.strip().lower().removeprefix("bond://"), cast(Any, BondPrefix)))
    except Refused:
        raise Refused(Reason.UNKNOWN_BOND, "that is neither a bond id nor the start of one") from None


def digest_prefix(typed: str) -> str:
    prefix = typed.strip().lower()
    if not re.fullmatch("[0-9a-f]{8,64}", prefix):
        raise Refused(Reason.INVALID_INPUT, "give an item's digest, or 8 or more of its digits; see `bondgate find`")
    return prefix


def checked_title(typed: str) -> str:
    """Normalize a title as a file's name is, so that two spellings of an accent are one document."""
    return _checked_name(typed, TitleText, f"a title has 1 to {limits.TITLE_CHARS_MAX} characters")


def checked_collection(typed: str) -> str:
    return _checked_name(
        typed, CollectionName, f"a collection's name has 1 to {limits.COLLECTION_CHARS_MAX} characters"
    )


def _checked_name(typed: str, expected: Any, rule: str) -> str:
    try:
        return cast(str, validated(unicodedata.normalize("NFC", typed) if typed.strip() else "", expected))
    except Refused:
        raise Refused(Reason.INVALID_INPUT, f"{rule}, and no control codes") from None


def new_session() -> str:
    return session_id(time.time(), secrets.token_bytes(10))


class Caller:
    """Members that start with an underscore are not public, but any module in this folder may use them."""

    def __init__(self, home: Home, name: str, session: str | None = None) -> None:
        self.home = home
        self.name = name
        self._named_session = session or os.environ.get(SESSION_VARIABLE) or None
        self._me = home.participant(name)
        self._bus = self._open_bus()

    def _open_bus(self) -> Bus:
        bus = Bus(self.home, partial(self.home.identity, self.name), self.home.trust)
        self.home.identity(self.name)  # A missing key or a wrong passphrase is reported now.
        return bus

    @property
    def _identity(self) -> Identity:
        """Loaded on each use, so that a rotated key takes effect without a restart."""
        return self.home.identity(self.name)

    @property
    def role(self) -> Role:
        return self._me.role

    def may(self, right: Right) -> bool:
        """Return whether this participant is an operator with that right."""
        return self.home.participant(self.name).has_right(right)

    @cached_property
    def session(self) -> str:
        """The default model session: the one that `connect` was given, else a new one."""
        return self._named_session or new_session()

    def model_session(self, agent: str | None = None, session: str | None = None) -> ModelSession:
        """The agent defaults to the first that the gateway may speak for, else to the gateway's own name."""
        default_agent = self._me.agents[0] if self._me.agents else self.name
        return validated(ModelSession(agent or default_agent, session or self.session), ModelSession)

    async def aclose(self) -> None:
        await self._bus.aclose()

    def _require_role(self, *roles: Role) -> None:
        if self.role not in roles:
            raise Refused(
                Reason.NOT_PERMITTED, f"this takes the role {' or '.join(roles)}; {self.name} has {self.role}"
            )

    async def _sign(self, message: Message) -> Signed:
        return (await self._sign_all([message]))[0]

    async def _sign_all(self, messages: Sequence[Message]) -> list[Signed]:
        """Sign an operator's decisions. With a passkey, each call takes one touch."""
        self._require_rights(messages)
        return [self._identity.sign(each) for each in messages]

    async def _send_revocation(self, revocation: Revocation) -> None:
        self._require_rights([revocation])
        await self._bus.send(revocation)

    def _require_rights(self, messages: Sequence[Message]) -> None:
        """Workers check this too, but one that refuses a message from a stream sends no reply."""
        me = self.home.participant(self.name)
        for each in messages:
            each.require_right_of(me)

    async def _ask(self, worker: str, query: Query[R], timeout: float = ANSWER_SECONDS) -> R:
        self._require_role(*sorted(query.askers))
        return await self._bus.ask(worker, validated(query, type(query)), timeout)

    async def _rows(
        self, worker: str, page_after: Callable[[int], Query[Page[R]]], timeout: float = ANSWER_SECONDS
    ) -> AsyncIterator[R]:
        """Yield every row of a paginated query."""
        page = Page[R]([], 0, more=True)
        while page.more:
            page = await self._ask(worker, page_after(page.cursor), timeout)
            for row in page.rows:
                yield row


async def versioned_rows(
    caller: Caller, worker: str, page: Callable[[int, int | UnsetType], Query[Page[R]]]
) -> list[R]:
    """Return every row of a query that takes a protocol version. A worker of release 0.1.0 is asked without one."""

    async def rows(version: int | UnsetType) -> list[R]:
        return [row async for row in caller._rows(worker, lambda after: page(after, version))]

    return await with_fallback(rows(PROTOCOL_VERSION), lambda: rows(UNSET))
