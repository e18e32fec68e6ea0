"""Gather the approvals that apply to a bond: its own, and the standing approvals of earlier bonds and editions."""

from collections.abc import Sequence

from bondgate_contracts.base import limits
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import EarlierAnswer, EditionContext
from bondgate_contracts.bonds.quorum import Grounds, Link, Precedent, Tally, tally
from bondgate_contracts.identity.signatures import Verified, unverified
from bondgate_workers.reviewer.tables import answers, editions, items, standing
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
    return approval_id


async def edition_context(worker: Worker, transaction: Transaction, bond: StoredBond, operator: str) -> EditionContext:
    """Say what a document's bond is reviewed against, and what this operator answered before."""
    edition, base = await editions.get(transaction, bond.text_number), await base_of(transaction, bond)
    earlier, declined = None, dict[str, set[int]]()
    for answered in (base, edition) if base and base.number != edition.number else (edition,):
        given = await answers.of_edition(transaction, answered.number, now=worker.now())
        for answer in given:
            if answer.operator == operator and not answer.is_one_off:
                is_sound = worker.revocations.log.keys.isdisjoint([answer.approval.key_id, answer.manifest.key_id])
                earlier = (
                    await _earlier_answer(transaction, answer, edition) if is_sound and _is_trusted(answered) else None
                )
        have_seen_it = {each.operator for each in given if each.text_number == edition.number}
        for name, positions in (await _declines_by_operator(transaction, given, edition)).items():
            declined[name] = positions if name in have_seen_it else positions | declined.get(name, set())
    is_unchanged = edition.is_current or (
        base is not None and base.ended != "retired" and await _is_unchanged(transaction, edition, base)
    )
    by_anyone, by_asker = sorted(set[int]().union(*declined.values())), sorted(declined.get(operator, ()))
    return EditionContext(base.bond_id if base else None, is_unchanged, earlier, by_anyone, by_asker)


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


async def _declines_by_operator(
    transaction: Transaction, given: Sequence[answers.Answer], edition: editions.StoredEdition
) -> dict[str, set[int]]:
    """A one-off answer comes after its operator's standing approval, and replaces its declines once that has ended."""
    answered_since, declined = {each.operator for each in given if each.is_one_off}, dict[str, set[int]]()
    for answer in given:
        if answer.is_one_off or answer.in_force_under or answer.operator not in answered_since:
            declined.setdefault(answer.operator, set()).update(await _declined_by(transaction, answer, edition))
    return declined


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
