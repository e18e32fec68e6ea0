"""Read the syntax tree of a Rego module, as `opa parse --format json` prints it."""

from collections.abc import Container, Iterator
from typing import Any

Node = dict[str, Any]


def walk(tree: Any, skipped: Container[str] = ("location", "annotations")) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        if isinstance(part := waiting.pop(), dict):
            yield part
            waiting += [value for key, value in part.items() if key not in skipped]
        elif isinstance(part, list):
            waiting += part


def string_in(term: Node) -> str | None:
    return str(term["value"]) if term["type"] == "string" else None


def dotted(reference: list[Node]) -> str:
    return ".".join(str(each["value"]) for each in reference)


def terms_of_call(node: Node) -> list[Node]:
    """Return the operator and operands if this is a call, which can be a term or a whole expression."""
    terms = node["value"] if node.get("type") == "call" else node.get("terms")
    return terms if isinstance(terms, list) else []


def call_in(node: Node) -> tuple[str, list[Node]]:
    """Return a call's function name and operands. For any other node, both are empty."""
    return (dotted(terms[0]["value"]), terms[1:]) if (terms := terms_of_call(node)) else ("", [])


def read_in(node: Node) -> tuple[Node | None, list[Node]]:
    """Return the term that a reference or an `object.get` reads from, and the keys that it follows."""
    name, operands = call_in(node)
    if name == "object.get":
        return operands[0], operands[1]["value"] if operands[1]["type"] == "array" else operands[1:2]
    return (node["value"][0], node["value"][1:]) if node.get("type") == "ref" else (None, [])


def iterated_in(node: Node) -> list[Node]:
    """Return the variables and patterns that a `some` or an `every` declares."""
    if "domain" in node:
        return [each for each in (node.get("key"), node["value"]) if each]
    return [each for symbol in node.get("symbols", ()) for each in call_in(symbol)[1][:-1] or [symbol]]


def keys_defined_by(node: Node) -> list[str | None]:
    """Return the keys of an object literal, or those in a rule's name."""
    if node.get("type") == "object":
        return [string_in(key) for key, _ in node["value"]]
    return [string_in(each) for each in node.get("ref", ())]


def replaces_input(node: Node) -> bool:
    """Whether this is a `with input as` modifier."""
    return "target" in node and any(each.get("value") == "input" for each in walk(node["target"]))


def refers_outside(module: Node) -> bool:
    """Whether a schema in the module's metadata has a reference to another document, or one that an id redirects."""
    parts = list(walk([each.get("schemas") for each in module.get("annotations", ())], skipped=()))
    references = [each["$ref"] for each in parts if isinstance(each.get("$ref"), str)]
    has_id = any(isinstance(each.get(key), str) for each in parts for key in ("id", "$id"))
    return any(has_id or not each.startswith("#") for each in references)
