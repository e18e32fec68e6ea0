"""An operator's review calls: show a candidate, and sign an answer to exactly what was shown."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Final, Literal

from bondgate.calls.caller import Caller, bond_prefix
from bondgate.calls.status import PREVIEW_SECONDS, preview_items, with_recalls
from bondgate.text.similarity import EarlierItem, match_earlier_items
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import Record, digest, validated
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.candidate import Manifest, verify_candidate
from bondgate_contracts.bonds.items import Finding, Verdict
from bondgate_contracts.bonds.lineage import GetSources
from bondgate_contracts.bonds.queries import (
    Approve,
    AwaitRevocation,
    GetCandidate,
    GetEarlier,
    HeldCandidate,
    ListPending,
    ListStanding,
    PendingBond,
    Reject,
    ReviewProgress,
    StandingApproval,
)
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.trust import Right, Role

_CHANGED: Final = (
    "nothing was signed, because the policy, or which items need your answer, has changed since the bond was shown;"
    " look at it again"
)


class ReviewItem(Record, frozen=True):
    id: str
    kind: str
    topic: str
    labels: list[str]
    text: str
    digest: str
    reasons: list[str]
    findings: list[Finding]
    standing: Literal["approved", "declined"] | None
    """Set where standing approvals, or this operator's earlier answer, have settled the item."""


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
    max_standing_seconds: int
    sources: list[str] = []
    """The bonds that it was derived from. With a `sources_error` they are unknown."""
    sources_error: str | None = None
    version: str = ""
    """Changes with the policy, and with which items are settled. `approve` takes it as `as_shown`."""


class OperatorCalls(Caller):
    async def pending_bonds(self) -> list[PendingBond]:
        return [row async for row in self._rows(Role.REVIEWER, ListPending)]

    async def show(self, bond: str) -> Review:
        held, manifest = await self._fetch(bond)
        items, progress, preview_error = held.candidate.items, held.progress, None
        policy_digest = self.home.policy(manifest.policy_id).digest
        try:
            verdicts = await preview_items(self, items, manifest.policy_id)
        except BondgateError as error:
            verdicts, preview_error = [Verdict(item.id, [], []) for item in items], str(error)
        verdicts, sources, sources_error = with_recalls(verdicts, held.recalled), list[str](), None
        try:
            sources = await self._ask(Role.REVOCATION, GetSources(held.candidate.manifest), PREVIEW_SECONDS)
        except Unavailable as error:
            if error.reason is not Reason.UPGRADE_REQUIRED:  # Under release 0.1.0, no bond has sources.
                sources_error = str(error)
        return Review(
            bond_id=held.candidate.about,
            service=manifest.by,
            policy_id=manifest.policy_id,
            note=held.candidate.note,
            pending=progress.pending,
            approved_by=progress.approved_by,
            quorum=progress.quorum,
            items=[
                ReviewItem(
                    *(item.id, item.kind, item.topic, item.labels, item.text, digest(item)),
                    *(verdict.reasons, verdict.findings, held.settled.get(position)),
                )
                for position, (item, verdict) in enumerate(zip(items, verdicts, strict=True))
            ],
            max_standing_seconds=self.home.policy(manifest.policy_id).review_rules.max_standing_seconds,
            preview_error=preview_error,
            sources=sources,
            sources_error=sources_error,
            version=_version(held, policy_digest),
        )

    async def earlier_items(self, bond: str) -> dict[str, EarlierItem]:
        """Return, by item id, the same service's earlier item with that id, or else the most similar one."""
        candidate, earlier = (await self._fetch(bond))[0].candidate, list[EarlierItem]()
        for bond_id in await self._ask(Role.REVIEWER, GetEarlier(candidate.about)):
            with suppress(Refused):  # Its text may have been erased since.
                earlier += [
                    EarlierItem(bond_id, each.id, each.text) for each in (await self._fetch(bond_id))[0].candidate.items
                ]
        return match_earlier_items(candidate.items, earlier)

    async def approve(
        self,
        bond: str,
        item_ids: Iterable[str] | Literal["all"],
        *,
        stand_for: float | None = None,
        as_shown: str | None = None,
    ) -> ReviewProgress:
        """Approve these items, and decline the others that are not settled. Returns once the reviewer has recorded it.

        With `stand_for`, the answer also holds for that many seconds for the service's later, identical items.
        With `as_shown`, the `version` of a `Review`, nothing is signed if that review is out of date.
        """
        self._require_role(Role.OPERATOR)
        held, manifest = await self._fetch(bond)
        policy_digest = self.home.policy(manifest.policy_id).digest
        if held.progress.pending and as_shown not in (None, _version(held, policy_digest)):
            raise Refused(Reason.REVIEW_CHANGED, _CHANGED)
        approved, now = _positions(held, item_ids), int(time.time())
        approval = Approval(
            by=self.name,
            manifest_digest=held.candidate.manifest.digest,
            at=now,
            policy_digest=policy_digest,
            approved=approved,
            abstains=sorted(held.settled.keys() - approved),
            not_after=None if stand_for is None else now + math.ceil(stand_for),
        )
        return await self._ask(Role.REVIEWER, Approve(held.candidate.about, await self._sign(approval)))

    async def standing_approvals(self) -> list[StandingApproval]:
        return [row async for row in self._rows(Role.REVIEWER, ListStanding)]

    async def reject(self, bond: str, reason: str) -> str:
        """End a pending bond, and revoke it, so that no stolen key can release it later. Returns its id."""
        self._require_role(Role.OPERATOR)
        candidate = (await self._fetch(bond))[0].candidate
        rejection = validated(Rejection(self.name, candidate.manifest.digest, int(time.time()), reason), Rejection)
        await self._ask(Role.REVIEWER, Reject(candidate.about, await self._sign(rejection)))
        with suppress(Unavailable):
            await self._ask(Role.REVOCATION, AwaitRevocation([candidate.about]))
            return candidate.about
        try:  # The reviewer sends the veto. If it has not arrived, do not rely on the reviewer.
            if self.may(Right.RECALL):
                await self._send_revocation(Revocation(self.name, candidate.about, reason))
            await self._ask(Role.REVOCATION, AwaitRevocation([candidate.about]))
        except Unavailable as error:
            advice = f"it is rejected, but the veto is unconfirmed ({error}); run `bondgate revoke {candidate.about}`"
            raise Unavailable(error.waiting_on, advice, error.reason) from None
        return candidate.about

    async def _fetch(self, bond: str) -> tuple[HeldCandidate, Manifest]:
        """Fetch a candidate, and recompute its commitments and bond id from the text rather than trust the reviewer."""
        prefix = bond_prefix(bond)
        held = await self._ask(Role.REVIEWER, GetCandidate(prefix))
        manifest = verify_candidate(held.candidate, self.home.trust())
        if not held.candidate.about.startswith(prefix):
            raise Refused(Reason.INVALID_CANDIDATE, "the reviewer answered with another bond")
        return held, manifest


def _version(held: HeldCandidate, policy_digest: str) -> str:
    return digest([held.candidate.about, policy_digest, sorted(held.settled.items())])[:12]


def _positions(held: HeldCandidate, item_ids: Iterable[str] | Literal["all"]) -> list[int]:
    position_of = {each.item.id: each.position for each in held.candidate.disclosures}
    if item_ids == "all":
        if unsettled := [position for position in position_of.values() if position not in held.settled]:
            return unsettled
        raise Refused(Reason.ALREADY_DECIDED, "you have answered for every item; the bond waits for other operators")
    chosen = {item_ids} if isinstance(item_ids, str) else set(item_ids)
    if not chosen and "approved" not in held.settled.values():
        raise Refused(Reason.INVALID_INPUT, "name at least one item; to approve none, reject the bond")
    if unknown := sorted(chosen - position_of.keys()):
        raise Refused(
            Reason.INVALID_INPUT, f"the bond has no item {unknown[0]}; {did_you_mean(unknown[0], position_of)}"
        )
    return sorted(position_of[item_id] for item_id in chosen)
