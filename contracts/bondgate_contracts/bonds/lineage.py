"""Lineage (G10): which bonds were derived from which. The edges form a directed acyclic graph that only grows.

The revocation worker holds the graph. Nothing of it enters a manifest or a delivery, so receivers learn no ancestors.
"""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import BondId, Record, matching
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.read_rules import FRESH_SESSION
from bondgate_contracts.bonds.revocation import Target
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import Label, Role
from bondgate_contracts.wire.requests import Query

Sources = Annotated[list[BondId], Meta(max_length=limits.SOURCES_MAX)]


class Edge(Record, frozen=True):
    """The bond `derived` is revoked whenever `source` is."""

    source: BondId
    derived: BondId


class Provenance(Record, frozen=True):
    """What a new bond is derived from."""

    sources: Sources
    dependencies: Annotated[list[Target], Meta(max_length=limits.SOURCES_MAX)]
    """The keys and the bonds with standing approvals that the sources rest on. Revoking one of them ends a source."""

    @classmethod
    def of(cls, sources: Iterable[str], dependencies: Iterable[str]) -> "Provenance":
        """Drop repeats, and check the limit."""
        merged = cls(list(dict.fromkeys(sources)), sorted(set(dependencies)))
        if max(len(merged.sources), len(merged.dependencies)) > limits.SOURCES_MAX:
            raise Refused(Reason.TOO_LARGE, f"a bond takes {limits.SOURCES_MAX:,} sources at most; {FRESH_SESSION}")
        return merged


class ListReads(Query[Provenance], frozen=True):
    """Ask a receiver for every bond that a model session has read there. Refused if the session is tainted."""

    askers = frozenset({Role.SERVICE})

    session: Label


class ResolveSources(Query[Provenance], frozen=True):
    """Ask the auditor for the bonds that these ids name. They may be any service's, so a prefix cannot be short."""

    askers = frozenset({Role.SERVICE})

    prefixes: Annotated[list[Annotated[str, matching("[0-9a-f-]{8,36}")]], Meta(max_length=limits.PAGE_SIZE)]


class RegisterSources(Query[Target | None], frozen=True):
    """Add a bond's edges, before its candidate is published. The answer is a source that is already revoked, if any.

    In that case the new bond is revoked in the same commit.
    """

    askers = frozenset({Role.SERVICE})

    manifest: Signed
    provenance: Provenance
    agent: Label | None
    session: Label | None


class RegisterOrigins(Query[None], frozen=True):
    """Add the edges of a bond that rests on earlier bonds' standing approvals, before it goes to the policy filter."""

    askers = frozenset({Role.REVIEWER})

    bond_id: BondId
    origins: Annotated[list[BondId], Meta(max_length=limits.PRECEDENTS_MAX + 1)]
    renews: BondId | None = None
    """The edition that it renews. That has the same text, so revoking this bond revokes the whole edition."""
    follows_revoked: BondId | None = None
    """A revoked edition whose items it keeps. It gets that one's nearest ancestors that are not revoked."""
    repeats_answers: bool = False
    """Its operators may have repeated their answers for that edition unseen, as only a text in it was recalled.

    If another revocation has reached that edition since, this bond is revoked too.
    """


class GetSources(Query[list[BondId]], frozen=True):
    """Ask the revocation worker for the sources of the bond with this manifest."""

    manifest: Signed


class GetDescendants(Query[list[BondId]], frozen=True):
    """Ask the revocation worker for all that derives from a bond. A service attaches the manifest of its own bond."""

    is_taken_unsealed = True
    is_urgent = True

    bond_id: BondId
    manifest: Signed | None


def with_descendants(bonds: Iterable[str], edges: Iterable[Edge]) -> list[str]:
    """Return the bonds, and then their descendants, breadth first."""
    children: dict[str, list[str]] = {}
    for edge in edges:
        children.setdefault(edge.source, []).append(edge.derived)
    found = list(dict.fromkeys(bonds))
    seen = set(found)
    for bond_id in found:  # The list grows while it is walked.
        for child in children.get(bond_id, ()):
            if child not in seen:
                seen.add(child)
                found.append(child)
    return found
