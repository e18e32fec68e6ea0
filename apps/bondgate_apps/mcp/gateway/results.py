"""What the host gets back from a call that was admitted: the result as it is, redacted, or reviewed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

import msgspec

from bondgate_apps.mcp.gateway.redaction import parse_json, redact, redact_in_thread
from bondgate_apps.mcp.gateway.result_text import ResultText
from bondgate_apps.mcp.gateway.review import OnWait, Reviews
from bondgate_contracts.actions.arguments import canonical_arguments
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.base.limits import NOTE_CHARS_MAX

_INTERNAL_ERROR: Final = -32603
# The codes that JSON-RPC and MCP define for a failed request. Any other number is the server's own content.
_STANDARD_ERRORS: Final = (-32002, -32600, -32601, -32602, -32603, -32700)


@dataclass(frozen=True)
class Admission:
    action: str
    arguments: Mapping[str, object]
    detectors: Sequence[str] = ()
    reviews: Reviews | None = None
    """Set if the rule says `result: review`."""
    wait: float = 0

    @property
    def withholds(self) -> bool:
        """If so, no text of this call may reach the host except through `result` and `error`."""
        return self.reviews is not None

    def filter(self, value: bytes) -> bytes:
        """Redact any JSON value that belongs to this call."""
        return redact(value, self.detectors)

    async def result(self, method: str, result: bytes, on_wait: OnWait) -> bytes:
        """A refusal here says that the call was made, so that the model does not take it for one that never ran."""
        try:
            redacted = await redact_in_thread(result, self.detectors)
            return await self._reviewed(self.reviews, method, redacted, on_wait) if self.reviews else redacted
        except BondgateError as error:
            error.args = (f"{self.action} has run, but its result is withheld: {error}",)
            raise

    async def error(self, error: bytes) -> bytes:
        """Return the JSON-RPC error object to send in place of the server's."""
        if not self.withholds:
            return await redact_in_thread(error, self.detectors)
        given = parsed.get("code") if isinstance(parsed := parse_json(error), dict) else None
        code = next((each for each in _STANDARD_ERRORS if each == given), _INTERNAL_ERROR)
        message = f"{self.action} failed. The server's message is withheld, since its results need review"
        return msgspec.json.encode({"code": code, "message": message})

    async def _reviewed(self, reviews: Reviews, method: str, result: bytes, on_wait: OnWait) -> bytes:
        found = ResultText.of(method, result)
        note = f"The result of {self.action} with {canonical_arguments(self.arguments)}"[:NOTE_CHARS_MAX]
        approved, submitted = await reviews.approved(found.texts, note, self.wait, on_wait) if found.texts else ([], 0)
        return found.rebuilt(approved, submitted, self.arguments.get("uri"))
