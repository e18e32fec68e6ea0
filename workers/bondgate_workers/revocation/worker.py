"""Take revocations, recall orders and lineage edges, and broadcast the log's signed status."""

from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.candidate import bond_id_from, bond_id_of
from bondgate_contracts.bonds.lineage import (
    GetDescendants,
    GetSources,
    Provenance,
    RegisterOrigins,
    RegisterSources,
)
from bondgate_contracts.bonds.orders import AwaitOrder, Recall
from bondgate_contracts.bonds.queries import AwaitRevocation, GetRevocations
from bondgate_contracts.bonds.revocation import (
    LogStatus,
    Revocation,
    Veto,
    require_may_revoke,
    require_operator_or_owner,
)
from bondgate_contracts.identity.signatures import StreamMessage, Verified, receive_one_of, verify
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.revocation import tables
from bondgate_workers.revocation.cascade import LogWriter
from bondgate_workers.revocation.orders import Orders
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers


class RevocationWorker(StreamWorker[StreamMessage]):
    consumes = Revocation
    schema = tables.SCHEMA

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._writer = LogWriter(self)
        self._orders = Orders(self, self._writer)

    def handlers(self) -> Handlers:
        return {
            GetRevocations: self.get_revocations,
            AwaitRevocation: self.await_revocation,
            AwaitOrder: self._orders.await_order,
            RegisterSources: self.register_sources,
            RegisterOrigins: self.register_origins,
            GetSources: self.get_sources,
            GetDescendants: self.get_descendants,
        }

    def receive(self, data: bytes) -> Verified[StreamMessage]:
        return receive_one_of(data, [Revocation, Recall, Veto], self.senders())

    async def handle(self, received: Verified[StreamMessage]) -> None:
        match message := received.message:
            case Revocation():
                require_may_revoke(message, self.trust())
                async with self._writer.change() as change:
                    await change.revoke(
                        {message.target: events.Revoked(message.target, message.by, message.reason, received.signed)}
                    )
            case Recall():
                await self._orders.accept(Verified(message, received.signed))
            case Veto():
                rejection = verify(message.rejection, Rejection, self.trust())
                async with self._writer.change() as change:  # The trail already has the reviewer's `rejected`.
                    await change.revoke({bond_id_from(rejection.manifest_digest): None})

    async def tick(self) -> None:
        await super().tick()
        await self._writer.broadcast(after=len(self.revocations.log.entries))
        await self._orders.resume()

    async def aclose(self) -> None:
        self._orders.cancel()
        await super().aclose()

    async def get_revocations(self, query: GetRevocations, _asker: Participant) -> LogStatus:
        return await self._writer.status(query.after)

    async def await_revocation(self, query: AwaitRevocation, _asker: Participant) -> int:
        log = self.revocations.log
        if not await self.store.changes.until(
            lambda: log.targets.issuperset(query.targets), limits.LONG_POLL_SECONDS_MAX
        ):
            await self.require_ready()
            raise Unavailable(self.name, f"{self.name} has not taken it yet; see `bondgate audit log`")
        await self.flush_outbox()
        return len(log.entries)

    async def register_sources(self, query: RegisterSources, service: Participant) -> str | None:
        bond_id = bond_id_of(query.manifest)
        require_operator_or_owner(service.name, bond_id, query.manifest, self.trust())
        async with self._writer.change() as change:
            known = set(await tables.sources(change.transaction, bond_id))
            new = [source for source in query.provenance.sources if source not in known]
            Provenance.of([*known, *new], ())  # The limit is for all registrations of one bond together.
            agent, session = (name and events.name_or_placeholder(name) for name in (query.agent, query.session))
            for start in range(0, len(new), limits.SOURCES_PER_EVENT):
                some = new[start : start + limits.SOURCES_PER_EVENT]
                change.transaction.record(bond_id, events.Derived(some, service.name, agent, session))
            revoked = await change.add_edges(bond_id, query.provenance)
        await self.flush_outbox()
        return revoked

    async def register_origins(self, query: RegisterOrigins, _reviewer: Participant) -> None:
        async with self._writer.change() as change:  # The trail already has the reviewer's `decided`.
            if set(query.origins) <= set(await tables.sources(change.transaction, query.bond_id)):
                return
            revoked = await change.add_edges(query.bond_id, Provenance(query.origins, []))
            if query.renews and not revoked:
                await change.tie_to_edition(query.bond_id, query.renews)

    async def get_sources(self, query: GetSources, asker: Participant) -> list[str]:
        bond_id = bond_id_of(query.manifest)
        require_operator_or_owner(asker.name, bond_id, query.manifest, self.trust())
        async with self.store.transaction() as transaction:
            return await tables.sources(transaction, bond_id)

    async def get_descendants(self, query: GetDescendants, asker: Participant) -> list[str]:
        require_operator_or_owner(asker.name, query.bond_id, query.manifest, self.trust())
        async with self.store.transaction() as transaction:
            return (await tables.descendants(transaction, [query.bond_id]))[: limits.REPORTED_BONDS_MAX]
