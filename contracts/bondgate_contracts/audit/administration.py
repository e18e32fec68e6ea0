"""The audit event for a change of a home's participants, keys, policies, tokens or settings."""

from bondgate_contracts.administration.changes import Cause, Change, Text
from bondgate_contracts.audit.fact import Fact
from bondgate_contracts.base.encoding import Seconds
from bondgate_contracts.identity.trust import Name, Role


class Administered(Fact, frozen=True, tag="administered"):
    """The auditor has verified that `reporter` sent this. The other fields are the word of the reporter's home."""

    reporters = frozenset({Role.AUDITOR})

    reporter: Name
    noted_at: Seconds
    cause: Cause
    actor: Name | None
    account: Text | None
    changes: list[Change]
