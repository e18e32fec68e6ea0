"""Keep track of which edition of a document is the current one."""

from bondgate_contracts.audit import events
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.editions import document_key, require_plausible_number
from bondgate_contracts.bonds.quorum import Grounds
from bondgate_contracts.bonds.read_rules import bond_superseded
from bondgate_workers.reviewer.tables import answers, bonds, declines, editions, items, matches
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.reviewer.votes import base_of, shares_items
from bondgate_workers.storage.transaction import Transaction


async def file_edition(transaction: Transaction, bond: StoredBond, candidate: Candidate, *, now: int) -> bool:
    """Store a new edition, and return False if it has come too late to count.

    A collection's folder has only one state, so there a new edition ends the review of the one before. An
    amendment is no state of the folder.
    """
    title, filing, manifest = candidate.title, candidate.filing, bond.manifest.message
    if not (title and filing and manifest.edition) or manifest.renews:
        raise Refused(Reason.INVALID_CANDIDATE, "an edition needs its title and filing, and a renewal carries no text")
    require_plausible_number(manifest.edition.number, now=now)
    if len(candidate.items) in await items.recalled_in(transaction, bond.number):
        raise Refused(Reason.REVOKED, "the title holds a recalled text")
    key = document_key(manifest.service, manifest.policy_id, title.text)
    is_first = await editions.newest_serial(transaction, key, approved=True) < 0
    to_beat = await editions.newest_serial(transaction, key, approved=not filing.collection or bool(manifest.amends))
    renamed = await matches.renamed_edition(transaction, bond.number) if is_first else None
    if renamed and not await editions.was_compared_with(transaction, key, renamed):
        await declines.copy(transaction, key, renamed)
    await editions.add(transaction, bond, title.text, filing, renamed)
    edition = await editions.get(transaction, bond.number)
    if edition.serial <= to_beat:
        return False
    if filing.collection:
        await _end_older_reviews(transaction, edition, renewals_too=False, now=now)
    return True


async def advance(
    transaction: Transaction, bond: StoredBond, grounds: Grounds, *, now: int
) -> editions.StoredEdition | None:
    """Make a decided bond's edition the current one. Return the edition whose items the bond keeps, if any."""
    edition, base = await editions.get(transaction, bond.text_number), await base_of(transaction, bond)
    if bond.number != edition.number:
        return edition
    parent = base if base and await shares_items(transaction, bond, base) else None
    await _end_older_reviews(transaction, edition, renewals_too=True, now=now)
    if base:
        await answers.inherit(transaction, edition.number, base.number, [each.id for each in grounds.precedents])
    if base and base.is_current and base.document == edition.document:
        await answers.drop_edition(transaction, base.number)
        await bonds.end(transaction, [base.bond_id], "superseded", now=now + limits.LEASE_SECONDS_MAX)
    await editions.approve(
        transaction, edition, await editions.nearest_unrevoked(transaction, parent) if parent else None
    )
    return parent


async def supersede(transaction: Transaction, bond_id: str, *, now: int) -> None:
    await bonds.end(transaction, [bond_id], "superseded by a newer edition", now=now)
    transaction.record(bond_id, events.Denied(Reason.RETIRED, str(bond_superseded())))


async def _end_older_reviews(
    transaction: Transaction, edition: editions.StoredEdition, *, renewals_too: bool, now: int
) -> None:
    for bond_id, older, is_renewal in await editions.pending_before(transaction, edition):
        if renewals_too or not is_renewal:
            await supersede(transaction, bond_id, now=now)
        if not is_renewal:
            await answers.drop_edition(transaction, older)
