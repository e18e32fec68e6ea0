"""Send decided bonds to the policy filter.

A bond that rests on earlier bonds is held until the revocation worker has acknowledged its edges. It could otherwise be
read, and built upon, while a recall of those bonds cannot reach it (G10).
"""

import asyncio
from typing import Final

from msgspec.structs import replace

from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.lineage import RegisterOrigins
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.quorum import Grounds, Reviewed, Tally
from bondgate_contracts.identity.trust import Role
from bondgate_workers.reviewer import succession
from bondgate_workers.reviewer.tables import bonds, editions, held, items, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.votes import count_votes
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

_REGISTER_SECONDS: Final = 3


class Releases:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def queue(self, transaction: Transaction, bond: StoredBond, candidate: Candidate, policy: Policy) -> Tally:
        """Put a new bond up for review, unless standing approvals decide it. Call `send_held` after the commit."""
        worker = self._worker
        counted = await count_votes(worker, transaction, bond, policy)
        record_queued(transaction, bond, candidate, needs_review=bool(counted.undecided))
        if counted.undecided:
            most = worker.home.settings.pending_bonds_max
            await bonds.require_below_pending_limit(transaction, bond.manifest.message.service, most, now=worker.now())
        else:
            await self.decide(transaction, bond, counted, policy)
        return counted

    async def decide(self, transaction: Transaction, bond: StoredBond, counted: Tally, policy: Policy) -> None:
        """Record that review is complete. Call `send_held` after the commit."""
        grounds, now, renewal = counted.grounds, self._worker.now(), bond.manifest.message.renews
        await bonds.decide(transaction, bond, ends_at=counted.sign_by + policy.lease_seconds)
        origins, revoked_parent = {each.origin for each in grounds.precedents}, None
        if bond.edition:
            parent = await succession.advance(transaction, bond, grounds, now=now)
            if parent and parent.ended == "revoked" and not renewal:
                revoked_parent = parent
            elif parent:
                origins.add(parent.bond_id)
            version = self._worker.policy_versions().get(policy.digest, 0)
            signed = [
                bond.manifest.signed,
                *(each.manifest for each in grounds.precedents),
                *(vote.approval.signed for vote in counted.votes),
            ]
            terms = editions.Terms(policy.digest, version, sorted({each.key_id for each in signed}))
            # A bond whose approvals are too old to be signed gets no lease, so its renewal is due at once.
            await editions.note_release(transaction, bond, terms, now=now if now <= counted.sign_by else 0)
        else:  # A document's approvals end with its edition, and need no such record.
            await standing.record_reliance(transaction, bond.bond_id, grounds.precedents)
        if renewal:
            await items.unmark_declined(transaction, bond.text_number, counted.approved)
        else:
            await items.mark_declined(transaction, bond.number, counted.declined)
        transaction.record(bond.bond_id, events.Decided(counted.sign_by, sorted(origins)))
        if origins or revoked_parent:
            edges = RegisterOrigins(bond.bond_id, sorted(origins), renewal.of if renewal else None)
            if revoked_parent:
                edges = replace(edges, follows_revoked=revoked_parent.bond_id, repeats_answers=revoked_parent.recalled)
            await held.add(transaction, held.HeldBond(edges, grounds))
        else:
            await self._send(transaction, bond, grounds)

    async def decide_completed(self, transaction: Transaction, answered: StoredBond, policy: Policy) -> list[str]:
        """An approval of a document's approved edition also counts for its renewal and edits that wait.

        Decide those that lacked nothing else. Call `send_held` for each returned id after the commit.
        """
        decided = list[str]()
        if not answered.edition or not (edition := await editions.get(transaction, answered.text_number)).is_current:
            return decided
        for bond_id in await editions.pending_against(transaction, edition):
            if (bond := await bonds.get(transaction, bond_id)).is_pending(self._worker.now()):
                counted = await count_votes(self._worker, transaction, bond, policy)
                if not counted.undecided:
                    await self.decide(transaction, bond, counted, policy)
                    decided.append(bond_id)
        return decided

    async def send_held(self, bond_id: str | None = None) -> None:
        """Send one held bond, or the oldest few. While the revocation worker is away they stay held."""
        async with self._worker.store.transaction() as transaction:
            waiting = await held.oldest(transaction, bond_id)
        await asyncio.gather(*map(self._register_and_send, waiting))

    async def _register_and_send(self, waiting: held.HeldBond) -> None:
        worker, refusal = self._worker, None
        try:
            await worker.bus.ask(Role.REVOCATION, waiting.edges, _REGISTER_SECONDS)
        except Unavailable as error:
            if error.reason is not Reason.UPGRADE_REQUIRED:  # Release 0.1.0 keeps no edges.
                await self._note_wait(waiting.bond_id, error)
                return
        except Refused as error:
            if error.reason is not Reason.INVALID_INPUT:  # Anything but a cycle can be put right, such as a clock.
                await self._note_wait(waiting.bond_id, error)
                return
            refusal = error
        async with worker.store.transaction() as transaction:
            if not await held.remove(transaction, waiting.bond_id):
                return
            try:
                if refusal is None:
                    await self._send(transaction, await bonds.get(transaction, waiting.bond_id), waiting.grounds)
            except Refused as error:  # A purge has erased its text meanwhile.
                refusal = error
            if refusal:
                transaction.record(waiting.bond_id, events.Denied(refusal.reason, str(refusal)))

    async def _note_wait(self, bond_id: str, cause: BondgateError) -> None:
        async with self._worker.store.transaction() as transaction:
            if await held.mark_reported(transaction, bond_id):
                transaction.record(bond_id, events.Waiting(Role.REVOCATION, str(cause)))

    async def _send(self, transaction: Transaction, bond: StoredBond, grounds: Grounds) -> None:
        candidate, recalled = await items.candidate_of(transaction, bond), await recalled_items(transaction, bond)
        transaction.send(
            Reviewed(
                self._worker.name, candidate.manifest, candidate.disclosures, grounds, recalled, title=candidate.title
            )
        )


def record_queued(transaction: Transaction, bond: StoredBond, candidate: Candidate, *, needs_review: bool) -> None:
    item_ids = [item.id for item in candidate.items]
    transaction.record(bond.bond_id, events.Queued(bond.manifest.signed, item_ids, bond.review_by, needs_review))


async def recalled_items(transaction: Transaction, bond: StoredBond) -> list[int]:
    size = len(bond.manifest.message.items)
    return [position for position in await items.recalled_in(transaction, bond.text_number) if position < size]
