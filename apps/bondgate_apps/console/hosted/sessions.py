"""The hosted console's sign-in challenges and sessions. They are in memory, so a restart signs everyone out."""

import hmac
import secrets
from dataclasses import dataclass
from typing import Final

from bondgate_apps.console.access import SESSION_SECONDS, Session
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import sha256

_TAG_BYTES: Final = 32


class SignInNonces:
    """Single-use nonces. Each carries its own deadline and MAC, so that anonymous visitors take up no memory."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._used: set[bytes] = set()

    def issue(self, *, now: float) -> bytes:
        body = (int(now) + limits.SIGN_IN_SECONDS).to_bytes(8) + secrets.token_bytes(16)
        return body + self._tag(body)

    def use(self, nonce: bytes, *, now: float) -> bool:
        """Call this only for a nonce that a trusted passkey has signed. It returns True once."""
        body, tag = nonce[:-_TAG_BYTES], nonce[-_TAG_BYTES:]
        if not hmac.compare_digest(tag, self._tag(body)) or now >= _deadline(nonce) or nonce in self._used:
            return False
        self._used = {nonce, *(each for each in self._used if now < _deadline(each))}
        return True

    def _tag(self, body: bytes) -> bytes:
        return hmac.digest(self._key, body, "sha256")


def _deadline(nonce: bytes) -> int:
    return int.from_bytes(nonce[:8])


@dataclass(frozen=True)
class SignedIn:
    session: Session
    passkey: str
    """The id of the passkey that started the session."""


class Sessions:
    """Sessions are found by the hash of their cookie, so that the time of a look-up says nothing about a cookie."""

    def __init__(self) -> None:
        self._sessions: dict[str, SignedIn] = {}

    def start(self, passkey: str, *, now: float) -> Session:
        """Start a session. Past the limit for one passkey, its oldest session ends."""
        self._sessions = {key: each for key, each in self._sessions.items() if now < each.session.ends_at}
        own = [each for each in self._sessions.values() if each.passkey == passkey]
        if len(own) >= limits.SESSIONS_PER_PASSKEY_MAX:
            self.end(own[0].session)
        session = Session(now + SESSION_SECONDS)
        self._sessions[_key(session.cookie)] = SignedIn(session, passkey)
        return session

    def find(self, cookie: str, *, now: float) -> SignedIn | None:
        found = self._sessions.get(_key(cookie))
        return found if found and now < found.session.ends_at else None

    def end(self, session: Session) -> None:
        self._sessions.pop(_key(session.cookie), None)


def _key(cookie: str) -> str:
    return sha256(cookie.encode(errors="replace"))
