"""Gather the approvals that apply to a bond: its own, and the standing approvals of earlier bonds and editions."""

from collections.abc import Sequence

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import EarlierAnswer, EditionContext
from bondgate_contracts.bonds.quorum import Grounds, Link, Precedent, Tally, tally
from bondgate_contracts.identity.signatures import Verified, unverified
from bondgate_workers.reviewer.tables import answers, declines, editions, items, overview, standing
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction

Openings = Sequence[tuple[int, str, str]]


async def count_votes(worker: Worker, transaction: Transaction, bond: StoredBond, policy: Policy) -> Tally:
    version, now = worker.policy_versions().get(policy.digest, 0), worker.now()
    if bond.edition:
        precedents, digests = await _document_precedents(transaction, bond, (policy.digest, version), now)
    else:
        precedents, digests = await standing.precedents(transaction, bond, policy.digest, version, now=now)
    grounds = Grounds(bond.approvals, precedents)
    return tally(bond.manifest, grounds, digests, policy, worker.trust(), worker.revocations.log.targets)


async def keep_answer(
    worker: Worker, transaction: Transaction, bond: StoredBond, given: Verified[Approval], after: int | None = None
) -> str | None:
    """Keep what later bonds need: a standing approval, whose id is returned, and a document's declines."""
    approval, approval_id = given.message, None
    if approval.not_after:
        version = worker.policy_versions().get(approval.policy_digest, 0)
        approval_id = await standing.add(transaction, bond, given, version, after)
        if bond.edition:
            await answers.put(transaction, bond, given)
    if bond.edition:
        await _keep_declines(worker, transaction, bond, given)
    return approval_id


async def edition_context(
    worker: Worker, transaction: Transaction, bond: StoredBond, candidate: Candidate, operator: str
) -> EditionContext:
    """Say what a document's bond is reviewed against, and what this operator answered before."""
    edition, base = await editions.get(transaction, bond.text_number), await base_of(transaction, bond)
    earlier, by_asker = None, set[int]()
    for answered in (base, edition) if base and base.number != edition.number else (edition,):
        for answer in await answers.of_edition(transaction, answered.number, now=worker.now()):
            if answer.operator == operator:
                is_sound = worker.revocations.log.keys.isdisjoint([answer.approval.key_id, answer.manifest.key_id])
                earlier = (
                    await _earlier_answer(transaction, answer, edition) if is_sound and _is_trusted(answered) else None
                )
                by_asker = await _declined_by(transaction, answer, edition)
                if not answer.in_force_under:  # The table has the other declines.
                    by_asker = _with_an_undeclined_copy(candidate, by_asker)
    is_unchanged = edition.is_current or (
        base is not None and not base.was_retired and await _is_unchanged(transaction, edition, base)
    )
    decliners = await declines.of_document(transaction, edition.document)
    texts = _text_digests(candidate) if decliners else []
    by_anyone = [position for position, text in enumerate(texts) if text in decliners]
    by_asker.update(position for position in by_anyone if decliners[texts[position]] == operator)
    in_base = await overview.declined_ids(transaction, base.number) if base else []
    return EditionContext(base.bond_id if base else None, is_unchanged, earlier, by_anyone, sorted(by_asker), in_base)


async def declined_elsewhere(transaction: Transaction, bond: StoredBond) -> dict[str, str]:
    """Return, by item id, a bond of another of the service's documents in which the same text is declined.

    An item that this document's approved edition has released is left out.
    """
    document = (await editions.get(transaction, bond.text_number)).document
    if not (declined := await declines.in_other_documents(transaction, document)):
        return {}
    own = (await items.candidate_of(transaction, bond)).items
    own = [item for item in own if digest(item.text) in declined]
    if own and (base := await base_of(transaction, bond)) and base.document == document:
        in_base = {item_digest for _, item_digest, _ in await items.openings(transaction, base.number)}
        left_out = await overview.declined_ids(transaction, base.number)
        own = [item for item in own if digest(item) not in in_base or item.id in left_out]
    return {item.id: declined[digest(item.text)] for item in own}


async def base_of(transaction: Transaction, bond: StoredBond) -> editions.StoredEdition | None:
    """Return the edition whose approvals a bond starts from. For a renewal that is its own."""
    edition = await editions.get(transaction, bond.text_number)
    if bond.number != edition.number:
        return edition
    return await editions.get(transaction, edition.base) if edition.base else None


async def shares_items(transaction: Transaction, bond: StoredBond, base: editions.StoredEdition) -> bool:
    own = await items.openings(transaction, bond.text_number)
    return bool(_links(own, await items.openings(transaction, base.number)))


async def _document_precedents(
    transaction: Transaction, bond: StoredBond, policy: tuple[str, int], now: int
) -> tuple[list[Precedent], dict[int, str]]:
    """Only the base's approvals count, so that no paragraph is approved by way of an unrelated document."""
    base, own = await base_of(transaction, bond), await items.openings(transaction, bond.text_number)
    found = []
    if base and base.ended not in ("revoked", "rejected"):
        for answer in await answers.of_edition(transaction, base.number, now=now):
            if answer.in_force_under == policy and answer.manifest != bond.manifest.signed:
                links = _links(own, await items.openings(transaction, answer.text_number))
                found += [Precedent(answer.manifest, answer.approval, links)] if links else []
    return found[: limits.PRECEDENTS_MAX], {position: digest for position, digest, _ in own}


def _is_trusted(edition: editions.StoredEdition) -> bool:
    """Approvals are not repeated from an edition that was rejected, or revoked for its own sake."""
    return edition.ended != "rejected" and (edition.ended != "revoked" or edition.recalled)


async def _keep_declines(worker: Worker, transaction: Transaction, bond: StoredBond, given: Verified[Approval]) -> None:
    """Remember the declined texts. Only the operator who declined one can lift that, unless they have been removed."""
    approval, document = given.message, (await editions.get(transaction, bond.text_number)).document
    declined = approval.declined(len(bond.manifest.message.items))
    decliners = await declines.of_document(transaction, document)
    if not (declined or decliners):
        return
    texts = _text_digests(await items.candidate_of(transaction, bond))
    others = worker.trust().participants.keys() - {approval.by}
    liftable = {text for text, operator in decliners.items() if operator not in others}
    approved = set(approval.approved)
    await declines.lift(transaction, document, liftable & {text for at, text in enumerate(texts) if at in approved})
    # A text that the document has twice is not remembered if only one copy is declined.
    not_declined = {text for at, text in enumerate(texts) if at not in declined}
    await declines.add(transaction, document, set(texts) - not_declined, given, bond.bond_id)


def _with_an_undeclined_copy(candidate: Candidate, declined: set[int]) -> set[int]:
    texts = [item.text for item in candidate.items]
    undeclined = {text for position, text in enumerate(texts) if position not in declined}
    return {position for position in declined if texts[position] in undeclined}


def _text_digests(candidate: Candidate) -> list[str]:
    return [digest(item.text) for item in candidate.items]


async def _declined_by(transaction: Transaction, answer: answers.Answer, edition: editions.StoredEdition) -> set[int]:
    earlier = await items.openings(transaction, answer.text_number)
    if not (declined := unverified(answer.approval, Approval).declined(len(earlier))):
        return set()
    links = _links(await items.openings(transaction, edition.number), earlier)
    return {link.position for link in links if link.origin in declined}


async def _earlier_answer(
    transaction: Transaction, answer: answers.Answer, edition: editions.StoredEdition
) -> EarlierAnswer | None:
    links = _links(
        await items.openings(transaction, edition.number), await items.openings(transaction, answer.text_number)
    )
    if not links:
        return None
    title_salt = (await items.salts(transaction, answer.text_number))[-1]
    is_unchanged = await _is_unchanged(transaction, edition, await editions.get(transaction, answer.text_number))
    return EarlierAnswer(Precedent(answer.manifest, answer.approval, links), title_salt, is_unchanged)


async def _is_unchanged(transaction: Transaction, one: editions.StoredEdition, other: editions.StoredEdition) -> bool:
    async def unrecalled(edition: int) -> list[str]:
        recalled = set(await items.recalled_in(transaction, edition))
        return [
            digest for position, digest, _ in await items.openings(transaction, edition) if position not in recalled
        ]

    if one.number == other.number:
        return True
    return one.document == other.document and await unrecalled(one.number) == await unrecalled(other.number)


def _links(own: Openings, earlier: Openings) -> list[Link]:
    seen = {digest: (position, salt) for position, digest, salt in earlier}
    return [Link(position, *seen[digest]) for position, digest, _ in own if digest in seen]
