"""An operator's calls on many documents at once: approve what waits, and renew standing approvals."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from msgspec.structs import replace

from bondgate.bus.retry import map_concurrently
from bondgate.calls.answers import Chosen, Fetched, draft_approval, fetch, is_as_approved, is_renewable
from bondgate.calls.caller import Caller, checked_collection, versioned_rows
from bondgate.calls.editions import list_documents
from bondgate.calls.operator import answer_for
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import bond_id_from
from bondgate_contracts.bonds.documents import Document, GetStandingApproval, ListDocuments, RenewApproval
from bondgate_contracts.bonds.editions import document_key
from bondgate_contracts.bonds.queries import Approve, ListPending, ListStanding, PendingBond, StandingApproval
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.identity.signatures import Signed, verify
from bondgate_contracts.identity.trust import Role

_NEEDS_REVIEW: Final = "you have not approved it as it is, or that approval was withdrawn or revoked; it needs a review"


class AnsweredDocument(Record, frozen=True):
    title: str | None
    bond_id: str
    pending: bool
    """It still waits for other operators."""
    standing_approval: str | None
    not_after: int | None


class SkippedDocument(Record, frozen=True):
    title: str | None
    bond_id: str
    code: Reason
    reason: str


class Answers(Record, frozen=True):
    """One document that cannot be answered does not stop the others. If none can, the first refusal is raised."""

    documents: list[AnsweredDocument]
    skipped: list[SkippedDocument]


@dataclass(frozen=True)
class _Draft:
    title: str | None
    bond_id: str
    approval: Approval
    query: type[Approve] | type[RenewApproval]
    document: str | None = None
    """Set where a batch may have several bonds of one document: an edit, and a renewal of the edition before."""
    is_renewal: bool = False


class CollectionCalls(Caller):
    async def documents(self, collection: str | None = None) -> list[Document]:
        """The documents that are approved or wait for review. A service gets its own only."""
        return [each for each in await self._documents_of(collection) if each.is_active]

    async def waiting_in(self, collection: str) -> list[PendingBond]:
        """The collection's bonds that wait for review."""
        name = checked_collection(collection)
        await self._documents_of(name)
        return [each for each in await versioned_rows(self, Role.REVIEWER, ListPending) if each.collection == name]

    async def approve_collection(self, collection: str, *, stand_for: float | None = None) -> Answers:
        """Approve all that waits in each of the collection's bonds."""
        waiting = await self.waiting_in(collection)
        return await self.approve_each({each.bond_id: "all" for each in waiting}, stand_for=stand_for)

    async def approve_each(
        self,
        answers: Mapping[str, Chosen],
        *,
        stand_for: float | None = None,
        as_shown: Mapping[str, str] | None = None,
    ) -> Answers:
        """Like `approve`, for several bonds, signed in one step. `answers` has the items to approve, by bond id."""
        self._require_role(Role.OPERATOR)

        async def draft(bond_id: str) -> _Draft | SkippedDocument:
            title = None
            try:
                title = _title_of(fetched := await fetch(self, bond_id))
                return _Draft(
                    title,
                    fetched.held.candidate.about,
                    answer_for(self, fetched, answers[bond_id], stand_for, (as_shown or {}).get(bond_id)),
                    Approve,
                    title and document_key(fetched.manifest.service, fetched.manifest.policy_id, title),
                    is_renewal=bool(fetched.manifest.renews),
                )
            except Refused as refusal:
                return SkippedDocument(title, bond_id, refusal.reason, str(refusal))

        return await self._sign_and_send(await map_concurrently(draft, list(answers)))

    async def renew_approvals(
        self, approval: str | None = None, *, collection: str | None = None, stand_for: float | None = None
    ) -> Answers:
        """Sign again for what this operator approved and is unchanged: a collection, or what one approval covers.

        That also brings back a document that lapsed, or that was revoked because a text was recalled.
        """
        self._require_role(Role.OPERATOR)
        if (approval is None) == (collection is None):
            raise Refused(Reason.INVALID_INPUT, "name one collection, or one standing approval")
        if stand_for is not None and stand_for <= 0:
            raise Refused(Reason.INVALID_INPUT, "a renewed approval must stand for some time")
        if approval is None:
            chosen = [
                each
                for each in await self._documents_of(collection)
                if each.is_active or each.newest.state == "revoked"
            ]
        else:
            standing = await self._own_approval(approval)
            if standing.title is None:
                return await self._sign_and_send([await self._draft_plain_renewal(standing, stand_for)])
            key = document_key(standing.service, standing.policy_id, standing.title)
            chosen = (await self._ask(Role.REVIEWER, ListDocuments(0, key))).rows
        return await self._sign_and_send(await map_concurrently(partial(self._draft_renewal, stand_for), chosen))

    async def _draft_renewal(self, stand_for: float | None, document: Document) -> _Draft | SkippedDocument:
        current = document.current
        bond_id = (current.waiting or current.latest) if current else document.newest.bond_id
        try:
            if not document.is_active:
                raise Refused(Reason.REVOKED, "it has ended, and has not been submitted again; run `bondgate sync`")
            fetched = await fetch(self, bond_id)
            if current and current.waiting and self.name in fetched.held.progress.approved_by:
                fetched = await fetch(self, current.latest)
            if not is_renewable(fetched):
                raise Refused(Reason.NOT_COVERED, _NEEDS_REVIEW)
        except Refused as refusal:
            return SkippedDocument(document.title, bond_id, refusal.reason, str(refusal))
        held, policy = fetched.held, self.home.policy(document.policy_id)
        everything = range(len(held.candidate.items))
        approval = draft_approval(fetched, set(), everything, self.name, policy, stand_for, now=int(time.time()))
        approval = replace(approval, items_only=not is_as_approved(fetched))
        return _Draft(
            document.title, held.candidate.about, approval, Approve if held.progress.pending else RenewApproval
        )

    async def _draft_plain_renewal(self, standing: StandingApproval, stand_for: float | None) -> _Draft:
        """For a bond with no title, sign the same answer with a later end."""
        signed = await self._ask(Role.REVIEWER, GetStandingApproval(standing.id))
        earlier, policy = verify(signed, Approval, self.home.trust()), self.home.policy(standing.policy_id)
        if standing_id(signed) != standing.id or (earlier.by, earlier.policy_digest) != (self.name, policy.digest):
            raise Refused(Reason.INVALID_REVIEW, "the reviewer answered with another approval")
        now = int(time.time())
        approval = replace(
            earlier, at=now, not_after=now + math.ceil(stand_for or policy.review_rules.max_standing_seconds)
        )
        return _Draft(None, bond_id_from(earlier.manifest_digest), approval, RenewApproval)

    async def _sign_and_send(self, outcomes: Sequence[_Draft | SkippedDocument]) -> Answers:
        drafts = [each for each in outcomes if isinstance(each, _Draft)]
        signatures = await self._sign_all([each.approval for each in drafts])

        async def send(pair: tuple[_Draft, Signed]) -> AnsweredDocument | SkippedDocument:
            draft, signed = pair
            try:
                done = await self._ask(Role.REVIEWER, draft.query(draft.bond_id, signed))
            except Refused as refusal:
                return SkippedDocument(draft.title, draft.bond_id, refusal.reason, str(refusal))
            return AnsweredDocument(
                draft.title, done.bond_id, done.pending, done.standing_approval, draft.approval.not_after
            )

        sent = await map_concurrently(send, list(zip(drafts, signatures, strict=True)))
        results = [*outcomes, *_without_superseded(list(zip(drafts, sent, strict=True)))]
        answers = Answers(
            [each for each in results if isinstance(each, AnsweredDocument)],
            [each for each in results if isinstance(each, SkippedDocument)],
        )
        if answers.skipped and not answers.documents:
            first, others = answers.skipped[0], len(answers.skipped) - 1
            raise Refused(first.code, f"{first.bond_id}: {first.reason}" + f" (and {others:,} more)" * bool(others))
        return answers

    async def _documents_of(self, collection: str | None) -> list[Document]:
        documents = await list_documents(self)
        if collection is None:
            return documents
        name, names = checked_collection(collection), {each.collection for each in documents if each.collection}
        if name not in names:
            raise Refused(Reason.NOT_FOUND, f"there is no collection {name}; {did_you_mean(name, names)}")
        return [each for each in documents if each.collection == name]

    async def _own_approval(self, typed: str) -> StandingApproval:
        known = {each.id: each for each in await versioned_rows(self, Role.REVIEWER, ListStanding)}
        matching = [each for name, each in known.items() if name.startswith(typed.strip().lower() or "?")]
        if len(matching) != 1:
            code = Reason.AMBIGUOUS_ID if matching else Reason.NOT_FOUND
            raise Refused(code, f"that does not name one standing approval in force; {did_you_mean(typed, known)}")
        if matching[0].operator != self.name:
            raise Refused(Reason.NOT_PERMITTED, f"only {matching[0].operator} can renew that approval")
        return matching[0]


def _without_superseded(
    sent: Sequence[tuple[_Draft, AnsweredDocument | SkippedDocument]],
) -> list[AnsweredDocument | SkippedDocument]:
    """It is no failure if a batch approved an edit, and so ended the review of the older edition's renewal."""
    decided = {draft.document for draft, result in sent if isinstance(result, AnsweredDocument) and not result.pending}
    return [
        result
        for draft, result in sent
        if isinstance(result, AnsweredDocument)
        or result.code is not Reason.ALREADY_DECIDED
        or not (draft.is_renewal and draft.document in decided)
    ]


def _title_of(fetched: Fetched) -> str | None:
    return title.text if (title := fetched.held.candidate.title) else None
