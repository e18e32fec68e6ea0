"""One bond's whole history, made with fixed keys and times, so that it is the same in every run."""

import hashlib

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home.keys import login_of
from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.audit.evidence import EvidenceFile, ProvenRecord, Salt
from bondgate_contracts.audit.trail import Checkpoint, StoredRecord, filing_of
from bondgate_contracts.base import merkle
from bondgate_contracts.bonds.approvals import Approval
from bondgate_contracts.bonds.candidate import propose
from bondgate_contracts.identity.signatures import Identity
from bondgate_contracts.identity.trust import SINGLE_WORKERS, Participant, Role, TrustFile
from support.samples import item, policy

NOW = 1_800_000_000
SERIES = "0" * 36
PRIVATE = "Private Words"
"""Stands for item text. No name, id or digest can hold it."""

_ROLES = {role.value: role for role in SINGLE_WORKERS} | {
    f"{role}-{n}": role for role in (Role.SERVICE, Role.OPERATOR, Role.RECEIVER, Role.EXECUTOR) for n in (1, 2)
}
_ROLES["console-1"] = Role.CONSOLE
KEYS = {
    name: Identity(name, Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest()))
    for name in _ROLES
}
LISTED = TrustFile(
    [
        Participant(name, role, [KEYS[name].public_key], [login_of(KEYS[name])], audience)
        for name, role in _ROLES.items()
        for audience in ["agents" if role is Role.RECEIVER else None]
    ]
)
TRUST = LISTED.history
POLICY = policy(review={"max_standing_seconds": 7200})
ITEMS = [item("a", PRIVATE), item("b", "The ferry is late.")]
CANDIDATE = propose(KEYS["service-1"], POLICY.policy_id, ITEMS, PRIVATE, "first")
BOND, MANIFEST = CANDIDATE.about, CANDIDATE.manifest


def sign(message):
    return KEYS[message.by].sign(message)


def approval(positions=(0, 1), by="operator-1", **more):
    return Approval(by, MANIFEST.digest, NOW, POLICY.digest, list(positions), **more)


def event(by, fact, number=1, bond_id=BOND):
    return Event(by, SERIES, number, NOW, bond_id, fact)


SUBMITTED = event("service-1", events.Submitted(MANIFEST))
QUEUED = event("reviewer", events.Queued(MANIFEST, ["a", "b"], NOW + 100, True))
APPROVED = event("reviewer", events.Approved("operator-1", 1, sign(approval([0])), None), 2)
DECIDED = event("reviewer", events.Decided(NOW + 200, []), 3)
TRAIL = [SUBMITTED, QUEUED, APPROVED, DECIDED]


def root_over(leaves):
    tree = merkle.Frontier()
    for leaf in leaves:
        tree.append(merkle.leaf_hash(leaf))
    return tree.root.hex()


def checkpoint_of(signed_events):
    return Checkpoint("auditor", len(signed_events), root_over(each.encode() for each in signed_events), NOW)


def stored(index, held):
    data = sign(held).encode()
    return StoredRecord(index, data, merkle.leaf_hash(data), filing_of(held))


def exported(signed_events, signer="operator-1", **changes):
    """An evidence file of a trail that has just these records, as parsed JSON."""
    leaves = [each.encode() for each in signed_events]
    records = [
        ProvenRecord(n + 1, each, [root_over(leaves[a:b]) for a, b in merkle.sibling_ranges(n, len(leaves))])
        for n, each in enumerate(signed_events)
    ]
    salts = [Salt(BOND, each.position, each.salt) for each in CANDIDATE.disclosures]
    checkpoint, key = sign(checkpoint_of(signed_events)), KEYS[signer]
    file = EvidenceFile("bondgate-evidence/v1", signer, NOW, [BOND], [], checkpoint, records, salts, key.key_id)
    return msgspec.to_builtins(msgspec.structs.replace(file, **changes).signed_by(key))
