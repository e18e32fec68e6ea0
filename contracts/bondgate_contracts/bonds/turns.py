"""A turn: a bond's place in a task, which is one agent's proposal and its revisions."""

from typing import Annotated

from msgspec import Meta

from bondgate_contracts.base.encoding import BondId, Record, matching
from bondgate_contracts.identity.trust import Label

# The caller may choose it, and it enters the trail, so it is limited like other names there (G8).
ContextId = Annotated[str, matching("[A-Za-z0-9_.:/@-]{1,64}")]


class Turn(Record, frozen=True):
    """`message` is a keyed hash of the agent and its message's id. A task's id is its first turn's `message`."""

    agent: Label
    task: BondId
    context: ContextId
    number: Annotated[int, Meta(ge=1, le=2**31)]
    message: BondId
