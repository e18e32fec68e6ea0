"""Compare the effective policies of an organization and of all below it, before and after a change."""

from collections.abc import Iterator

import msgspec

from bondgate_contracts.base import limits
from bondgate_contracts.orgs.policy import EffectivePolicy, PolicyValue
from bondgate_contracts.orgs.queries import OrgEffect, OrgOutcome
from bondgate_policies.orgs.tree import OrgTree

_Difference = tuple[str, PolicyValue, PolicyValue]


def outcome_of(before: OrgTree, after: OrgTree, slug: str) -> OrgOutcome:
    new, old = after[slug], before.orgs.get(slug)
    if old is None or (old.parent, old.status, old.policy) == (new.parent, new.status, new.policy):
        return OrgOutcome(new)
    affected, compared = dict[bytes, list[str]](), dict[tuple[int, int], list[bytes]]()
    for _, org in after.subtree(slug):
        one, other = before.effective(org.slug), after.effective(org.slug)
        if (pair := (id(one), id(other))) not in compared:  # One that tightens nothing shares its parent's object.
            compared[pair] = [msgspec.json.encode(each) for each in _differences(one, other)]
        for encoded in compared[pair]:
            affected.setdefault(encoded, []).append(org.slug)
    effects, size = list[OrgEffect](), 0
    for encoded, slugs in list(affected.items())[: limits.PAGE_SIZE]:
        if (size := size + len(encoded)) > limits.SMALL_MESSAGE_BYTES_MAX:
            break
        field, was, becomes = msgspec.json.decode(encoded)
        effects.append(OrgEffect(field, was, becomes, slugs[: limits.PAGE_SIZE], len(slugs)))
    return OrgOutcome(new, effects, len(affected) - len(effects))


def _differences(before: EffectivePolicy, after: EffectivePolicy) -> Iterator[_Difference]:
    if bool(before.inactive) != bool(after.inactive):
        yield "active", not before.inactive, not after.inactive
    for field, was in before.policy.items():
        if was == (becomes := after.policy[field]):
            continue
        if not (isinstance(was, list) and isinstance(becomes, list)):
            yield field, was, becomes
        elif set(was) != set(becomes):
            yield field, sorted({*was} - {*becomes}), sorted({*becomes} - {*was})
