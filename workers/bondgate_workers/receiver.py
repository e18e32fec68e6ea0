"""A receiver admits deliveries after its own checks, and answers every read itself."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Final

from bondgate_contracts import events, limits
from bondgate_contracts.actions import CheckSession, SessionState
from bondgate_contracts.capsule import Capsule, require_within_lease
from bondgate_contracts.delivery import Admissible, Delivery, admit, require_all_kept
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.policy import require_readable
from bondgate_contracts.queries import ConfirmRevocations, Context, ListLive, LiveBond, ModelSession, Read
from bondgate_contracts.requests import Page
from bondgate_contracts.revocation import Entry
from bondgate_contracts.signing import Signed, Verified, verify
from bondgate_contracts.trust import Participant, Role
from bondgate_policies.screening import rescreen
from bondgate_workers.database import store_fault
from bondgate_workers.store import Transaction
from bondgate_workers.worker import Handlers, ScreeningWorker

# A row of `bonds` pins a bond to the first delivery seen with valid evidence, for good (G4). Its `state` is
# `held` until that delivery is `admitted` or `refused`. Text is in `deliveries` alone, and only while live.
SCHEMA: Final = """
CREATE TABLE bonds (id TEXT PRIMARY KEY, delivery_digest TEXT NOT NULL, state TEXT NOT NULL);
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY AUTOINCREMENT, bond_id TEXT NOT NULL UNIQUE, policy_digest TEXT NOT NULL,
    expires_at INTEGER NOT NULL, item_count INTEGER NOT NULL, delivery BLOB NOT NULL
);
CREATE INDEX expiry ON deliveries (expires_at);
CREATE TABLE reads (
    bond_id TEXT NOT NULL, gateway TEXT NOT NULL, agent TEXT NOT NULL, session TEXT NOT NULL, at INTEGER NOT NULL
);
CREATE INDEX reads_of_session ON reads (session, bond_id);
"""

CONFIRM_WAIT_SECONDS: Final = 2.5
# What a stored delivery can come to be refused for. Any other fault in it means that the row was edited.
_OUTDATED: Final = (Reason.EXPIRED, Reason.NOT_YET_VALID, Reason.POLICY_MISMATCH, Reason.BAD_EVIDENCE)


class Receiver(ScreeningWorker[Delivery]):
    consumes = Delivery
    schema = SCHEMA

    def handlers(self) -> Handlers:
        return {
            Read: self.read,
            ListLive: self.list_live,
            ConfirmRevocations: self.confirm,
            CheckSession: self.check_session,
        }

    async def handle(self, received: Verified[Delivery]) -> None:
        capsule = received.message.envelope.capsule
        if 0 < capsule.issued_at - self.now() <= limits.CLOCK_SKEW_SECONDS:
            raise Unavailable(self.name, "the lease has not started by this clock")
        try:
            admissible = self._admit(received.message, self.now())
        except Refused as refusal:
            if refusal.reason is Reason.EXPIRED and self._was_admissible(received.message):
                await self._pin(received, "refused")
            raise
        self._require_unrevoked(capsule.bond_id)
        await self._require_first(received)
        try:
            self.require_current()
            require_all_kept(capsule, admissible.items, await rescreen(self.opa, admissible.policy, admissible.items))
            await self._keep(received)
        except BondgateError as error:
            await self._pin(received, "refused" if isinstance(error, Refused) else "held")
            raise

    async def read(self, query: Read, gateway: Participant) -> Context:
        """G8: the read is committed before the reply leaves."""
        require_speaks_for(gateway, query.session, self.name)
        async with self._serving() as transaction:
            self._require_unrevoked(query.bond)
            bond_id = await transaction.bond_starting(query.bond)
            self._require_unrevoked(bond_id)
            await self._require_untainted(transaction, query.session.id)
            capsule = await self._verified_capsule(transaction, bond_id)
            served = events.Served(gateway.name, query.session.agent, query.session.id)
            await transaction.run(
                "INSERT INTO reads VALUES (?, ?, ?, ?, ?)",
                bond_id,
                served.gateway,
                served.agent,
                served.session,
                self.now(),
            )
            transaction.record(bond_id, served)
        return Context(bond_id, capsule.purpose, capsule.expires_at, capsule.state)

    async def list_live(self, query: ListLive, gateway: Participant) -> Page[LiveBond]:
        require_speaks_for(gateway, query.session, self.name)

        async def look() -> Page[LiveBond]:
            purposes = {policy.digest: policy.purpose for policy in self.policies().values()}
            async with self._serving() as transaction:
                await self._require_untainted(transaction, query.session.id)
                rows = await transaction.rows(
                    "SELECT number, bond_id, policy_digest, expires_at, item_count FROM deliveries"
                    " WHERE number > ? ORDER BY number LIMIT ?",
                    *(query.after, limits.PAGE_SIZE),
                )
            live = [
                LiveBond(bond_id, purposes[digest], expires_at, item_count)
                for _, bond_id, digest, expires_at, item_count in rows
                if digest in purposes and bond_id not in self.revocations.targets
            ]
            return Page.of(live, [row[0] for row in rows], query.after)

        return await self.store.changes.watch(look, lambda page: page.cursor > query.after, query.wait)

    async def check_session(self, query: CheckSession, _authorizer: Participant) -> SessionState:
        """G9: with a stale revocation status there is no answer, and so no permission."""
        async with self._serving() as transaction:
            await self._require_untainted(transaction, query.session)
            read = await transaction.column(
                "SELECT DISTINCT bond_id FROM reads WHERE session = ? ORDER BY rowid", query.session
            )
            (as_of,) = await transaction.row("SELECT events FROM worker")
        return SessionState(read[-limits.PAGE_SIZE :], len(read), as_of)

    async def confirm(self, query: ConfirmRevocations, _asker: Participant) -> None:
        applied = await self.store.changes.until(
            lambda: len(self.revocations.entries) >= query.length, CONFIRM_WAIT_SECONDS
        )
        if not applied:
            raise Unavailable(Role.REVOCATION, f"the revocation has not reached {self.name}")

    async def keep_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        await super().keep_revocations(transaction, entries)
        for entry in entries:
            await transaction.erase("DELETE FROM deliveries WHERE bond_id = ?", entry.target)

    async def tick(self) -> None:
        await self._erase_expired()
        await super().tick()

    async def require_ready(self) -> None:
        await super().require_ready()
        self.require_current()

    # Admission

    def _admit(self, delivery: Delivery, now: int) -> Admissible:
        return admit(delivery, str(self.me.audience), self.policies().values(), self.trust(), now=now)

    def _was_admissible(self, delivery: Delivery) -> bool:
        try:
            self._admit(delivery, delivery.envelope.capsule.issued_at)
        except Refused:
            return False
        return True

    async def _require_first(self, received: Verified[Delivery]) -> None:
        async with self.store.transaction() as transaction:
            row = await transaction.row("SELECT delivery_digest, state FROM bonds WHERE id = ?", received.message.about)
        if row and tuple(row) != (received.signed.digest, "held"):
            raise Refused(Reason.REPLAYED, "a delivery of this bond came before, and its lease stands")

    async def _pin(self, received: Verified[Delivery], state: str) -> None:
        async with self.store.transaction() as transaction:
            await _set_state(transaction, received, state)

    async def _keep(self, received: Verified[Delivery]) -> None:
        """Time has passed in the policy run, so the lease and the revocations are looked at once more."""
        capsule = received.message.envelope.capsule
        async with self.store.transaction() as transaction:
            require_within_lease(capsule.issued_at, capsule.expires_at, now=self.now())
            self._require_unrevoked(capsule.bond_id)
            await _set_state(transaction, received, "admitted")
            await transaction.run(
                "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?)",
                *(capsule.bond_id, capsule.policy_digest, capsule.expires_at, len(capsule.state)),
                received.signed.encode(),
            )
            transaction.record(capsule.bond_id, events.Admitted(len(capsule.state), capsule.expires_at))

    # Reading

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[Transaction]:
        await self._erase_expired()
        await self.await_current()
        async with self.store.transaction() as transaction:
            self.require_current()
            yield transaction

    async def _erase_expired(self) -> None:
        """Done before each answer too, so that a clock that is later set back revives nothing."""
        async with self.store.transaction() as transaction:
            if await transaction.row("SELECT 1 FROM deliveries WHERE expires_at <= ?", now := self.now()):
                await transaction.erase("DELETE FROM deliveries WHERE expires_at <= ?", now)

    async def _verified_capsule(self, transaction: Transaction, bond_id: str) -> Capsule:
        """The stored delivery goes through the checks of admission again, so an edited row is never served."""
        pinned, state, data = await transaction.row(
            "SELECT delivery_digest, state, CAST(delivery AS BLOB) FROM bonds"
            " LEFT JOIN deliveries ON bond_id = id WHERE id = ?",
            bond_id,
        )
        if state != "admitted":
            raise Refused(Reason.UNKNOWN_BOND, f"{self.name} has not admitted the bond {bond_id}")
        if data is None:
            raise Refused(Reason.EXPIRED, "the lease has ended; there is no renewal")
        signed = self.store.decode(data, Signed)
        try:
            admissible = self._admit(verify(signed, Delivery, self.trust()), self.now())
        except Refused as refusal:
            if refusal.reason is Reason.LEASE_TOO_LONG or refusal.reason is Reason.PURPOSE_MISMATCH:
                raise Refused(Reason.POLICY_MISMATCH, "the policy has changed since the bond was admitted") from None
            if refusal.reason in _OUTDATED:
                raise
            raise store_fault(self.name, f"the stored bond does not verify: {refusal}") from None
        if (admissible.capsule.bond_id, signed.digest) != (bond_id, pinned):
            raise store_fault(self.name, "the stored bond is not the one that was admitted")
        require_readable(admissible.capsule.state, admissible.policy)
        return admissible.capsule

    async def _require_untainted(self, transaction: Transaction, session: str) -> None:
        read = await transaction.column("SELECT DISTINCT bond_id FROM reads WHERE session = ?", session)
        if revoked := self.revocations.targets.intersection(read):
            raise Refused(
                Reason.SESSION_TAINTED,
                f"this model session has read the revoked bond {min(revoked)}; start a fresh model session",
            )

    def _require_unrevoked(self, bond_id: str) -> None:
        if bond_id in self.revocations.targets:
            raise Refused(Reason.REVOKED, "the bond is revoked; if a model has read it, start a fresh model session")


def require_speaks_for(gateway: Participant, session: ModelSession, receiver: str) -> None:
    if gateway.receiver != receiver:
        raise Refused(Reason.NOT_PERMITTED, f"{gateway.name} belongs to {gateway.receiver}, not {receiver}")
    gateway.require_speaks_for(session.agent)


async def _set_state(transaction: Transaction, received: Verified[Delivery], state: str) -> None:
    """Only a held bond changes its state, and only through the delivery that it is pinned to."""
    await transaction.run(
        "INSERT INTO bonds VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET state = ?3"
        " WHERE state = 'held' AND delivery_digest = ?2",
        *(received.message.about, received.signed.digest, state),
    )
