"""Queuing candidates, counting answers, and passing decided bonds on."""

from dataclasses import dataclass
from typing import Final

from bondgate_contracts import events, limits
from bondgate_contracts.candidate import Candidate, Manifest, verify_candidate
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.holdings import (
    CheckRecalled,
    FindText,
    GetHolders,
    GetSalts,
    GetSiblings,
    Holding,
    Purge,
    RecallItem,
)
from bondgate_contracts.policy import Policy, require_acceptable
from bondgate_contracts.queries import (
    Approve,
    GetCandidate,
    GetManifest,
    HeldCandidate,
    ListPending,
    PendingBond,
    Reject,
    ReviewProgress,
)
from bondgate_contracts.requests import Page
from bondgate_contracts.review import Rejection, Reviewed, Tally, require_answers, tally, verify_approval
from bondgate_contracts.revocation import Entry
from bondgate_contracts.signing import Signed, Verified, unverified, verify
from bondgate_contracts.trust import Participant, Role
from bondgate_workers.reviewer import holdings
from bondgate_workers.store import Transaction
from bondgate_workers.worker import Handlers, StreamWorker

# `outcome` is null while a bond is pending. `ends_at` is when it ended, or the latest that it can.
SCHEMA: Final = f"""
CREATE TABLE bonds (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, service TEXT NOT NULL, policy_id TEXT NOT NULL,
    item_count INTEGER NOT NULL, review_by INTEGER NOT NULL, ends_at INTEGER NOT NULL, outcome TEXT,
    manifest BLOB NOT NULL, erased INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX pending ON bonds (number) WHERE outcome IS NULL;
CREATE INDEX holding_text ON bonds (ends_at) WHERE NOT erased;
{holdings.SCHEMA}
CREATE TABLE approvals (bond_id TEXT NOT NULL, approval BLOB NOT NULL, PRIMARY KEY (bond_id, approval));
"""


@dataclass(frozen=True)
class Case:
    """A bond as the reviewer holds it."""

    number: int
    bond_id: str
    manifest: Signed
    outcome: str | None
    review_by: int
    approvals: list[Signed]

    @property
    def policy_id(self) -> str:
        return unverified(self.manifest, Manifest).policy_id

    def is_pending(self, now: int) -> bool:
        return self.outcome is None and now <= self.review_by

    def require_pending(self, now: int) -> None:
        if self.outcome is not None:
            raise Refused(Reason.ALREADY_DECIDED, f"the bond is no longer pending: it was {self.outcome}")
        if not self.is_pending(now):
            raise Refused(Reason.REVIEW_EXPIRED, "the review window has ended; the service can submit again")


class Reviewer(StreamWorker[Candidate]):
    consumes = Candidate
    schema = SCHEMA

    def handlers(self) -> Handlers:
        return {
            ListPending: self.list_pending,
            GetManifest: self.get_manifest,
            GetCandidate: self.get_candidate,
            Approve: self.approve,
            Reject: self.reject,
            FindText: self.find_text,
            GetHolders: self.get_holders,
            RecallItem: self.recall_item,
            CheckRecalled: self.check_recalled,
            GetSiblings: self.get_siblings,
            GetSalts: self.get_salts,
            Purge: self.purge,
        }

    async def handle(self, received: Verified[Candidate]) -> None:
        candidate, bond_id = received.message, received.message.about
        manifest = verify_candidate(candidate, self.trust())
        policy = self.policy(manifest.policy_id)
        require_acceptable(candidate.items, policy)
        review_by = self.now() + policy.review_rules.window_seconds
        async with self.store.transaction() as transaction:
            added = await transaction.row(
                "INSERT OR IGNORE INTO bonds (id, service, policy_id, item_count, review_by, ends_at, manifest)"
                " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING number",
                *(bond_id, manifest.by, policy.policy_id, len(manifest.items), review_by, review_by),
                candidate.manifest.encode(),
            )
            if not added:
                return
            await holdings.add(transaction, added[0], candidate, received.signed.payload)
            item_ids = [item.id for item in candidate.items]
            transaction.record(bond_id, events.Queued(candidate.manifest, item_ids, review_by))
            if bond_id in self.revocations.targets:
                await self._end(transaction, bond_id, "revoked", self.now())

    async def approve(self, query: Approve, _asker: Participant) -> ReviewProgress:
        async with self.store.transaction() as transaction:
            case, now = await self._case(transaction, query.bond_id), self.now()
            case.require_pending(now)
            policy = self.policy(case.policy_id)
            approval = verify_approval(query.approval, case.manifest, policy, self.trust())
            if approval.by in self._tally(case, policy).operators:
                raise Refused(Reason.ALREADY_DECIDED, f"{approval.by} has already answered for this bond")
            counted = self._tally(case, policy, query.approval)
            counted.require_timely(now)
            await transaction.run("INSERT INTO approvals VALUES (?, ?)", case.bond_id, query.approval.encode())
            transaction.record(case.bond_id, events.Approved(approval.by, len(approval.approved), query.approval))
            if counted.is_decided:
                await self._pass_on(transaction, case, counted, policy)
        await self.published()
        return ReviewProgress(case.bond_id, not counted.is_decided, counted.operators, counted.rules.quorum)

    async def reject(self, query: Reject, _asker: Participant) -> None:
        rejection = verify(query.rejection, Rejection, self.trust())
        async with self.store.transaction() as transaction:
            case = await self._case(transaction, query.bond_id)
            case.require_pending(self.now())
            require_answers(rejection, case.manifest, self.policy(case.policy_id))
            await self._end(transaction, case.bond_id, "rejected", self.now())
            transaction.record(case.bond_id, events.Rejected(rejection.by, rejection.reason, query.rejection))
        await self.published()

    async def list_pending(self, query: ListPending, asker: Participant) -> Page[PendingBond]:
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            rows = await transaction.rows(
                "SELECT number, id, service, policy_id, item_count, review_by FROM bonds WHERE outcome IS NULL"
                " AND number > ? AND review_by >= ? AND (? OR service = ?) ORDER BY number LIMIT ?",
                *(query.after, self.now(), asker.role is Role.OPERATOR, asker.name, limits.PAGE_SIZE),
            )
        return Page.of([PendingBond("bond", *row[1:]) for row in rows], [row[0] for row in rows], query.after)

    async def get_manifest(self, query: GetManifest, asker: Participant) -> Signed:
        bond_id = await self.bond_for(asker, query.bond)
        async with self.store.transaction() as transaction:
            return (await self._case(transaction, bond_id)).manifest

    async def get_candidate(self, query: GetCandidate, asker: Participant) -> HeldCandidate:
        bond_id = await self.bond_for(asker, query.bond)
        async with self.store.transaction() as transaction:
            case = await self._case(transaction, bond_id)
            candidate = await holdings.candidate_of(transaction, case.number)
            recalled = await holdings.recalled_in(transaction, case.number)
        counted = self._tally(case, self.policy(case.policy_id))
        progress = ReviewProgress(bond_id, case.is_pending(self.now()), counted.operators, counted.rules.quorum)
        return HeldCandidate(candidate, progress, recalled)

    async def find_text(self, query: FindText, _operator: Participant) -> list[Holding]:
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            return await holdings.find(transaction, query.text)

    async def get_holders(self, query: GetHolders, _operator: Participant) -> list[str]:
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            return list(await holdings.holders(transaction, await holdings.fingerprint_of(transaction, query.item)))

    async def recall_item(self, query: RecallItem, operator: Participant) -> list[str]:
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            bonds = await holdings.recall(
                transaction, await holdings.fingerprint_of(transaction, query.item), operator.name
            )
        await self.published()
        return bonds

    async def check_recalled(self, query: CheckRecalled, _asker: Participant) -> list[int]:
        async with self.store.transaction() as transaction:
            return await holdings.recalled_among(transaction, query.fingerprints)

    async def get_siblings(self, query: GetSiblings, asker: Participant) -> list[str]:
        bond_id, service = await self.bond_for(asker, query.bond_id), asker.name if asker.role is Role.SERVICE else None
        async with self.store.transaction() as transaction:
            case = await self._case(transaction, bond_id)
            return await holdings.siblings(transaction, case.number, service, now=self.now())

    async def get_salts(self, query: GetSalts, _operator: Participant) -> list[str]:
        async with self.store.transaction() as transaction:
            return await holdings.salts(transaction, (await self._case(transaction, query.bond_id)).number)

    async def purge(self, query: Purge, asker: Participant) -> None:
        """The reply waits until the text has left the outbox and the write-ahead log too."""
        await self.intake.catch_up()
        async with self.store.transaction() as transaction:
            for bond_id in query.bonds:
                for number in await transaction.column(
                    "SELECT number FROM bonds WHERE id = ? AND NOT erased AND (? OR service = ?)",
                    *(bond_id, asker.role is Role.OPERATOR, asker.name),
                ):
                    await self._end(transaction, bond_id, "revoked", self.now())
                    await holdings.erase(transaction, number)
                    transaction.record(bond_id, events.Purged(asker.name))
        await self.published()
        await self.store.tidy()

    async def keep_revocations(self, transaction: Transaction, entries: list[Entry]) -> None:
        await super().keep_revocations(transaction, entries)
        for entry in entries:
            await self._end(transaction, entry.target, "revoked", self.now())

    async def tick(self) -> None:
        """Erase the text of bonds that ended more than `retention_days` ago."""
        ended_by = self.now() - self.home.settings.retention_days * 86_400
        async with self.store.transaction() as transaction:
            for number in await transaction.column(
                "SELECT number FROM bonds WHERE NOT erased AND ends_at < ?", ended_by
            ):
                await holdings.erase(transaction, number)
        await super().tick()

    async def require_ready(self) -> None:
        await super().require_ready()
        self.policies()

    def _tally(self, case: Case, policy: Policy, *more: Signed) -> Tally:
        return tally([*case.approvals, *more], case.manifest, policy, self.trust())

    async def _pass_on(self, transaction: Transaction, case: Case, counted: Tally, policy: Policy) -> None:
        candidate = await holdings.candidate_of(transaction, case.number)
        recalled = await holdings.recalled_in(transaction, case.number)
        ends_at = counted.sign_by + policy.lease_seconds
        await transaction.run("UPDATE bonds SET outcome = 'decided', ends_at = ? WHERE id = ?", ends_at, case.bond_id)
        transaction.record(case.bond_id, events.Decided(counted.sign_by))
        transaction.send(Reviewed(self.name, case.manifest, candidate.disclosures, counted.signed, recalled))

    async def _end(self, transaction: Transaction, bond_id: str, outcome: str, now: int) -> None:
        await transaction.run(
            "UPDATE bonds SET outcome = IFNULL(outcome, ?), ends_at = MIN(ends_at, ?) WHERE id = ?",
            outcome,
            now,
            bond_id,
        )

    async def _case(self, transaction: Transaction, bond_id: str) -> Case:
        await transaction.bond_starting(bond_id)
        number, manifest, outcome, review_by = await transaction.row(
            "SELECT number, manifest, outcome, review_by FROM bonds WHERE id = ?", bond_id
        )
        approvals = await transaction.column("SELECT approval FROM approvals WHERE bond_id = ?", bond_id)
        signed = [self.store.decode(each, Signed) for each in approvals]
        return Case(number, bond_id, self.store.decode(manifest, Signed), outcome, review_by, signed)
