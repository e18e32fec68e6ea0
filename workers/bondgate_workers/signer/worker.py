"""Check the approvals again, sign the capsule, and send it to the receivers."""

from bondgate_contracts.audit.events import Sealed
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Manifest
from bondgate_contracts.bonds.delivery import Clearance, release
from bondgate_contracts.identity.signatures import Verified, verify
from bondgate_contracts.identity.trust import Participant
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.sealing import RewrapKey, WrappedKey, sealing_keys
from bondgate_workers.runtime.stream_worker import StreamWorker
from bondgate_workers.runtime.worker import Handlers


class Signer(StreamWorker[Clearance]):
    consumes = Clearance

    async def handle(self, received: Verified[Clearance]) -> None:
        clearance, trust = received.message, self.trust()
        policy = self.policy(verify(clearance.manifest, Manifest, trust).policy_id)
        delivery = release(
            clearance, policy, trust, self.identity(), now=self.now(), revoked=self.revocations.log.targets
        )
        async with self.store.transaction() as transaction:
            transaction.record(clearance.about, Sealed(policy.audience, delivery.envelope.capsule.expires_at))
            transaction.send(delivery)

    def handlers(self) -> Handlers:
        return {RewrapKey: self.rewrap_key}

    async def rewrap_key(self, query: RewrapKey, asker: Participant) -> list[WrappedKey]:
        key = self.bus.sealer.content_key(tuple(query.keys))
        if not key.is_for(subjects.delivery(str(asker.audience))):
            raise Refused(Reason.NOT_PERMITTED, f"that is not the key of a delivery for {asker.name}")
        return list(key.wrap(sealing_keys([asker.name], self.trust())))

    async def require_ready(self) -> None:
        await super().require_ready()
        self.policies()
