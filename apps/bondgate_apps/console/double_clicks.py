"""Make a double click on a form's button do the work once, and report it as one click would."""

import time
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Final

from starlette.responses import RedirectResponse, Response

from bondgate.relay import RelayGate
from bondgate_apps.console.page_context import PageContext
from bondgate_contracts.base.encoding import digest

_REPEAT_SECONDS: Final = 10

Handler = Callable[[PageContext], Awaitable[Response]]


def once(handler: Handler) -> Handler:
    """A form that repeats one that is running, or has just succeeded, gets that one's redirect."""

    @wraps(handler)
    async def run(context: PageContext) -> Response:
        if isinstance(context.gate, RelayGate):  # A form only asks for a passkey's touch, and one touch answers.
            return await handler(context)
        session = context.session
        first = session.memory.submission(digest([context.request.url.path, context.form.multi_items()]))
        async with first.lock:
            if first.location and time.monotonic() < first.done_at + _REPEAT_SECONDS:
                session.notice = first.notice
                return RedirectResponse(first.location, 303)
            response = await handler(context)
            first.location, first.notice = response.headers.get("location"), session.notice
            first.done_at = time.monotonic()
            return response

    return run
