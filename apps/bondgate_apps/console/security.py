"""The console's request checks (session cookie, CSRF token, form size) and its security headers."""

import time
from typing import Final
from urllib.parse import parse_qsl

from starlette.datastructures import ImmutableMultiDict, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bondgate_apps.console.access import Access, Session, secrets_match
from bondgate_apps.shared.web import bounded_body
from bondgate_contracts.base.limits import FORM_BYTES_MAX, FORM_FIELDS_MAX

Form = ImmutableMultiDict[str, str]


HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, our own forms would come with `Origin: null`.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class RequestRejected(Exception):
    """The request failed a security check. Its error page reveals nothing about the console."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class SecurityHeadersMiddleware:
    """ASGI middleware that adds `HEADERS` to every response. With `https_only`, browsers also refuse plain HTTP."""

    def __init__(self, app: ASGIApp, *, https_only: bool = False) -> None:
        self._app = app
        self._headers = HEADERS | ({"Strict-Transport-Security": "max-age=31536000"} if https_only else {})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await self._app(scope, receive, send_with_headers)


def require_session(request: Request, access: Access) -> Session:
    session = access.session(request.cookies.get(access.cookie_name, ""), now=time.time())
    if session is None:
        raise RequestRejected(401, "not_signed_in", "This browser is not signed in.")
    return session


async def require_same_origin_form(request: Request, session: Session) -> Form:
    form = await read_form(request)
    if not secrets_match(form.get("csrf", ""), session.csrf):
        raise RequestRejected(403, "csrf_mismatch", "The form is not from this session. Load its page again.")
    return form


async def read_form(request: Request) -> Form:
    """Parse a posted form, without checking its CSRF token.

    `SameOriginMiddleware` refuses a foreign Origin. Browsers send one with every form, so this refuses a missing one.
    """
    if "origin" not in request.headers:
        raise RequestRejected(403, "origin_missing", "The form does not say which page sent it.")
    try:
        if (body := await bounded_body(request, FORM_BYTES_MAX)) is None:
            raise RequestRejected(413, "form_too_large", f"The form is over {FORM_BYTES_MAX:,} bytes.")
        return Form(parse_qsl(body.decode(), keep_blank_values=True, errors="strict", max_num_fields=FORM_FIELDS_MAX))
    except (ValueError, ClientDisconnect):
        raise RequestRejected(400, "invalid_form", "The form cannot be read.") from None
