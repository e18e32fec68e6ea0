"""Put, get, list and delete action policies."""

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import DeleteActionPolicy, GetActionPolicy, ListActionPolicies, PutActionPolicy
from bondgate_contracts.administration.warnings import approver_warnings
from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.requests import Page
from bondgate_workers.authorizer.org_store import OrgScope, OrgStore
from bondgate_workers.authorizer.tables import actions
from bondgate_workers.runtime.worker import Worker
from bondgate_workers.storage.transaction import Transaction


class PolicyHandlers:
    """Changes need a current revocation log, since a stale one could hide that the operator's key is revoked."""

    def __init__(self, worker: Worker, orgs: OrgStore) -> None:
        self._worker, self._orgs = worker, orgs

    async def warnings(self) -> list[str]:
        page, found = Page[ActionPolicy]([], 0, more=True), []
        while page.more:
            async with self._worker.store.transaction() as transaction:
                page = await actions.policies(transaction, page.cursor)
            found += approver_warnings(self._worker.trust(), page.rows)
        return found

    async def put(self, query: PutActionPolicy, operator: Participant) -> None:
        await self._worker.revocations.await_current()
        policy = query.policy
        known = {each.name for each in self._worker.trust().having_right(Right.REVIEW)}
        if policy.require_approval_by and known.isdisjoint(policy.require_approval_by):
            names = ", ".join(sorted(known))
            raise Refused(
                Reason.INVALID_POLICY, f"require_approval_by names no operator who may review; there are: {names}"
            )
        async with self._worker.store.transaction() as transaction:
            await self._record_change(transaction, operator, policy.policy_id, policy)
            await actions.put_policy(transaction, policy)
            await actions.end_grants(transaction, policy.policy_id, except_under=policy.rules or ())

    async def get(self, query: GetActionPolicy, _asker: Participant) -> ActionPolicy:
        async with self._worker.store.transaction() as transaction:
            return await actions.get_policy(transaction, query.policy_id)

    async def list(self, query: ListActionPolicies, _asker: Participant) -> Page[ActionPolicy]:
        async with self._worker.store.transaction() as transaction:
            return await actions.policies(transaction, query.after)

    async def delete(self, query: DeleteActionPolicy, operator: Participant) -> bool:
        await self._worker.revocations.await_current()
        async with self._worker.store.transaction() as transaction:
            await self._record_change(transaction, operator, query.policy_id, None)
            await actions.end_grants(transaction, query.policy_id)
            return await actions.delete_policy(transaction, query.policy_id)

    async def _record_change(
        self, transaction: Transaction, operator: Participant, policy_id: str, policy: ActionPolicy | None
    ) -> None:
        """Record the change for the organization that the policy leaves, and for the one that it is in afterwards."""
        scopes: dict[str | None, OrgScope] = {}
        for each in filter(None, (await actions.find_policy(transaction, policy_id), policy)):
            scope = await self._orgs.scope(transaction, each)
            scopes[scope.org] = scope
        if len(scopes) > 1:
            scopes.pop(None, None)
        for scope in scopes.values():  # This refuses an organization that does not exist.
            transaction.record(None, scope.added_to(events.ActionPolicyChanged(operator.name, policy_id, policy)))
