"""Reword parsers' and msgspec's errors for people: suggest a misspelt key, list the allowed values, name a fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Final

import msgspec

_IN_PLAIN_WORDS: Final = {
    r"\.under(\[\d+\])?: Expected `str` matching": "must be an absolute path, such as /srv/docs; ~ is not expanded",
    r"\.hosts(\[\d+\])?: Expected `str` matching": "must be a host with no scheme or path, such as *.example.org",
    r"\.when\[\.\.\.\]: Expected `object`": "an argument takes a constraint, such as {equals: VALUE}",
}
_HABITS: Final = {
    rb"^\s*```": "remove the Markdown fence",
    rb":\xc2\xa0": "a colon is followed by a no-break space, as from a web page; type a plain one",
    rb"^ *\t+[^\s\"{}\]]": "indent with spaces, not tabs",
    rb"^\s*(//|/\*)": "it cannot have such a comment",
    rb",\s*[\]}]": "remove the comma after the last value",
}
_ADVICE: Final = {
    r"Expected `bool.*`, got `(str|int)`": "write true or false, without quotes",
    r"Expected `(int|float)[^`]*`, got `str`": "write a plain number, without quotes or a unit",
    r"Expected `array( \| null)?`, got `(str|int)`": "write a list, such as [one, two]",
    r"Expected `str( \| null)?`, got `(int|float|bool|date|datetime)`": "put it in quotes",
}


def explain_unknown_key(key: str, expected: type, *, quoted: bool) -> str:
    """Unless `quoted`, the key is repeated in the message only if it is close to a known one, of the same sense."""
    known = {name for schema in _schemas_in(expected).values() for name in schema.get("properties", ())}
    candidates = {name for name in known - {key} if not _are_opposites(key.lower(), name)}
    if near := get_close_matches(key.lower(), candidates, n=1):
        return f"unknown key `{key[:64]}`; did you mean `{near[0]}`?"
    if quoted:
        return f"unknown key `{key[:64]}`"
    return f"unknown key (known: {', '.join(sorted(known))}); quote a text with a colon"


def explain_invalid_value(cause: str, path: str, expected: type) -> str:
    if plain := next((text for place, text in _IN_PLAIN_WORDS.items() if re.search(place, f"{path}: {cause}")), None):
        return plain
    if pattern := re.fullmatch(r"Expected `str` matching regex '\^(.*)\$.*'", cause):
        return f"must match {pattern[1]}"
    if cause.startswith("Invalid enum value"):
        field, schemas = path.rpartition(".")[2].partition("[")[0], _schemas_in(expected)
        of_field = [each["properties"][field] for each in schemas.values() if field in each.get("properties", ())]
        return f"must be one of: {', '.join(sorted(_enum_values(of_field, schemas)))}"
    advice = next((f"; {advice}" for mismatch, advice in _ADVICE.items() if re.match(mismatch, cause)), "")
    return cause[0].lower() + cause[1:] + advice


def explain_syntax(lines: Iterable[bytes]) -> str:
    """Name a habit that parsers only call an unexpected character. The lines are those up to the parser's complaint."""
    text = b"\n".join(lines)
    return next((f"; {advice}" for habit, advice in _HABITS.items() if re.search(habit, text, re.MULTILINE)), "")


def _are_opposites(*keys: str) -> bool:
    return any(key.startswith("allow") for key in keys) and any(key.startswith(("deny", "denied")) for key in keys)


def _enum_values(among: Iterable[Any], schemas: dict[str, Any]) -> set[str]:
    """Collect the values of every enum in these JSON Schemas, nested ones included."""
    found = set[str]()
    for each in filter(None, among):
        inner = [*each.get("anyOf", ()), each.get("items"), schemas.get(each.get("$ref"))]
        found |= {*map(str, each.get("enum", ())), *_enum_values(inner, schemas)}
    return found


def _schemas_in(expected: type) -> dict[str, Any]:
    return msgspec.json.schema_components([expected], ref_template="{name}")[1]
