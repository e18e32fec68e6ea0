"""What a recall is aimed at, and the texts and bonds that it would reach."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

from bondgate import Confirmation, Exposure, Gate
from bondgate_apps.shared.optional import optional_result
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.phrases import Phrase

BONDS_QUOTED_MAX: Final = 20


@dataclass(frozen=True)
class Target:
    """`field` is the name under which a form holds `value`."""

    field: Literal["bond", "digest", "text"]
    value: str

    async def exposure(self, gate: Gate, *, purge: bool = False) -> Exposure:
        if self.field == "bond":
            return await gate.exposure(self.value)
        if self.field == "digest":
            return await gate.exposure(item=self.value, purge=purge)
        return await gate.exposure(text=self.value, purge=purge)

    async def revoke(self, gate: Gate, reason: str, *, purge: bool) -> Confirmation:
        if self.field == "bond":
            return await gate.revoke(self.value, reason=reason, purge=purge)
        recall = gate.revoke_item if self.field == "digest" else gate.revoke_text
        return await recall(self.value, reason=reason, purge=purge)

    async def texts(self, gate: Gate, bond_ids: Sequence[str]) -> list[str]:
        """Return the different texts in the first of these bonds that the recall would bar."""
        if self.field == "bond":
            return []
        texts = await texts_in(gate, bond_ids[:BONDS_QUOTED_MAX])
        if self.field == "digest":
            return [texts[self.value]] if self.value in texts else []
        phrase = Phrase.of(self.value)
        return await asyncio.to_thread(lambda: list(filter(phrase.is_in, dict.fromkeys(texts.values()))))


async def texts_in(gate: Gate, bond_ids: Iterable[str]) -> dict[str, str]:
    """Return the bonds' items and titles by their digests. A bond whose text has been erased gives none."""
    found = await asyncio.gather(*(optional_result(gate.show(each)) for each in dict.fromkeys(bond_ids)))
    reviews = [each.value for each in found if each.value]
    titles = {digest(each.title): each.title for each in reviews if each.title}
    return titles | {item.digest: item.text for each in reviews for item in each.items}
