"""Who may use the console: a link that works once, and the browser sessions that such links begin.

A browser sends a cookie of 127.0.0.1 to every port there, so any local server could collect an ordinary one. The
pages therefore live under a random path, and the cookie is bound to that path: another server cannot name it, and
an address alone, from a screenshot or the history, opens nothing.
"""

import hmac
import secrets
from dataclasses import dataclass, field
from typing import Final

LINK_SECONDS: Final = 600
SESSION_SECONDS: Final = 12 * 3600


def _secret() -> str:
    return secrets.token_urlsafe(32)


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


@dataclass
class Session:
    """`notice` is shown once, on the next page."""

    ends_at: float
    cookie: str = field(default_factory=_secret, repr=False)
    csrf: str = field(default_factory=_secret, repr=False)
    notice: str | None = None


class Access:
    def __init__(self) -> None:
        self.base = f"/{secrets.token_urlsafe(16)}"
        # With a name that it could guess, another port could shadow the cookie with one of its own.
        self.cookie_name = f"bondgate-{secrets.token_hex(8)}"
        self._link, self._link_ends_at = _secret(), 0.0
        self._sessions: list[Session] = []

    def new_link(self, *, now: float) -> str:
        """The token of a link, which replaces any unused one."""
        self._link, self._link_ends_at = _secret(), now + LINK_SECONDS
        return self._link

    def sign_in(self, token: str, *, now: float) -> Session | None:
        if now >= self._link_ends_at or not same_secret(token, self._link):
            return None
        self._link_ends_at = 0
        self._sessions.append(Session(now + SESSION_SECONDS))
        return self._sessions[-1]

    def session(self, cookie: str, *, now: float) -> Session | None:
        self._sessions = [each for each in self._sessions if now < each.ends_at]
        return next((each for each in self._sessions if same_secret(cookie, each.cookie)), None)

    def sign_out(self, session: Session) -> None:
        self._sessions = [each for each in self._sessions if each is not session]
