"""The results that Parabiont and Axionorm gave, against the functions that the workers use."""

import json

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate_contracts.capsule import Envelope
from bondgate_contracts.encoding import canonical, decode, digest
from bondgate_contracts.errors import Reason, Refused
from bondgate_contracts.items import CandidateFile, Item, ReviewFile
from bondgate_contracts.policy import Policy
from bondgate_contracts.signing import Identity
from bondgate_policies import bare
from bondgate_policies.files import Source
from support.samples import fails, vectors

VECTORS = vectors("parabiont")
ISSUER = Identity("issuer", Ed25519PrivateKey.from_private_bytes(bytes.fromhex(VECTORS["key"]["seed_hex"])))


def cases(kind):
    return pytest.mark.parametrize("case", VECTORS[kind], ids=lambda case: case["name"])


def policy_from(text):
    source = Source("policy", text.encode(), Reason.INVALID_POLICY)
    return source.convert(source.yaml(), Policy)


def policy_of(case):
    return policy_from(VECTORS["policies"][case["policy"]]["yaml"])


@pytest.mark.parametrize("name", VECTORS["policies"])
def test_policy_digest(name):
    case = VECTORS["policies"][name]
    policy = policy_from(case["yaml"])
    assert (canonical(policy).decode(), policy.digest) == (case["canonical"], case["digest"])


@cases("invalid_policies")
def test_invalid_policy(case):
    with fails("invalid_policy"):
        policy_from(case["yaml"])


@cases("items")
def test_item_digest(case):
    item = msgspec.convert(case["item"], Item)
    assert (canonical(item).hex(), digest(item)) == (case["canonical_hex"], case["digest"])


@cases("pack")
async def test_pack(opa, case):
    expected, policy = case["expect"], policy_of(case)

    async def pack():
        items = decode(json.dumps(case["candidate"]).encode(), CandidateFile, Reason.INVALID_CANDIDATE).items
        review = decode(json.dumps(case["review"]).encode(), ReviewFile, Reason.INVALID_REVIEW)
        filtered = await bare.filter_items(opa, policy, items, review)
        bond_id = expected.get("envelope", {}).get("capsule", {}).get("bond_id")
        return filtered, bare.pack(filtered, bond_id, policy, ISSUER, now=case["now"])

    if expected["result"] == "denied":
        with fails(expected["cause"]):
            await pack()
        return
    filtered, envelope = await pack()
    assert msgspec.to_builtins(envelope) == expected["envelope"]
    assert msgspec.to_builtins(filtered.audit) == expected["audit"]


@cases("verify")
async def test_verify(opa, case):
    try:
        envelope = decode(json.dumps(case["envelope"]).encode(), Envelope, Reason.INVALID_ENVELOPE)
        await bare.accept(opa, policy_of(case), envelope, [ISSUER.public_key], now=case["now"])
        cause = None
    except Refused as refusal:
        cause = refusal.reason
    assert cause == case["expect"].get("cause")
