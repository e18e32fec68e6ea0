"""Find the bonds that still serve a text after its bond was revoked or retired."""

from collections.abc import Sequence
from typing import NamedTuple

from bondgate.calls.recall import Confirmation, sibling_states
from bondgate.gate import Gate


class Siblings(NamedTuple):
    live: Sequence[str] = ()
    unknown: Sequence[str] = ()
    """Those whose state cannot be looked up."""


async def live_siblings(gate: Gate, done: Confirmation) -> Siblings:
    """Leave out the bonds that were just ended, which the auditor may still list as live."""
    states, ended = await sibling_states(gate, done.bonds[0]) if done.bonds else {}, set(done.bonds)
    others = [each for each in states if each not in ended]
    return Siblings([each for each in others if states[each]], [each for each in others if not states[each]])
