"""Items as a program writes them: a text, and only those fields that differ from the policy's defaults."""

from collections.abc import Mapping, Sequence

import msgspec

from bondgate.calls.caller import Caller
from bondgate.calls.item_ids import with_private_ids
from bondgate.text.documents import Defaults
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import Item, ShortItem
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Role

Items = str | Sequence[str | ShortItem | Mapping[str, object]]


async def whole_items(
    caller: Caller, given: Items, policy: Policy, title: str | None = None, reason: Reason = Reason.INVALID_CANDIDATE
) -> list[Item]:
    """Fill in what the items leave out, as for a file. A single item needs no list."""
    defaults = Defaults.of(policy)
    entries = (_fields_of(each, reason) for each in _listed(given))
    items = validated([defaults.complete(each) for each in entries], list[Item], reason)
    if caller.role is not Role.SERVICE:
        return items
    return await with_private_ids(caller, items, defaults.derived_ids, policy.policy_id, title)


def _listed(given: Items) -> Sequence[object]:
    return [given] if isinstance(given, str | Mapping | ShortItem) else given


def _fields_of(entry: object, reason: Reason) -> object:
    if not isinstance(entry, ShortItem) or isinstance(entry, Item):
        return entry
    if not entry.text:
        raise Refused(reason, "an item has no text; write Item(text=...), since the first argument is the id")
    return msgspec.to_builtins(entry)
