"""Tool calls that run as tasks. What a task says later goes through the admission of the call that made it."""

import asyncio
import re
import secrets
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from msgspec import Raw

from bondgate_apps.mcp.gateway import bounds, listings, versions
from bondgate_apps.mcp.gateway.call import Call
from bondgate_apps.mcp.gateway.connection import Connection
from bondgate_apps.mcp.gateway.forwarder import Forwarder
from bondgate_apps.mcp.gateway.from_servers import FromServers
from bondgate_apps.mcp.gateway.host import Exchange, Host
from bondgate_apps.mcp.gateway.jsonrpc import (
    INVALID_PARAMS,
    Members,
    RpcError,
    elements,
    encode,
    get,
    members,
    with_meta,
)
from bondgate_apps.mcp.gateway.results import Admission
from bondgate_apps.mcp.gateway.upstream import Upstream
from bondgate_contracts.base.errors import Unavailable

_ENDED: Final = ("completed", "failed", "cancelled")
_PLAIN_FIELDS: Final = ("status", "createdAt", "lastUpdatedAt", "ttl", "ttlMs", "pollInterval", "pollIntervalMs")
_PLAIN_VALUE: Final = re.compile(rb'null|"?[-+:.TZ0-9]{1,40}"?|"(working|input_required|completed|failed|cancelled)"')
_CONTENT: Final = ("result", "error", "inputRequests")


@dataclass(frozen=True)
class _Task:
    """`public_id` differs from `id` if another server uses that, or if the server's text is withheld."""

    server: Upstream
    connection: Connection
    id: str
    public_id: str
    admission: Admission


class Tasks:
    def __init__(self, host: Host, forwarder: Forwarder, from_servers: FromServers) -> None:
        self._host, self._forwarder, self._from_servers = host, forwarder, from_servers
        self._tasks: dict[str, _Task] = {}
        self._early: deque[tuple[Upstream, Members]] = deque(maxlen=100)
        from_servers.on_task_status = self._status_changed

    def created(self, server: Upstream, call: Call, result: bytes) -> bytes | None:
        """Return what the host gets if the result announces a task, and None if it is an ordinary result."""
        if b'"taskId"' not in result or call.admission is None:
            return None
        found = members(result)
        flat = call.exchange.stateless and get(found, "resultType", str) == "task"
        state = found if flat else members(found.get("task")) if "task" in call.exchange.params else {}
        if not (task_id := get(state, "taskId", str)):
            return None
        public_id = secrets.token_hex(16) if call.withholds or task_id in self._tasks else task_id
        task = self._tasks[public_id] = _Task(server, server.connection, task_id, public_id, call.admission)
        if len(self._tasks) > bounds.ENTRIES_MAX:
            del self._tasks[next(iter(self._tasks))]
        if call.withholds:
            self._from_servers.traffic[server].withholding_tasks.add(task_id)
        for _ in range(len(self._early)):
            self._status_changed(*self._early.popleft())
        if flat:
            return encode(self._shown(task, state) | {"resultType": "task"})
        rest = {} if call.withholds else members(call.admission.filter(result))
        return encode(rest | {"task": self._shown(task, state)})

    async def run_for_host(self, server: Upstream, call: Call, params: Members) -> bytes:
        """Run a tool that needs a task for a host that did not ask for one, and return the tool's result."""
        result = await self._forwarder.send(server, call, "tools/call", params | {"task": {}})
        if not (task_id := get(members(members(result).get("task")), "taskId", str)):
            return result
        try:
            result = await self._forwarder.send(server, call, "tasks/result", {"taskId": task_id})
        except asyncio.CancelledError:
            with suppress(RpcError, Unavailable, TimeoutError):
                async with asyncio.timeout(1):
                    await server.request("tasks/cancel", {"taskId": task_id})
            raise
        return encode(with_meta(members(result), {versions.RELATED_TASK: None}))

    async def request(self, exchange: Exchange) -> bytes:
        task = self._tasks.get(get(exchange.params, "taskId", str) or "")
        if task is None or task.connection is not task.server.connection:
            raise RpcError.of(INVALID_PARAMS, "Unknown task, or its server has been restarted")
        call = Call(exchange)
        call.admission = task.admission
        params = {name: value for name, value in exchange.params.items() if name.casefold() != "taskid"}
        result = await self._forwarder.send(task.server, call, exchange.method, params | {"taskId": task.id})
        if exchange.method != "tasks/result":
            return encode(self._shown(task, found := members(result)) | await self._content(task, call, found))
        self._from_servers.traffic[task.server].withholding_tasks.discard(task.id)
        result = await self._forwarder.released(task.server, call, "tools/call", result)
        if task.public_id == task.id:
            return result
        return encode(with_meta(members(result), {versions.RELATED_TASK: {"taskId": task.public_id}}))

    async def listing(self) -> bytes:
        servers = {task.server for task in self._tasks.values() if task.server.ready}
        found = await asyncio.gather(*map(self._listed_by, servers))
        return encode({"tasks": [state for states in found for state in states]})

    async def _listed_by(self, server: Upstream) -> list[Members]:
        states: list[Members] = []
        with suppress(RpcError, Unavailable, TimeoutError, listings.EndlessListing):
            async with asyncio.timeout(bounds.ANSWER_WAIT_SECONDS):
                async for page in listings.pages(server.connection, "tasks/list"):
                    states += map(members, elements(page.get("tasks")))
        return [self._shown(task, state) for state in states if (task := self._find(server, state))]

    def _status_changed(self, server: Upstream, state: Members) -> None:
        """A status can overtake the answer that announces its task."""
        if task := self._find(server, state):
            self._host.notify("notifications/tasks/status", self._shown(task, state))
        else:
            self._early.append((server, state))

    def _find(self, server: Upstream, state: Members) -> _Task | None:
        task_id = get(state, "taskId", str)
        tasks = reversed(self._tasks.values())
        return next((each for each in tasks if each.connection is server.connection and each.id == task_id), None)

    def _shown(self, task: _Task, state: Members) -> Members:
        if get(state, "status", str) in _ENDED:
            self._from_servers.traffic[task.server].withholding_tasks.discard(task.id)
        if task.admission.withholds:
            shown = {name: state[name] for name in _PLAIN_FIELDS if _PLAIN_VALUE.fullmatch(state.get(name, b""))}
        else:
            rest = {name: value for name, value in state.items() if name not in _CONTENT}
            shown = members(task.admission.filter(encode(rest)))
        return shown | ({"taskId": task.public_id} if "taskId" in state else {})

    async def _content(self, task: _Task, call: Call, state: Members) -> Members:
        """In the stateless version, a task's state holds its result, its error or its questions."""
        content: Members = {}
        if result := state.get("result"):
            content["result"] = Raw(await self._forwarder.released(task.server, call, "tools/call", bytes(result)))
        if error := state.get("error"):
            content["error"] = Raw(await task.admission.error(bytes(error)))
        for key, question in members(state.get("inputRequests")).items():
            found = members(question)
            method = get(found, "method", str) or ""
            params = await self._from_servers.vetted(task.server, method, members(found.get("params")))
            content.setdefault("inputRequests", {})[key] = {"method": method, "params": params}
        return content
