"""Take revocations, recall orders and lineage edges, and broadcast the log's signed status."""

from contextlib import suppress

from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.amendments import AmendmentVeto, RegisterAmendment, amended_bond
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.candidate import Manifest, bond_id_from, bond_id_of, edition_id_of
from bondgate_contracts.bonds.lineage import (
    GetDescendants,
    GetSources,
    Provenance,
    RegisterOrigins,
    RegisterSources,
)
from bondgate_contracts.bonds.orders import AwaitOrder, Order, Recall
from bondgate_contracts.bonds.queries import AwaitRevocation, GetRevocations
from bondgate_contracts.bonds.revocation import (
    KEY_PREFIX,
    LogStatus,
    RelayedRevocation,
    Revocation,
    Veto,
    require_may_revoke,
    require_operator_or_owner,
)
from bondgate_contracts.identity.signatures import Signed, StreamMessage, UntrustedKey, Verified, receive_one_of, verify
from bondgate_contracts.identity.trust import Participant, Trust
from bondgate_workers.revocation.cascade import LogChange, LogWriter
from bondgate_workers.revocation.distribution import Distributor
from bondgate_workers.revocation.orders import Orders
from bondgate_workers.revocation.tables import SCHEMA, edges, orders
from bondgate_workers.revocation.unknown_keys import UnknownKeys
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.retention import BONDS_PER_STEP
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers


class RevocationWorker(StreamWorker[StreamMessage]):
    consumes = Revocation
    always_takes_unsealed = True
    schema = SCHEMA

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._distributor = Distributor(self, self._announce)
        self._writer = LogWriter(self, self._distributor.announced_version)
        self._orders = Orders(self, self._writer)
        self._unknown_keys = UnknownKeys(self.home)

    def handlers(self) -> Handlers:
        return {
            GetRevocations: self.get_revocations,
            AwaitRevocation: self.await_revocation,
            AwaitOrder: self._orders.await_order,
            RegisterSources: self.register_sources,
            RegisterOrigins: self.register_origins,
            RegisterAmendment: self.register_amendment,
            GetSources: self.get_sources,
            GetDescendants: self.get_descendants,
            **self._distributor.handlers(),
        }

    async def start(self) -> None:
        await super().start()
        await self._distributor.load()

    def receive(self, data: bytes, stored_at: float) -> Verified[StreamMessage]:
        try:
            received = self._verified(data, stored_at)
        except UntrustedKey as refusal:
            if self._unknown_keys.may_be_new(refusal.key_id) and self._unknown_keys.wait(stored_at, now=self.now()):
                raise Unavailable("trust", str(refusal)) from None
            raise
        self._unknown_keys.done(stored_at)
        return received

    def _verified(self, data: bytes, stored_at: float) -> Verified[StreamMessage]:
        kinds: list[type[StreamMessage]] = [Revocation, RelayedRevocation, Recall, Veto, AmendmentVeto]
        received = receive_one_of(data, kinds, senders := self.senders(stored_at))
        match received.message:  # A console must not get an ended key's order taken by relaying it.
            case RelayedRevocation(revocation=relayed):
                verify(relayed, Revocation, senders)
            case Recall(order=order):
                verify(order, Order, senders)
            case Veto(rejection=inner) | AmendmentVeto(manifest=inner) if self._unknown_keys.may_be_new(inner.key_id):
                raise UntrustedKey(inner.key_id, "what the veto carries is not signed by a trusted key")
        return received

    def _past_signers(self) -> Trust:
        """Return the keys that are not revoked, for what a message that `receive` has accepted carries inside it."""
        return self.senders(stored_at=0)

    async def handle(self, received: Verified[StreamMessage]) -> None:
        match message := received.message:
            case Revocation():
                await self._revoke(message, received.signed)
            case RelayedRevocation():
                await self._revoke(verify(message.revocation, Revocation, self._past_signers()), message.revocation)
            case Recall():
                await self._orders.accept(Verified(message, received.signed), self._past_signers())
            case Veto():
                rejection = verify(message.rejection, Rejection, self._past_signers())
                async with self._writer.change() as change:  # The trail already has the reviewer's `rejected`.
                    await change.revoke({bond_id_from(rejection.manifest_digest): None})
            case AmendmentVeto():
                original = amended_bond(verify(message.manifest, Manifest, self.home.listed().history))
                async with self._writer.change() as change:  # The trail already has the reviewer's `amended`.
                    change.retire(original, None)

    async def _revoke(self, revocation: Revocation, signed: Signed) -> None:
        require_may_revoke(revocation, self._past_signers())
        fact = events.Revoked(revocation.target, revocation.by, revocation.reason, signed)
        async with self._writer.change() as change:
            await change.note_if_revoked(revocation.target)
            await change.revoke({revocation.target: fact})

    async def tick(self) -> None:
        await super().tick()
        with suppress(Refused):  # A damaged file of versions must not stop the status. `health` reports it.
            await self._distributor.take_from_home()
        await self._announce()
        await self._orders.resume()

    async def _announce(self) -> None:
        await self._writer.broadcast(after=len(self.revocations.log.entries))

    async def prune(self, ended_before: int) -> bool:
        """The log and the edges between different texts stay, since a bond can be named as a source at any time."""
        async with self.store.transaction() as transaction:
            more_orders = await orders.forget_order_results(
                transaction, ended_before - limits.RELEASE_SECONDS_MAX, BONDS_PER_STEP
            )
            return (
                await edges.fold_renewals(transaction, ended_before - limits.RELEASE_SECONDS_MAX, BONDS_PER_STEP)
                or more_orders
            )

    async def aclose(self) -> None:
        self._orders.cancel()
        await super().aclose()

    async def get_revocations(self, query: GetRevocations, _asker: Participant) -> LogStatus:
        return await self._writer.status(query.after)

    async def await_revocation(self, query: AwaitRevocation, _asker: Participant) -> int:
        log = self.revocations.log

        def has_all() -> bool:
            ended = (each in log.retired or each in log.targets for each in query.retired or ())
            return log.targets.issuperset(query.targets) and all(ended)

        if not await self.store.changes.until(has_all, limits.LONG_POLL_SECONDS_MAX):
            await self.require_ready()
            raise Unavailable(self.name, f"{self.name} has not taken it yet; see `bondgate audit log`")
        await self.flush_outbox()
        return len(log.entries)

    async def register_sources(self, query: RegisterSources, service: Participant) -> str | None:
        bond_id = bond_id_of(query.manifest)
        require_operator_or_owner(service.name, bond_id, query.manifest, self.trust())
        async with self._writer.change() as change:
            agent, session = (name and events.name_or_placeholder(name) for name in (query.agent, query.session))
            revoked = await _derive(change, bond_id, query.provenance, service.name, agent, session)
        await self.flush_outbox()
        return revoked

    async def register_amendment(self, query: RegisterAmendment, _reviewer: Participant) -> str | None:
        """Most of an amendment is its service's text, so it also ends with the key that signed the original."""
        manifest, original = verify(query.manifest, Manifest, self.trust()), bond_id_of(query.original)
        if amended_bond(manifest) != original:
            raise Refused(Reason.INVALID_CANDIDATE, "the amendment is of another bond")
        async with self._writer.change() as change:
            inherited = await edges.sources(change.transaction, original)
            sources = [*inherited, edition_id_of(query.original) or original, original]
            provenance = Provenance.of(sources, [KEY_PREFIX + query.original.key_id])
            revoked = await _derive(change, bond_id_of(query.manifest), provenance, manifest.by)
        await self.flush_outbox()
        return revoked

    async def register_origins(self, query: RegisterOrigins, reviewer: Participant) -> None:
        async with self._writer.change() as change:  # The trail already has the reviewer's `decided`.
            if query.follows_revoked:
                await _derive(
                    change, query.bond_id, await change.nearest_unrevoked(query.follows_revoked), reviewer.name
                )
            if query.follows_revoked and query.repeats_answers:
                again = await edges.reached_again_from(change.transaction, query.follows_revoked)
                await change.add_edges(query.bond_id, Provenance([], again))
            if set(query.origins) <= set(await edges.sources(change.transaction, query.bond_id)):
                return
            revoked = await change.add_edges(query.bond_id, Provenance(query.origins, []))
            if query.renews and not revoked:
                await change.tie_to_edition(query.bond_id, query.renews, now=self.now())

    async def get_sources(self, query: GetSources, asker: Participant) -> list[str]:
        bond_id = bond_id_of(query.manifest)
        require_operator_or_owner(asker.name, bond_id, query.manifest, self.trust())
        async with self.store.transaction() as transaction:
            return await edges.sources(transaction, bond_id)

    async def get_descendants(self, query: GetDescendants, asker: Participant) -> list[str]:
        require_operator_or_owner(asker.name, query.bond_id, query.manifest, self.trust())
        async with self.store.transaction() as transaction:
            return (await edges.descendants(transaction, [query.bond_id]))[: limits.REPORTED_BONDS_MAX]


async def _derive(
    change: LogChange,
    bond_id: str,
    provenance: Provenance,
    proposer: str,
    agent: str | None = None,
    session: str | None = None,
) -> str | None:
    """Add a bond's edges, and record the new ones. Return a source that is already revoked, if any."""
    known = set(await edges.sources(change.transaction, bond_id))
    new = [source for source in provenance.sources if source not in known]
    Provenance.of([*known, *new], ())  # The limit is for all registrations of one bond together.
    for start in range(0, len(new), limits.SOURCES_PER_EVENT):
        some = new[start : start + limits.SOURCES_PER_EVENT]
        change.transaction.record(bond_id, events.Derived(some, proposer, agent, session))
    return await change.add_edges(bond_id, provenance)
