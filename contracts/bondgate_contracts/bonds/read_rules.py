"""The checks before a model reads a stored bond. Receivers and the file-only envelope store both use them."""

import re
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate, takewhile
from typing import Final

from msgspec.structs import replace

from bondgate_contracts.base.encoding import canonical
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.capsule import Capsule
from bondgate_contracts.bonds.policy import Policy, require_readable
from bondgate_contracts.bonds.queries import CURSOR, Context

FRESH_SESSION: Final = "start a fresh model session"
# A receiver records exactly this when it ends a live bond, and the bond's status looks for it.
POLICY_CHANGED: Final = "the policy has changed since the bond was admitted"


def require_unrevoked(revoked: Container[str], targets: Iterable[str]) -> None:
    if any(target in revoked for target in targets):
        raise bond_revoked()


def bond_revoked() -> Refused:
    return Refused(Reason.REVOKED, f"the bond is revoked; if a model has read it, {FRESH_SESSION}")


def bond_retired() -> Refused:
    return Refused(Reason.RETIRED, "the bond is retired, as it is out of date")


def lease_ended() -> Refused:
    return Refused(Reason.EXPIRED, "the lease has ended; there is no renewal")


def require_untainted(tainted_by: str | None) -> None:
    """`tainted_by` is a revoked bond that the session has read, if there is one."""
    if tainted_by:
        raise Refused(
            Reason.SESSION_TAINTED, f"this model session has read {tainted_by}, which is revoked; {FRESH_SESSION}"
        )


def context_of(capsule: Capsule, policy: Policy, *, operator_evidence: bool) -> Context:
    """Return what a model gets of a verified capsule, if the policy allows the read."""
    require_readable(capsule.state, policy)
    return Context(capsule.bond_id, capsule.purpose, capsule.expires_at, capsule.state, operator_evidence)


def bond_superseded() -> Refused:
    return Refused(Reason.RETIRED, "a newer edition has replaced it; read the document by its title, from the start")


def place_of(cursor: str) -> tuple[str, int]:
    """Return a cursor's bond, and the index of the next item."""
    if not re.fullmatch(CURSOR, cursor):
        raise Refused(Reason.INVALID_INPUT, "that is not a cursor; give the `next_cursor` of the page before")
    bond_id, _, start = cursor.partition(":")
    return bond_id, int(start)


def page_of(context: Context, start: int, max_chars: int | None) -> Context:
    """Return the items from `start` on whose JSON fits in `max_chars`. An item is never cut, so there is always one."""
    if start >= len(context.items):
        raise Refused(Reason.INVALID_INPUT, "the cursor is past the last item")
    rest = context.items[start:]
    frame = replace(context, items=[], next_cursor=f"{context.bond_id}:{len(context.items)}", next_title=context.title)
    end = start + (len(rest) if max_chars is None else count_fitting(rest, max_chars - json_chars(frame)))
    cursor = f"{context.bond_id}:{end}" if end < len(context.items) else None
    return replace(context, items=context.items[start:end], next_cursor=cursor)


def count_fitting(values: Sequence[object], max_chars: int) -> int:
    """Return how many of the first values fit in a JSON list of `max_chars` characters, and at least 1."""
    totals = accumulate(json_chars(value) + 1 for value in values)
    return max(1, sum(1 for _ in takewhile(lambda total: total < max_chars, totals)))


def json_chars(value: object) -> int:
    return len(canonical(value).decode())
