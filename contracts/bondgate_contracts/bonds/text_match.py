"""Normalize and fingerprint item text, so that a search or a recall also matches trivially different copies."""

import re
import unicodedata
from typing import Final

from bondgate_contracts.base.encoding import sha256

# Invisible characters outside Unicode's format category (Cf). Changing this list invalidates stored fingerprints.
_INVISIBLE: Final = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_EMPHASIS_MARKS: Final = "*_~`"
_EMPHASIZED: Final = re.compile(r"(?<![\w*~`])([*_~`]{1,3})([^*_~`\s][^*_~`]*)\1(?![\w*~`])")


def without_emphasis(search: str) -> tuple[str, list[str]]:
    """Return a search without its Markdown emphasis, and the marks to ignore in texts: all that it then lacks."""
    plain = _EMPHASIZED.sub(r"\2", search)
    return plain, [mark for mark in _EMPHASIS_MARKS if mark not in plain]


def normalize(text: str) -> str:
    """Remove differences of letter case, spacing, compatibility forms (NFKC) and invisible characters."""
    if not text.isascii():
        visible = (each for each in _INVISIBLE.sub("", text) if unicodedata.category(each) != "Cf")
        text = unicodedata.normalize("NFKC", "".join(visible))
    return " ".join(text.casefold().split())


def fingerprint(text: str) -> str:
    """An unsalted hash of the normalized text. It stays at the reviewer: a short text can be guessed from it (G2)."""
    return sha256(normalize(text).encode())
