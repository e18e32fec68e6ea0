"""Admit a delivery: verify it, check revocations and replays, run the policy again, and store it (G1, G3, G4)."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Final

from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import canonical, decode
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.candidate import is_pipeline_id
from bondgate_contracts.bonds.capsule import Capsule, Envelope
from bondgate_contracts.bonds.delivery import (
    Admissible,
    Delivery,
    Placement,
    admit,
    admit_bare,
    require_all_kept,
    require_still_standing,
)
from bondgate_contracts.bonds.lease import require_within_lease
from bondgate_contracts.bonds.read_rules import bond_retired, bond_superseded, require_unrevoked
from bondgate_contracts.bonds.revocation import KEY_PREFIX
from bondgate_contracts.identity.signatures import Signed, Verified, verify
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire import epochs
from bondgate_policies.item_verdicts import check_title, recheck_items
from bondgate_workers.receiver.tables import bonds, documents
from bondgate_workers.receiver.tables.bonds import BondState
from bondgate_workers.runtime.policy_worker import PolicyWorker
from bondgate_workers.storage.transaction import Transaction

# A bare envelope is stored in the shape of a signed message. Its only signature is the issuer's, inside it.
_BARE: Final = "parabiont-context/v0.1"
_RENEWED: Final = "a renewal has taken its place"


class Admission:
    def __init__(self, worker: PolicyWorker[Delivery]) -> None:
        self._worker = worker
        self.policies_used: set[str] = set()
        """The digests of the policies under which bonds have been admitted, until those bonds are erased."""

    async def accept(self, received: Verified[Delivery]) -> None:
        capsule = received.message.envelope.capsule
        if 0 < capsule.issued_at - self._worker.now() <= limits.CLOCK_SKEW_SECONDS:
            raise Unavailable(self._worker.name, "the lease has not started by this clock")
        await self._admit(received.signed, capsule, partial(self._verify, received.message))

    async def accept_bare(self, envelope: Envelope) -> None:
        if is_pipeline_id(envelope.capsule.bond_id):
            raise Refused(Reason.INVALID_ENVELOPE, "version 8 UUIDs are kept for the pipeline's own bonds")
        await self._worker.revocations.await_current()
        await self._admit(
            Signed(_BARE, canonical(envelope), []), envelope.capsule, partial(self._verify_bare, envelope)
        )

    def verify_stored(self, signed: Signed) -> Admissible:
        """Repeat the signature, lease and evidence checks on a delivery from the store."""
        worker = self._worker
        if signed.payload_type == _BARE:
            return self._verify_bare(decode(signed.payload, Envelope, Reason.STORE_INVALID), worker.now())
        return self._verify(verify(signed, Delivery, worker.trust()), worker.now())

    def _verify(self, delivery: Delivery, now: int) -> Admissible:
        worker = self._worker
        return admit(delivery, str(worker.me.audience), worker.policies().values(), worker.trust(), now=now)

    def _verify_bare(self, envelope: Envelope, now: int) -> Admissible:
        worker = self._worker
        keys = worker.trust().keys.values()
        issuers = [key for owner, key in keys if owner.role is Role.ISSUER and owner.receiver == worker.name]
        return admit_bare(envelope, issuers, str(worker.me.audience), worker.policies().values(), now=now)

    async def _admit(self, signed: Signed, capsule: Capsule, verify_at: Callable[[int], Admissible]) -> None:
        worker = self._worker
        try:
            admissible = verify_at(worker.now())
        except Refused as refusal:
            if refusal.reason in (Reason.EXPIRED, Reason.NOT_YET_VALID):
                await self._note_untimely(signed, capsule, verify_at, is_late=refusal.reason is Reason.EXPIRED)
            raise
        items, bare = admissible.items, signed.payload_type == _BARE
        require_unrevoked(worker.revocations.log.targets, [capsule.bond_id])
        async with worker.store.transaction() as transaction:
            if await bonds.pinned(transaction, capsule.bond_id) not in (None, (signed.digest, BondState.HELD)):
                raise _replayed()
        try:
            worker.revocations.require_current()
            local_rules = await worker.load_rules(admissible.policy)
            verdicts = await recheck_items(
                worker.opa, admissible.policy, items, local_rules, bare=bare, pause=worker.scheduler.give_way
            )
            require_all_kept(capsule, items, verdicts)
            if admissible.title:
                check_title(admissible.title, admissible.policy)
            await self._store(signed, admissible)
            self.policies_used.add(admissible.policy.digest)
        except BondgateError as error:
            await self._pin(signed, capsule, BondState.REFUSED if isinstance(error, Refused) else BondState.HELD)
            raise

    async def _note_untimely(
        self, signed: Signed, capsule: Capsule, verify_at: Callable[[int], Admissible], *, is_late: bool
    ) -> None:
        """Record a valid but late delivery, so that the bond cannot be signed again with a new lease.

        While the revocation status is stale, this host's clock may be what is wrong, so the delivery waits.
        """
        revocations = self._worker.revocations
        is_clock_confirmed = revocations.is_current
        if is_late:
            with suppress(Refused):
                verify_at(capsule.issued_at)
                await self._pin(signed, capsule, BondState.REFUSED if is_clock_confirmed else BondState.HELD)
        if not is_clock_confirmed:
            raise revocations.stale_error()

    async def _pin(self, signed: Signed, capsule: Capsule, state: BondState) -> None:
        async with self._worker.store.transaction() as transaction:
            await bonds.pin(transaction, capsule, signed.digest, state)

    async def _store(self, signed: Signed, admissible: Admissible) -> None:
        """The policy run took time, so check the lease and the revocations once more before storing."""
        worker, capsule, keys = self._worker, admissible.capsule, sorted({signed.key_id, *admissible.keys} - {""})
        async with worker.store.transaction() as transaction:
            log = worker.revocations.log
            require_within_lease(capsule.issued_at, capsule.expires_at, now=worker.now())
            own_ids = [capsule.bond_id, *([admissible.document.edition_id] if admissible.document else [])]
            require_unrevoked(log.targets, [*own_ids, *(KEY_PREFIX + key for key in keys)])
            if not log.retired.isdisjoint(own_ids):
                raise bond_retired()
            if (policy_version := worker.policy_versions().get(capsule.policy_digest)) is None:
                raise Refused(Reason.POLICY_MISMATCH, "the policy changed while the bond was being admitted")
            epochs.require_approved_within(worker.revocations.epoch, admissible.approved_at)
            require_still_standing(admissible, log.targets, now=worker.now())
            if not await bonds.pin(transaction, capsule, signed.digest, BondState.ADMITTED, " ".join(keys)):
                raise _replayed()
            if signed.payload_type == _BARE:
                issuer, item_ids = worker.trust().keys[keys[0]][0].name, [item.id for item in capsule.state]
                transaction.record(capsule.bond_id, events.Imported(issuer, admissible.policy.policy_id, item_ids))
            number = await bonds.store_delivery(transaction, admissible, signed.encode(), keys, policy_version)
            if admissible.document:
                await _replace_older(transaction, capsule.bond_id, number, admissible.document)


async def _replace_older(transaction: Transaction, bond_id: str, number: int, placed: Placement) -> None:
    """One commit ends the older bond and starts the new one, so a reader finds exactly one. A late one is refused."""
    if older := await documents.newest(transaction, placed.key):
        why = _RENEWED if older.edition_id == placed.edition_id else str(bond_superseded())
        if not placed.replaces(older.edition_id, older.edition_number, older.renewal_number):
            raise Refused(Reason.RETIRED, why)
        await bonds.supersede(transaction, older.bond_id, why)
    await documents.advance(transaction, bond_id, number, placed)


def _replayed() -> Refused:
    return Refused(Reason.REPLAYED, "a delivery of this bond came before, and its lease stands")
