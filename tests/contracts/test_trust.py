"""The trust file's rules, and what each role may sign or revoke."""

import pytest
from msgspec.structs import replace

from bondgate_contracts.base.encoding import validated
from bondgate_contracts.bonds.candidate import Manifest
from bondgate_contracts.bonds.revocation import Revocation, is_bond, keys_among, require_may_revoke
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Participant, Role, TrustFile
from support.history import BOND, KEYS, LISTED, MANIFEST, TRUST
from support.samples import fails

KEY, STANDING = "key-" + "0" * 16, "std-" + "0" * 32


def listing(**fields):
    entry = {"name": "new", "role": "service", "keys": [bytes(32)], "logins": ["U" + "A" * 55]} | fields
    return validated({"participants": [*LISTED.participants, entry]}, TrustFile)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"role": "gateway", "receiver": "receiver-1", "agents": ["bot"]},
        {"role": "issuer", "receiver": "receiver-1", "logins": []},
        {"role": "receiver", "audience": "others"},
    ],
)
def test_a_sound_participant_is_listed(fields):
    assert listing(**fields).trust_at(0).participants["new"].role == fields.get("role", "service")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"logins": []}, "in pairs"),
        ({"role": "issuer", "receiver": "receiver-1"}, "in pairs"),
        ({"keys": [], "logins": []}, "needs a key"),
        ({"keys": [bytes(31)]}, "length"),
        ({"keys": [bytes(33)]}, "length"),
        ({"role": "receiver"}, "needs an `audience`"),
        ({"audience": "agents"}, "needs an `audience`"),
        ({"role": "gateway"}, "needs a `receiver`"),
        ({"receiver": "receiver-1"}, "needs a `receiver`"),
        ({"agents": []}, "only a gateway"),
        ({"role": "signer"}, "named after its role"),
        ({"name": "signer"}, "named after its role"),
        ({"name": "service-1"}, "shares"),
        ({"keys": [KEYS["signer"].public_key]}, "shares"),
        ({"logins": LISTED.participants[0].logins}, "shares"),
        ({"role": "gateway", "receiver": "signer"}, "not a receiver"),
    ],
)
def test_a_doubtful_participant_is_refused(fields, message):
    with fails("invalid_input", message):
        listing(**fields)


def test_a_key_counts_until_its_end_and_in_history_for_ever():
    ending = replace(LISTED, ended_keys={MANIFEST.key_id: 100})
    removed = TrustFile([replace(each, removed=True) for each in LISTED.participants])
    for trust in (ending.trust_at(99), ending.history, removed.history):
        assert verify(MANIFEST, Manifest, trust).by == "service-1"
    for trust in (ending.trust_at(100), TRUST.without([MANIFEST.key_id]).without([])):
        assert trust.keys_of(Role.SERVICE) == [KEYS["service-2"].public_key]
        with fails("bad_signature", "has ended"):
            verify(MANIFEST, Manifest, trust)
    with fails("bad_signature", "not signed by a trusted key"):
        verify(MANIFEST, Manifest, removed.trust_at(0))


def test_a_gateway_speaks_for_its_listed_agents_or_for_any():
    gateway = Participant("g", Role.GATEWAY, [b""], [""], receiver="r")
    gateway.require_speaks_for("other")
    replace(gateway, agents=["bot"]).require_speaks_for("bot")
    for agents in ([], ["bot"]):
        with fails("not_permitted"):
            replace(gateway, agents=agents).require_speaks_for("other")


@pytest.mark.parametrize(
    ("by", "manifest", "allowed"),
    [
        ("operator-1", None, [BOND, KEY, STANDING]),
        ("reviewer", MANIFEST, [STANDING]),
        ("service-1", MANIFEST, [BOND]),
        ("service-1", None, []),
        ("service-2", MANIFEST, []),
    ],
)
def test_who_may_revoke_what(by, manifest, allowed):
    for target in (BOND, KEY, STANDING):
        revocation = Revocation(by, target, "", manifest)
        if target in allowed:
            require_may_revoke(revocation, TRUST)
        else:
            with fails("not_permitted"):
                require_may_revoke(revocation, TRUST)


def test_targets_are_told_apart():
    assert [is_bond(each) for each in (BOND, KEY, STANDING)] == [True, False, False]
    assert keys_among([BOND, KEY, STANDING]) == {"0" * 16}
