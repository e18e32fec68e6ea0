"""Work out a new bond's sources, and register them before the bond is published (G10)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Final

from bondgate.bus.retry import gather_refusals_first
from bondgate.calls.caller import Caller, bond_prefix
from bondgate.home.session_marks import SessionMarks, local_receivers
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.base.ids import BOND_ID_LENGTH, SHORT_ID_LENGTH
from bondgate_contracts.bonds.candidate import bond_id_of
from bondgate_contracts.bonds.lineage import ListReads, Provenance, RegisterSources, ResolveSources
from bondgate_contracts.bonds.read_rules import FRESH_SESSION
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import Role

_LOOKUP_SECONDS: Final = 3


@dataclass(frozen=True)
class Derivation:
    """A proposal's sources: those that were named by hand, and those that its model session has read."""

    named: Provenance
    read: Provenance
    agent: str | None
    session: str | None

    @classmethod
    async def of(cls, caller: Caller, named: Iterable[str], agent: str | None, session: str | None) -> "Derivation":
        return cls(await _look_up(caller, named), await _reads_of(caller, session), agent, session)

    @property
    def has_sources(self) -> bool:
        return bool(self.named.sources or self.read.sources)

    async def register(self, caller: Caller, manifest: Signed) -> Refused | None:
        """Wait for the revocation worker's acknowledgement. Return the refusal if a source is revoked already."""
        own = bond_id_of(manifest)
        sources = (each for each in (*self.read.sources, *self.named.sources) if each != own)
        dependencies = (each for each in (*self.read.dependencies, *self.named.dependencies) if each != own)
        provenance = Provenance.of(sources, dependencies)
        if not provenance.sources:
            return None
        revoked = await caller._ask(Role.REVOCATION, RegisterSources(manifest, provenance, self.agent, self.session))
        if revoked in (*self.read.sources, *self.read.dependencies):
            return Refused(
                Reason.SESSION_TAINTED, f"this model session has read {revoked}, which is revoked; {FRESH_SESSION}"
            )
        return Refused(Reason.REVOKED, f"it derives from {revoked}, which is revoked") if revoked else None


async def _reads_of(caller: Caller, session: str | None) -> Provenance:
    if session is None:
        return Provenance([], [])
    query, marks = validated(ListReads(session), ListReads), SessionMarks(caller.home, session)
    # A session without marks may still have read, as through a gateway of release 0.1.0.
    receivers = marks.receivers() or ([] if marks.is_known_from_start() else local_receivers(caller.home))
    return _merged(await gather_refusals_first(caller._ask(name, query) for name in receivers))


async def _look_up(caller: Caller, named: Iterable[str]) -> Provenance:
    """Have the auditor complete and check the ids. It gates nothing, so while it is away whole ids pass unchecked."""
    prefixes = Provenance.of(map(bond_prefix, [named] if isinstance(named, str) else named), ()).sources
    if any(len(prefix) < SHORT_ID_LENGTH for prefix in prefixes):
        raise Refused(
            Reason.INVALID_INPUT, f"name a source by at least the first {SHORT_ID_LENGTH} characters of its id"
        )
    pages = (prefixes[start : start + limits.PAGE_SIZE] for start in range(0, len(prefixes), limits.PAGE_SIZE))
    try:
        return _merged([await caller._ask(Role.AUDITOR, ResolveSources(page), _LOOKUP_SECONDS) for page in pages])
    except Unavailable:
        if any(len(prefix) < BOND_ID_LENGTH for prefix in prefixes):
            raise
    return Provenance(prefixes, [])


def _merged(parts: Sequence[Provenance]) -> Provenance:
    return Provenance.of(chain(*(part.sources for part in parts)), chain(*(part.dependencies for part in parts)))
