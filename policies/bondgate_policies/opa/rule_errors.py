"""Describe an error that a custom rule hit, without the item text that OPA's message may quote.

A rule can slice or encode a text before it fails, so no search would find the quotation. Instead, only the builtin's
name and known phrases of the message are kept.
"""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Final

import msgspec

from bondgate_contracts.base.limits import RULE_REASON_CHARS_MAX
from bondgate_policies.opa.bundles import allowed_builtins

RULE_ERROR: Final = "rule_error: "
"""Starts the reason of an item that is dropped because a rule failed on it."""

_TYPE: Final = r"(?:any of|one of|(?:array|boolean|null|number|object|set|string|integer|floating-point)s?)"
_PHRASES: Final = re.compile(
    rf"^operand \d must be {_TYPE}(?:[ ,{{}}]+(?:{_TYPE}|of|or|but got|containing))*"
    r"|^strconv\.\w{1,10}: parsing|invalid syntax$|value out of range$|^(?:divide|modulo) by zero|^negative offset"
    r"|^error parsing regexp: (?:missing closing [])]|unexpected \)|invalid escape sequence|invalid repeat count"
    r"|invalid nested repetition operator|missing argument to repetition operator|invalid character class range"
    r"|invalid or unsupported Perl syntax|invalid named capture|trailing backslash at end of expression)"
    r"|^invalid character|looking for beginning of (?:value|object key string)$|after top-level value$"
    r"|^unexpected (?:EOF|end of (?:JSON )?input)|^EOF$|^yaml:|mapping values are not allowed in this context$"
    r"|^illegal base64 data|^encoding/hex: (?:invalid byte|odd length hex string)|^invalid URL escape"
    r"|no amount provided$|could not parse (?:byte )?amount to a number$|spaces not allowed in resource strings$"
    r"|byte unit(?= )|not recognized$|^invalid CIDR address|is not a valid SemVer$|missing protocol scheme$"
    r"|^parsing time|^time: (?:invalid duration|unknown unit|missing unit)|^unknown time zone"
    r"|^time outside of valid range|^encoded JWT (?:had no period separators|must have 3 sections)"
    r"|^object keys must be unique|^(?:complete rules|functions) must not produce multiple outputs(?: for same inputs)?"
)


class _Location(msgspec.Struct):
    file: str
    row: int


class _Error(msgspec.Struct):
    message: str
    location: _Location


class _Failure(msgspec.Struct):
    errors: list[_Error]


def describe_rule_error(body: bytes, file_names: Mapping[str, str]) -> str | None:
    """Return the place and cause in an error response, if it is in one of these modules."""
    try:
        errors = msgspec.json.decode(body, type=_Failure).errors
    except msgspec.DecodeError:
        return None
    for error in errors:
        if name := file_names.get(PurePath(error.location.file).name):
            return f"{name}:{error.location.row}: {_without_values(error.message)[:RULE_REASON_CHARS_MAX]}"
    return None


def _without_values(message: str) -> str:
    builtin, _, rest = message.partition(": ")
    prefix, cause = (f"{builtin}: ", rest) if builtin in allowed_builtins() else ("", message)
    cause, kept, end = cause.removeprefix(prefix), list[str](), 0
    for phrase in _PHRASES.finditer(cause):
        kept += ["…", phrase[0]] if phrase.start() > end else [phrase[0]]
        end = phrase.end()
    return prefix + " ".join([*kept, "…"] if end < len(cause) else kept)
