"""What the console keeps in memory for one browser session, so that no text has to go into an address.

Every page is fetched by GET, which makes Back and reload work. A form that holds text, such as a search, is posted,
kept here under a random token, and followed by a redirect to an address that holds only the token.
"""

import asyncio
import secrets
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Final, TypeVar

from bondgate_apps.console.drafts import Draft
from bondgate_contracts.base.errors import Reason, Refused

T = TypeVar("T")
ENTRIES_MAX: Final = 100


@dataclass
class Submission:
    """A posted form. Once it has succeeded, `location` and `notice` are what the browser was told."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    location: str | None = None
    notice: str | None = None
    done_at: float = 0


class PageMemory:
    def __init__(self) -> None:
        self._kept = OrderedDict[str, object]()
        self._drafts = OrderedDict[str, Draft]()
        self._submissions = OrderedDict[str, Submission]()

    def keep(self, value: object) -> str:
        token = secrets.token_urlsafe(12)
        _recently_used(self._kept, token, value)
        return token

    def kept(self, token: str, kind: type[T]) -> T:
        if not isinstance(value := self._kept.get(token), kind):
            raise Refused(Reason.NOT_FOUND, "this page is no longer kept, or is from an earlier sign-in; start again")
        self._kept.move_to_end(token)
        return value

    def draft(self, bond_id: str) -> Draft:
        """Return the bond's draft to read. An empty one is not kept, so that reading bonds pushes no draft out."""
        return self._drafts.get(bond_id) or Draft()

    def draft_to_change(self, bond_id: str) -> Draft:
        return _recently_used(self._drafts, bond_id, Draft())

    def discard_draft(self, bond_id: str) -> None:
        self._drafts.pop(bond_id, None)

    def submission(self, form_digest: str) -> Submission:
        return _recently_used(self._submissions, form_digest, Submission())

    def forget_text(self) -> None:
        """After an erasure, since a search may quote what was erased."""
        self._kept.clear()


def _recently_used(entries: OrderedDict[str, T], key: str, default: T) -> T:
    value = entries.setdefault(key, default)
    entries.move_to_end(key)
    if len(entries) > ENTRIES_MAX:
        entries.popitem(last=False)
    return value
