"""Let a link to the console work when it is clicked on another site, such as a chat.

A browser sends no `SameSite=Strict` cookie with such a request, nor with the redirects that follow it. So it gets a
page that loads the same address again, this time from the console's own site. That gives other sites nothing: the page
opens in full view, and a GET signs no decision.
"""

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from bondgate_apps.console.renderer import render


class ArrivalMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = HTMLResponse(render("arrival.html")) if _comes_from_another_site(scope) else self._app
        await answer(scope, receive, send)


def _comes_from_another_site(scope: Scope) -> bool:
    if scope.get("method") != "GET":
        return False
    headers = Headers(scope=scope)
    return (headers.get("sec-fetch-site"), headers.get("sec-fetch-dest")) == ("cross-site", "document")
