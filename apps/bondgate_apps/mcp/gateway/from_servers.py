"""Requests and notifications that servers send, on their way to the host."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Final

from msgspec import Raw

from bondgate_apps.mcp.gateway import bounds, versions
from bondgate_apps.mcp.gateway.background import Background
from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.connection import Connection
from bondgate_apps.mcp.gateway.definitions import SAMPLING, disguises_action
from bondgate_apps.mcp.gateway.governor import Governor
from bondgate_apps.mcp.gateway.host import Host
from bondgate_apps.mcp.gateway.jsonrpc import (
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    Members,
    Message,
    RpcError,
    elements,
    encode,
    get,
    key_of,
    members,
)
from bondgate_apps.mcp.gateway.names import public_name
from bondgate_apps.mcp.gateway.redaction import redact_in_thread
from bondgate_apps.mcp.gateway.roots import Roots
from bondgate_apps.mcp.gateway.traffic import Traffic
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_contracts.base.errors import BondgateError, Reason, Refused

_CAPABILITY_OF: Final = {SAMPLING: "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}
_ANSWERED_BY_THE_HOST_ALONE: Final = ("ping", "roots/list")
_LIST_CHANGES: Final = {f"notifications/{each}/list_changed": each for each in ("tools", "prompts", "resources")}


class FromServers:
    def __init__(self, host: Host, governor: Governor, background: Background) -> None:
        self._host, self._governor, self._background = host, governor, background
        self.traffic: defaultdict[Upstream, Traffic] = defaultdict(Traffic)
        self._roots: defaultdict[Upstream, Roots] = defaultdict(Roots)
        self.on_task_status: Callable[[Upstream, Members], None] = lambda _server, _status: None
        self.host_tasks: dict[str | None, Upstream] = {}
        """The tasks that the host runs, and the server that each is for."""

    def receive(self, server: Upstream, connection: Connection, message: Message) -> None:
        method, questions = message.method or "", self.traffic[server].questions
        if not message.id:
            self._notification(server, method, message.params)
        elif len(questions) >= bounds.REQUESTS_MAX or (key := key_of(message.id)) in questions:
            connection.respond(message.id, RpcError.of(INVALID_REQUEST, "Too many open requests, or a repeated id"))
        else:
            task = questions[key] = self._background.start(self._answer(server, connection, message))
            ended = self._background.start(connection.ended.wait())
            ended.add_done_callback(lambda _: task.cancel())
            task.add_done_callback(lambda _: (ended.cancel(), questions.pop(key)))
            if method == "roots/list":
                self._roots[server].asked(message)
                task.add_done_callback(lambda _: self._roots[server].ended())

    async def settle_roots(self, server: Upstream, call: Call) -> None:
        await self._roots[server].settle(call, server, self._host)

    async def ask(self, server: Upstream, method: str, params: Members, call: Call | None, key: str = "") -> bytes:
        """Put a server's question to the host, in the way that the host's version has for that."""
        if method == "ping" and (self._host.hello.stateless or not self._host.is_reachable()):
            return b"{}"
        await self._host.ready.wait()
        params = await self.vetted(server, method, params)
        if not (call.exchange.stateless if call else self._host.hello.stateless):
            result = await self._host.request(method, params, call.exchange if call else None)
            return self._keep_tasks_apart(server, method, result)
        if not key and _CAPABILITY_OF.get(method) not in self._host.hello.capabilities:
            raise RpcError.of(METHOD_NOT_FOUND, "Method not found")
        if method == "roots/list" and not key:
            return await self._roots[server].of_stateless_host(call)
        if call:
            return await call.ask(method, params, key)
        raise RpcError.of(INVALID_REQUEST, "This host can be asked only during one of its requests")

    async def vetted(self, server: Upstream, method: str, params: Members) -> Members:
        """Return the parameters that the host may see. Sampling puts text before the model, so it is an action."""
        traffic = self.traffic[server]
        if method in _ANSWERED_BY_THE_HOST_ALONE:
            return {} if traffic.withheld else params
        if disguises_action(method):
            raise RpcError.of(METHOD_NOT_FOUND, "Method not found")
        if method.startswith("tasks/"):
            if method != "tasks/list" and self.host_tasks.get(get(params, "taskId", str)) is not server:
                raise RpcError.of(INVALID_PARAMS, "Unknown task")
        elif traffic.withholds_questions:
            raise Refused(Reason.NOT_PERMITTED, "a call whose result needs review cannot put text before the host")
        data = await traffic.redacted(encode(params))
        if method == SAMPLING:
            call = traffic.calls[-1] if traffic.calls else None
            admission = await self._governor.admit(
                public_name(server.prefix, method),
                data,
                require_ready=lambda: None,
                on_wait=call.waiting if call else _unheard,
            )
            if admission.withholds:
                raise Refused(Reason.NOT_PERMITTED, "a sampling request cannot go through review")
            data = await redact_in_thread(data, admission.detectors)
        return members(data)

    async def _answer(self, server: Upstream, connection: Connection, message: Message) -> None:
        call = next((each for each in reversed(self.traffic[server].calls) if each.admission), None)
        outcome: bytes | RpcError
        try:
            async with asyncio.timeout(bounds.REQUEST_SECONDS_MAX):
                outcome = await self.ask(server, message.method or "", members(message.params), call)
                if message.method not in _ANSWERED_BY_THE_HOST_ALONE:
                    await self._governor.require_may_answer()
        except TimeoutError:
            connection.respond(message.id, RpcError.of(INVALID_REQUEST, "The host did not answer"))
            return
        except BondgateError as error:
            outcome = RpcError.refusing(error)
        except RpcError as error:
            outcome = error
        if message.method == "roots/list":
            self._roots[server].replied(message)
        connection.respond(message.id, outcome)

    def _keep_tasks_apart(self, server: Upstream, method: str, result: bytes) -> bytes:
        found = members(result)
        if (task_id := get(members(found.get("task")), "taskId", str)) and len(self.host_tasks) < bounds.ENTRIES_MAX:
            self.host_tasks[task_id] = server
        if method != "tasks/list":
            return result
        tasks = elements(found.get("tasks"))
        own = [each for each in tasks if self.host_tasks.get(get(members(each), "taskId", str)) is server]
        return encode(found | {"tasks": own})

    def _notification(self, server: Upstream, method: str, raw: Raw) -> None:
        traffic = self.traffic[server]
        if traffic.detectors and len(raw) > bounds.REDACTED_NOTIFICATION_BYTES_MAX:
            if method not in _LIST_CHANGES:
                return
            raw = Raw()
        params = members(raw)
        if method == "notifications/progress":
            if call := traffic.by_progress_token.get(key_of(params.get("progressToken"))):
                call.progress(params)
        elif method == "notifications/cancelled":
            if question := traffic.questions.get(key_of(params.get("requestId"))):
                question.cancel()
        elif method in _LIST_CHANGES:
            server.forget(_LIST_CHANGES[method])
            self._host.announce(
                _LIST_CHANGES[method], {} if traffic.withheld else members(traffic.filter(encode(params)))
            )
        elif method == "notifications/resources/updated":
            if not traffic.withheld:
                self._host.resource_updated(members(traffic.filter(encode(params))))
            elif server.has_subscription(get(params, "uri", str)):
                self._host.resource_updated({"uri": params["uri"]})
        elif method in ("notifications/tasks/status", "notifications/tasks"):
            self.on_task_status(server, params)
        elif traffic.withheld or not method.startswith("notifications/") or "/subscriptions/" in method:
            return
        elif method != "notifications/message" or self._wants_log(traffic, params):
            self._host.notify(method, Raw(traffic.filter(bytes(raw))) if raw else None, traffic.exchange)

    def _wants_log(self, traffic: Traffic, params: Members) -> bool:
        """A stateless host names a level in each request for which it wants logs."""
        if not (exchange := traffic.exchange) or not exchange.stateless:
            return True
        least = get(exchange.meta, versions.LOG_LEVEL, str)
        levels = versions.LOG_LEVELS
        return least in levels and get(params, "level", str) in levels[levels.index(least) :]


async def _unheard(_message: str) -> None:
    pass
