"""Turn the parts of an A2A message into items."""

from typing import Any, Final

from a2a.types import Message, Part
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from google.protobuf.struct_pb2 import Struct, Value

from bondgate.text.documents import Defaults, Format, items_in, read_items
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_policies.system.files import InputFile

FORMATS: Final = {
    "text/plain": Format.TEXT,
    "text/markdown": Format.MARKDOWN,
    "application/json": Format.JSON,
    "application/yaml": Format.YAML,
}


def items_of(message: Message, policy: Policy, defaults: Defaults) -> list[Item]:
    """A text part is one item, a data part has items, and a file is split as `bondgate submit` splits it."""
    items: list[Item] = []
    for number, part in enumerate(message.parts, 1):
        items += _items_in(part, InputFile(f"part {number}", part.raw, Reason.INVALID_CANDIDATE), policy, defaults)
        if len(items) > limits.ITEMS_MAX:
            raise Refused(Reason.TOO_MANY_ITEMS, f"a proposal has {limits.ITEMS_MAX} items at most")
    return items


def note_of(message: Message, agent: str) -> str:
    """Operators see one service for all callers, so the note starts with who it is."""
    note = _json_of(message.metadata).get("note", "")
    if not isinstance(note, str):
        raise Refused(Reason.INVALID_INPUT, "metadata.note must be a string")
    return f"Proposed over A2A by {agent}." + (f" Its note: {note}" if note else "")


def _items_in(part: Part, source: InputFile, policy: Policy, defaults: Defaults) -> list[Item]:
    media_type = part.media_type.partition(";")[0].strip().lower()
    if media_type and media_type not in FORMATS:
        raise ContentTypeNotSupportedError(message=f"{source.name}: the media type must be one of {', '.join(FORMATS)}")
    match part.WhichOneof("content"):
        case "text":
            return items_in({"text": part.text}, source, defaults)
        case "data":
            return items_in(_json_of(part.data), source, defaults)
        case "raw":
            return read_items(source, policy, defaults, FORMATS.get(media_type))
        case "url":
            raise ContentTypeNotSupportedError(message=f"{source.name}: no URL is fetched; send the file's bytes")
    raise source.fault("it is empty")


def _json_of(value: Struct | Value) -> Any:
    try:
        return MessageToDict(value)
    except (ValueError, SerializeToJsonError):
        raise Refused(Reason.INVALID_INPUT, "the message holds a number that is not finite") from None
