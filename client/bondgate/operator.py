"""What an operator does: look at a candidate, and sign an answer to exactly what was shown."""

import time
from collections.abc import Iterable
from typing import Literal

from bondgate.client import bond_prefix
from bondgate.home import did_you_mean
from bondgate.tracking import TrackingCalls, with_recalls
from bondgate_contracts.candidate import Manifest, verify_candidate
from bondgate_contracts.encoding import Record, digest, validated
from bondgate_contracts.errors import BondgateError, Reason, Refused
from bondgate_contracts.items import Finding, Item, Verdict
from bondgate_contracts.queries import (
    Approve,
    GetCandidate,
    HeldCandidate,
    ListPending,
    PendingBond,
    Reject,
    ReviewProgress,
)
from bondgate_contracts.review import Approval, Rejection
from bondgate_contracts.revocation import Revocation
from bondgate_contracts.trust import Role


class ReviewItem(Record, frozen=True):
    id: str
    kind: str
    topic: str
    labels: list[str]
    text: str
    digest: str
    reasons: list[str]
    findings: list[Finding]

    @classmethod
    def of(cls, item: Item, verdict: Verdict) -> "ReviewItem":
        return cls(
            item.id, item.kind, item.topic, item.labels, item.text, digest(item), verdict.reasons, verdict.findings
        )


class Review(Record, frozen=True):
    """A candidate as an operator sees it. With a `preview_error`, empty `reasons` mean unknown."""

    bond_id: str
    service: str
    policy_id: str
    note: str
    pending: bool
    approved_by: list[str]
    quorum: int
    items: list[ReviewItem]
    preview_error: str | None


class OperatorCalls(TrackingCalls):
    async def pending_bonds(self) -> list[PendingBond]:
        return [row async for row in self._rows(Role.REVIEWER, ListPending)]

    async def show(self, bond: str) -> Review:
        held, manifest = await self._fetch(bond)
        items, progress, preview_error = held.candidate.items, held.progress, None
        try:
            verdicts = await self.preview(items, policy_id=manifest.policy_id)
        except BondgateError as error:
            verdicts, preview_error = [Verdict(item.id, [], []) for item in items], str(error)
        verdicts = with_recalls(verdicts, held.recalled)
        return Review(
            bond_id=held.candidate.about,
            service=manifest.by,
            policy_id=manifest.policy_id,
            note=held.candidate.note,
            pending=progress.pending,
            approved_by=progress.approved_by,
            quorum=progress.quorum,
            items=[ReviewItem.of(item, verdict) for item, verdict in zip(items, verdicts, strict=True)],
            preview_error=preview_error,
        )

    async def approve(self, bond: str, item_ids: Iterable[str] | Literal["all"]) -> ReviewProgress:
        """Approve these items and decline the others. Returns once the reviewer has recorded it."""
        self._require_role(Role.OPERATOR)
        held, manifest = await self._fetch(bond)
        positions = {each.item.id: each.position for each in held.candidate.disclosures}
        chosen = set(positions if item_ids == "all" else item_ids)
        if not chosen:
            raise Refused(Reason.INVALID_INPUT, "name at least one item; to approve none, reject the bond")
        if unknown := sorted(chosen - positions.keys()):
            hint = did_you_mean(unknown[0], positions)
            raise Refused(Reason.INVALID_INPUT, f"the bond has no item {unknown[0]}; {hint}")
        approval = Approval(
            by=self.name,
            manifest_digest=held.candidate.manifest.digest,
            at=int(time.time()),
            policy_digest=self.home.policy(manifest.policy_id).digest,
            approved=sorted(positions[item_id] for item_id in chosen),
        )
        return await self._ask(Role.REVIEWER, Approve(held.candidate.about, self._identity.sign(approval)))

    async def reject(self, bond: str, reason: str) -> str:
        """End a pending bond, and revoke it, so that no stolen key can release it later. Returns its id."""
        self._require_role(Role.OPERATOR)
        candidate = (await self._fetch(bond))[0].candidate
        rejection = validated(Rejection(self.name, candidate.manifest.digest, int(time.time()), reason), Rejection)
        await self._ask(Role.REVIEWER, Reject(candidate.about, self._identity.sign(rejection)))
        await self._bus.send(Revocation(self.name, candidate.about, reason))
        return candidate.about

    async def _fetch(self, bond: str) -> tuple[HeldCandidate, Manifest]:
        """The reviewer is not believed: the commitments and the bond id are recomputed from the text."""
        prefix = bond_prefix(bond)
        held = await self._ask(Role.REVIEWER, GetCandidate(prefix))
        manifest = verify_candidate(held.candidate, self.home.trust())
        if not held.candidate.about.startswith(prefix):
            raise Refused(Reason.INVALID_CANDIDATE, "the reviewer answered with another bond")
        return held, manifest
