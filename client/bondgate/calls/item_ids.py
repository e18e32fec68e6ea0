"""Replace item ids that are hashes of their text, since ids enter the trail, where a hash would confirm a guess."""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from bondgate.calls.caller import Caller
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.bonds.items import Item, is_derived_id
from bondgate_contracts.bonds.queries import GetStandingIds
from bondgate_contracts.bonds.text_match import fingerprint
from bondgate_contracts.identity.trust import Role

_LOOKUP_SECONDS: Final = 2


async def with_private_ids(
    caller: Caller, items: Sequence[Item], derived_ids: Container[str], policy_id: str, title: str | None = None
) -> list[Item]:
    """Key each of `derived_ids` with the service's secret, so that the same text still gets the same id each time.

    A standing approval covers an item only under its exact id. So an item keeps the id that it has in such a bond,
    even if that dates from release 0.1.0 or from an earlier key. That id is in the trail already.
    """
    caller._require_role(Role.SERVICE)
    fingerprints = {item.id: fingerprint(item.text) for item in items if item.id in derived_ids}
    if not fingerprints:
        return list(items)
    standing: dict[str, list[str]] = {}
    with suppress(Unavailable):  # Submitting does not depend on the reviewer.
        standing = await caller._ask(
            Role.REVIEWER, GetStandingIds(policy_id, [*fingerprints.values()], title), _LOOKUP_SECONDS
        )
    identity, new_ids = caller._identity, dict[str, str]()
    for item_id in fingerprints:
        stem, hyphen, repeat = item_id.partition("-")
        new_ids[item_id] = f"i{identity.derive_lasting('item-id', stem.encode()).hex()[:10]}{hyphen}{repeat}"
    taken = {*new_ids.values(), *(item.id for item in items if item.id not in fingerprints)}
    for item_id, text in fingerprints.items():
        earlier = standing.get(text, [])
        unused = [each for each in earlier if is_derived_id(each) and each not in taken]
        if unused and new_ids[item_id] not in earlier:
            new_ids[item_id] = unused[0]
            taken.add(unused[0])
    return [replace(item, id=new_ids.get(item.id, item.id)) for item in items]
