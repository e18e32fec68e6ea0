"""The console's Starlette app: routes, sign-in and error pages."""

import time
from collections.abc import Awaitable, Callable
from typing import Final

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bondgate.gate import Gate
from bondgate_apps.console.access import Access
from bondgate_apps.console.arrival import ArrivalMiddleware
from bondgate_apps.console.page_context import PageContext, http_status
from bondgate_apps.console.pages import (
    actions,
    amendments,
    approvals,
    bonds,
    collections,
    confirmations,
    health,
    orgs,
    queue,
    recall,
    review,
)
from bondgate_apps.console.renderer import render
from bondgate_apps.console.security import (
    Form,
    RequestRejected,
    SecurityHeadersMiddleware,
    require_same_origin_form,
    require_session,
)
from bondgate_apps.shared.web import SameOriginMiddleware
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.identity.trust import Role

Page = Callable[[PageContext], Awaitable[Response]]

PAGES: Final[dict[tuple[str, str], Page]] = {
    ("GET", "/"): queue.queue,
    ("GET", "/bonds/{bond}"): review.bond,
    ("POST", "/approve"): review.approve,
    ("POST", "/reject"): review.reject,
    ("GET", "/bonds/{bond}/edit"): amendments.edit_page,
    ("GET", "/bonds/{bond}/comment"): amendments.comment_page,
    ("POST", "/black-out"): amendments.black_out,
    ("POST", "/black-out-words"): amendments.black_out_words,
    ("POST", "/edit"): amendments.edit,
    ("POST", "/comment"): amendments.comment,
    ("POST", "/undo"): amendments.undo,
    ("POST", "/amend"): amendments.amend,
    ("GET", "/collection"): collections.collection,
    ("POST", "/approve-collection"): collections.approve,
    ("GET", "/actions/{request}"): actions.action,
    ("POST", "/approve-action"): actions.approve,
    ("POST", "/reject-action"): actions.reject,
    ("GET", "/bonds"): bonds.bonds,
    ("POST", "/search"): bonds.search,
    ("GET", "/bonds/{bond}/timeline"): bonds.timeline,
    ("GET", "/health"): health.health,
    ("GET", "/recall"): recall.start,
    ("POST", "/find"): recall.find,
    ("POST", "/exposure"): recall.choose,
    ("GET", "/exposure"): recall.exposure,
    ("POST", "/revoke"): recall.revoke,
    ("POST", "/retire"): recall.retire,
    ("GET", "/confirmation"): confirmations.confirmation,
    ("GET", "/standing"): approvals.approvals,
    ("POST", "/renew"): approvals.renew,
    ("POST", "/withdraw"): approvals.withdraw,
    ("GET", "/withdrawn"): approvals.withdrawn,
    ("POST", "/end-bonds"): approvals.end_bonds,
    ("POST", "/withdraw-grant"): approvals.withdraw_grant,
    ("GET", "/orgs"): orgs.tree,
    ("GET", "/orgs/{slug}"): orgs.org,
    ("POST", "/org-preview"): orgs.preview,
    ("POST", "/org-change"): orgs.sign,
}


def console_app(gate: Gate, access: Access) -> ASGIApp:
    if gate.role is not Role.OPERATOR:
        raise Refused(Reason.NOT_PERMITTED, f"the console takes the role operator; {gate.name} has {gate.role}")

    async def sign_in(request: Request) -> Response:
        """This is async because Starlette runs plain functions in threads, where two requests could use one link."""
        return _sign_in(request, access)

    async def sign_out(context: PageContext) -> Response:
        access.sign_out(context.session)
        response = HTMLResponse(render("signed_out.html", message="You are signed out.", code=None))
        response.delete_cookie(access.cookie_name, path=f"{access.base}/")
        return response

    pages = PAGES | {("POST", "/sign-out"): sign_out}
    routes = [
        Route("/login", sign_in),
        Mount("/static", StaticFiles(packages=[("bondgate_apps.console", "static")])),
        *(
            Route(access.base + path, _authenticated(pages[method, path], gate, access), methods=[method])
            for method, path in pages
        ),
    ]
    handlers = {RequestRejected: _signed_out_page, 404: _signed_out_page, 405: _signed_out_page}
    app = ArrivalMiddleware(Starlette(routes=routes, exception_handlers=handlers))
    return SecurityHeadersMiddleware(SameOriginMiddleware(app))


def _authenticated(page: Page, gate: Gate, access: Access) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        session = require_session(request, access)
        form = await require_same_origin_form(request, session) if request.method == "POST" else Form()
        return await respond(page, PageContext(gate, request, form, session, access.base))

    return endpoint


async def respond(page: Page, context: PageContext) -> Response:
    try:
        return await page(context)
    except BondgateError as error:
        bond_id = context.request.path_params.get("bond")
        return await context.render("failure.html", http_status(error), error=error, bond_id=bond_id)


def _sign_in(request: Request, access: Access) -> Response:
    """A HEAD request, such as a link preview makes, does not use the link up."""
    session = request.method == "GET" and access.sign_in(request.query_params.get("token", ""), now=time.time())
    if not session:
        raise RequestRejected(401, "link_not_valid", "This link is used up, too old, or not from this console.")
    response = RedirectResponse(f"{access.base}/", 303)
    response.set_cookie(access.cookie_name, session.cookie, path=f"{access.base}/", httponly=True, samesite="strict")
    return response


def _signed_out_page(_request: Request, error: Exception) -> Response:
    refusal = (
        error if isinstance(error, RequestRejected) else RequestRejected(404, "no_such_page", "There is no page here.")
    )
    return HTMLResponse(render("signed_out.html", message=str(refusal), code=refusal.code), refusal.status)
