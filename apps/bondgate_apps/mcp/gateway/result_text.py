"""Take the text out of a result and split it into items for review, and build a result from the approved ones."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

import msgspec

from bondgate.text.blocks import text_blocks
from bondgate_apps.mcp.gateway.redaction import parse_json, without_surrogates
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count

_LISTS: Final = {"tools/call": "content", "resources/read": "contents", "prompts/get": "messages"}


@dataclass(frozen=True)
class ResultText:
    method: str
    texts: list[str]
    binary_parts: int
    fields: dict[str, object]
    """What the new result keeps of the old one. None of it is the server's text."""

    @classmethod
    def of(cls, method: str, result: bytes) -> "ResultText":
        parsed = parse_json(result)
        if not isinstance(parsed, dict) or parsed.get("resultType", "complete") != "complete":
            raise Refused(Reason.INVALID_MESSAGE, "the server gave no complete result")
        found = [_text_in(part) for part in _as_list(parsed.get(_LISTS[method]))]
        texts = [text for text in found if text and text.strip()]
        if not texts and parsed.get("structuredContent") is not None:
            texts = [json.dumps(parsed["structuredContent"], ensure_ascii=False)]
        fields = {"resultType": parsed["resultType"]} if "resultType" in parsed else {}
        failed = {"isError": True} if method == "tools/call" and parsed.get("isError") else {}
        return cls(method, [*map(without_surrogates, texts)], found.count(None), fields | failed)

    def rebuilt(self, approved: Sequence[str], submitted: int, uri: object) -> bytes:
        """Return a result with only these texts, and a notice of what is missing. `uri` is the one that was asked."""
        missing = [f"{submitted - len(approved)} of {count(submitted, 'passage')}"] * (len(approved) < submitted)
        missing += [f"{count(self.binary_parts, 'part')} without text"] * bool(self.binary_parts)
        notice = [f"[Bondgate's review left out {' and '.join(missing)}.]"] if missing else []
        texts = ["\n\n".join(approved), *notice] if approved else notice
        return msgspec.json.encode({_LISTS[self.method]: [self._part(text, uri) for text in texts]} | self.fields)

    def _part(self, text: str, uri: object) -> dict[str, object]:
        if self.method == "resources/read":
            return {"uri": uri, "mimeType": "text/plain", "text": text}
        block: dict[str, object] = {"type": "text", "text": text}
        return {"role": "user", "content": block} if self.method == "prompts/get" else block


def split_into_items(texts: Sequence[str], items_max: int, chars_max: int) -> list[str]:
    """Return one text for each paragraph. Long ones are cut, and if there are too many, neighbours are joined."""
    too_large = Refused(Reason.TOO_LARGE, f"a bond takes {count(items_max, 'item')} of {chars_max:,} characters")
    if sum(map(len, texts)) > items_max * chars_max:
        raise too_large
    pieces = [piece for text in texts for each in text_blocks(text) for piece in _cut(each.text, chars_max)]
    items, size = pieces, sum(map(len, pieces)) // items_max
    while len(items) > items_max:
        if size == chars_max:
            raise too_large
        size = min(2 * size + 1, chars_max)
        items = _joined(pieces, size)
    return items


def _cut(text: str, chars_max: int) -> Iterator[str]:
    """Cut at the end of a line or else of a word, so that the policy's detectors see each value whole."""
    start = 0
    while start < len(text):
        end = start + chars_max
        if end < len(text):
            breaks = (text.rfind(each, start + chars_max // 2, end) + 1 for each in "\n ,")
            end = next(filter(None, breaks), end)
        if piece := text[start:end].rstrip():
            yield piece
        start = end


def _joined(pieces: Sequence[str], chars_max: int) -> list[str]:
    joined: list[str] = []
    for piece in pieces:
        if joined and len(joined[-1]) + len(piece) + 2 <= chars_max:
            joined[-1] += f"\n\n{piece}"
        else:
            joined.append(piece)
    return joined


def _text_in(part: Any) -> str | None:
    """Return the text of a content block, a resource's contents or a prompt's message, or None if it has none."""
    for wrapper in ("content", "resource"):
        if isinstance(part, dict) and wrapper in part:
            part = part[wrapper]
    match part:
        case {"text": str(text)}:
            return text
        case {"type": "resource_link", "uri": str(uri)}:
            return f"Resource: {uri}"
    return None


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else []
