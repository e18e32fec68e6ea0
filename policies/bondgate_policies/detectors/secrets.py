"""Detect credentials with Kingfisher's rules and ours. Its live validation, which uses the network, is never run."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Final

from bondgate_policies.detectors import passwords
from bondgate_policies.detectors.placeholders import ends_in_arn, is_placeholder, is_technical
from bondgate_policies.detectors.spans import Span, before

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Many of Kingfisher's rules are written for source code, and miss a token that a comma or a bracket follows.
_PUNCTUATION_AFTER_TOKEN: Final = re.compile(r"[.,:!?)\]}<>|&*](?<=[\w=-]{16}.)(?!(?<=[.:])[\w/-])", re.ASCII)

_BY_CONTEXT: Final = re.compile(r"password|named-key|generic|uri|url|connection|jdbc|curl|postgres|mysql|mongo")


@cache
def scanner() -> "Scanner":
    """Compiling the rules takes seconds the first time on a machine. Kingfisher caches the result on disk."""
    from kingfisher_sdk import Rules, Scanner

    # A scanner that is given a `DetectionPolicy` obeys "allow" comments in the text. This one must not.
    return Scanner(Rules([Path(__file__).with_name("secret_rules.yaml")]))


def find(text: str) -> list[Span]:
    """Call this through `find_normalized`, which removes NULs. Kingfisher would read a text with NULs as UTF-16."""
    spaced = _PUNCTUATION_AFTER_TOKEN.sub(" ", text)
    scanned = _scan(text) if spaced == text else _scan(text) + _scan(spaced)
    spans = [each for each in scanned if not _is_harmless(each, text)]
    places = {(each.start, each.end) for each in spans}
    return spans + [each for each in passwords.find(text) if (each.start, each.end) not in places]


def _is_harmless(span: Span, text: str) -> bool:
    """A provider's token speaks for itself. Other rules go by what stands around a value, which may be no secret."""
    if not _BY_CONTEXT.search(span.kind):
        return False
    value = text[span.start : span.end]
    if is_placeholder(value) or ends_in_arn(before(text, span.start, 100)):
        return True
    return span.kind.startswith("password") and is_technical(value.rstrip(".,;)"))


def _scan(text: str) -> list[Span]:
    found = [(each.rule_id, each.location) for each in scanner().scan(text) if each.visible]
    if not found:
        return []
    positions = _positions(text)
    return [Span(_kind(rule), positions[at["start_offset"]], positions[at["end_offset"] - 1] + 1) for rule, at in found]


def _positions(text: str) -> Sequence[int]:
    """Map each UTF-8 byte offset to its code point offset."""
    if text.isascii():
        return range(len(text))
    return [position for position, character in enumerate(text) for _ in character.encode()]


def _kind(rule_id: str) -> str:
    """Ids look like `betterleaks.github-pat`, `betterleaks.ngrok-api-key.1` or `veles.secrets/npmjsaccesstoken`."""
    return rule_id.split(".")[1].rpartition("/")[2]
