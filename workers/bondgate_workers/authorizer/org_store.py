"""The stored organizations as an `OrgTree` in memory, and what an action's events say of its organization."""

import secrets
from typing import Final, NamedTuple, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.audit.events import ActionFact
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.orgs.records import AttachmentKind
from bondgate_policies.orgs.tree import OrgTree
from bondgate_workers.authorizer.tables import orgs
from bondgate_workers.storage.transaction import Transaction

_F = TypeVar("_F", bound=ActionFact)
_NO_ORGS: Final = OrgTree({})


class OrgScope(NamedTuple):
    """The organization and the goal that a change or a decision belongs to, if any."""

    tree: OrgTree
    org: str | None
    goal: str | None = None

    def added_to(self, fact: _F) -> _F:
        if self.org is None:
            return fact
        return replace(fact, org=self.org, root=self.tree.root_of(self.org), goal=self.goal or UNSET)

    async def require_goal_attached(self, transaction: Transaction) -> None:
        if self.goal is None:
            return
        if self.org is None:
            raise Refused(Reason.GOAL_NOT_ATTACHED, "the action policy has no `org`, so no goal is attached to it")
        found = await orgs.find_attachment(transaction, self.org, AttachmentKind.GOAL, self.goal)
        if found is None or found.revoked:
            state = "has been revoked in" if found else "is not attached to"
            raise Refused(Reason.GOAL_NOT_ATTACHED, f"that goal {state} the organization {self.org}")


class OrgStore:
    """Each use compares versions, so the tree is read again after a failed commit, or another leader's writes."""

    def __init__(self) -> None:
        self._tree = _NO_ORGS
        self._version: str | None = None

    async def tree(self, transaction: Transaction) -> OrgTree:
        if (version := await orgs.version(transaction)) != self._version:
            self._tree, self._version = OrgTree.of(await orgs.all_orgs(transaction)), version
        return self._tree

    async def scope(self, transaction: Transaction, policy: ActionPolicy | None, goal: str | None = None) -> OrgScope:
        if policy is None or not policy.org:
            return OrgScope(_NO_ORGS, None, goal)
        return OrgScope(await self.tree(transaction), policy.org, goal)

    async def save(self, transaction: Transaction, tree: OrgTree, changed: str) -> None:
        await orgs.put(transaction, tree[changed], version := secrets.token_hex(16))
        self._tree, self._version = tree, version
