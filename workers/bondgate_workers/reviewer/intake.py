"""Store a new bond and put it up for review, whether a service or an operator wrote it, and end bonds."""

from collections.abc import Callable

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.candidate import Candidate, Manifest
from bondgate_contracts.identity.signatures import Signed, Verified
from bondgate_workers.reviewer import succession
from bondgate_workers.reviewer.phrases import bar_new_items
from bondgate_workers.reviewer.release import Releases, record_queued
from bondgate_workers.reviewer.tables import bonds, editions, items, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage import pruned
from bondgate_workers.storage.transaction import Transaction


class Intake:
    def __init__(self, worker: Worker, releases: Releases, on_document_change: Callable[[], None]) -> None:
        self._worker, self._releases, self._on_document_change = worker, releases, on_document_change

    async def add(
        self, transaction: Transaction, candidate: Candidate, manifest: Verified[Manifest]
    ) -> StoredBond | None:
        """Return None if the bond is already stored. Call `after_commit` with the result."""
        worker, bond_id = self._worker, candidate.about
        policy, now, log = worker.policy(manifest.message.policy_id), worker.now(), worker.revocations.log
        bond = await bonds.add(transaction, bond_id, manifest, now + policy.review_rules.window_seconds)
        if bond is None:
            await self._take_newer_signature(transaction, bond_id, manifest.signed)
            return None
        await items.add(transaction, bond.number, candidate)
        await bar_new_items(transaction, bond.number, candidate.texts)
        is_late = bool(bond.edition) and not await succession.file_edition(transaction, bond, candidate, now=now)
        if ended := "revoked" if bond_id in log.targets else "retired" if bond_id in log.retired else None:
            record_queued(transaction, bond, candidate, needs_review=False)
            await self._end_on_arrival(transaction, bond, ended)
        elif is_late:
            record_queued(transaction, bond, candidate, needs_review=False)
            await succession.supersede(transaction, bond_id, now=now)
        else:
            await self._releases.queue(transaction, bond, candidate, policy)
        return bond

    async def after_commit(self, bond: StoredBond | None) -> None:
        if bond is None:
            return
        if bond.edition:
            self._on_document_change()
        await self._releases.send_held(bond.bond_id)

    async def turn_down(self, transaction: Transaction, bond: StoredBond, how: str) -> None:
        """End a bond that an operator has rejected or amended, and the standing approvals that were given for it."""
        await self.end(transaction, [bond.bond_id], how)
        await standing.end(transaction, [bond.bond_id])

    async def end(self, transaction: Transaction, bond_ids: list[str], how: str) -> None:
        """An edition ends with any of its bonds, and then no renewal of it is left waiting."""
        now = self._worker.now()
        await bonds.end(transaction, bond_ids, how, now=now)
        if await editions.end(transaction, bond_ids, how):
            self._on_document_change()
            for renewal in await editions.pending_of_ended(transaction):
                await bonds.end(transaction, [renewal], how, now=now)
                transaction.record(renewal, events.Denied(Reason.RETIRED, f"its edition was {how}"))

    async def _take_newer_signature(self, transaction: Transaction, bond_id: str, manifest: Signed) -> None:
        """A pending bond that is sent again after a rotation no longer needs its service's old key."""
        if await pruned.contains(transaction, bond_id):
            return
        worker, bond = self._worker, await bonds.get(transaction, bond_id)
        old, ends = bond.manifest.signed.key_id, worker.home.listed().ended_keys
        is_rotated = ends.get(old) and old not in worker.revocations.log.keys
        if is_rotated and manifest.key_id not in ends and bond.is_pending(worker.now()):
            await bonds.set_manifest(transaction, bond, manifest)

    async def _end_on_arrival(self, transaction: Transaction, bond: StoredBond, how: str) -> None:
        await self.end(transaction, [bond.bond_id], how)
        if asker := await bonds.purged_by(transaction, bond.bond_id):
            await items.erase(transaction, bond.number)
            transaction.record(bond.bond_id, events.Purged(asker))
