"""Check that a stored bond may still be served, and verify its delivery again."""

from typing import Final, NamedTuple

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.delivery import Admissible
from bondgate_contracts.bonds.lease import require_within_lease
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.read_rules import (
    FRESH_SESSION,
    POLICY_CHANGED,
    bond_retired,
    bond_superseded,
    lease_ended,
    require_unrevoked,
)
from bondgate_contracts.bonds.revocation import KEY_PREFIX
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import KEY_ENDED, Trust
from bondgate_workers.receiver.admission import Admission
from bondgate_workers.receiver.tables import bonds
from bondgate_workers.receiver.tables.bonds import BondState
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction

# A stored delivery can go out of date for these reasons. Any other refusal means that its row was edited.
_OUTDATED: Final = (Reason.EXPIRED, Reason.NOT_YET_VALID, Reason.POLICY_MISMATCH, Reason.BAD_EVIDENCE)
_OTHER_POLICY: Final = (Reason.LEASE_TOO_LONG, Reason.PURPOSE_MISMATCH)


class _Verified(NamedTuple):
    admissible: Admissible
    trust: Trust
    policies: dict[str, Policy]


class StoredBonds:
    def __init__(self, worker: Worker, admission: Admission) -> None:
        self._worker, self._admission = worker, admission
        self._verified: dict[str, _Verified] = {}
        self._version: tuple[int, int] | None = None

    def require_unrevoked(self, bond_id: str, stored: bonds.StoredBond) -> None:
        require_unrevoked(self._worker.revocations.log.targets, [bond_id, stored.edition or bond_id])
        if stored.state == BondState.REVOKED:
            raise Refused(Reason.REVOKED, f"a key or a bond that it rests on is revoked; {FRESH_SESSION}")

    async def verified(self, transaction: Transaction, bond_id: str) -> Admissible:
        """Verify a bond that may still be served, from its stored delivery."""
        stored = await self._require_live(transaction, bond_id)
        signed = await bonds.delivery_of(transaction, bond_id)
        admissible = self._verify_again(signed)
        if (admissible.capsule.bond_id, signed.digest) != (bond_id, stored.delivery_digest):
            raise store_fault(self._worker.name, "the stored bond is not the one that was admitted")
        return admissible

    async def remembered(self, transaction: Transaction, bond_id: str) -> Admissible:
        """Like `verified`, for searches and lists, which touch many bonds.

        Signatures are verified again only once the trust or a policy has changed. All else is checked each time.
        """
        worker, known = self._worker, self._verified.get(bond_id)
        trust, policies = worker.trust(), worker.policies()
        if known is None or known.trust is not trust or known.policies is not policies:
            self._verified[bond_id] = _Verified(
                admissible := await self.verified(transaction, bond_id), trust, policies
            )
            return admissible
        await self._require_live(transaction, bond_id)
        require_within_lease(known.admissible.capsule.issued_at, known.admissible.capsule.expires_at, now=worker.now())
        return known.admissible

    async def forget_ended(self, transaction: Transaction) -> None:
        if self._verified and self._version != (version := await bonds.live_version(transaction)):
            live = await bonds.live_numbers(transaction)
            self._verified = {bond_id: each for bond_id, each in self._verified.items() if bond_id in live}
            self._version = version

    async def _require_live(self, transaction: Transaction, bond_id: str) -> bonds.StoredBond:
        worker, stored = self._worker, await bonds.get(transaction, bond_id)
        log = worker.revocations.log
        self.require_unrevoked(bond_id, stored)
        if bond_id in log.retired or stored.edition in log.retired:
            raise bond_retired()
        if stored.state == BondState.SUPERSEDED:
            raise bond_superseded()
        if stored.state == BondState.OUTDATED:
            raise Refused(Reason.POLICY_MISMATCH, POLICY_CHANGED)
        if stored.state != BondState.ADMITTED:
            raise Refused(Reason.UNKNOWN_BOND, f"{worker.name} has not admitted the bond {bond_id}")
        if not stored.is_live:
            raise lease_ended()
        require_unrevoked(log.targets, (KEY_PREFIX + key for key in stored.keys))
        if not worker.trust().has_keys(stored.keys):
            raise Refused(Reason.EXPIRED, KEY_ENDED)
        return stored

    def _verify_again(self, signed: Signed) -> Admissible:
        try:
            return self._admission.verify_stored(signed)
        except Refused as refusal:
            if refusal.reason in _OTHER_POLICY:
                raise Refused(Reason.POLICY_MISMATCH, POLICY_CHANGED) from None
            if refusal.reason in _OUTDATED:
                raise
            raise store_fault(self._worker.name, f"the stored bond does not verify: {refusal}") from None
