"""Put, get, list and delete action policies."""

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import DeleteActionPolicy, GetActionPolicy, ListActionPolicies, PutActionPolicy
from bondgate_contracts.administration.warnings import approver_warnings
from bondgate_contracts.audit import events
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Participant, Right
from bondgate_contracts.wire.requests import Page
from bondgate_workers.authorizer import tables
from bondgate_workers.runtime.worker import Worker


class PolicyHandlers:
    """Changes need a current revocation log, since a stale one could hide that the operator's key is revoked."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def warnings(self) -> list[str]:
        page, found = Page[ActionPolicy]([], 0, more=True), []
        while page.more:
            async with self._worker.store.transaction() as transaction:
                page = await tables.policies(transaction, page.cursor)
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
            await tables.put_policy(transaction, policy)
            await tables.end_grants(transaction, policy.policy_id, except_under=policy.rules or ())
            transaction.record(None, events.ActionPolicyChanged(operator.name, policy.policy_id, policy))

    async def get(self, query: GetActionPolicy, _asker: Participant) -> ActionPolicy:
        async with self._worker.store.transaction() as transaction:
            return await tables.get_policy(transaction, query.policy_id)

    async def list(self, query: ListActionPolicies, _asker: Participant) -> Page[ActionPolicy]:
        async with self._worker.store.transaction() as transaction:
            return await tables.policies(transaction, query.after)

    async def delete(self, query: DeleteActionPolicy, operator: Participant) -> bool:
        await self._worker.revocations.await_current()
        async with self._worker.store.transaction() as transaction:
            if deleted := await tables.delete_policy(transaction, query.policy_id):
                await tables.end_grants(transaction, query.policy_id)
                transaction.record(None, events.ActionPolicyChanged(operator.name, query.policy_id, None))
        return deleted
