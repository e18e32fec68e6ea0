"""Record a large cascade with one event for each hundred bonds, and read it back as one event for each bond.

A batch lists hashes of bond ids, so that an evidence file that holds one names no other bond.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from bondgate_contracts.audit.events import AnyFact, Batch, Cascaded, CascadedBatch, Ended, EndedBatch, Event
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.limits import BONDS_PER_BATCH

BondFact = tuple[str | None, AnyFact]


def hash_of(bond_id: str) -> str:
    return sha256(b"bondgate/v1/batch\0" + bond_id.encode())[:32]


def hashes_in(fact: AnyFact) -> list[str]:
    return fact.bond_hashes if isinstance(fact, Batch) else []


def cascaded(bond_ids: Sequence[str], ancestor: str) -> list[BondFact]:
    """Return the facts that say that these bonds were revoked with `ancestor`."""
    full, rest = _split(bond_ids)
    return [*((None, CascadedBatch(each, ancestor)) for each in full), *((each, Cascaded(ancestor)) for each in rest)]


def ended(bond_ids: Sequence[str]) -> list[BondFact]:
    """Return the facts that say that a receiver stopped serving these revoked bonds."""
    full, rest = _split(bond_ids)
    return [*((None, EndedBatch(each)) for each in full), *((each, Ended(each)) for each in rest)]


class Unbatcher:
    """Reads events for some bonds."""

    def __init__(self, bond_ids: Iterable[str]) -> None:
        self._by_hash = {hash_of(bond_id): bond_id for bond_id in bond_ids}

    def events_in(self, event: Event) -> Iterator[Event]:
        """Yield a batch as one event for each of the bonds that it lists, and any other event as it is."""
        if not isinstance(fact := event.fact, Batch):
            yield event
        for bond_id in filter(None, map(self._by_hash.get, hashes_in(fact))):
            own = Cascaded(fact.ancestor) if isinstance(fact, CascadedBatch) else Ended(bond_id)
            yield replace(event, bond_id=bond_id, fact=own)


def _split(bond_ids: Sequence[str]) -> tuple[list[list[str]], Sequence[str]]:
    """Return the hashes for each full batch, and the ids that are left over."""
    end = len(bond_ids) - len(bond_ids) % BONDS_PER_BATCH
    full = [sorted(map(hash_of, bond_ids[start : start + BONDS_PER_BATCH])) for start in range(0, end, BONDS_PER_BATCH)]
    return full, bond_ids[end:]
