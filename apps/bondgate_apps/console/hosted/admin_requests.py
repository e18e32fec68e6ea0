"""Answer administrators' enrolment requests on the bus, so that the console can run on a machine of its own."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Final

from nats.aio.msg import Msg

from bondgate.bus.connection import Bus
from bondgate.bus.incoming import IncomingRequest
from bondgate.home import Home
from bondgate_apps.console.hosted.enrolments import Enrolments
from bondgate_contracts.base.encoding import decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.enrolment import GetEnrolment, OpenEnrolment
from bondgate_contracts.wire.requests import ReplayGuard, asker_of

AdminQuery = OpenEnrolment | GetEnrolment

_RECONNECT_SECONDS: Final = 1
_KINDS: Final[dict[str, type[AdminQuery]]] = {kind.__name__: kind for kind in (OpenEnrolment, GetEnrolment)}


class AdminRequests:
    def __init__(self, home: Home, name: str, origin: str, enrolments: Enrolments) -> None:
        self._home, self._name, self._origin, self._enrolments = home, name, origin, enrolments
        self._guard = ReplayGuard(name, now=time.time())
        self._bus = Bus(home, partial(home.identity, name), home.trust)
        self._bus.listen(subjects.ask(name, "*"), self._answer)

    async def connect(self) -> None:
        """Try once. The pages say what is wrong while the bus is away."""
        with suppress(BondgateError):
            await self._bus.connection()

    async def stay_connected(self) -> None:
        while True:
            await asyncio.sleep(_RECONNECT_SECONDS)
            self._guard.forget_old(now=time.time())
            await self.connect()

    async def aclose(self) -> None:
        await self._bus.aclose()

    async def _answer(self, message: Msg) -> None:
        incoming = IncomingRequest(self._bus, message)
        try:
            outcome = self._handle(self._verify(incoming))
        except BondgateError as error:
            outcome = error
        with suppress(BondgateError):  # The administrator's command reports a missing reply.
            await incoming.reply(outcome, self._home.identity(self._name))

    def _verify(self, incoming: IncomingRequest) -> AdminQuery:
        trust = self._home.trust()
        request = incoming.verify(trust).message
        self._guard.require_new(request, now=time.time())
        if request.name not in _KINDS:
            raise Refused(Reason.NOT_PERMITTED, f"{request.by} may not ask {self._name} that")
        incoming.require_sealing(_KINDS[request.name])
        asker_of(request, _KINDS[request.name], trust)
        return decode(request.query, _KINDS[request.name], Reason.INVALID_MESSAGE)

    def _handle(self, query: AdminQuery) -> object:
        if isinstance(query, OpenEnrolment):
            self._enrolments.open(query.invitation)
            return self._origin
        return self._enrolments.get(query.operator)
