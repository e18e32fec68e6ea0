"""Work out a bond's status from its records, whether they are in the store or in an archive."""

from contextlib import suppress
from typing import NamedTuple

from bondgate.home import trust_versions
from bondgate.home.watched_file import WatchedFile
from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.status import BondStatus, SignedVersion, archived_status, status_of
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.candidate import Manifest, Origin, bond_id_of, is_pipeline_id
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Trust
from bondgate_workers.auditor.tables import bonds, records
from bondgate_workers.auditor.whole_trail import WholeTrail
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.schema import store_fault
from bondgate_workers.storage.transaction import Transaction


class Replayed(NamedTuple):
    status: BondStatus
    steps: list[Event]


class Statuses:
    def __init__(self, auditor: Worker, trail: WholeTrail) -> None:
        self._auditor, self._trail, home = auditor, trail, auditor.home
        self._published = WatchedFile(lambda: [home.published_file], lambda: trust_versions.published(home))

    async def of(self, bond_id: str, trust: Trust | None = None) -> BondStatus:
        """With `trust`, return the status once every receiver has that trust."""
        return (await self._replayed(bond_id, trust)).status

    async def listed(self, bond_id: str, trust: Trust | None = None) -> Replayed | None:
        """A missing archive is no refusal here. Return None only for a bond that has just been pruned."""
        try:
            return await self._replayed(bond_id, trust)
        except Refused as refusal:
            if refusal.reason is not Reason.ARCHIVED:
                raise
            async with self._auditor.store.transaction() as transaction:
                origin = await bonds.origin_of(transaction, bond_id)
            return Replayed(archived_status(origin, str(refusal)), []) if origin else None

    async def origin_of(self, transaction: Transaction, bond_id: str) -> Origin:
        if origin := await bonds.origin_of(transaction, bond_id):
            return origin
        for event in await self._trail.archived_steps(transaction, [bond_id]):
            if origin := introduced_by(event, self._auditor.home.listed().history):
                return origin
        raise store_fault(self._auditor.name, "its index of the archives is damaged")

    async def may_go_on(self, bond_id: str) -> bool:
        """Return whether a bond may still be pending or live, without reading an archive."""
        async with self._auditor.store.transaction() as transaction:
            deadlines = [await bonds.archived_deadline(transaction, bond_id)]
            steps = await records.steps(transaction, bond_id)
        deadlines += filter(None, (events.deadline_in(each.fact) for each in steps))
        return bond_id not in self._auditor.revocations.log.targets and self._auditor.now() <= deadlines[-1]

    def circumstances(self) -> object:
        """Return a value that changes with anything that a status depends on, besides its events and the time."""
        found: list[object] = [self._auditor.revocations.log.epoch]
        for look in (self._auditor.trust, self._auditor.policies, self._published.get):
            with suppress(BondgateError):
                found.append(look())
        return found

    async def _replayed(self, bond_id: str, trust: Trust | None) -> Replayed:
        async with self._auditor.store.transaction() as transaction:
            return await self.replay(transaction, bond_id, trust)

    async def replay(self, transaction: Transaction, bond_id: str, trust: Trust | None = None) -> Replayed:
        auditor, digest = self._auditor, None
        origin = await self.origin_of(transaction, bond_id)
        steps, upgraded_at = await self._trail.steps(transaction, bond_id), await records.upgraded_at(transaction)
        with suppress(BondgateError):  # A status is worth having even while a policy file is broken.
            digest = auditor.policy(origin.policy_id).digest
        status = status_of(
            origin,
            steps,
            trust or auditor.trust(),
            now=auditor.now(),
            epoch=auditor.revocations.log.epoch,
            policy_digest=digest,
            upgraded_at=upgraded_at,
            revoked=auditor.revocations.log.targets,
            signed=None if trust else self._signed_version(origin.policy_id),
        )
        return Replayed(status, steps)

    def _signed_version(self, policy_id: str) -> SignedVersion | None:
        """Return None unless a change waits for signatures."""
        with suppress(Refused):  # `health` reports a damaged file of versions.
            publication = (published := self._published.get()).publication
            if publication and publication.waiting and (current := publication.current):
                trust = current.trust.trust_at(self._auditor.clock()).without(self._auditor.revocations.log.keys)
                digest = next((each.digest for each in current.policies if each.policy_id == policy_id), None)
                return SignedVersion(published.followers, trust, digest)
        return None


def introduced_by(event: Event, history: Trust) -> Origin | None:
    """Return the bond's origin for a `Submitted`, `Queued` or `Imported` event. Its key may have ended since."""
    fact, bond_id = event.fact, event.bond_id
    if isinstance(fact, events.Imported) and bond_id and not is_pipeline_id(bond_id):
        return Origin(bond_id, fact.issuer, fact.policy_id, None)
    if not isinstance(fact, events.Submitted | events.Queued | events.Imported):
        return None
    if not isinstance(fact, events.Imported) and bond_id == bond_id_of(fact.manifest):
        manifest = verify(fact.manifest, Manifest, history)
        if isinstance(fact, events.Queued) or event.by == manifest.by:
            return Origin(bond_id, manifest.service, manifest.policy_id, fact.manifest)
    raise Refused(Reason.NOT_PERMITTED, "the event introduces a bond that is not its own")
