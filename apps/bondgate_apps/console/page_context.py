"""What a page handler gets for one authenticated request, and helpers for building its response."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Final

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from bondgate.gate import Gate
from bondgate_apps.console.access import Session
from bondgate_apps.console.renderer import render
from bondgate_apps.console.security import Form
from bondgate_apps.shared.key_owners import with_key_owners
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.ids import BOND_ID_LENGTH
from bondgate_contracts.base.limits import NOTE_CHARS_MAX
from bondgate_contracts.bonds.text_match import normalize
from bondgate_contracts.identity.trust import Right

# How long a page waits for data that it can render without.
OPTIONAL_CALL_SECONDS: Final = 3
_FULL_ID_LENGTH: Final = {"bond": BOND_ID_LENGTH, "request": 36, "digest": 64, "approval": 36, "grant": 36}
_UNKNOWN: Final = (Reason.UNKNOWN_BOND, Reason.UNKNOWN_REQUEST, Reason.UNKNOWN_ITEM, Reason.NOT_FOUND)


@dataclass(frozen=True)
class PageContext:
    gate: Gate
    request: Request
    form: Form
    session: Session
    base: str

    def field(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def filled(self, name: str, request: str) -> str:
        """Return a field that must hold something that can be seen, or refuse with the `request` to fill it in."""
        if not normalize(self.field(name)):
            raise Refused(Reason.INVALID_INPUT, request)
        return self.field(name)

    def reason(self, *, required: bool = True) -> str:
        if len(self.field("reason")) > NOTE_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"a reason takes {NOTE_CHARS_MAX:,} characters at most")
        return self.filled("reason", "give a reason") if required else self.field("reason")

    def has_full_id(self, name: str) -> bool:
        return len(self.field(name)) == _FULL_ID_LENGTH[name] and "/" not in self.field(name)

    def full_id(self, name: str) -> str:
        """Return a form field that must hold a full id. A prefix could later match something the page did not show."""
        if not self.has_full_id(name):
            raise Refused(Reason.INVALID_INPUT, f"the form must name the whole {name} id")
        return self.field(name)

    async def render(self, template: str, status_code: int = 200, /, **values: object) -> Response:
        notice = None
        if "x-refresh" not in self.request.headers:  # A background refresh must not consume the notice.
            notice, self.session.notice = self.session.notice, None
        shared = {"base": self.base, "csrf": self.session.csrf, "operator": self.gate.name, "notice": notice}
        may = {right.value: self.gate.may(right) for right in Right}
        values |= {
            "may": may | {"withdraw": may["review"] or may["recall"]},
            "is_posted": self.request.method == "POST",
            "with_key_owners": partial(with_key_owners, self.gate.home.listed().history),
        }
        return HTMLResponse(await asyncio.to_thread(lambda: render(template, **shared, **values)), status_code)

    def redirect_to_queue(self, notice: str) -> Response:
        """Redirect to the queue with a notice (Post/Redirect/Get), so that a reload does not repeat the action."""
        return self.redirect("/", notice)

    def redirect(self, path: str, notice: str | None = None) -> Response:
        self.session.notice = notice
        return RedirectResponse(self.base + path, 303)


def http_status(error: BondgateError) -> int:
    if isinstance(error, Unavailable):
        return 503
    return 404 if error.reason in _UNKNOWN else 400
