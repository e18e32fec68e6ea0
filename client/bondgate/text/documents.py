"""Read a submitted file into items, from JSON, JSON Lines, YAML, Markdown or plain text."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path, PurePath
from typing import Any, Final

from bondgate.text.blocks import lines_of
from bondgate.text.markdown import Passage, split_markdown, split_text, split_titled_markdown
from bondgate.text.parts import divide
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import CandidateFile, Item, StateItem
from bondgate_contracts.bonds.policy import Policy, require_acceptable, require_readable
from bondgate_policies.system.files import InputFile

_Splitter = Callable[[str, int], Iterable[Passage]]


class Format(StrEnum):
    JSON = auto()
    JSONL = auto()
    YAML = auto()
    MARKDOWN = auto()
    TEXT = auto()


_BY_SUFFIX: Final = {
    ".json": Format.JSON,
    ".jsonl": Format.JSONL,
    ".ndjson": Format.JSONL,
    ".yaml": Format.YAML,
    ".yml": Format.YAML,
    ".md": Format.MARKDOWN,
    ".markdown": Format.MARKDOWN,
    ".mdx": Format.MARKDOWN,
    ".txt": Format.TEXT,
    ".log": Format.TEXT,
}
# For standard input and unknown suffixes: the first pattern that matches the file's start wins, or else Markdown.
_BY_START: Final = {
    Format.JSONL: r"\s*\{[^\n]*\}[^\S\n]*\n\s*\{",
    Format.JSON: r"""\s*(\{\s*["}]|\[\s*[\[{"\]])""",
    Format.YAML: r"(\s|#[^\n]*\n|---)*+(version:\s*['\"]?parabiont|items:|- \{?(id|text|kind|topic|labels):)",
}


@dataclass
class Defaults:
    """Default values for the fields that an item leaves out."""

    kind: str
    topic: str
    labels: list[str]
    derived_ids: set[str] = field(default_factory=set)
    """The ids that `id_for` has given out. Pass them to `with_private_ids` before submitting."""
    _id_counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(
        cls, policy: Policy, kind: str | None = None, topic: str | None = None, labels: Sequence[str] = ()
    ) -> "Defaults":
        """Take the defaults from the policy. `labels` are added to its required labels."""
        every_label = list(dict.fromkeys([*policy.required_labels, *labels]))
        return cls(kind or "fact", topic or policy.context.topics[0], every_label)

    def id_for(self, content: str) -> str:
        """Derive an id from the content alone, so that edits elsewhere do not change it. Duplicates get a suffix."""
        plain = " ".join(unicodedata.normalize("NFC", content).split())  # Editors differ in spacing and accents.
        derived = "i" + sha256(plain.encode(errors="replace"))[:10]
        self._id_counts[derived] += 1
        item_id = derived if self._id_counts[derived] == 1 else f"{derived}-{self._id_counts[derived]}"
        self.derived_ids.add(item_id)
        return item_id

    def complete(self, entry: Any) -> Any:
        """Fill in missing fields. A string is an item's text; other non-dicts pass through, to fail validation."""
        given = {"text": entry} if isinstance(entry, str) else entry
        if not isinstance(given, dict):
            return entry
        fields: dict[str, Any] = {"kind": self.kind, "topic": self.topic, "labels": self.labels} | given
        if "id" not in fields:
            text = fields.get("text")
            fields["id"] = self.id_for(text if isinstance(text, str) else "")
        return fields | {key: fields[key].strip().lower() for key in ("kind", "topic") if isinstance(fields[key], str)}


def open_document(path: Path, reason: Reason = Reason.INVALID_CANDIDATE) -> InputFile:
    """Read a file, or standard input if the path is `-`."""
    if str(path) == "-":
        return InputFile.of_stream("standard input", sys.stdin.buffer, reason, limits.INPUT_FILE_BYTES_MAX)
    return InputFile.read(path, reason, limits.INPUT_FILE_BYTES_MAX)


def read_items(source: InputFile, policy: Policy | None, defaults: Defaults, form: Format | None = None) -> list[Item]:
    """Return all of the file's items, or refuse it with an error that names the file, the place and the cause."""
    match form or _format_of(source):
        case Format.JSON:
            items = items_in(source.json(), source, defaults)
        case Format.YAML:
            items = items_in(source.yaml(), source, defaults)
        case Format.JSONL:
            lines = [each for each in enumerate(lines_of(_text_of(source)), 1) if each[1].strip()]
            _require_item_limit(len(lines), source)
            items = [source.convert(defaults.complete(source.json(each)), Item, line=each[0]) for each in lines]
        case Format.MARKDOWN:
            items = _items_of(_passages_in(source, split_markdown, policy, limits.ITEMS_MAX), source, defaults)
        case Format.TEXT:
            items = _items_of(_passages_in(source, split_text, policy, limits.ITEMS_MAX), source, defaults)
    if not items:
        raise source.fault("there are no items in it")
    if policy:
        with _naming(source):
            require_acceptable(items, policy)
    return items


def read_parts(source: InputFile, policy: Policy, defaults: Defaults, form: Format | None = None) -> list[list[Item]]:
    """Return the items of a titled document, in as many parts as it takes for each to fit a bond and a read.

    Markdown items carry their whole heading path. JSON, JSON Lines and YAML give one part.
    """
    form = form or _format_of(source)
    if form not in (Format.MARKDOWN, Format.TEXT):
        return [read_items(source, policy, defaults, form)]
    split = split_titled_markdown if form is Format.MARKDOWN else split_text
    passages = _passages_in(source, split, policy, limits.DOCUMENT_ITEMS_MAX)
    parts = divide(_items_of(passages, source, defaults), [each.headings for each in passages], policy)
    with _naming(source):
        for part in parts:
            require_acceptable(part, policy)
            require_readable([*map(StateItem.of, part)], policy)
    return parts


def read_titled_items(source: InputFile, defaults: Defaults) -> list[Item]:
    """Return the items of a titled document without a policy, so as if it allowed the longest items."""
    if _format_of(source) is not Format.MARKDOWN:
        return read_items(source, None, defaults)
    return _items_of(_passages_in(source, split_titled_markdown, None, limits.DOCUMENT_ITEMS_MAX), source, defaults)


def part_title(title: str, number: int) -> str:
    """Return the title of a document's part. Parts count from 1, and the first keeps the document's title."""
    return title if number == 1 else f"{title} (part {number})"


def next_part_title(title: str) -> str:
    whole = whole_title(title)
    return part_title(whole, int(title.removeprefix(whole).strip(" (part)") or 1) + 1)


def whole_title(part_title: str) -> str:
    return re.sub(r" \(part (?:[2-9]|[1-9][0-9]+)\)\Z", "", part_title)


def items_in(value: Any, source: InputFile, defaults: Defaults) -> list[Item]:
    """Convert parsed JSON or YAML to items. A Parabiont candidate gets no defaults, so its digests stay the same."""
    if isinstance(value, dict) and "text" in value:
        return [source.convert(defaults.complete(value), Item)]
    entries, root = (value.get("items"), "$.items") if isinstance(value, dict) else (value, "$")
    if isinstance(entries, list):
        _require_item_limit(len(entries), source)
    if isinstance(value, dict) and set(value) != {"items"}:
        return source.convert(value, CandidateFile).items
    completed = [defaults.complete(entry) for entry in entries] if isinstance(entries, list) else entries
    return source.convert(completed, list[Item], root=root)


def _passages_in(source: InputFile, split: _Splitter, policy: Policy | None, items_max: int) -> list[Passage]:
    text = _text_of(source)
    with _naming(source):
        if items_max == limits.ITEMS_MAX:
            _require_room_in_one_bond(text)
        passages = _bounded(split(text, policy.context.max_item_chars if policy else limits.ITEM_CHARS_MAX), items_max)
    if not passages:
        raise source.fault("there are no items in it")
    if len(passages[-1].text) > limits.ITEM_CHARS_MAX:
        raise _too_long(passages[-1], source)
    return passages


def _bounded(passages: Iterable[Passage], items_max: int) -> list[Passage]:
    """Collect the passages, up to the first that is too long for an item. Refuse as soon as there are too many."""
    taken, chars = [], 0
    for passage in passages:
        taken.append(passage)
        chars += len(passage.text)
        if len(passage.text) > limits.ITEM_CHARS_MAX:
            break
        if len(taken) > items_max:
            cause = f"at least {len(taken):,} items, and the limit is {items_max:,}; split it"
            raise Refused(Reason.TOO_MANY_ITEMS, cause)
        if chars > limits.DOCUMENT_CHARS_MAX:
            cause = f"with their headings, its items take over {limits.DOCUMENT_CHARS_MAX:,} characters; split it"
            raise Refused(Reason.TOO_LARGE, cause)
    return taken


def _too_long(passage: Passage, source: InputFile) -> Refused:
    size = f"{len(passage.text):,} characters, and an item takes {limits.ITEM_CHARS_MAX:,}"
    advice = "shorten its headings" if 2 * len(passage.headings) > len(passage.text) else "it has no place to cut at"
    return Refused(Reason.TOO_LARGE, f"{source.name}, line {passage.line}: this block has {size}; {advice}")


def _items_of(passages: list[Passage], source: InputFile, defaults: Defaults) -> list[Item]:
    entries = [(each.line, {"id": defaults.id_for(each.identity), "text": each.text}) for each in passages]
    return [source.convert(defaults.complete(entry), Item, line=line) for line, entry in entries]


@contextmanager
def _naming(source: InputFile) -> Iterator[None]:
    """Put the file's name before the message of a refusal."""
    try:
        yield
    except Refused as refusal:
        raise Refused(refusal.reason, f"{source.name}: {refusal}") from None


def _format_of(source: InputFile) -> Format:
    if known := _BY_SUFFIX.get(PurePath(source.name).suffix.lower()):
        return known
    text = source.text()
    return next((form for form, start in _BY_START.items() if re.match(start, text)), Format.MARKDOWN)


def _text_of(source: InputFile) -> str:
    text = source.text()
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise source.fault("holds a NUL byte, so it is not UTF-8 text; save the file as UTF-8", line)
    if (lines := text.count("\n") + text.count("\r") - text.count("\r\n")) > limits.TEXT_LINES_MAX:
        cause = f"{lines:,} lines, and the limit is {limits.TEXT_LINES_MAX:,}; split it"
        raise Refused(Reason.TOO_MANY_ITEMS, f"{source.name}: {cause}")
    return text


def _require_room_in_one_bond(text: str) -> None:
    """Refuse without parsing, which takes seconds at this size."""
    if len(text) - sum(map(text.count, " \t\r\n")) > limits.CANDIDATE_BYTES_MAX:
        cause = f"its text takes more than a bond's {limits.CANDIDATE_BYTES_MAX:,} bytes; split it, or give it a title"
        raise Refused(Reason.TOO_LARGE, cause)


def _require_item_limit(count: int, source: InputFile) -> None:
    if count > limits.ITEMS_MAX:
        raise Refused(
            Reason.TOO_MANY_ITEMS, f"{source.name}: {count:,} items, and a bond takes {limits.ITEMS_MAX}; split it"
        )
