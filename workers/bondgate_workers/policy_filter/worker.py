"""Count the approvals, run the policy on each item, and pass the kept items to the signer."""

from bondgate_contracts.audit.events import Decision, Denied, Receipt
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import verify_whole
from bondgate_contracts.bonds.delivery import Clearance
from bondgate_contracts.bonds.items import Verdict
from bondgate_contracts.bonds.queries import Preview
from bondgate_contracts.bonds.quorum import Reviewed, digests_for, ever_declined, tally
from bondgate_contracts.identity.signatures import Verified
from bondgate_contracts.identity.trust import Participant
from bondgate_policies.item_verdicts import check_title, evaluate_items, preview_items, require_detectors
from bondgate_workers.runtime.policy_worker import PolicyWorker
from bondgate_workers.runtime.worker import Handlers


class PolicyFilter(PolicyWorker[Reviewed]):
    consumes = Reviewed

    def handlers(self) -> Handlers:
        return {Preview: self.preview}

    async def handle(self, received: Verified[Reviewed]) -> None:
        reviewed, trust = received.message, self.trust()
        manifest, grounds = Verified(verify_whole(reviewed, trust), reviewed.manifest), reviewed.grounds
        policy = self.policy(manifest.message.policy_id)
        digests = digests_for(grounds, reviewed.disclosures)
        counted = tally(manifest, grounds, digests, policy, trust, self.revocations.log.targets)
        if counted.undecided:
            raise Refused(Reason.INVALID_REVIEW, f"no quorum has approved it under today's {policy.policy_id}")
        counted.require_timely(self.now())
        if reviewed.title:
            check_title(reviewed.title.text, policy)
        require_detectors(policy)
        approved = counted.approved - ever_declined(grounds, counted.size)
        # A faulty rule file refuses the bond. It cannot wait for a fix, which changes the digest that was approved.
        verdicts = await evaluate_items(
            self.opa, policy, reviewed.items, approved, set(reviewed.recalled), pause=self.scheduler.give_way
        )
        kept = [each for each, verdict in zip(reviewed.disclosures, verdicts, strict=True) if not verdict.reasons]
        async with self.store.transaction() as transaction:
            decisions = [Decision(verdict.id, verdict.reasons) for verdict in verdicts]
            transaction.record(reviewed.about, Receipt(policy.digest, decisions))
            if kept:
                grounds = counted.grounds.for_items(kept)
                transaction.send(
                    Clearance(self.name, reviewed.manifest, kept, grounds, policy.digest, title=reviewed.title)
                )
            else:
                transaction.record(reviewed.about, Denied(Reason.NOTHING_KEPT, "every item was dropped"))

    async def preview(self, query: Preview, _asker: Participant) -> list[Verdict]:
        policy = self.policy(query.policy_id)
        return await preview_items(self.opa, policy, query.items, pause=self.scheduler.give_way)
