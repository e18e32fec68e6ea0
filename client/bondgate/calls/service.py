"""A service's calls: propose items, and keep them live."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final, Literal, TypeVar, cast

from bondgate.bus.publication import Unconfirmed
from bondgate.bus.retry import Deadline, is_unavailable, retry
from bondgate.calls.caller import Caller, bond_prefix, checked_title
from bondgate.calls.editions import find_document, manifest_of, next_number, renew_edition
from bondgate.calls.health import require_upgraded
from bondgate.calls.items import Items, whole_items
from bondgate.calls.lineage import Derivation
from bondgate.calls.status import get_status, wait_until_settled
from bondgate_contracts.audit.events import Event, Submitted
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.encoding import digest, validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.limits import NOTE_CHARS_MAX, RECIPIENTS_MAX
from bondgate_contracts.bonds.candidate import Candidate, Manifest, NewEdition, propose
from bondgate_contracts.bonds.documents import CurrentEdition, Document
from bondgate_contracts.bonds.editions import Filing, Recipients
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy, require_acceptable
from bondgate_contracts.bonds.queries import GetCandidate
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import Role

R = TypeVar("R")
_RELEASE_SECONDS: Final = 60


class ServiceCalls(Caller):
    async def submit(
        self,
        items: Items,
        *,
        policy_id: str | None = None,
        note: str = "",
        idempotency_key: str | None = None,
        derived_from: Iterable[str] = (),
        session: str | Literal[False] | None = None,
        agent: str | None = None,
        title: str | None = None,
        to: Iterable[str] | None = None,
    ) -> str:
        """Returns the bond id once the bus has the candidate. The same key and content give the same bond.

        The bond's sources are `derived_from`, and all that the model session has read. That is by default the session
        that `connect` was given, if any; `False` says that there is none. `agent` names the proposer in the trail.
        With a `title` it is an edition of a document. With `to`, only those agents may list, find or read it.
        """
        self._require_role(Role.SERVICE)
        policy, recipients = self.home.policy(policy_id), checked_recipients(to)
        title = None if title is None else checked_title(title)
        checked = checked_proposal(await whole_items(self, items, policy, title), policy, note)
        key = validated(idempotency_key or secrets.token_hex(16), str)
        session_id = None if session is False else session or self._named_session
        derivation, edition = await Derivation.of(self, derived_from, agent, session_id), None
        if title is not None:
            source = digest([checked, recipients, note, idempotency_key])
            document = await self._document(policy, title, idempotency_key)
            if document and idempotency_key and document.newest.source == source:
                if original := document.newest.amends:  # Its amendment descends from it, and so gets the sources too.
                    if refusal := await derivation.register(self, await manifest_of(self, original)):
                        raise refusal
                    return original
                number = document.newest.number
            elif (current := _unchanged(document, source)) and not derivation.has_sources:
                return (await renew_edition(self, current.latest)).bond_id
            else:
                number = next_number(document)
            edition = NewEdition(title, number, Filing(None, source))
        elif recipients:
            await require_upgraded(self, Role.REVIEWER)
        candidate = propose(self._identity, policy.policy_id, checked, note, key, recipients, edition)
        return await send_candidate(self, candidate, derivation)

    async def keep_live(self, bond: str, seconds: float, *, lead: float | None = None) -> AsyncIterator[BondStatus]:
        """Keep a submitted bond's items readable for `seconds`, and give the status of each bond as it goes live.

        A new bond is submitted `lead` seconds before each lease ends, and an outage is waited out. Raises `Refused`
        when one does not go live, with `not_covered` if it would need a review.
        """
        self._require_role(Role.SERVICE)
        until, patience = time.time() + seconds, Deadline(max(seconds, _RELEASE_SECONDS))

        async def candidate_of(prefix: str) -> Candidate:
            return (await _patiently(partial(self._ask, Role.REVIEWER, GetCandidate(prefix)), patience)).candidate

        candidate = await candidate_of(bond_prefix(bond))
        status = _require_live(await wait_until_settled(self, bond, patience.left, follow=True))
        if status.bond_id != candidate.about:  # Operators have amended it, and only their text is renewed.
            candidate = await candidate_of(status.bond_id)
        yield status
        # Renewals rest on standing approvals. Those may be an older bond's, which lacks this bond's sources.
        sources = [status.bond_id] if status.sources else []
        while (ends := status.expires_at or 0) < until:
            policy = self.home.policy(status.policy_id)
            await asyncio.sleep(ends - (lead or min(60, policy.lease_seconds / 3)) - time.time())
            patience = Deadline(max(until - time.time(), _RELEASE_SECONDS))
            renew = partial(self._renew, status.bond_id, candidate, sources, secrets.token_hex(16))
            status = await wait_until_settled(self, await _patiently(renew, patience), patience.left)
            if not _ran_out_on_the_way(status):
                yield _require_live(status)

    async def _renew(self, bond_id: str, candidate: Candidate, sources: list[str], key: str) -> str:
        """With the same `key` this is safe to repeat."""
        state = (await get_status(self, bond_id)).state
        if state is State.REVOKED or (state is State.RETIRED and not candidate.title):
            raise Refused(Reason(state), f"the bond {bond_id} was {state}, so it is not renewed")
        if candidate.title:
            progress = await renew_edition(self, bond_id)
        else:
            manifest = unverified(candidate.manifest, Manifest)
            renewal = await self.submit(
                candidate.items,
                policy_id=manifest.policy_id,
                note=candidate.note,
                idempotency_key=key,
                derived_from=sources,
                session=False,
                to=manifest.to,
            )
            progress = (await self._ask(Role.REVIEWER, GetCandidate(renewal))).progress
        if progress.pending:
            raise Refused(
                Reason.NOT_COVERED, f"no standing approval covers it now; {progress.bond_id} waits for review"
            )
        return progress.bond_id

    async def _document(self, policy: Policy, title: str, idempotency_key: str | None) -> Document | None:
        """Submitting does not depend on the reviewer, unless an earlier submission must be recognized."""
        try:
            return await find_document(self, policy.policy_id, title)
        except Unavailable as error:
            if idempotency_key or error.reason is Reason.UPGRADE_REQUIRED:
                raise
        return None


def checked_proposal(items: Sequence[Item], policy: Policy, note: str) -> list[Item]:
    if not (checked := list(items)):
        raise Refused(Reason.INVALID_CANDIDATE, "there are no items to submit")
    if len(validated(note, str)) > NOTE_CHARS_MAX:
        raise Refused(Reason.TOO_LARGE, f"the note is over {NOTE_CHARS_MAX:,} characters")
    require_acceptable(checked, policy)
    return checked


async def send_candidate(service: Caller, candidate: Candidate, derivation: Derivation | None = None) -> str:
    if not (refusal := derivation and await derivation.register(service, candidate.manifest)):
        await _store(service, candidate)
    bond_id = candidate.about
    with suppress(Unavailable):  # The auditor gates nothing, and hears of the bond from the reviewer too.
        await service._bus.send(
            Event(service.name, bond_id, 1, int(time.time()), bond_id, Submitted(candidate.manifest))
        )
    if refusal:  # The trail shows the bond as revoked, and its text has gone nowhere.
        raise refusal
    return bond_id


async def _store(service: Caller, candidate: Candidate) -> None:
    try:
        await service._bus.send(candidate)
    except Unconfirmed as error:
        advice = f"before you submit it again, see `bondgate status {candidate.about}`"
        raise Unconfirmed(error.waiting_on, f"{error}; {advice}", error.reason) from None


def checked_recipients(to: Iterable[str] | None) -> list[str] | None:
    """An empty list is refused, rather than taken to mean everyone."""
    if to is None:
        return None
    try:
        return cast(list[str], validated(sorted({to} if isinstance(to, str) else set(to)), cast(Any, Recipients)))
    except Refused:
        raise Refused(
            Reason.INVALID_INPUT, f"name 1 to {RECIPIENTS_MAX} agents, each by a name that is not empty"
        ) from None


def _unchanged(document: Document | None, source: str) -> CurrentEdition | None:
    """Return the current edition if it has this content, and nothing newer waits."""
    if document and document.current and document.current.source == source and not document.waiting_edition:
        return document.current
    return None


async def _patiently(call: Callable[[], Awaitable[R]], deadline: Deadline) -> R:
    return await retry(call, deadline.pauses(), is_unavailable)


def _ran_out_on_the_way(status: BondStatus) -> bool:
    """Whether an outage outlasted the renewal's lease, or the time in which it had to be signed."""
    return status.code is Reason.REVIEW_EXPIRED or (
        status.code is Reason.EXPIRED and (status.expires_at or 0) <= time.time()
    )


def _require_live(status: BondStatus) -> BondStatus:
    if status.state is not State.LIVE:
        why = f": {status.reason}" if status.reason else ""
        raise Refused(status.code or Reason.NOT_COVERED, f"the bond {status.bond_id} is {status.state}{why}")
    return status
