"""The receiver worker, which joins admission, reads and revocations."""

from bondgate_contracts.actions.queries import CheckSession
from bondgate_contracts.base.errors import Refused
from bondgate_contracts.bonds.capsule import Envelope
from bondgate_contracts.bonds.delivery import Delivery
from bondgate_contracts.bonds.lineage import ListReads
from bondgate_contracts.bonds.policy import RuleFile
from bondgate_contracts.bonds.queries import ConfirmRevocations, ListLive, ListTitled, Read, ReadPage, Search
from bondgate_contracts.bonds.revocation import Entry
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant
from bondgate_workers.receiver import retention
from bondgate_workers.receiver.admission import Admission
from bondgate_workers.receiver.delivery_opener import DeliveryOpener
from bondgate_workers.receiver.reads import Reads
from bondgate_workers.receiver.tables import SCHEMA, bonds
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.policy_worker import PolicyWorker
from bondgate_workers.runtime.worker import Handlers
from bondgate_workers.storage.transaction import Transaction


class Receiver(PolicyWorker[Delivery]):
    consumes = Delivery
    schema = SCHEMA
    waits_for_revocations = False  # It first notes a delivery's lease, and `Admission` then waits.

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self.store.needs_scrub = True
        self._admission = Admission(self)
        self.reads = Reads(self, self._admission)
        self._opener = DeliveryOpener(self.bus)

    async def open(self, subject: str, data: bytes) -> bytes:
        return await self._opener.open(subject, data)

    def handlers(self) -> Handlers:
        return {
            Read: self.reads.read,
            ReadPage: self.reads.read_page,
            Search: self.reads.search,
            ListLive: self.reads.list_live,
            ListTitled: self.reads.list_titled,
            CheckSession: self.reads.check_session,
            ListReads: self.reads.list_reads,
            ConfirmRevocations: self.confirm,
        }

    async def handle(self, received: Verified[Delivery]) -> None:
        await self._admission.accept(received)

    async def accept_bare(self, envelope: Envelope) -> None:
        """Admit an outside issuer's envelope, which arrives over A2A. It is then served like any other bond."""
        try:
            await self._admission.accept_bare(envelope)
        except Refused as refusal:
            await self.record_refused_message("a2a", refusal)
            raise
        await self.flush_outbox()

    async def confirm(self, query: ConfirmRevocations, _asker: Participant) -> None:
        await self.revocations.require_length(query.length)
        await self.flush_outbox()

    async def on_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        revoked = [entry.target for entry in entries if not entry.retired]
        await bonds.revoke(transaction, revoked, self.revocations.log.retired)
        self.store.needs_scrub |= bool(revoked)
        await bonds.retire(transaction, [entry.target for entry in entries if entry.retired])

    def local_rules(self) -> list[RuleFile]:
        return self.home.local_rules(self.name)

    async def tick(self) -> None:
        await self.reads.erase_ended()
        await super().tick()
        await self.reads.live_search.tick()

    async def prune(self, ended_before: int) -> bool:
        return await retention.prune(self, ended_before)
