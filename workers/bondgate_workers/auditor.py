"""The auditor collects every worker's events into one trail, and answers "where is my bond?". It gates nothing."""

from typing import Final

from bondgate_contracts import events
from bondgate_contracts.candidate import Manifest, bond_id_of
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.events import Event, require_witness
from bondgate_contracts.queries import GetManifest, GetStatus, GetTrail, ListStatuses, TrailRecord
from bondgate_contracts.requests import Page
from bondgate_contracts.signing import Signed, Verified, unverified, verify
from bondgate_contracts.status import BondStatus, status_of
from bondgate_contracts.trust import Participant, Role, Trust
from bondgate_workers.store import Transaction
from bondgate_workers.worker import Handlers, StreamWorker

SCHEMA: Final = """
CREATE TABLE events (
    position INTEGER PRIMARY KEY, worker TEXT NOT NULL, series TEXT NOT NULL, number INTEGER NOT NULL,
    kind TEXT NOT NULL, bond_id TEXT, event BLOB NOT NULL, UNIQUE (worker, series, number)
);
CREATE INDEX events_of_bond ON events (bond_id);
CREATE INDEX steps_of_bond ON events (bond_id) WHERE kind != 'read';
CREATE TABLE bonds (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, manifest BLOB NOT NULL);
"""

# A status or a receipt lists every item, so a page of them must be short to fit one message.
ROWS_PER_PAGE: Final = 40


class Auditor(StreamWorker[Event]):
    consumes = Event
    schema = SCHEMA

    def handlers(self) -> Handlers:
        return {
            GetManifest: self.get_manifest,
            GetStatus: self.get_status,
            ListStatuses: self.list_statuses,
            GetTrail: self.get_trail,
        }

    async def handle(self, received: Verified[Event]) -> None:
        event = received.message
        require_witness(event, self.trust())
        introduced = introduced_by(event, self.trust())
        async with self.store.transaction() as transaction:
            await transaction.run(
                "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                *(event.by, event.series, event.number, event.fact.kind, event.bond_id, received.signed.encode()),
            )
            if introduced:
                await transaction.run(
                    "INSERT OR IGNORE INTO bonds VALUES (NULL, ?, ?, ?)",
                    *(event.bond_id, introduced.message.by, introduced.signed.encode()),
                )

    async def get_manifest(self, query: GetManifest, asker: Participant) -> Signed:
        bond_id = await self.bond_for(asker, query.bond)
        async with self.store.transaction() as transaction:
            return await self._manifest(transaction, bond_id)

    async def get_status(self, query: GetStatus, asker: Participant) -> BondStatus:
        bond_id = await self.bond_for(asker, query.bond)
        return await self.store.changes.watch(lambda: self._status(bond_id), lambda now: now.is_settled, query.wait)

    async def list_statuses(self, query: ListStatuses, asker: Participant) -> Page[BondStatus]:
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            rows = await transaction.rows(
                "SELECT number, id FROM bonds WHERE number > ? AND (? OR service = ?) ORDER BY number LIMIT ?",
                *(query.after, asker.role is Role.OPERATOR, asker.name, ROWS_PER_PAGE),
            )
        statuses = [await self._status(bond_id) for _, bond_id in rows]
        wanted = [status for status in statuses if query.state in (None, status.state)]
        return Page.of(wanted, [row[0] for row in rows], query.after, ROWS_PER_PAGE)

    async def get_trail(self, query: GetTrail, asker: Participant) -> Page[TrailRecord]:
        if query.bond is not None:
            condition, values = "bond_id = ?", [await self.bond_for(asker, query.bond)]
        elif asker.role is Role.OPERATOR:
            await self.intake.catch_up()
            condition, values = "1", []
        else:
            raise Refused(Reason.NOT_PERMITTED, "a service sees the trail of its own bonds only; name one")
        async with self.store.transaction() as transaction:
            rows = await transaction.rows(
                f"SELECT position, event FROM events WHERE {condition} AND position > ? ORDER BY position LIMIT ?",
                *(*values, query.after, ROWS_PER_PAGE),
            )
        records = [TrailRecord(position, self._event(data)) for position, data in rows]
        return Page.of(records, [row[0] for row in rows], query.after, ROWS_PER_PAGE)

    async def _status(self, bond_id: str) -> BondStatus:
        async with self.store.transaction() as transaction:
            manifest = unverified(await self._manifest(transaction, bond_id), Manifest)
            steps = await transaction.column(
                "SELECT event FROM events WHERE bond_id = ? AND kind != 'read' ORDER BY position", bond_id
            )
        return status_of(bond_id, manifest, map(self._event, steps), self.trust(), now=self.now())

    async def _manifest(self, transaction: Transaction, bond_id: str) -> Signed:
        (data,) = await transaction.row("SELECT manifest FROM bonds WHERE id = ?", bond_id)
        return self.store.decode(data, Signed)

    def _event(self, data: bytes) -> Event:
        return self.store.decode(self.store.decode(data, Signed).payload, Event)


def introduced_by(event: Event, trust: Trust) -> Verified[Manifest] | None:
    """The manifest that makes a bond known, and says whose it is."""
    if not isinstance(event.fact, events.Submitted | events.Queued):
        return None
    manifest = verify(event.fact.manifest, Manifest, trust)
    from_stranger = isinstance(event.fact, events.Submitted) and event.by != manifest.by
    if from_stranger or event.bond_id != bond_id_of(event.fact.manifest):
        raise Refused(Reason.NOT_PERMITTED, "the event is not about the manifest that it holds")
    return Verified(manifest, event.fact.manifest)
