"""Actions that wait for an operator: list them, record the answers, and check that an answer still counts."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec import UNSET

from bondgate_contracts.actions.approvals import ActionAnswer, ActionRequest
from bondgate_contracts.actions.arguments import parse_arguments
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.actions.queries import AnswerAction, AwaitAnswer, GetWaiting, ListWaiting
from bondgate_contracts.audit import events
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.orders import EraseText, verify_purge
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.identity.signatures import Signed, Verified, verify
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_contracts.wire.requests import Page
from bondgate_policies import action_rules as rules
from bondgate_workers.authorizer.grants import Grants
from bondgate_workers.authorizer.org_store import OrgStore
from bondgate_workers.authorizer.tables import actions
from bondgate_workers.runtime.worker import Worker


class Approvals:
    def __init__(self, worker: Worker, grants: Grants, orgs: OrgStore) -> None:
        self._worker, self._grants, self._orgs = worker, grants, orgs

    async def list_waiting(self, query: ListWaiting, _operator: Participant) -> Page[ActionRequest]:
        async with self._worker.store.transaction() as transaction:
            return await actions.waiting_requests(transaction, query.after, now=self._worker.now())

    async def get_waiting(self, query: GetWaiting, _operator: Participant) -> ActionRequest:
        async with self._worker.store.transaction() as transaction:
            return await actions.unanswered_request(transaction, query.request, now=self._worker.now())

    async def answer(self, query: AnswerAction, _operator: Participant) -> None:
        worker = self._worker
        answer = verify(query.answer, ActionAnswer, worker.trust())
        async with worker.store.transaction() as transaction:
            request = await actions.unanswered_request(transaction, query.request, now=worker.now())
            policy = await actions.get_policy(transaction, request.policy_id)
            _require_valid_answer(answer, request, policy)
            if answer.not_after is not UNSET:
                await self._grants.add(transaction, request, Verified(answer, query.answer))
            holds_until = worker.now() + rules.approval_seconds(policy)
            await actions.store_answer(transaction, request, query.answer, holds_until=holds_until)
            scope = await self._orgs.scope(transaction, policy, request.goal or None)
            fact = events.ActionAnswered(request.id, answer.by, answer.approves, query.answer)
            transaction.record(None, scope.added_to(fact))

    async def erase_text(self, query: EraseText, _revocation: Participant) -> None:
        """Erase the requests whose arguments could quote recalled text. An agent that is not tainted can ask again."""
        worker = self._worker
        history = worker.home.listed().history
        recall, order = verify_purge(query.recall, history)
        by_operator = order.by in {each.name for each in history.having(Role.OPERATOR)}
        await worker.revocations.require_length(query.log_length)
        async with worker.store.transaction() as transaction:
            for request in await actions.all_requests(transaction):
                if _may_quote(request, set(query.bonds), recall.phrase, by_operator=by_operator):
                    await actions.erase_request(transaction, request)
        await worker.store.clean_up()

    def is_approved(self, stored: actions.StoredRequest, policy: ActionPolicy) -> bool:
        """Raise if it was rejected. Return False if the operator has lost their key or their place in the policy."""
        answer = self.verified(stored.answer)
        if answer is None or not policy.accepts_approver(answer.by):
            return False
        _require_valid_answer(answer, stored.request, policy)
        if not answer.approves:
            raise Refused(Reason.APPROVAL_REJECTED, f"{answer.by} rejected it: {answer.reason}")
        return True

    def verified(self, signed: Signed | None) -> ActionAnswer | None:
        """Return a stored answer if its signature is still trusted."""
        with suppress(Refused):
            return verify(signed, ActionAnswer, self._worker.trust()) if signed else None
        return None

    async def await_answer(self, query: AwaitAnswer, _gateway: Participant) -> bool:
        worker = self._worker

        async def has_stopped_waiting() -> bool:
            async with worker.store.transaction() as transaction:
                return not await actions.is_waiting(transaction, query.request, now=worker.now())

        return await worker.store.changes.watch(worker.scheduler.in_turns(has_stopped_waiting), bool, query.wait)


def _require_valid_answer(answer: ActionAnswer, request: ActionRequest, policy: ActionPolicy) -> None:
    if answer.request_digest != digest(request):
        raise Refused(Reason.INVALID_REVIEW, "the answer is for another request")
    if not policy.accepts_approver(answer.by):
        raise Refused(Reason.NOT_PERMITTED, f"the action policy {policy.policy_id} does not list {answer.by}")


def _may_quote(request: ActionRequest, bonds: set[str], phrase: Phrase | None, *, by_operator: bool) -> bool:
    """A request lists only the newest bonds that its session had read, so a longer history may include any bond.

    That doubt is enough only for an operator's purge. Otherwise any service could erase unrelated requests.
    """
    has_unlisted_reads = by_operator and bool(bonds) and request.bonds_read_count > len(request.bonds_read)
    if has_unlisted_reads or not bonds.isdisjoint(request.bonds_read):
        return True
    return phrase is not None and any(
        map(phrase.is_in, _strings_in([request.action, parse_arguments(request.arguments)]))
    )


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in chain(value, value.values()) if isinstance(value, dict) else value:
            yield from _strings_in(each)
    else:
        yield str(value)
