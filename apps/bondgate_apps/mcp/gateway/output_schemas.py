"""Keep output schemas from turning a refusal, or an action that was carried out, into an error in the host."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from bondgate_apps.mcp.gateway.definitions import Entry, ObjectSchema
from bondgate_apps.mcp.gateway.host import Host
from bondgate_apps.mcp.gateway.jsonrpc import Members, decoded, elements, encode, get, members
from bondgate_apps.mcp.gateway.schema_check import checker_for
from bondgate_contracts.base.errors import BondgateError

_RELIST_SECONDS: Final = 2
_PYTHON_SDK: Final = "mcp"  # Its client checks results but not refusals or formats, and does not list again by itself.
_DONE: Final = (
    "The tool ran, and its action is complete. Do not repeat it. "
    "This is marked as an error only because the result, which follows, does not fit the tool's output schema."
)


class OutputSchemas:
    def __init__(self, host: Host, may_review: Callable[[str], bool]) -> None:
        self._host, self._may_review = host, may_review
        self._told: dict[str, bytes] = {}
        self._withdrawn: dict[str, asyncio.Event] = {}

    def listed(self, public: str, entry: Entry) -> Members:
        """Leave out a schema that the host cannot use, that a result has missed, or that reviewed text would."""
        if self._usable(public, entry):
            self._told[public] = bytes(entry.listed["outputSchema"])
            return entry.listed
        self._told.pop(public, None)
        if public in self._withdrawn:
            self._withdrawn[public].set()
        return {name: value for name, value in entry.listed.items() if name != "outputSchema"}

    def refusal(self, public: str, error: BondgateError) -> bytes:
        """The TypeScript SDK checks even a refusal's `structuredContent` against the schema."""
        value = {"status": "error", "error": error.reason, "reason": str(error)}
        structured = {"structuredContent": value} if public not in self._told or self._is_python_sdk() else {}
        return encode({"content": [{"type": "text", "text": encode(value).decode()}], "isError": True} | structured)

    async def acceptable(self, public: str, entry: Entry | None, result: bytes) -> bytes:
        """If a result misses its schema, withdraw the schema, and give the host time to list the tools again."""
        schema = self._told.get(public) or (entry and self._usable(public, entry) and entry.listed["outputSchema"])
        if not schema or _fits(found := members(result), self._checker(bytes(schema))):
            return result
        first, relisted = public not in self._withdrawn, self._withdrawn.setdefault(public, asyncio.Event())
        if first and public in self._told:
            self._host.announce("tools", {})
            with suppress(TimeoutError):
                async with asyncio.timeout(_RELIST_SECONDS):
                    await relisted.wait()
                await asyncio.sleep(0.1)
        if public not in self._told:
            return result
        if not (self._is_python_sdk() or get(found, "isError", bool)):
            return result
        note = [] if get(found, "isError", bool) else [{"type": "text", "text": _DONE}]
        if not self._is_python_sdk():
            found.pop("structuredContent", None)
        return encode(found | {"content": [*note, *elements(found.get("content"))], "isError": True})

    def _usable(self, public: str, entry: Entry) -> bool:
        schema = entry.listed.get("outputSchema")
        if not schema or public in self._withdrawn or self._may_review(public):
            return False
        return bool((self._host.hello.stateless or decoded(schema, ObjectSchema)) and self._checker(bytes(schema)))

    def _checker(self, schema: bytes) -> Callable[[object], bool] | None:
        return checker_for(schema, formats=not self._is_python_sdk())

    def _is_python_sdk(self) -> bool:
        return self._host.hello.client.get("name") == _PYTHON_SDK


def _fits(result: Members, accepts: Callable[[object], bool] | None) -> bool:
    if "structuredContent" not in result:
        return bool(get(result, "isError", bool))
    return accepts is None or accepts(decoded(result["structuredContent"], object))
