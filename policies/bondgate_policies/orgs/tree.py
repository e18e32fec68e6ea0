"""All organizations, as an immutable value that remembers the effective policies it has folded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Self

from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.orgs.policy import EffectivePolicy
from bondgate_contracts.orgs.records import Org
from bondgate_policies.orgs.fold import fold


class OrgTree:
    """It may have several roots."""

    def __init__(self, orgs: Mapping[str, Org]) -> None:
        self.orgs = orgs
        self._effective: dict[str, EffectivePolicy] = {}
        self._roots: dict[str, str] = {}

    @classmethod
    def of(cls, orgs: Iterable[Org]) -> Self:
        return cls({each.slug: each for each in orgs})

    def __getitem__(self, slug: str) -> Org:
        if slug not in self.orgs:
            raise Refused(Reason.NOT_FOUND, f"there is no organization {slug}; see `bondgate org list`")
        return self.orgs[slug]

    def with_org(self, org: Org) -> "OrgTree":
        return OrgTree({**self.orgs, org.slug: org})

    def path_to(self, slug: str) -> list[Org]:
        """Return the organizations from the root down to this one."""
        upward = {slug: (org := self[slug])}
        while (parent := org.parent) is not None:
            if parent in upward:
                raise Refused(Reason.CYCLE_DETECTED, f"{parent} would be below itself")
            upward[parent] = org = self[parent]
        return list(reversed(upward.values()))

    def root_of(self, slug: str) -> str:
        if slug not in self._roots:
            self._roots[slug] = self.path_to(slug)[0].slug
        return self._roots[slug]

    def subtree(self, slug: str) -> Iterator[tuple[int, Org]]:
        """Yield this organization and all below it, parents first, each with its distance from this one."""
        waiting = [(0, self[slug])]
        while waiting:
            yield (found := waiting.pop())
            waiting += [(found[0] + 1, child) for child in reversed(self._children.get(found[1].slug, ()))]

    def effective(self, slug: str) -> EffectivePolicy:
        """The tree must have no cycle, which `require_within_limits` checks."""
        if slug not in self._effective:
            org = self[slug]
            self._effective[slug] = fold(self.effective(org.parent) if org.parent else None, org)
        return self._effective[slug]

    def require_within_limits(self, slug: str, *, is_leaf: bool = False) -> None:
        """Check the place of an organization and of those below it. `is_leaf` saves the search for those."""
        path = self.path_to(slug)
        levels = len(path) + (0 if is_leaf else max(distance for distance, _ in self.subtree(slug)))
        if levels > limits.ORG_LEVELS_MAX:
            too_deep = f"the tree of {path[0].slug} would have {levels} levels"
            raise Refused(Reason.MAX_DEPTH_EXCEEDED, f"{too_deep}; the limit is {limits.ORG_LEVELS_MAX}")
        most = limits.ORGS_UNDER_ROOT_MAX
        if len(self.orgs) > most and sum(distance > 0 for distance, _ in self.subtree(path[0].slug)) > most:
            raise Refused(Reason.LIMIT_REACHED, f"{path[0].slug} can have {most:,} organizations below it at most")

    @cached_property
    def _children(self) -> dict[str | None, list[Org]]:
        children = defaultdict[str | None, list[Org]](list)
        for org in self.orgs.values():
            children[org.parent].append(org)
        return children
