"""Suggest a correction for a mistyped name or id."""

from collections.abc import Iterable
from difflib import get_close_matches

from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import short


def did_you_mean(word: str, known: Iterable[str]) -> str:
    names = sorted(known)
    near = get_close_matches(word, names, n=1)
    return f"did you mean {near[0]}?" if near else f"known: {', '.join(names[:10]) or 'none'}"


def unknown_bond(typed: str, known: Iterable[str], otherwise: str = "") -> Refused:
    """Suggest an id only if its short form is one character off, since random ids are all somewhat similar."""
    by_start = {short(each): each for each in known}
    near = get_close_matches(short(typed), by_start, n=1, cutoff=0.85)
    advice = f"; did you mean {by_start[near[0]]}?" if near else otherwise
    return Refused(Reason.UNKNOWN_BOND, f"no bond with an id like {typed} is known here{advice}")
