"""Audit calls: who read a bond and what they did, and evidence files."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Final, NamedTuple

from bondgate.bus.retry import with_fallback
from bondgate.calls.caller import Caller, bond_prefix, digest_prefix
from bondgate.calls.exposure import Exposure, exposure_of
from bondgate.calls.status import get_status
from bondgate.calls.trail_integrity import get_checkpoint
from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.evidence import EvidenceFile, ProvenRecord, Salt, approvers_by_place, stated_edges
from bondgate_contracts.audit.queries import (
    GetDependents,
    GetProofs,
    GetStory,
    ListBehind,
    ListEdges,
    SignedRecord,
)
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.bonds.candidate import Manifest
from bondgate_contracts.bonds.lineage import Edge, with_descendants
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.recall import FindHolders, GetHolders, GetSalts
from bondgate_contracts.identity.signatures import unverified
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.health import GetProgress, Progress

PROGRESS_SECONDS: Final = 3
# To find a phrase, the reviewer searches all the text that it holds.
_SEARCH_SECONDS: Final = 60
# A story may have to be read from archives.
_STORY_SECONDS: Final = 60


class _Records(NamedTuple):
    bonds: list[str]
    edges: list[Edge]
    records: list[SignedRecord]
    unconfirmed: list[str]
    """The workers whose events may be missing."""


class AuditCalls(Caller):
    async def exposure(
        self, bond: str | None = None, *, item: str | None = None, text: str | None = None, purge: bool = False
    ) -> Exposure:
        """Report who read a bond, an item or a phrase, or any bond derived from those, and what they then redeemed.

        With `purge`, include the bonds that only a purge revokes: those submitted after an earlier recall of the text.
        """
        holders = await self._holders(bond, item, text, purge=purge)
        found = await self._records_of(list(holders))
        return exposure_of(holders, found.edges, _events(found.records), found.unconfirmed)

    async def export(
        self, bond: str | None = None, *, item: str | None = None, text: str | None = None
    ) -> EvidenceFile:
        holders = list(await self._holders(bond, item, text))
        found = await self._records_of(holders)
        if bond is not None and not any(each.startswith(bond_prefix(bond)) for each in found.bonds):
            holders.append((await get_status(self, bond)).bond_id)  # An old renewal has left its edition's lineage.
            found = await self._records_of(holders)
        decisions = [event.fact for event in _events(found.records) if isinstance(event.fact, events.Decided)]
        if origins := sorted({origin for each in decisions for origin in each.rests_on}.difference(found.bonds)):
            found = await self._records_of(holders, also=origins)  # The standing approvals are in their records.
        records = found.records
        checkpoint = await get_checkpoint(self)
        size = unverified(checkpoint, Checkpoint).size
        if records and records[-1].index > size:
            raise Refused(Reason.TRAIL_BROKEN, "the auditor signs no newer checkpoint; run `bondgate audit verify`")
        proofs: list[list[str]] = []
        for start in range(0, len(records), limits.PAGE_SIZE):
            indexes = [each.index for each in records[start : start + limits.PAGE_SIZE]]
            proofs += await self._ask(Role.AUDITOR, GetProofs(indexes, size), _STORY_SECONDS)
        return EvidenceFile(
            version="bondgate-evidence/v1",
            exported_by=self.name,
            exported_at=int(time.time()),
            bonds=found.bonds,
            unconfirmed=found.unconfirmed,
            checkpoint=checkpoint,
            records=[ProvenRecord(each.index, each.event, proof) for each, proof in zip(records, proofs, strict=True)],
            salts=await self._salts(records),
            key_id=self._identity.key_id,
            edges=stated_edges(_events(records)),
        ).signed_by(self._identity)

    async def _holders(
        self, bond: str | None, item: str | None, text: str | None, *, purge: bool = False
    ) -> dict[str, list[str]]:
        """Return the bonds that a report starts from, with the ids of their matching items."""
        self._require_role(Role.OPERATOR)
        if [bond, item, text].count(None) != 2:
            raise Refused(Reason.INVALID_INPUT, "name one bond, one item or one text")
        if bond is not None:
            status = await get_status(self, bond)
            return {status.edition or status.bond_id: []}  # A renewal's text is its whole edition's.
        if text is not None:
            return await self._ask(Role.REVIEWER, FindHolders(Phrase.of(text), purge), _SEARCH_SECONDS)
        prefix = digest_prefix(str(item))

        async def without_item_ids() -> dict[str, list[str]]:
            return {bond_id: [] for bond_id in await self._ask(Role.REVIEWER, GetHolders(prefix))}

        return await with_fallback(self._ask(Role.REVIEWER, FindHolders(prefix, purge)), without_item_ids)

    async def _records_of(self, roots: list[str], also: Sequence[str] = ()) -> _Records:
        """Fetch the records of `roots`, of their descendants, and of the bonds in `also`.

        Each worker gives its event count before the trail is read, so that a missing event is noticed.
        """
        names = [each.name for each in self.home.trust().having(Role.RECEIVER, Role.AUTHORIZER, Role.REVOCATION)]
        answers = [each for each in await asyncio.gather(*map(self._progress_of, names)) if each]
        behind = await self._ask(Role.AUDITOR, ListBehind(answers, [*roots, *also]))
        complete = {each.worker for each in answers}.difference(behind)
        edges = await with_fallback(self._edges_below(roots), lambda: self._standing_edges(roots))
        bonds = [*with_descendants(roots, edges), *also]
        records = await self._story_of(bonds)
        return _Records(bonds, edges, records, sorted(self._relevant_workers(_events(records)) - complete))

    async def _story_of(self, bonds: Sequence[str]) -> list[SignedRecord]:
        """Ask about a few bonds at a time, so that any number of them fit. An action can be in several answers."""
        found: dict[int, SignedRecord] = {}
        for start in range(0, len(bonds), limits.PAGE_SIZE):
            query = partial(GetStory, list(bonds[start : start + limits.PAGE_SIZE]))
            found |= {row.index: row async for row in self._rows(Role.AUDITOR, query, _STORY_SECONDS)}
        return [found[index] for index in sorted(found)]

    async def _edges_below(self, roots: list[str]) -> list[Edge]:
        return [edge async for edge in self._rows(Role.AUDITOR, lambda after: ListEdges(roots, after))]

    async def _standing_edges(self, roots: list[str]) -> list[Edge]:
        """An auditor of release 0.1.0 knows only which bonds rest on another's standing approvals."""
        return [Edge(root, each) for root in roots for each in await self._ask(Role.AUDITOR, GetDependents(root))]

    def _relevant_workers(self, trail: Sequence[Event]) -> set[str]:
        """Return the workers that could have served these bonds, registered descendants, or authorized actions."""
        policies, audiences, reporters = self.home.policies(), set(), {Role.AUTHORIZER.value, Role.REVOCATION.value}
        for event in trail:
            if isinstance(fact := event.fact, events.Submitted | events.Queued | events.Imported):
                about = fact if isinstance(fact, events.Imported) else unverified(fact.manifest, Manifest)
                policy = policies.get(about.policy_id)
                audiences |= {policy.audience} if policy else set()
            elif isinstance(fact, events.Sealed):
                audiences.add(fact.audience)
            elif isinstance(fact, events.Admitted):
                reporters.add(event.by)
        return reporters.union(*map(self.home.trust().receivers_of, audiences))

    async def _progress_of(self, worker: str) -> Progress | None:
        try:
            progress = await self._ask(worker, GetProgress(), PROGRESS_SECONDS)
        except BondgateError:
            return None
        return progress if progress.worker == worker else None

    async def _salts(self, records: Sequence[SignedRecord]) -> list[Salt]:
        places = sorted(approvers_by_place(_events(records)))
        try:
            of_bond = {bond_id: await self._ask(Role.REVIEWER, GetSalts(bond_id)) for bond_id in dict(places)}
        except Unavailable as error:
            raise Unavailable(error.waiting_on, f"the items' salts are at the reviewer, but {error}") from None
        return [Salt(bond_id, position, of_bond[bond_id][position]) for bond_id, position in places]


def _events(records: Sequence[SignedRecord]) -> list[Event]:
    return [unverified(each.event, Event) for each in records]
