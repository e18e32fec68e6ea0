"""Console authentication: single-use sign-in links, and the browser sessions that they start.

Browsers send a cookie for 127.0.0.1 to every port, so any local server could collect an ordinary session cookie.
The pages therefore live under a random path, and the cookie is scoped to that path. Another server cannot guess
the path, and a URL from a screenshot or the history is useless without the cookie.
"""

import hmac
import secrets
from dataclasses import dataclass, field
from typing import Final

from bondgate_apps.console.memory import PageMemory

LINK_SECONDS: Final = 600
SESSION_SECONDS: Final = 12 * 3600


def _secret() -> str:
    return secrets.token_urlsafe(32)


def secrets_match(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


@dataclass
class Session:
    """A browser session. `csrf` is its CSRF token, and `notice` a flash message for the next page."""

    ends_at: float
    cookie: str = field(default_factory=_secret, repr=False)
    csrf: str = field(default_factory=_secret, repr=False)
    notice: str | None = None
    memory: PageMemory = field(default_factory=PageMemory, repr=False)


class Access:
    """The current sign-in link and the live sessions, in memory. `base` is the random path prefix of all pages."""

    def __init__(self) -> None:
        self.base = f"/{secrets.token_urlsafe(16)}"
        # The name is random, so that a server on another port cannot shadow the cookie with its own.
        self.cookie_name = f"bondgate-{secrets.token_hex(8)}"
        self._link, self._link_ends_at = _secret(), 0.0
        self._sessions: list[Session] = []

    def new_link(self, *, now: float) -> str:
        """Return the token of a new sign-in link, and invalidate any unused one."""
        self._link, self._link_ends_at = _secret(), now + LINK_SECONDS
        return self._link

    def sign_in(self, token: str, *, now: float) -> Session | None:
        if now >= self._link_ends_at or not secrets_match(token, self._link):
            return None
        self._link_ends_at = 0
        self._sessions.append(Session(now + SESSION_SECONDS))
        return self._sessions[-1]

    def session(self, cookie: str, *, now: float) -> Session | None:
        self._sessions = [each for each in self._sessions if now < each.ends_at]
        return next((each for each in self._sessions if secrets_match(cookie, each.cookie)), None)

    def sign_out(self, session: Session) -> None:
        self._sessions = [each for each in self._sessions if each is not session]
