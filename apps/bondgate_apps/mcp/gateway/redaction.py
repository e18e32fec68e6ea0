"""Redact detectors' findings from the JSON that servers send."""

import asyncio
import json
import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Final

from bondgate_apps.mcp.gateway.jsonrpc import walk
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_policies.detectors import FAILED, find_all
from bondgate_policies.detectors.spans import Span

MARKER_START: Final = "[redacted: "
_STRING: Final = rb'"(?:[^"\\]++|\\.)*+"'
# A string or a number. If it is a member of an object, its key is matched with it.
_SCALAR: Final = re.compile(
    rb"(?:(?P<key>%b)(?P<colon>\s*+:\s*+))?(?P<value>%b|-?[0-9][0-9.eE+-]*+)" % (_STRING, _STRING), re.DOTALL
)
_ESCAPE: Final = re.compile(r'\\(?:["\\/bfnrt]|u[0-9A-Fa-f]{4})')
_UNESCAPINGS_MAX: Final = 3
_SURROGATE: Final = re.compile("[\ud800-\udfff]")
_BASE64: Final = re.compile(r"[A-Za-z0-9+/\r\n]*+={0,2}\s*+")
# These keys hold the protocol's own handles, which would look like credentials beside such a name.
_HANDLES: Final = frozenset({"progressToken", "requestState", "taskId"})
_KEY_CHARS_MAX: Final = 100


async def redact_in_thread(value: bytes, detectors: Sequence[str]) -> bytes:
    """A long text takes a while to scan, and other calls go on meanwhile."""
    return await asyncio.to_thread(redact, value, detectors) if detectors else value


def redact(document: bytes, detectors: Sequence[str]) -> bytes:
    """Blank out every finding in the keys, strings and numbers of a JSON text. All else keeps its spelling."""
    if not detectors:
        return document
    payloads = _binary_payloads(document)

    @cache
    def clean(written: bytes, key: str = "") -> bytes:
        text = _text_of(written)
        if key in ("data", "blob") and text in payloads:
            return written
        cleaned = _redact_text(text, key, detectors)
        return written if cleaned == text else json.dumps(cleaned, ensure_ascii=False).encode(errors="backslashreplace")

    def clean_scalar(found: re.Match[bytes]) -> bytes:
        if found["key"] is None:
            return clean(found["value"])
        return clean(found["key"]) + found["colon"] + clean(found["value"], _text_of(found["key"]))

    return _SCALAR.sub(clean_scalar, document)


def parse_json(document: bytes) -> object:
    try:
        return json.loads(document.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        raise Refused(Reason.INVALID_MESSAGE, "the server sent JSON that cannot be screened") from None


def without_surrogates(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot. Offsets stay the same."""
    return _SURROGATE.sub("\ufffd", text)


def _redact_text(text: str, key: str, detectors: Sequence[str]) -> str:
    """Hidden text is removed, and any other finding is replaced by a marker. Overlapping findings share one."""
    parts, done = list[str](), 0
    for start, end, marker in sorted(_findings(without_surrogates(text), key, detectors)):
        if start >= done or (end > done and not parts[-1]):
            parts += [text[done:start], marker]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _findings(text: str, key: str, detectors: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """A value is also searched behind its key, since only `"password":` shows that a word is a password."""
    for detector in detectors:
        needs_key = key and key not in _HANDLES and detector in ("secrets", "personal_data")
        yield from _findings_behind("", text, detector)
        if needs_key:
            yield from _findings_behind(f'"{without_surrogates(key[-_KEY_CHARS_MAX:])}": "', text, detector)


def _findings_behind(prefix: str, text: str, detector: str) -> Iterator[tuple[int, int, str]]:
    for span in _spans(detector, f'{prefix}{text}"' if prefix else text):
        start, end = max(span.start - len(prefix), 0), min(span.end - len(prefix), len(text))
        if start < end:
            yield start, end, "" if detector == "hidden_text" and span.kind != FAILED else f"{MARKER_START}{detector}]"


def _spans(detector: str, text: str, depth: int = 0) -> list[Span]:
    """A text often holds JSON, where `\\n` before a value would disguise it. So search it unescaped too.

    No span cuts an escape in half, so such JSON stays well formed. An escaped character is not hidden text.
    """
    spans = find_all(detector, text)
    if detector == "hidden_text" or depth == _UNESCAPINGS_MAX or not _ESCAPE.search(text):
        return spans
    origins = _origins(text)
    whole = [(kind, bisect_right(origins, start) - 1, bisect_left(origins, end)) for kind, start, end in spans]
    unescaped = without_surrogates(_ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text))
    return [
        Span(kind, origins[start], origins[end])
        for kind, start, end in (*whole, *_spans(detector, unescaped, depth + 1))
    ]


def _origins(text: str) -> Sequence[int]:
    """Map each offset in the unescaped text, and its end, to the offset in this one."""
    origins, done = array("L"), 0
    for found in _ESCAPE.finditer(text):
        origins.extend(range(done, found.start() + 1))
        done = found.end()
    origins.extend(range(done, len(text) + 1))
    return origins


def _text_of(written: bytes) -> str:
    return str(parse_json(written)) if written.startswith(b'"') else written.decode()


def _binary_payloads(document: bytes) -> Collection[str]:
    """Return the base64 of images, audio and blobs. A chance finding in it would only corrupt the file."""
    if b'"data"' not in document and b'"blob"' not in document:
        return ()
    objects = [each for each in walk(parse_json(document)) if isinstance(each, dict)]
    payloads = [
        *(each.get("data") for each in objects if each.get("type") in ("image", "audio")),
        *(each.get("blob") for each in objects if "uri" in each),
    ]
    return {each for each in payloads if isinstance(each, str) and _BASE64.fullmatch(each)}
