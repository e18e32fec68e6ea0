"""An operator's review calls: show a candidate, and sign an answer to exactly what was shown."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Final, Literal

from msgspec import UNSET

from bondgate.calls.answers import Chosen, Fetched, chosen_positions, draft_approval, fetch
from bondgate.calls.caller import Caller, versioned_rows
from bondgate.calls.status import PREVIEW_SECONDS, preview_items, preview_title, with_recalls
from bondgate.text.changes import ItemChanges, compare_items, likeliest_predecessor, resembling
from bondgate.text.redaction import require_known
from bondgate.text.similarity import EarlierItem, match_earlier_items
from bondgate_contracts.base.encoding import Record, digest, validated
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.limits import NOTE_CHARS_MAX
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.comments import Comments
from bondgate_contracts.bonds.editions import TITLE_ID
from bondgate_contracts.bonds.items import Finding, Item, Verdict
from bondgate_contracts.bonds.lineage import GetSources
from bondgate_contracts.bonds.queries import (
    Approve,
    AwaitRevocation,
    GetEarlier,
    ListPending,
    ListStanding,
    PendingBond,
    Reject,
    ReviewProgress,
    StandingApproval,
)
from bondgate_contracts.bonds.review_queries import ListApprovedBefore
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.bonds.text_match import normalize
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


class Changes(Record, frozen=True):
    """How an edition differs from the one that was last approved."""

    earlier_bond_id: str
    earlier_title: str | None
    earlier_to: list[str] | None
    items: ItemChanges | None
    """None if the earlier edition's text is erased."""
    like_declined: list[str] = []
    """A document's items that wait, and may be an edit of one that was declined in the earlier edition."""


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
    title: str | None = None
    title_reasons: list[str] = []
    """Why the policy refuses the title, and with it the whole bond."""
    title_findings: list[Finding] = []
    to: list[str] | None = None
    """The only agents that may see it. None means all of the audience's."""
    collection: str | None = None
    changes: Changes | None = None
    """None unless an earlier edition of the document was approved."""
    amends: str | None = None
    author: str | None = None
    """The operator who wrote it, if it is an amendment."""
    version: str = ""
    """Changes with the policy, and with which items are settled. `approve` takes it as `as_shown`."""


class OperatorCalls(Caller):
    async def pending_bonds(self) -> list[PendingBond]:
        return await versioned_rows(self, Role.REVIEWER, ListPending)

    async def show(self, bond: str) -> Review:
        fetched = await fetch(self, bond)
        held, manifest, settled = fetched.held, fetched.manifest, fetched.settled
        items, title, progress = held.candidate.items, held.candidate.title, held.progress
        policy, title_verdict, preview_error = self.home.policy(manifest.policy_id), Verdict(TITLE_ID, [], []), None
        try:
            verdicts = await preview_items(self, items, manifest.policy_id)
            title_verdict = await preview_title(self, title.text, policy) if title else title_verdict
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
            service=manifest.service,
            policy_id=manifest.policy_id,
            note=held.candidate.note,
            pending=progress.pending,
            approved_by=progress.approved_by,
            quorum=progress.quorum,
            items=[
                ReviewItem(
                    *(item.id, item.kind, item.topic, item.labels, item.text, digest(item)),
                    *(verdict.reasons, verdict.findings, settled.get(position)),
                )
                for position, (item, verdict) in enumerate(zip(items, verdicts, strict=True))
            ],
            max_standing_seconds=policy.review_rules.max_standing_seconds,
            preview_error=preview_error,
            sources=sources,
            sources_error=sources_error,
            title=title.text if title else None,
            title_reasons=title_verdict.reasons,
            title_findings=title_verdict.findings,
            to=manifest.to,
            collection=held.candidate.filing.collection if held.candidate.filing else None,
            changes=await self._changes(fetched),
            amends=manifest.amends.bond_id if manifest.amends and not manifest.renews else None,
            author=manifest.by if manifest.by != manifest.service else None,
            version=fetched.version(policy),
        )

    async def changes(self, bond: str) -> Changes | None:
        """How a bond differs from what was last approved, or None if nothing like it was.

        A bond with no title is compared with the service's newest approved bond that has much the same items.
        """
        fetched = await fetch(self, bond)
        if fetched.held.edition:
            return await self._changes(fetched)
        candidate, earlier = fetched.held.candidate, list[tuple[Fetched, list[Item]]]()
        for each in await self._ask(Role.REVIEWER, ListApprovedBefore(candidate.about)):
            with suppress(Refused):  # Its text may have been erased since.
                before = await fetch(self, each.bond_id)
                earlier.append((before, [i for i in before.held.candidate.items if i.id not in each.declined]))
        found = await asyncio.to_thread(likeliest_predecessor, [items for _, items in earlier], candidate.items)
        if found is None:
            return None
        base = earlier[found[0]][0]
        return Changes(base.held.candidate.about, None, base.manifest.to, found[1])

    async def earlier_items(self, bond: str) -> dict[str, EarlierItem]:
        """Return, by item id, the same service's earlier item with that id, or else the most similar one."""
        candidate, earlier = (await fetch(self, bond)).held.candidate, list[EarlierItem]()
        for bond_id in await self._ask(Role.REVIEWER, GetEarlier(candidate.about)):
            with suppress(Refused):  # Its text may have been erased since.
                earlier += [
                    EarlierItem(bond_id, each.id, each.text)
                    for each in (await fetch(self, bond_id)).held.candidate.items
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
        An answer for a document stands as long as the policy allows, unless `stand_for` is less, or 0.
        With `as_shown`, the `version` of a `Review`, nothing is signed if that review is out of date.
        """
        self._require_role(Role.OPERATOR)
        fetched = await fetch(self, bond)
        approval = answer_for(self, fetched, item_ids, stand_for, as_shown)
        return await self._ask(Role.REVIEWER, Approve(fetched.held.candidate.about, await self._sign(approval)))

    async def standing_approvals(self) -> list[StandingApproval]:
        return await versioned_rows(self, Role.REVIEWER, ListStanding)

    async def reject(self, bond: str, reason: str, *, comments: Mapping[str, str] | None = None) -> str:
        """End a pending bond, and revoke it, so that no stolen key can release it later. Returns its id.

        `comments`, by item id, are for the bond's service. Unlike the reason they may quote text: the trail gets none.
        """
        self._require_role(Role.OPERATOR)
        candidate = (await fetch(self, bond)).held.candidate
        said = _checked_comments(comments, candidate.items) if comments else UNSET
        commitment = said.commitment if said else UNSET
        rejection = Rejection(self.name, candidate.manifest.digest, int(time.time()), reason, commitment)
        signed = await self._sign(validated(rejection, Rejection))
        await self._ask(Role.REVIEWER, Reject(candidate.about, signed, said))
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

    async def _changes(self, fetched: Fetched) -> Changes | None:
        if not ((edition := fetched.held.edition) and (base := edition.base)):
            return None
        try:
            earlier = await fetch(self, base)
        except Refused:  # Its text is erased, so any item may be an edit of one that was declined.
            unknown = fetched.waiting if edition.declined_in_base else []
            return Changes(base, None, None, None, [item.id for item in unknown])
        candidate = earlier.held.candidate
        title = candidate.title.text if candidate.title else None
        since = earlier.held.edition.declined if earlier.held.edition else []
        declined = [
            item for at, item in enumerate(candidate.items) if at in since or item.id in edition.declined_in_base
        ]
        changes = compare_items(candidate.items, fetched.held.candidate.items)
        return Changes(base, title, earlier.manifest.to, changes, _like(fetched, changes, declined))


def _like(fetched: Fetched, changes: ItemChanges, declined: Sequence[Item]) -> list[str]:
    new = {*changes.added, *changes.changed}
    return resembling([item for item in fetched.waiting if item.id in new], declined)


def _checked_comments(comments: Mapping[str, str], items: Sequence[Item]) -> Comments:
    by_item = validated(dict(comments), dict[str, str])
    require_known(by_item, [item.id for item in items])
    for item_id, text in by_item.items():
        if not normalize(text):
            raise Refused(Reason.INVALID_INPUT, f"the comment on {item_id} is empty")
        if len(text) > NOTE_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"the comment on {item_id} is over {NOTE_CHARS_MAX:,} characters")
    return Comments(by_item, secrets.token_hex(16))


def answer_for(
    operator: Caller, fetched: Fetched, item_ids: Chosen, stand_for: float | None, as_shown: str | None
) -> Approval:
    policy = operator.home.policy(fetched.manifest.policy_id)
    if fetched.held.progress.pending and as_shown not in (None, fetched.version(policy)):
        raise Refused(Reason.REVIEW_CHANGED, _CHANGED)
    chosen = chosen_positions(fetched, item_ids, operator.name)
    return draft_approval(fetched, chosen, fetched.settled, operator.name, policy, stand_for, now=int(time.time()))
