"""Check the entries of a listing one by one. A host refuses a whole listing for one malformed entry."""

from dataclasses import dataclass
from typing import Any, Final, Literal

from msgspec import Raw, Struct

from bondgate_apps.mcp.gateway.jsonrpc import Members, decoded, encode, get, members

SAMPLING: Final = "sampling/createMessage"
ACTION_METHODS: Final = ("resources/read", "prompts/get", SAMPLING)


class _Icon(Struct, rename="camel"):
    src: str
    mime_type: str | None = None
    sizes: list[str] | None = None


class _Named(Struct, kw_only=True, rename=lambda name: "_meta" if name == "meta" else name):
    name: str
    title: str | None = None
    description: str | None = None
    icons: list[_Icon] | None = None
    meta: dict[str, Raw] | None = None


class _Hints(Struct, rename="camel"):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _Execution(Struct, rename="camel"):
    task_support: Literal["forbidden", "optional", "required"] | None = None


class ObjectSchema(Struct):
    type: Literal["object"]
    properties: dict[str, dict[str, Raw] | bool] = {}
    required: list[str] = []


class _Tool(_Named, kw_only=True):
    inputSchema: ObjectSchema
    annotations: _Hints | None = None
    execution: _Execution | None = None


class _Argument(Struct):
    name: str
    description: str | None = None
    required: bool | None = None


class _Prompt(_Named, kw_only=True):
    arguments: list[_Argument] | None = None


class _Audience(Struct):
    audience: list[Literal["user", "assistant"]] | None = None
    priority: float | None = None


class _Content(_Named, kw_only=True):
    mimeType: str | None = None
    annotations: _Audience | None = None


class _Resource(_Content, kw_only=True):
    uri: str
    size: int | None = None


class _Template(_Content, kw_only=True):
    uriTemplate: str


@dataclass(frozen=True)
class Kind:
    """A kind of listing. `field` holds its entries, and `key` identifies one."""

    method: str
    capability: str
    field: str
    key: str
    shape: type[Struct]


TOOLS: Final = Kind("tools/list", "tools", "tools", "name", _Tool)
PROMPTS: Final = Kind("prompts/list", "prompts", "prompts", "name", _Prompt)
RESOURCES: Final = Kind("resources/list", "resources", "resources", "uri", _Resource)
TEMPLATES: Final = Kind("resources/templates/list", "resources", "resourceTemplates", "uriTemplate", _Template)
KINDS: Final = (TOOLS, PROMPTS, RESOURCES, TEMPLATES)


@dataclass(frozen=True)
class Entry:
    """`definition` is what the server said, and is what pins cover. `listed` is what a host can take."""

    key: str
    definition: dict[str, Any]
    listed: Members


def disguises_action(method: str) -> bool:
    """Whether a lenient reader could take this method for a governed one that it is not."""
    governed = ("tools/call", *ACTION_METHODS)
    return method not in governed and method.strip().casefold() in map(str.casefold, governed)


def entry_of(kind: Kind, raw: Raw) -> Entry | None:
    """Return None for an entry that cannot be repaired. Nulls are left out, since the TypeScript SDK refuses them."""
    listed = {name: value for name, value in members(raw).items() if bytes(value) != b"null"}
    if kind is TOOLS:
        listed["inputSchema"] = _as_object_schema(listed.get("inputSchema"))
    key, definition = get(listed, kind.key, str), decoded(raw, dict)
    if not key or definition is None or decoded(encode(listed), kind.shape) is None:
        return None
    # A tool with such a name would be taken for the action of reading resources, say, and get that action's rule.
    return None if kind is TOOLS and key in ACTION_METHODS else Entry(key, definition, listed)


def _as_object_schema(schema: Raw | None) -> Raw:
    """Arguments are always an object, but some servers do not say so."""
    if schema and decoded(schema, ObjectSchema):
        return schema
    found = {name: value for name, value in members(schema).items() if bytes(value) != b"null"}
    return Raw(encode({"type": "object"} | found))
