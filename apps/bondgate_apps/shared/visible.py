"""Escape untrusted text for display, so that it can neither hide characters nor control a terminal."""

from bondgate.text.invisible import INVISIBLE


def code_point_label(character: str) -> str:
    return f"<U+{ord(character):04X}>"


def visible(text: str) -> str:
    """Replace each invisible character with its code point, but keep line breaks and tabs."""
    return str(INVISIBLE.sub(lambda found: code_point_label(found[0]), text))


def one_line(text: object) -> str:
    return visible(str(text)).replace("\n", code_point_label("\n")).replace("\t", " ")
