"""The hosted console's Starlette app. It serves the local console's pages, each for the operator who is signed in."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bondgate.gate import Gate
from bondgate.relay import RelayGate
from bondgate_apps.console.app import PAGES, Page, respond
from bondgate_apps.console.arrival import ArrivalMiddleware
from bondgate_apps.console.hosted import ceremonies
from bondgate_apps.console.hosted.decisions import Ask, Decision, Decisions
from bondgate_apps.console.hosted.enrolments import Enrolments
from bondgate_apps.console.hosted.entrance import Entrance, no_touch
from bondgate_apps.console.hosted.sessions import SignedIn
from bondgate_apps.console.hosted.summaries import summaries_of
from bondgate_apps.console.page_context import PageContext
from bondgate_apps.console.renderer import render
from bondgate_apps.console.security import Form, RequestRejected, SecurityHeadersMiddleware, require_same_origin_form
from bondgate_apps.shared.terminal import echo_err
from bondgate_apps.shared.web import SameOriginMiddleware
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.identity.signatures import Message, PasskeyRequest, Signed
from bondgate_contracts.identity.trust import relying_party

Handler = Callable[[Request, Form, SignedIn], Awaitable[Response]]

_SESSION_ENDED: Final = "Your session has ended, so that was not done. Sign in, and do it again."


def hosted_app(gate: Gate, origin: str, enrolments: Enrolments, clock: Callable[[], float] = time.time) -> ASGIApp:
    """`gate` is the console's own, and `origin` is where browsers reach it."""
    entrance = Entrance(gate, origin, enrolments, clock)
    pages = _Pages(gate, origin, entrance)
    routes = [
        Mount("/static", StaticFiles(packages=[("bondgate_apps.console", "static")])),
        Route("/enrol", entrance.enrolment_page, methods=["GET"]),
        Route("/enrol", entrance.enrol, methods=["POST"]),
        Route("/sign-in", entrance.sign_in, methods=["POST"]),
        pages.route("POST", "/sign-out", pages.sign_out),
        *(pages.route(method, "/confirm/{decision}", pages.confirm) for method in ("GET", "POST")),
        *(pages.route(method, path, partial(pages.run, page)) for (method, path), page in PAGES.items()),
    ]
    handlers = dict.fromkeys([RequestRejected, BondgateError, 404, 405], _refusal_page)
    app = ArrivalMiddleware(Starlette(routes=routes, exception_handlers=handlers))
    return SecurityHeadersMiddleware(SameOriginMiddleware(app, [relying_party(origin)]), https_only=entrance.is_https)


class _Pages:
    """The pages that need a session."""

    def __init__(self, gate: Gate, origin: str, entrance: Entrance) -> None:
        self._gate, self._origin, self._entrance = gate, origin, entrance
        self._decisions = Decisions()

    def route(self, method: str, path: str, handle: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            visitor = self._entrance.signed_in(request)
            if visitor is None and method == "POST":
                return self._entrance.sign_in_page(problem=_SESSION_ENDED)
            if visitor is None:
                return self._entrance.sign_in_page(f"{request.url.path}?{request.url.query}".removesuffix("?"))
            form = await require_same_origin_form(request, visitor.session) if method == "POST" else Form()
            return await handle(request, form, visitor)

        return Route(path, endpoint, methods=[method])

    async def run(self, page: Page, request: Request, form: Form, visitor: SignedIn) -> Response:
        """Run a page. If it stops for a signature, send the browser to the page that asks for the touch."""

        reading = PageContext(RelayGate(self._gate, visitor.passkey, no_touch), request, form, visitor.session, "")

        async def handle(ask: Ask) -> Response:
            async def touch(messages: Sequence[Message]) -> list[Signed]:
                return await ask(messages, await summaries_of(reading, messages))

            return await respond(page, replace(reading, gate=RelayGate(self._gate, visitor.passkey, touch)))

        if request.method != "POST":
            return await respond(page, reading)
        decision = Decision(visitor.session, handle)
        if isinstance(outcome := await decision.outcome(), Response):
            return outcome
        self._decisions.keep(decision)
        return RedirectResponse(f"/confirm/{decision.id}", 303)

    async def confirm(self, request: Request, form: Form, visitor: SignedIn) -> Response:
        """Ask for a touch, or take its answer. An answer that comes a second time only repeats the outcome."""
        if (decision := self._decisions.find(request.path_params["decision"], visitor.session)) is None:
            raise RequestRejected(404, "no_such_decision", "This decision is no longer waiting for your passkey.")
        problem, passkey = None, self._gate.home.listed().history.passkeys[visitor.passkey]
        if request.method == "POST" and decision.waiting_for:
            answer = ceremonies.verified_answer(form, decision.waiting_for.challenge, [passkey])
            if answer or "cancel" in form:
                decision.resume(answer)
            else:
                problem = "That answer does not count, so nothing is signed. Use the passkey that you signed in with."
        if isinstance(outcome := await decision.outcome(), Response):
            return outcome
        return self._touch_page(outcome, decision.summaries, request, visitor, problem)

    async def sign_out(self, _request: Request, _form: Form, visitor: SignedIn) -> Response:
        return self._entrance.sign_out(visitor)

    def _touch_page(
        self, asked: PasskeyRequest, summaries: Sequence[str], request: Request, visitor: SignedIn, problem: str | None
    ) -> Response:
        passkey = self._gate.home.listed().history.passkeys[visitor.passkey]
        page = render(
            "hosted/confirm.html",
            operator=asked.messages[0].by,
            summaries=summaries,
            more=len(asked.messages) - len(summaries),
            options=ceremonies.request_options(self._origin, asked.challenge, passkey),
            path=request.url.path,
            csrf=visitor.session.csrf,
            problem=problem,
        )
        return HTMLResponse(page, 400 if problem else 200)


def _refusal_page(_request: Request, error: Exception) -> Response:
    """Anyone may see this page, so it leaves out the text of the console's own failures, which can name its files."""
    if isinstance(error, BondgateError):
        echo_err(f"bondgate: {error}")
        error = RequestRejected(503, error.reason, "The console cannot work just now. Its log says why.")
    if not isinstance(error, RequestRejected):
        error = RequestRejected(404, "no_such_page", "There is no page here.")
    return HTMLResponse(render("hosted/refused.html", problem=str(error), code=error.code), error.status)
