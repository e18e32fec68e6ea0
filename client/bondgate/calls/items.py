"""Items as a program writes them: a text, and only those fields that differ from the policy's defaults."""

from collections.abc import Mapping, Sequence

import msgspec

from bondgate.calls.caller import Caller
from bondgate.calls.item_ids import with_private_ids
from bondgate.text.documents import Defaults
from bondgate_contracts.base.encoding import Record, validated
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds import items as whole
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Role


class Item(Record, frozen=True, omit_defaults=True):
    """One piece of context. Only `text` is needed.

    By default the id is derived from the text, the kind is `fact`, and the policy gives the topic and the labels.
    """

    id: str | None = None
    kind: whole.Kind | None = None
    topic: str | None = None
    labels: list[str] | None = None
    text: str = ""


Items = str | Sequence[str | Item | whole.Item | Mapping[str, object]]


async def whole_items(
    caller: Caller, given: Items, policy: Policy, title: str | None = None, reason: Reason = Reason.INVALID_CANDIDATE
) -> list[whole.Item]:
    """Fill in what the items leave out, as for a file. A single string is one item."""
    defaults = Defaults.of(policy)
    entries = (msgspec.to_builtins(each) if isinstance(each, Item) else each for each in _listed(given))
    items = validated([defaults.complete(each) for each in entries], list[whole.Item], reason)
    if caller.role is not Role.SERVICE:
        return items
    return await with_private_ids(caller, items, defaults.derived_ids, policy.policy_id, title)


def _listed(given: Items) -> Sequence[object]:
    return [given] if isinstance(given, str) else given
