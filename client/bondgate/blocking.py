"""The library without `await`. Each call runs the `Gate`'s own method, on an event loop in another thread."""

import atexit
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from bondgate.delegatic.edges import TypedAction
from bondgate.gate import Gate, connect
from bondgate_contracts.actions.blocks import AuthorizationBlock
from bondgate_contracts.base.errors import Reason, Refused

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

P = ParamSpec("P")
R = TypeVar("R")


def _direct(method: Callable[Concatenate[Gate, P], R]) -> Callable[Concatenate["SyncGate", P], R]:
    @wraps(method)
    def call(self: "SyncGate", /, *arguments: P.args, **options: P.kwargs) -> R:
        return method(self._gate, *arguments, **options)

    return call


def _blocking(method: Callable[Concatenate[Gate, P], Awaitable[R]]) -> Callable[Concatenate["SyncGate", P], R]:
    @wraps(method)
    def call(self: "SyncGate", /, *arguments: P.args, **options: P.kwargs) -> R:
        return self._wait_for(partial(method, self._gate, *arguments, **options))

    return call


def _iterating(
    method: Callable[Concatenate[Gate, P], AsyncIterator[R]],
) -> Callable[Concatenate["SyncGate", P], Iterator[R]]:
    @wraps(method)
    def call(self: "SyncGate", /, *arguments: P.args, **options: P.kwargs) -> Iterator[R]:
        values = method(self._gate, *arguments, **options)
        with suppress(StopAsyncIteration):
            while True:
                yield self._wait_for(values.__anext__)

    return call


def _authorizing(
    method: Callable[Concatenate[Gate, P], Callable[[TypedAction], Awaitable[AuthorizationBlock]]],
) -> Callable[Concatenate["SyncGate", P], Callable[[TypedAction], AuthorizationBlock]]:
    @wraps(method)
    def call(
        self: "SyncGate", /, *arguments: P.args, **options: P.kwargs
    ) -> Callable[[TypedAction], AuthorizationBlock]:
        authorize = method(self._gate, *arguments, **options)
        return lambda action: self._wait_for(partial(authorize, action))

    return call


class SyncGate:
    """A `Gate` whose methods block. Threads may share one. It is closed by `with`, by `close`, or at exit."""

    def __init__(self, gate: Gate, portal: "BlockingPortal", opened: ExitStack) -> None:
        self._gate, self._portal, self._opened, self._is_open = gate, portal, opened, True
        atexit.register(self.close)  # Any later, its thread would be gone, and closing would wait for ever.
        self.home, self.name, self.role, self.session = gate.home, gate.name, gate.role, gate.session

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_open = False
        atexit.unregister(self.close)
        self._opened.close()

    def _wait_for(self, call: Callable[[], Awaitable[R]]) -> R:
        if not self._is_open:
            raise Refused(Reason.INVALID_INPUT, "this gate is closed; call `connect_sync` again")
        future = self._portal.start_task_soon(call)
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the call must not go on behind the program's back.

    authorizer_for = _authorizing(Gate.authorizer_for)
    add_org_member = _blocking(Gate.add_org_member)
    amend = _blocking(Gate.amend)
    approve = _blocking(Gate.approve)
    approve_action = _blocking(Gate.approve_action)
    approve_collection = _blocking(Gate.approve_collection)
    approve_each = _blocking(Gate.approve_each)
    archive_org = _blocking(Gate.archive_org)
    archive_trail = _blocking(Gate.archive_trail)
    attach = _blocking(Gate.attach)
    audit_log = _blocking(Gate.audit_log)
    authorize = _blocking(Gate.authorize)
    bonds = _blocking(Gate.bonds)
    bonds_page = _blocking(Gate.bonds_page)
    changes = _blocking(Gate.changes)
    checkpoint = _blocking(Gate.checkpoint)
    collections = _direct(Gate.collections)
    confirm_again = _blocking(Gate.confirm_again)
    create_org = _blocking(Gate.create_org)
    delete_policy = _blocking(Gate.delete_policy)
    detach = _blocking(Gate.detach)
    documents = _blocking(Gate.documents)
    earlier_items = _blocking(Gate.earlier_items)
    effective_policy = _blocking(Gate.effective_policy)
    export = _blocking(Gate.export)
    export_org = _blocking(Gate.export_org)
    exposure = _blocking(Gate.exposure)
    find = _blocking(Gate.find)
    follow_audit_log = _iterating(Gate.follow_audit_log)
    get_policy = _blocking(Gate.get_policy)
    check_action = _direct(Gate.check_action)
    grants = _blocking(Gate.grants)
    health = _blocking(Gate.health)
    health_report = _blocking(Gate.health_report)
    impact = _blocking(Gate.impact)
    keep_live = _iterating(Gate.keep_live)
    list_policies = _blocking(Gate.list_policies)
    live_siblings = _blocking(Gate.live_siblings)
    mark_unreviewed = _blocking(Gate.mark_unreviewed)
    may = _direct(Gate.may)
    model_session = _direct(Gate.model_session)
    move_org = _blocking(Gate.move_org)
    org = _blocking(Gate.org)
    org_attachments = _blocking(Gate.org_attachments)
    orgs = _blocking(Gate.orgs)
    pending = _blocking(Gate.pending)
    pending_actions = _blocking(Gate.pending_actions)
    pending_bonds = _blocking(Gate.pending_bonds)
    preview = _blocking(Gate.preview)
    put_org_policy = _blocking(Gate.put_org_policy)
    put_policy = _blocking(Gate.put_policy)
    queue = _blocking(Gate.queue)
    read = _blocking(Gate.read)
    redeem = _blocking(Gate.redeem)
    reject = _blocking(Gate.reject)
    reject_action = _blocking(Gate.reject_action)
    remove_org_member = _blocking(Gate.remove_org_member)
    renew_approvals = _blocking(Gate.renew_approvals)
    resting_on = _blocking(Gate.resting_on)
    resume_org = _blocking(Gate.resume_org)
    retire = _blocking(Gate.retire)
    review_record = _blocking(Gate.review_record)
    revoke = _blocking(Gate.revoke)
    revoke_item = _blocking(Gate.revoke_item)
    revoke_key = _blocking(Gate.revoke_key)
    revoke_text = _blocking(Gate.revoke_text)
    search = _blocking(Gate.search)
    session_since = _blocking(Gate.session_since)
    show = _blocking(Gate.show)
    show_action = _blocking(Gate.show_action)
    sign_trust = _blocking(Gate.sign_trust)
    standing_approvals = _blocking(Gate.standing_approvals)
    status = _blocking(Gate.status)
    statuses = _blocking(Gate.statuses)
    stop_sync = _direct(Gate.stop_sync)
    submit = _blocking(Gate.submit)
    subscribe = _iterating(Gate.subscribe)
    suspend_org = _blocking(Gate.suspend_org)
    sync = _blocking(Gate.sync)
    trust_status = _blocking(Gate.trust_status)
    update_org = _blocking(Gate.update_org)
    verify = _blocking(Gate.verify)
    verify_trail = _blocking(Gate.verify_trail)
    wait = _blocking(Gate.wait)
    waiting_in = _blocking(Gate.waiting_in)
    withdraw = _blocking(Gate.withdraw)


def connect_sync(
    home: str | os.PathLike[str] | None = None,
    name: str = "service-1",
    *,
    passphrase: str | None = None,
    session: str | None = None,
) -> SyncGate:
    """`connect` without `await`. It also works where an event loop is running, as in a notebook."""
    from anyio.from_thread import start_blocking_portal

    with ExitStack() as opened:
        portal = opened.enter_context(start_blocking_portal())
        opened.callback(portal.call, portal.stop, True)  # Other threads' calls are cancelled, not waited for.
        connecting = connect(home, name, passphrase=passphrase, session=session)
        gate = opened.enter_context(portal.wrap_async_context_manager(connecting))
        return SyncGate(gate, portal, opened.pop_all())
