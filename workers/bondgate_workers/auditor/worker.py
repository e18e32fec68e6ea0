"""Append every worker's events to the trail, and answer queries about bonds and the trail."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Final
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from bondgate_contracts.administration.queries import ReportChanges
from bondgate_contracts.audit import events
from bondgate_contracts.audit.administration import Administered
from bondgate_contracts.audit.batches import Unbatcher
from bondgate_contracts.audit.events import Event, require_may_report
from bondgate_contracts.audit.queries import (
    EndingBond,
    GetCheckpoint,
    GetConsistency,
    GetDependents,
    GetProofs,
    GetRecords,
    GetStatus,
    GetStory,
    GetTrail,
    ListBehind,
    ListEdges,
    ListEnding,
    ListStatuses,
    SignedRecord,
    TrailRecord,
)
from bondgate_contracts.audit.status import (
    ONGOING,
    BondStatus,
    State,
    in_first_version,
)
from bondgate_contracts.audit.trail import Checkpoint, StoredRecord, require_keys_in_order
from bondgate_contracts.base import limits, merkle
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.candidate import Origin
from bondgate_contracts.bonds.lineage import Edge, Provenance, ResolveSources
from bondgate_contracts.bonds.queries import GetOrigin
from bondgate_contracts.bonds.revocation import KEY_PREFIX, keys_among
from bondgate_contracts.identity.signatures import Signed, Verified, unverified
from bondgate_contracts.identity.trust import Participant, Role, Trust
from bondgate_contracts.wire.requests import Page
from bondgate_contracts.wire.usage import Usage
from bondgate_workers.auditor.administration import ChangeRecorder
from bondgate_workers.auditor.archive_folder import ArchiveFolder
from bondgate_workers.auditor.archiver import Archiver
from bondgate_workers.auditor.notices import Webhook
from bondgate_workers.auditor.state_index import StateIndex
from bondgate_workers.auditor.statuses import Statuses, introduced_by
from bondgate_workers.auditor.streams import stream_usage
from bondgate_workers.auditor.tables import SCHEMA, archives, bonds, records, tree
from bondgate_workers.auditor.tasks import TaskHandlers, follow_amendment, take_turn
from bondgate_workers.auditor.whole_trail import WholeTrail
from bondgate_workers.runtime.bond_lookup import BondLookup, visible_service
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers, trust_without
from bondgate_workers.storage import bond_index
from bondgate_workers.support.changes import Changes
from bondgate_workers.support.logs import log

# A status lists every item, so a page of them must be short to fit one message.
ROWS_PER_PAGE: Final = 20
_SOURCES_PER_PAGE: Final = 20_000
_REDELIVERY_SECONDS: Final = 6
# None of these settles a bond, so none wakes a caller who waits for that.
_STEPS_ON_THE_WAY: Final = (
    events.Queued,
    events.Approved,
    events.Decided,
    events.Receipt,
    events.Sealed,
    events.Served,
)


class Auditor(StreamWorker[Event]):
    consumes = Event
    always_takes_unsealed = True
    schema = SCHEMA
    waits_for_revocations = False  # The trail must show the outage too.

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._webhook = Webhook(config.home.settings.webhook_url, config.home.settings.console_url)
        self._lookup = BondLookup(self)
        self._watched: WeakValueDictionary[str, Changes] = WeakValueDictionary()
        self._revoked_keys: frozenset[str] = frozenset()
        folder = ArchiveFolder(config.home.archive_folder(config.name))
        self._trail, self._archiver = WholeTrail(folder), Archiver(self, folder, self._grow_tree)
        self._statuses = Statuses(self, self._trail)
        self._states = StateIndex(self, self._statuses)

    def handlers(self) -> Handlers:
        return {
            **self._archiver.handlers(),
            **TaskHandlers(self, self._statuses).handlers(),
            GetOrigin: self.get_origin,
            GetStatus: self.get_status,
            ListStatuses: self.list_statuses,
            GetTrail: self.get_trail,
            GetStory: self.get_story,
            GetDependents: self.get_dependents,
            ListEdges: self.list_edges,
            ResolveSources: self.resolve_sources,
            GetRecords: self.get_records,
            GetCheckpoint: self.get_checkpoint,
            GetProofs: self.get_proofs,
            GetConsistency: self.get_consistency,
            ListBehind: self.list_behind,
            ListEnding: self.list_ending,
            ReportChanges: ChangeRecorder(self).record,
        }

    async def start(self) -> None:
        await super().start()
        async with self.store.transaction() as transaction:
            self._revoked_keys |= frozenset(await archives.revoked_keys(transaction))
            for event in await records.key_and_approval_revocations(transaction):
                self._revoked_keys |= _keys_revoked_by(event)

    def unpack(self, data: bytes) -> list[bytes]:
        """Split a JSON array of events, which is how a worker sends several at once."""
        if data.startswith(b"["):
            with suppress(ValueError, RecursionError):
                if len(several := msgspec.json.decode(data, type=list[msgspec.Raw])) <= limits.EVENTS_PER_MESSAGE_MAX:
                    return [bytes(each) for each in several]
        return [data]

    def senders(self, _stored_at: float) -> Trust:
        """Accept a revoked key until the trail has its revocation: its earlier events may still be in transit."""
        self.trust()
        return trust_without(self.home.listed().history, self._revoked_keys)

    def receive(self, data: bytes, stored_at: float) -> Verified[Event]:
        """If the bus took an event after its key was rotated out, it must be dated before: it waited in an outbox."""
        received, listed = super().receive(data, stored_at), self.home.listed()
        if (key := received.signed.key_id) in listed.ended_before(stored_at) - listed.revoked_keys:
            if key in listed.ended_before(received.message.at):
                raise Refused(Reason.BAD_SIGNATURE, f"the event is dated after its key {key} had ended")
            log.warning("event under an ended key", by=received.message.by, key_id=key, number=received.message.number)
        return received

    def follows_earlier_messages(self, event: Event) -> bool:
        """From the record of its revocation on, a key's events are refused."""
        revokes_key = isinstance(event.fact, events.Revoked) and event.fact.target.startswith(KEY_PREFIX)
        return revokes_key and self.home.listed().history.participants[event.by].role in event.fact.reporters

    async def handle(self, received: Verified[Event]) -> None:
        event, key, listed = received.message, received.signed.key_id, self.home.listed()
        require_may_report(event, listed.history)
        introduced = introduced_by(event, listed.history)
        async with self._refusing_revoked_key(received), self.store.transaction() as transaction:
            if key in self.home.trust().ended:
                require_keys_in_order(listed.history, event, key, await records.key_before(transaction, event))
            if not await records.append(transaction, received):
                return
            await self._states.note(transaction, event)
            if introduced:
                await bonds.add(transaction, introduced)
                await follow_amendment(transaction, introduced)
            if isinstance(event.fact, events.Submitted) and event.fact.turn:
                await take_turn(transaction, event.by, event.fact.turn, str(event.bond_id))
            if isinstance(event.fact, events.Decided) and event.fact.rests_on:
                await bonds.mark_renewed_by(transaction, str(event.bond_id))
            if sources := events.sources_in(event.fact):
                await bonds.add_edges(transaction, sources, str(event.bond_id))
            await bonds.rejoin(transaction, [str(event.bond_id)] if isinstance(event.fact, events.Served) else sources)
        self._webhook.notify(event)
        if isinstance(event.fact, _STEPS_ON_THE_WAY):
            return
        for bond_id in list(self._watched) if isinstance(event.fact, events.Batch) else [event.bond_id or ""]:
            if watched := self._watched.get(bond_id):
                watched.notify()

    async def aclose(self) -> None:
        await self._webhook.aclose()
        await super().aclose()

    async def tick(self) -> None:
        await super().tick()
        await self._grow_tree()
        if unrecorded := self.home.listed().revoked_keys - self._revoked_keys:  # By hand, or before a restore.
            await self.require_drained()
            self._revoked_keys |= unrecorded

    async def prune(self, ended_before: int) -> bool:
        return await self._archiver.prune(ended_before) | await self._states.refresh()

    async def usage(self, *_: object) -> Usage:
        usage = await super().usage()
        try:
            return replace(usage, streams=await stream_usage(self))
        except Unavailable:
            advice = "if the bus was configured by an older release, run `bondgate deploy render` again"
            return replace(usage, warnings=[*usage.warnings, f"the streams cannot be measured; {advice}"])

    async def get_origin(self, query: GetOrigin, asker: Participant) -> Origin:
        """An operator can revoke a bond without its manifest, so a missing archive does not delay that."""
        bond_id = await self._lookup.resolve(asker, query.bond)
        async with self.store.transaction() as transaction:
            try:
                return await self._statuses.origin_of(transaction, bond_id)
            except Refused as refusal:
                if refusal.reason is not Reason.ARCHIVED or asker.role is not Role.OPERATOR:
                    raise
                return Origin(bond_id, str(await bond_index.service_of(transaction, bond_id)), "", None)

    async def get_status(self, query: GetStatus, asker: Participant) -> object:
        await self.catch_up()  # Also before a wait, which must not end on `live` while a recall is in the backlog.
        bond_id = await self._lookup.resolve(asker, query.bond)
        changes = self._watched.setdefault(bond_id, Changes())
        look = self.scheduler.in_turns(lambda: self._statuses.of(bond_id))
        status = await changes.watch(look, lambda now: now.is_settled, query.wait)
        return status if query.version else in_first_version(status)

    async def list_statuses(self, query: ListStatuses, asker: Participant) -> Page[object]:
        await self.catch_up()
        service, skip_renewed = visible_service(asker), bool(query.skip_renewed)
        async with self.store.transaction() as transaction:
            if query.state in (None, State.ARCHIVED):
                rows = await bonds.page(transaction, service, query.after, ROWS_PER_PAGE, skip_renewed=skip_renewed)
                scanned = list(rows)
            else:
                scanned = await self._states.may_be_in(transaction, query.state, query.after, ROWS_PER_PAGE)
                rows = await bonds.among(transaction, scanned, service, skip_renewed=skip_renewed)
        wanted, sources = list[object](), 0
        for number, bond_id in rows.items():
            if (found := await self._statuses.listed(bond_id)) and await self._is_wanted(status := found.status, query):
                wanted.append(status if query.version else in_first_version(status))
                if (sources := sources + len(status.sources)) > _SOURCES_PER_PAGE:
                    return Page(wanted, number, more=True)
        return Page.of(wanted, scanned, query.after, ROWS_PER_PAGE)

    async def list_ending(self, query: ListEnding, _operator: Participant) -> Page[EndingBond]:
        await self.catch_up()
        oldest_lease = self.now() - limits.LEASE_SECONDS_MAX - limits.CLOCK_SKEW_SECONDS
        async with self.store.transaction() as transaction:
            rows = await bonds.active_since(transaction, oldest_lease, query.after, limits.PAGE_SIZE)
        ending, later = [], self.trust().without(query.key_ids)
        for bond_id in rows.values():
            status = found.status if (found := await self._statuses.listed(bond_id, self.trust())) else None
            if status and status.state is State.ARCHIVED and await self._statuses.may_go_on(bond_id):
                ending.append(EndingBond(bond_id, is_checked=False))
            elif status and status.state is State.LIVE and (status.expires_at or 0) > query.at:
                holders = {name for name, state in status.receivers.items() if state is State.LIVE}
                if holders == {query.leaving} or (await self._statuses.of(bond_id, later)).state is not State.LIVE:
                    ending.append(EndingBond(bond_id, is_checked=True))
        return Page.of(ending, list(rows), query.after)

    async def get_trail(self, query: GetTrail, asker: Participant) -> Page[TrailRecord]:
        if query.bond is None and asker.role is not Role.OPERATOR:
            raise Refused(Reason.NOT_PERMITTED, "a service sees the trail of its own bonds only; name one")
        await self.catch_up()
        bond_ids = None if query.bond is None else [await self._lookup.resolve(asker, query.bond)]
        async with self.store.transaction() as transaction:
            trail, after = self._trail, query.after
            page = await (trail.story(transaction, bond_ids, after) if bond_ids else trail.page(transaction, after))
            rows = [TrailRecord(each.index, records.event_in(each.event)) for each in page.rows]
        rows = [row for row in rows if query.version or not isinstance(row.event.fact, Administered)]
        if bond_ids:
            unbatcher = Unbatcher(bond_ids)
            rows = [TrailRecord(row.index, each) for row in rows for each in unbatcher.events_in(row.event)]
        return Page(rows, page.cursor, page.more)

    async def get_story(self, query: GetStory, _operator: Participant) -> Page[SignedRecord]:
        await self.catch_up()
        async with self.store.transaction() as transaction:
            return await self._trail.story(transaction, query.bonds, query.after, with_actions=True)

    async def get_dependents(self, query: GetDependents, _operator: Participant) -> list[str]:
        async with self.store.transaction() as transaction:
            return await bonds.dependents(transaction, query.bond_id)

    async def list_edges(self, query: ListEdges, _operator: Participant) -> Page[Edge]:
        await self.catch_up()
        async with self.store.transaction() as transaction:
            return await bonds.edges_below(transaction, query.bonds, query.after)

    async def resolve_sources(self, query: ResolveSources, _service: Participant) -> Provenance:
        await self.catch_up()
        sources, dependencies = [], list[str]()
        for prefix in query.prefixes:
            sources.append(bond_id := await self._lookup.resolve_source(prefix))
            async with self.store.transaction() as transaction:
                steps = await self._trail.steps(transaction, bond_id)
            for fact in (event.fact for event in steps):
                if isinstance(fact, events.Admitted):
                    dependencies += [KEY_PREFIX + key for key in fact.keys]
                elif isinstance(fact, events.Decided):
                    dependencies += fact.rests_on
        return Provenance.of(sources, dependencies)

    async def get_records(self, query: GetRecords, _operator: Participant) -> Page[StoredRecord]:
        async with self.store.transaction() as transaction:
            return await self._trail.stored_page(transaction, query.after)

    async def get_checkpoint(self, _query: GetCheckpoint, _operator: Participant) -> Signed:
        """Return the newest checkpoint. If damage stops the tree from growing, the last one lets a verifier find it."""
        # Events that went to an auditor that has died come again later. Until then, the trail has a gap.
        with suppress(Unavailable):
            await asyncio.gather(*(each.wait_until_drained(_REDELIVERY_SECONDS) for each in self.consumers))
        with suppress(Unavailable):
            await self._grow_tree()
        async with self.store.transaction() as transaction:
            signed = await tree.newest(transaction)
        if signed is None:
            raise Refused(Reason.TRAIL_BROKEN, "the auditor's checkpoint has been removed")
        with suppress(BondgateError):  # Without its pins, it will need its archive to verify.
            async with self.store.transaction() as transaction:
                await tree.pin(transaction, unverified(signed, Checkpoint).size)
        return signed

    async def get_proofs(self, query: GetProofs, _operator: Participant) -> list[list[str]]:
        paths = [merkle.sibling_ranges(index - 1, query.size) for index in query.indexes]
        async with self.store.transaction() as transaction:
            return await self._trail.roots(transaction, paths)

    async def get_consistency(self, query: GetConsistency, _operator: Participant) -> list[str]:
        path = [(query.earlier - 1, query.earlier), *merkle.sibling_ranges(query.earlier - 1, query.size)]
        async with self.store.transaction() as transaction:
            return [root for root in (await self._trail.roots(transaction, [path]))[0] if root]

    async def list_behind(self, query: ListBehind, _operator: Participant) -> list[str]:
        await self.catch_up()
        async with self.store.transaction() as transaction:
            lost = await records.may_be_lost(transaction, query.bonds)
            if not lost and (until := await records.lost_until(transaction)):
                lost = any(each.at < until for each in await self._trail.archived_steps(transaction, query.bonds))
            return [each.worker for each in query.workers if lost or not await records.has_all(transaction, each)]

    async def _grow_tree(self) -> None:
        more = True
        while more:
            async with self.store.transaction() as transaction:
                more = await tree.grow(transaction, self.identity(), now=self.now())

    @asynccontextmanager
    async def _refusing_revoked_key(self, received: Verified[Event]) -> AsyncIterator[None]:
        """Refuse a key from before its revocation is written, so that none of its events follows that record."""
        if revoked := _keys_revoked_by(received.message):
            self._revoked_keys |= revoked
        try:
            yield
        except Unavailable:
            # The event will be delivered again, and must then verify even if it revokes the key that signed it.
            self._revoked_keys -= revoked & {received.signed.key_id}
            raise

    async def _is_wanted(self, status: BondStatus, query: ListStatuses) -> bool:
        if status.state is not State.ARCHIVED:
            return query.state in (None, status.state)
        if not await self._statuses.may_go_on(status.bond_id):
            return query.state not in ONGOING
        if not query.version:  # Release 0.1.0 has no such state, and must not take the bond for an ended one.
            raise Unavailable(self.name, str(status.reason))
        return True


def _keys_revoked_by(event: Event) -> set[str]:
    return keys_among([event.fact.target] if isinstance(event.fact, events.Revoked) else [])
