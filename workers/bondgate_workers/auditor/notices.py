"""Post notices to a Slack-compatible webhook. They hold ids and counts, and no text that anyone wrote."""

import asyncio
from datetime import UTC, datetime
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.revocation import STANDING_PREFIX
from bondgate_workers.support.logs import log

_LINES_MAX: Final = 20
_POST_SECONDS: Final = 5
_PAUSE_SECONDS: Final = 1


def notice_of(event: Event, console_url: str | None = None) -> str | None:
    """With a hosted console, a notice ends with the address of its page."""
    line, page = _sentence(event), _page_of(event)
    return f"{line} {console_url}{page}" if line and console_url and page else line


def _page_of(event: Event) -> str | None:
    if isinstance(event.fact, events.ActionRequested):
        return f"/actions/{event.fact.request_id}"
    if event.bond_id is None:
        return None
    return f"/bonds/{event.bond_id}" + ("" if isinstance(event.fact, events.Queued) else "/timeline")


def _sentence(event: Event) -> str | None:
    match fact := event.fact:
        case events.Queued() if fact.needs_review:
            return f"The bond {event.bond_id} waits for review, with {count(len(fact.item_ids), 'item')}."
        case events.Lapsing():
            where = f" in the collection {fact.collection}" if fact.collection else ""
            end = f"{datetime.fromtimestamp(fact.not_after, UTC):%Y-%m-%d %H:%M} UTC"
            return (
                f"{count(fact.approvals, 'standing approval')} of {fact.operator}{where} will end, from {end} on."
                " `bondgate approvals list` says how to renew them."
            )
        case events.ActionRequested():
            return f"The action request {fact.request_id} waits for approval."
        case events.Recalled():
            return f"{fact.operator} recalled {count(len(fact.item_ids), 'item')} of the bond {event.bond_id}."
        case events.Rejected():
            return f"{fact.operator} rejected the bond {event.bond_id}."
        case events.Amended():
            return f"{fact.operator} amended the bond {event.bond_id}."
        case events.Cascaded():
            return f"The bond {event.bond_id} was revoked with {fact.ancestor}, from which it descends."
        case events.CascadedBatch():
            bonds = count(len(fact.bond_hashes), "bond")
            return f"{bonds} were revoked with {fact.ancestor}, from which they descend."
        case events.Revoked() if not fact.target.startswith(STANDING_PREFIX):
            return f"{fact.revoker} revoked {fact.target}."
    return None


class Webhook:
    """Posts in the background, at most once a second and without retries, so that a slow webhook delays nothing."""

    def __init__(self, url: str | None, console_url: str | None = None) -> None:
        self._url, self._console_url = url, console_url
        self._lines: list[str] = []
        self._unlisted = 0
        self._sending: asyncio.Task[None] | None = None

    def notify(self, event: Event) -> None:
        if not self._url or not (line := notice_of(event, self._console_url)):
            return
        if len(self._lines) < _LINES_MAX:
            self._lines.append(line)
        else:
            self._unlisted += 1
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send(self._url))

    async def aclose(self) -> None:
        if self._sending:
            self._sending.cancel()

    async def _send(self, url: str) -> None:
        import httpx  # Only a home with a webhook pays for it.

        while self._lines:
            lines = self._lines + [f"And {self._unlisted} more."] * bool(self._unlisted)
            self._lines, self._unlisted = [], 0
            try:
                async with asyncio.timeout(_POST_SECONDS), httpx.AsyncClient(trust_env=url.startswith("https")) as http:
                    (await http.post(url, json={"text": "\n".join(lines)})).raise_for_status()
            except (httpx.HTTPError, httpx.InvalidURL, OSError, ExceptionGroup) as error:  # A group: a bad port.
                log.warning("notice not sent", cause=type(error).__name__)  # Its text would show the URL, a secret.
            await asyncio.sleep(_PAUSE_SECONDS)
