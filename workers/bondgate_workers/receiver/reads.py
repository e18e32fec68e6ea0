"""Serve bonds to gateways, and say whether a session is tainted. Each read verifies the stored delivery again."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from msgspec import UNSET
from msgspec.structs import replace

from bondgate.text.documents import next_part_title
from bondgate.text.suggestions import unknown_bond
from bondgate_contracts.actions.queries import CheckSession, SessionState
from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.ids import only_match
from bondgate_contracts.bonds.candidate import is_pipeline_id
from bondgate_contracts.bonds.delivery import Admissible
from bondgate_contracts.bonds.lineage import ListReads, Provenance
from bondgate_contracts.bonds.queries import (
    Context,
    Hit,
    ListLive,
    ListTitled,
    LiveBond,
    ModelSession,
    Read,
    ReadPage,
    Search,
)
from bondgate_contracts.bonds.read_rules import (
    bond_retired,
    context_of,
    count_fitting,
    lease_ended,
    page_of,
    place_of,
    require_unrevoked,
    require_untainted,
)
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire import epochs
from bondgate_contracts.wire.requests import Page
from bondgate_workers.receiver.admission import Admission
from bondgate_workers.receiver.retention import keep_open
from bondgate_workers.receiver.search import LiveSearch
from bondgate_workers.receiver.stored_bonds import StoredBonds
from bondgate_workers.receiver.tables import bonds, documents, sessions
from bondgate_workers.receiver.tables.bonds import BondState
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage import pruned
from bondgate_workers.storage.transaction import Transaction


class Reads:
    def __init__(self, worker: Worker, admission: Admission) -> None:
        self._worker, self._admission = worker, admission
        self._stored = StoredBonds(worker, admission)
        self.live_search = LiveSearch(worker, self._stored)
        self._policy_versions: dict[str, int] | None = None
        """The policies against which the stored bonds were last checked."""

    async def read(self, query: Read, gateway: Participant) -> Context:
        """For clients of release 0.1.0, which would refuse a title."""
        return replace(await self.read_page(ReadPage(query.session, query.bond), gateway), title=None, next_title=None)

    async def read_page(self, query: ReadPage, gateway: Participant) -> Context:
        """G8: the read is committed before the reply is sent."""
        session, (cursor_bond, start) = query.session, place_of(query.cursor) if query.cursor else (None, 0)
        self._require_own_gateway(gateway, session)
        async with self._serving() as transaction:
            if prefix := cursor_bond or query.bond:
                bond_id = await self._bond_to_serve(transaction, prefix, session)
            else:
                bond_id = await self._bond_titled(transaction, query.title, session)
            admissible = await self._stored.verified(transaction, bond_id)
            if not admissible.is_for(session.agent):
                raise Refused(Reason.NOT_PERMITTED, f"the bond is not meant for {session.agent}")
            is_other = (
                query.cursor and query.bond and bond_id != await self._bond_to_serve(transaction, query.bond, session)
            )
            if is_other or query.title not in (None, admissible.title):
                raise Refused(Reason.INVALID_INPUT, "the bond, the title and the cursor are not all of one document")
            whole = context_of(admissible.capsule, admissible.policy, operator_evidence=is_pipeline_id(bond_id))
            page = page_of(replace(whole, title=admissible.title), start, query.max_chars)
            if admissible.title and not page.next_cursor:
                page = replace(page, next_title=await self._next_part(transaction, admissible.title, session.agent))
            given = [item.id for item in page.items] if len(page.items) < len(whole.items) else UNSET
            await sessions.record_read(
                transaction,
                bond_id,
                events.Served(gateway.name, session.agent, session.id, given),
                now=self._worker.now(),
            )
        return page

    async def search(self, query: Search, gateway: Participant) -> list[Hit]:
        session = query.session
        self._require_own_gateway(gateway, session)
        await self.live_search.catch_up()
        async with self._serving() as transaction:
            await self._require_untainted(transaction, session.id)
            hits, given = await self.live_search.hits(transaction, query), defaultdict[str, list[str]](list)
            for hit in hits:
                given[hit.bond_id].append(hit.id)
            for bond_id, item_ids in given.items():
                await sessions.record_read(
                    transaction,
                    bond_id,
                    events.Served(gateway.name, session.agent, session.id, item_ids),
                    now=self._worker.now(),
                )
        return hits

    async def list_live(self, query: ListLive, gateway: Participant) -> Page[LiveBond]:
        """In the order of admission, and without titles, which a client of release 0.1.0 would refuse."""
        self._require_own_gateway(gateway, query.session)
        look = self._worker.scheduler.in_turns(partial(self._live_page, query.session, query.after, by_place=False))
        page, _ = await self._worker.store.changes.watch(look, lambda seen: seen[0].cursor > query.after, query.wait)
        return replace(page, rows=[replace(row, title=None) for row in page.rows])

    async def list_titled(self, query: ListTitled, gateway: Participant) -> Page[LiveBond]:
        self._require_own_gateway(gateway, query.session)
        page, places = await self._live_page(query.session, query.after, by_place=True)
        size = min(query.limit, count_fitting(page.rows, query.max_chars)) if query.max_chars else query.limit
        return Page(page.rows[:size], places[size - 1], more=True) if size < len(page.rows) else page

    async def check_session(self, query: CheckSession, _authorizer: Participant) -> SessionState:
        """G9: refuse a tainted session, and give no answer while the revocation status is stale."""
        async with self._serving() as transaction:
            if not query.even_if_tainted:
                await self._require_untainted(transaction, query.session)
            state = await sessions.session_state(transaction, query.session, self._worker.store.events)
            if query.agent is UNSET:
                return state
            return replace(state, agent_has_read=await sessions.has_read(transaction, query.session, query.agent))

    async def list_reads(self, query: ListReads, _service: Participant) -> Provenance:
        """G10: a tainted session proposes nothing."""
        async with self._serving() as transaction:
            await self._require_untainted(transaction, query.session)
            return await sessions.provenance(transaction, query.session)

    async def erase_ended(self) -> None:
        """Erase bonds whose lease or policy has ended. Doing so before each answer means that nothing revives one."""
        versions = self._policy_versions
        async with self._worker.store.transaction() as transaction:
            await bonds.erase_expired(transaction, now=self._worker.confirmed_now())
            with suppress(Unavailable):  # A broken policy file ends nothing, and neither does one that is behind.
                self._worker.revocations.require_current_trust()
                versions = self._worker.policy_versions()
            # A policy can come and go between two checks, and still have had a bond admitted.
            used = self._admission.policies_used
            if versions is not None and (versions != self._policy_versions or not used.issubset(versions)):
                await bonds.erase_outdated(transaction, versions)
                used.intersection_update(versions)
        self._policy_versions = versions

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[Transaction]:
        """Open a transaction in which the revocation status is known to be current."""
        worker = self._worker
        await worker.revocations.await_current()
        await self.erase_ended()
        async with worker.store.transaction() as transaction:
            worker.require_own_key()
            worker.revocations.require_current()
            yield transaction

    async def _live_page(
        self, session: ModelSession, after: int, *, by_place: bool
    ) -> tuple[Page[LiveBond], list[int]]:
        """Return a page, and the cursor after each row. Of bonds with the same content, only the newest is listed."""
        trust, live = self._worker.trust(), dict[int, LiveBond]()
        purposes = {policy.digest: policy.purpose for policy in self._worker.policies().values()}
        async with self._serving() as transaction:
            await self._require_untainted(transaction, session.id)
            rows = await bonds.listed(transaction, after, by_place=by_place)
            for row in rows:
                if row.policy_digest not in purposes or row.has_newer_copy or not trust.has_keys(row.keys.split()):
                    continue
                bond = LiveBond(
                    row.bond_id,
                    purposes[row.policy_digest],
                    row.expires_at,
                    row.item_count,
                    is_pipeline_id(row.bond_id),
                )
                if not row.needs_manifest:
                    live[row.number] = bond
                elif admissible := await self._if_visible(transaction, row.bond_id, session.agent):
                    live[row.number] = replace(bond, title=admissible.title)
        return Page.of(list(live.values()), [row.number for row in rows], after), list(live)

    async def _bond_to_serve(self, transaction: Transaction, prefix: str, session: ModelSession) -> str:
        """Resolve an id. One that a renewal has replaced leads to that renewal, which has the same items."""
        log = self._worker.revocations.log
        require_unrevoked(log.targets, [prefix])
        if bond_id := only_match(prefix, await bonds.ids_starting_with(transaction, prefix)):
            self._stored.require_unrevoked(bond_id, stored := await bonds.get(transaction, bond_id))
        await self._require_untainted(transaction, session.id)
        if bond_id is None:
            if ended := only_match(prefix, await pruned.ids_starting_with(transaction, prefix)):
                require_unrevoked(log.targets, [ended])
                raise bond_retired() if ended in log.retired else lease_ended()
            raise unknown_bond(prefix, await bonds.newest_live_ids(transaction), "; it may not be live yet")
        if stored.state == BondState.SUPERSEDED and bond_id not in log.retired:
            return await documents.newest_of_edition(transaction, bond_id) or bond_id
        return bond_id

    async def _bond_titled(self, transaction: Transaction, title: str | None, session: ModelSession) -> str:
        if title is None:
            raise Refused(Reason.INVALID_INPUT, "name a bond or a title")
        await self._require_untainted(transaction, session.id)
        live = await documents.live_with_title(transaction, title)
        match [each for each in live if await self._if_visible(transaction, each, session.agent)]:
            case []:
                raise Refused(Reason.UNKNOWN_BOND, "no live document has exactly that title; search, or list the bonds")
            case [only]:
                return only
            case several:
                raise Refused(
                    Reason.AMBIGUOUS_ID, f"several documents have that title; name one of {', '.join(several[:10])}"
                )

    async def _next_part(self, transaction: Transaction, title: str, agent: str) -> str | None:
        for bond_id in await documents.live_with_title(transaction, following := next_part_title(title)):
            if await self._if_visible(transaction, bond_id, agent):
                return following
        return None

    async def _if_visible(self, transaction: Transaction, bond_id: str, agent: str) -> Admissible | None:
        with suppress(Refused):
            if (admissible := await self._stored.remembered(transaction, bond_id)).is_for(agent):
                return admissible
        return None

    async def _require_untainted(self, transaction: Transaction, session: str) -> None:
        epochs.require_session_within(self._worker.revocations.epoch, session)
        require_untainted(await sessions.tainted_by(transaction, session))
        await keep_open(self._worker, transaction, session)

    def _require_own_gateway(self, gateway: Participant, session: ModelSession) -> None:
        if gateway.receiver != self._worker.name:
            raise Refused(
                Reason.NOT_PERMITTED, f"{gateway.name} belongs to {gateway.receiver}, not {self._worker.name}"
            )
        gateway.require_speaks_for(session.agent)
