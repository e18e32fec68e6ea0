"""Tell which recalls reach an amendment through its original.

An amendment releases most of the items that it changes, so a recall of such an item revokes the original, and with it
the amendment. Only a phrase that lies wholly in removed text spares both: no model can have read it.
"""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from bondgate_contracts.bonds.phrases import Phrase, words_of
from bondgate_workers.reviewer.tables import bonds, items, matches, phrases, removals
from bondgate_workers.reviewer.tables.bonds import StoredBond
from bondgate_workers.storage.transaction import Transaction


async def originals_of(transaction: Transaction, bond: StoredBond) -> list[StoredBond]:
    """Return the bond that this one amends, the one that that amends, and so on, for as long as none was released."""
    found = []
    while (amends := bond.manifest.message.amends) and not bond.manifest.message.renews:
        if not (bond := await bonds.get(transaction, amends.bond_id)).manifest.message.renews:
            found.append(bond)
    return found


async def note_removals(
    transaction: Transaction, amendment: StoredBond, texts: Sequence[str], changed: Iterable[int]
) -> None:
    positions = list(changed)
    for original in await originals_of(transaction, amendment):
        if before := await items.texts_of(transaction, original.number):
            for position in positions:
                await removals.put(
                    transaction, original.number, position, _removed_runs(before[position], texts[position])
                )


async def with_removed_as_declined(
    transaction: Transaction, holders: Iterable[matches.Holder], phrase: Phrase, *, remember: bool
) -> list[matches.Holder]:
    phrase_hash = await phrases.hash_of(transaction, phrase)
    spared, result = await removals.spared(transaction, phrase_hash), []
    for holder in holders:
        is_removed = holder.place in spared or any(
            map(phrase.is_in, await removals.runs_at(transaction, *holder.place))
        )
        if is_removed and remember:
            await removals.spare(transaction, phrase_hash, *holder.place)
        result.append(holder._replace(declined=True) if is_removed else holder)
    return result


def _removed_runs(before: str, after: str) -> list[str]:
    old = words_of(before)
    edits = SequenceMatcher(None, old, words_of(after)).get_opcodes()
    return [" ".join(old[start:end]) for kind, start, end, _, _ in edits if kind in ("replace", "delete")]
