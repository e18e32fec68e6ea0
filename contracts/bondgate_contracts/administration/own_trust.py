"""Merge the trust that a following home is offered with what is its own."""

from collections.abc import Container
from typing import Final

from msgspec.structs import replace

from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.identity.trust import Participant, TrustFile, key_id

# The main home may change these in a follower's own participant, unless the follower has. It cannot change the rest.
_SHARED_FIELDS: Final = ("agents", "action_policies", "may", "passkeys")


def followed_trust(local: TrustFile, base: TrustFile, offered: TrustFile, with_key_here: Container[str]) -> TrustFile:
    """Return `offered`, with the home's own participants, removals and revoked keys. `base` was offered last time."""
    here, before, now = (each.history.participants for each in (local, base, offered))
    merged = dict(now)
    for name, mine in here.items():
        theirs = now.get(name)
        if _was_added_here(mine, before.get(name), theirs):
            merged[name] = mine
            continue
        if name in with_key_here:
            merged[name] = _own_entry(mine, before.get(name, mine), theirs or mine)
        if name in merged:
            is_removed_here = mine.removed and not (name in before and before[name].removed)
            merged[name] = replace(merged[name], removed=is_removed_here or (theirs or mine).removed)
    own_keys = {key_id(key) for name, each in here.items() if name in with_key_here for key in each.keys}
    ended = dict(offered.ended_keys)
    for key, at in local.ended_keys.items():
        if at == 0 or (key in own_keys and at != base.ended_keys.get(key)):
            ended[key] = min(at, ended.get(key, at))
    return validated(TrustFile(list(merged.values()), ended), TrustFile, Reason.INVALID_HOME)


def _was_added_here(mine: Participant, before: Participant | None, offered: Participant | None) -> bool:
    """A participant of the same name at the main home is another one, if it shares no key with this."""
    if not mine.public_keys:  # An operator who has yet to enrol a passkey.
        return before is None
    return all(each is None or set(each.public_keys).isdisjoint(mine.public_keys) for each in (before, offered))


def _own_entry(mine: Participant, before: Participant, offered: Participant) -> Participant:
    if offered.role is not mine.role:
        return mine
    unchanged = [field for field in _SHARED_FIELDS if getattr(mine, field) == getattr(before, field)]
    return replace(mine, **{field: getattr(offered, field) for field in unchanged})
