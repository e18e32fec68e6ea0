"""Verify an evidence file: the audit records of some bonds, with Merkle inclusion proofs.

Verifying needs only a trust file. An evidence file contains no item text.
"""

import base64
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Final, Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from bondgate_contracts.audit import events
from bondgate_contracts.audit.batches import Unbatcher
from bondgate_contracts.audit.events import Event, require_may_report
from bondgate_contracts.audit.queries import TrailRecord
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base.encoding import BondId, Count, Digest, Record, Seconds, Token, canonical, validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import ITEMS_MAX
from bondgate_contracts.base.merkle import is_included
from bondgate_contracts.bonds.approvals import Answer, Approval, Rejection
from bondgate_contracts.bonds.candidate import Manifest, Position, bond_id_from, bond_id_of, commitment
from bondgate_contracts.bonds.items import Item, is_derived_id
from bondgate_contracts.bonds.lineage import Edge
from bondgate_contracts.bonds.orders import Order
from bondgate_contracts.bonds.quorum import Vote, approvers_by_position
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.signatures import Identity, Signed, Verified, is_signed_by, unverified, verify
from bondgate_contracts.identity.trust import KeyId, Name, Role, Trust, TrustFile

_LABEL: Final = b"bondgate/v1/evidence\0"


class ProvenRecord(Record, frozen=True):
    """A record of the trail, with its Merkle inclusion proof."""

    index: Count
    event: Signed
    proof: list[Digest]


class Salt(Record, frozen=True):
    """Exported for approved items only. It lets anyone who has the item match it to the manifest's commitment."""

    bond_id: BondId
    position: Position
    salt: Token


class EvidenceFile(Record, frozen=True):
    """An export from the audit trail. The operator signs the whole file, so removing a record is detected."""

    version: Literal["bondgate-evidence/v1"]
    exported_by: Name
    exported_at: Seconds
    bonds: list[BondId]
    unconfirmed: list[Name]
    checkpoint: Signed
    records: list[ProvenRecord]
    salts: list[Salt]
    key_id: KeyId
    signature: str = ""
    edges: list[Edge] | UnsetType = UNSET
    """The lineage that the records state. It is left out if no bond in the file has registered sources."""

    def signed_by(self, operator: Identity) -> "EvidenceFile":
        return replace(self, signature=base64.b64encode(operator.signature(self.signing_input)).decode())

    @property
    def signing_input(self) -> bytes:
        return _LABEL + canonical(replace(self, signature=""))


class ItemProof(Record, frozen=True):
    """Who approved an item. `approved_by` is empty unless its id, kind, topic, labels and text all match exactly."""

    id: str
    bonds: list[str]
    approved_by: list[str]


@dataclass(frozen=True)
class VerifiedEvidence:
    """The contents of an evidence file that passed verification."""

    file: EvidenceFile
    records: list[TrailRecord]
    manifests: dict[str, Manifest]
    revoked_keys: list[str]

    @property
    def edges(self) -> list[Edge]:
        return edges_in(record.event for record in self.records)

    def proof_of(self, item: Item, any_derived_id: bool = False) -> ItemProof:
        """A derived id depends on the service's key, so with `any_derived_id` each bond's own derived ids are tried."""
        ids = {
            (record.event.bond_id, position): item_id
            for record in self.records
            if any_derived_id and isinstance(record.event.fact, events.Queued)
            for position, item_id in enumerate(record.event.fact.item_ids)
            if is_derived_id(item_id)
        }
        approvers = approvers_by_place(record.event for record in self.records)
        approved = {}
        for each in self.file.salts:
            place, manifest = (each.bond_id, each.position), self.manifests.get(each.bond_id)
            named = replace(item, id=ids.get(place, item.id))
            committed = manifest.items[each.position : each.position + 1] if manifest else []
            if place in approvers and committed == [commitment(each.salt, named)]:
                approved[place] = named.id
        operators = {name for place in approved for name in approvers[place]}
        return ItemProof(
            next(iter(approved.values()), item.id), sorted({bond_id for bond_id, _ in approved}), sorted(operators)
        )


def edges_in(trail: Iterable[Event]) -> list[Edge]:
    edges = (Edge(source, str(event.bond_id)) for event in trail for source in events.sources_in(event.fact))
    return list(dict.fromkeys(edges))


def stated_edges(trail: Sequence[Event]) -> list[Edge] | UnsetType:
    """Return the value of an evidence file's `edges`. A file that needs none stays readable by release 0.1.0."""
    return edges_in(trail) if any(isinstance(event.fact, events.Derived) for event in trail) else UNSET


def approvers_by_place(trail: Iterable[Event]) -> dict[tuple[str, int], set[str]]:
    """Map each approved (bond id, position) to the operators who approved it.

    An evidence file holds no policy, so the real quorum is unknown. This counts only bonds with a `decided` event,
    applies the quorum rule with a quorum of 1, and names each approver for the reader to judge. Of a bond that was
    never decided, it counts the items whose ids a decided bond that rests on it has too, unless one was declined.
    """
    votes, item_ids = defaultdict[str, list[Vote]](list), defaultdict[str, list[str]](list)
    rests_on: dict[str, list[str]] = {}
    for event in trail:
        bond_id, fact = str(event.bond_id), event.fact
        if isinstance(fact, events.Approved):
            # The bond's size is not known here. The maximum only adds declines at positions that do not exist.
            votes[bond_id].append(Vote.direct(Verified(unverified(fact.approval, Approval), fact.approval), ITEMS_MAX))
        elif isinstance(fact, events.Queued):
            item_ids[bond_id] = fact.item_ids
        elif isinstance(fact, events.Decided):
            rests_on[bond_id] = fact.rests_on
    relied_on = set[tuple[str, int]]()
    for bond_id, origins in rests_on.items():
        declined = {
            item_id
            for each in (bond_id, *origins)
            for position, item_id in enumerate(item_ids[each])
            if any(position in vote.declined for vote in votes[each])
        }
        taken = set(item_ids[bond_id]) - declined
        for origin in origins:
            relied_on.update((origin, at) for at, each in enumerate(item_ids[origin]) if each in taken)
    return {
        (bond_id, position): operators
        for bond_id, given in votes.items()
        for position, operators in approvers_by_position(given, quorum=1).items()
        if bond_id in rests_on or (bond_id, position) in relied_on
    }


def verify_evidence(document: object, trust_file: TrustFile) -> VerifiedEvidence:
    """Verify the exporter's signature, the checkpoint, and every record.

    A key that was rotated out is still accepted. A revoked key may not sign the file or its checkpoint; if it signed
    anything else, it is reported in `revoked_keys`.
    """
    file = validated(document, EvidenceFile, Reason.BAD_EVIDENCE)
    if msgspec.to_builtins(file) != document:
        raise Refused(Reason.BAD_EVIDENCE, "a value is not spelled as it was exported")
    history, revoked = trust_file.history, trust_file.revoked_keys
    _require_exporter_signature(file, history.without(revoked))
    checkpoint = verify(file.checkpoint, Checkpoint, history.without(revoked))
    unbatcher = Unbatcher(file.bonds)
    records = [
        TrailRecord(each.index, event)
        for each in file.records
        for event in unbatcher.events_in(_verify_record(each, checkpoint, history))
    ]
    manifests = {
        str(each.event.bond_id): verify(each.event.fact.manifest, Manifest, history)
        for each in records
        if isinstance(each.event.fact, events.Submitted | events.Queued)
    }
    if file.edges != stated_edges([each.event for each in records]):
        raise Refused(Reason.BAD_EVIDENCE, "the edges are not those that the records state")
    used = {each.event.key_id for each in file.records} | _embedded_key_ids([each.event for each in records])
    return VerifiedEvidence(file, records, manifests, sorted(used & revoked))


def _require_exporter_signature(file: EvidenceFile, trust: Trust) -> None:
    owner, key = trust.keys.get(file.key_id, (None, b""))
    if owner is None or (owner.name, owner.role) != (file.exported_by, Role.OPERATOR):
        raise Refused(Reason.BAD_SIGNATURE, "the file is not signed by an operator in this trust file")
    try:
        signature = base64.b64decode(file.signature, validate=True)
    except ValueError:
        signature = b""
    if base64.b64encode(signature).decode() != file.signature or not is_signed_by(key, signature, file.signing_input):
        raise Refused(Reason.BAD_SIGNATURE, f"the file has changed since {owner.name} exported it")


def _verify_record(record: ProvenRecord, checkpoint: Checkpoint, trust: Trust) -> Event:
    proof, root = [bytes.fromhex(node) for node in record.proof], bytes.fromhex(checkpoint.root)
    if not is_included(record.event.encode(), record.index - 1, checkpoint.size, proof, root):
        raise Refused(Reason.BAD_EVIDENCE, f"record {record.index} is not in the trail that the auditor signed")
    event = verify(record.event, Event, trust)
    require_may_report(event, trust)
    if not _matches_embedded_message(event, trust):
        raise Refused(Reason.BAD_EVIDENCE, f"record {record.index} does not match the signed message in it")
    return event


def _matches_embedded_message(event: Event, trust: Trust) -> bool:
    """If the event embeds a message that someone else signed, check that message against the event."""
    match fact := event.fact:
        case events.Submitted() | events.Queued():
            return bond_id_of(fact.manifest) == event.bond_id
        case events.Approved():
            answer: Answer = verify(fact.approval, Approval, trust)
        case events.Rejected():
            answer = verify(fact.rejection, Rejection, trust)
        case events.Amended():
            amendment = verify(fact.amendment, Manifest, trust)
            return (amendment.by, amendment.amends and amendment.amends.bond_id) == (fact.operator, event.bond_id)
        case events.Revoked() if fact.revocation.payload_type == Order.payload_type():
            order = verify(fact.revocation, Order, trust)
            return (order.by, order.action) == (fact.revoker, "revoke") and order.bond_id in (None, event.bond_id)
        case events.Retired():
            order = verify(fact.order, Order, trust)
            return (order.by, order.action, order.bond_id) == (fact.by, "retire", event.bond_id)
        case events.Barred():
            order = verify(fact.order, Order, trust)
            return (order.by, order.action, order.bond_id) == (fact.by, "revoke", None)
        case events.Revoked():
            revocation = verify(fact.revocation, Revocation, trust)
            return (revocation.by, revocation.target) == (fact.revoker, event.bond_id or fact.target)
        case _:
            return True
    return (answer.by, bond_id_from(answer.manifest_digest)) == (fact.operator, event.bond_id)


def _embedded_key_ids(trail: Sequence[Event]) -> set[str]:
    fields = (value for event in trail for value in msgspec.structs.astuple(event.fact))
    return {value.key_id for value in fields if isinstance(value, Signed)}
