"""Which signatures of an operator count: the rights that each message needs, and a passkey's assertions."""

import hashlib
import json
import subprocess
import sys

import msgspec
import pytest
from msgspec import UNSET
from msgspec.structs import replace
from webauthn.helpers import base64url_to_bytes

from bondgate_contracts.actions.approvals import ActionAnswer
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.delivery import admit, release
from bondgate_contracts.bonds.orders import Order, Recall, target_commitment, verify_order
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.passkeys import sign_in_challenge
from bondgate_contracts.identity.signatures import PasskeyRequest, payload_digest, receive, verify
from bondgate_contracts.identity.trust import Participant, Right, Role, Trust, TrustFile
from bondgate_contracts.wire.requests import Request, asker_of
from support.decoders import QUERIES
from support.forgery import Forge
from support.passkeys import WRONG, Authenticator, respelled, with_signature
from support.samples import fails, policy

NAME, DIGEST, BOND = "steward", "0" * 64, "0" * 36
APPROVAL = Approval(NAME, DIGEST, 1, DIGEST, [0])
ORDER = Order(NAME, "0" * 32, "revoke", None, False, "")
PASSKEY = Authenticator()


def trusting(keys, may=None):
    return Trust([*keys.trust.participants.values(), PASSKEY.operator(NAME, may)])


# Rights


@pytest.mark.parametrize("right", Right)
@pytest.mark.parametrize(
    ("message", "needs"),
    [
        (APPROVAL, {"review"}),
        (Rejection(NAME, DIGEST, 1, ""), {"review"}),
        (ActionAnswer(NAME, DIGEST, True, "", 1), {"review"}),
        (ORDER, {"recall"}),
        (Revocation(NAME, BOND, ""), {"recall"}),
        (Revocation(NAME, "std-" + "0" * 32, ""), {"review", "recall"}),
        (Revocation(NAME, "key-" + "0" * 16, ""), {"administer"}),
        (Revocation(NAME, "key-" + PASSKEY.key_id, ""), set(Right)),
    ],
)
def test_each_decision_needs_its_right(keys, message, needs, right):
    signed = PASSKEY.sign(message)
    assert verify(signed, type(message), trusting(keys)) == message
    if right in needs:
        assert verify(signed, type(message), trusting(keys, [right])) == message
    else:
        with fails("not_permitted", "this takes the right .*, which steward lacks"):
            verify(signed, type(message), trusting(keys, [right]))


def test_g1_signer_and_receiver_ignore_the_approval_of_an_operator_without_review(keys):
    forge, others = Forge(keys.get, policy()), dict(keys.trust.participants)
    others["operator-1"] = replace(others["operator-1"], may=[Right.RECALL, Right.ADMINISTER])
    assert admit(forge.delivery(), "agents", [forge.policy], keys.trust, now=forge.now).items == forge.items
    with fails("bad_evidence", "lacks the approval"):
        admit(forge.delivery(), "agents", [forge.policy], Trust(others.values()), now=forge.now)
    with fails("bad_evidence", "lacks the approval"):
        release(
            forge.clearance([forge.approval()]), forge.policy, Trust(others.values()), keys["signer"], now=forge.now
        )


def test_only_operators_have_rights_or_passkeys_and_everyone_needs_a_key(keys):
    service = msgspec.to_builtins(keys.trust.participants["service-1"])
    assert set(service) == {"name", "role", "keys", "logins"}
    for change in ({"may": ["read"]}, {"passkeys": [PASSKEY.passkey]}):
        with fails("invalid_input", "only an operator"):
            validated(service | change, Participant)
    with fails("invalid_input", "needs a key"):
        validated({"name": "a", "role": "operator", "keys": []}, Participant)
    with fails("invalid_input", "shares its name, a key"):
        validated({"participants": [PASSKEY.operator("a"), PASSKEY.operator("b")]}, TrustFile)


# Passkeys


def test_the_challenge_for_one_message_is_the_hash_of_its_dsse_signing_input(keys):
    signed = PASSKEY.sign(APPROVAL)
    kind = signed.payload_type.encode()
    covered = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(signed.payload), signed.payload)
    challenge = json.loads(signed.signatures[0].webauthn.client_data)["challenge"]
    assert base64url_to_bytes(challenge) == hashlib.sha256(covered).digest()
    assert receive(signed.encode(), Approval, trusting(keys)).message == APPROVAL
    assert signed.digest == payload_digest(APPROVAL) == respelled(signed).digest


@pytest.mark.parametrize("wrong", WRONG)
def test_g1_an_assertion_that_was_not_made_for_us_counts_nowhere(keys, wrong):
    forge, trust = Forge(keys.get, policy()), trusting(keys)
    approval = Approval(NAME, forge.manifest.digest, forge.now, forge.policy.digest, [0, 1])
    good, bad = PASSKEY.sign(approval), PASSKEY.sign(approval, **WRONG[wrong])
    assert PASSKEY.key_id in admit(forge.delivery([good]), "agents", [forge.policy], trust, now=forge.now).keys
    with fails("bad_signature", "does not match"):
        verify(bad, Approval, trust)
    with fails("bad_evidence", "lacks the approval"):
        release(forge.clearance([bad]), forge.policy, trust, keys["signer"], now=forge.now)
    with fails("bad_evidence", "lacks the approval"):
        admit(forge.delivery([bad]), "agents", [forge.policy], trust, now=forge.now)


def test_g1_one_passkey_is_one_vote_however_its_signature_is_spelled(keys):
    forge = Forge(keys.get, policy(review={"quorum": 2}))
    signed = forge.approval(NAME, signed_by=PASSKEY)
    assert verify(respelled(signed), Approval, trusting(keys)) and respelled(signed) != signed
    with fails("bad_evidence", "2 operators"):
        admit(forge.delivery([signed, respelled(signed)]), "agents", [forge.policy], trusting(keys), now=forge.now)


def test_an_assertion_does_not_move_to_another_message_key_or_purpose(keys):
    signed, other = PASSKEY.sign(APPROVAL), replace(APPROVAL, manifest_digest="1" * 64)
    sign_in = PASSKEY.assertion(sign_in_challenge(PasskeyRequest([APPROVAL]).challenge))
    by_key = keys["operator-1"].sign(replace(APPROVAL, by="operator-1"))
    assertion = signed.signatures[0].webauthn
    for forged in (
        replace(PASSKEY.sign(other), signatures=signed.signatures),
        with_signature(signed, sig=sign_in[0], webauthn=sign_in[1]),
        with_signature(Authenticator().sign(APPROVAL), keyid=PASSKEY.key_id),
        with_signature(signed, webauthn=UNSET),
        with_signature(by_key, webauthn=assertion),
        *(with_signature(signed, webauthn=replace(assertion, client_data=each)) for each in (b"", b"[]", b"\xff")),
        with_signature(signed, webauthn=replace(assertion, authenticator_data=b"")),
    ):
        with fails("bad_signature", "does not match"):
            verify(forged, Approval, trusting(keys))
    with fails("bad_signature", "has ended"):
        verify(signed, Approval, trusting(keys).without([PASSKEY.key_id]))


@pytest.mark.parametrize("size", [2, 3, 7, 1000])
def test_one_touch_signs_many_messages_in_small_envelopes_and_no_others(keys, size):
    messages, trust = [replace(APPROVAL, at=n) for n in range(size)], trusting(keys)
    signed = PASSKEY.sign_all(messages)
    assert [receive(each.encode(), Approval, trust).message for each in signed] == messages
    assert max(len(each.encode()) for each in signed) < 1500
    outsider = PASSKEY.sign(replace(APPROVAL, at=size))
    for forged in (
        replace(outsider, signatures=signed[0].signatures),
        replace(signed[1], signatures=signed[0].signatures),
    ):
        with fails("bad_signature", "does not match"):
            verify(forged, Approval, trust)


def test_a_touch_for_too_many_messages_is_refused():
    with fails("too_large", "one touch signs"):
        PasskeyRequest([APPROVAL] * (limits.MESSAGES_PER_TOUCH_MAX + 1))


@pytest.mark.home
def test_a_worker_loads_the_webauthn_library_only_for_a_passkey():
    program = "import sys, bondgate_workers.catalog, bondgate_workers.receiver; print('webauthn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"


# The console's role


def test_a_console_relays_an_order_only_for_the_text_that_the_operator_named(keys):
    phrase, salt, trust = Phrase.of("north pier"), "1" * 32, trusting(keys)
    order = replace(ORDER, target=target_commitment(salt, None, phrase))
    recall = Recall("console-1", PASSKEY.sign(order), phrase=phrase, salt=salt)
    assert verify_order(recall, trust) == order
    for change in (
        {"phrase": Phrase.of("the")},
        {"phrase": None, "item": "0" * 8},
        {"salt": UNSET},
        {"order": PASSKEY.sign(ORDER)},
    ):
        with fails("not_permitted", "did not sign the order for what console-1 names"):
            verify_order(replace(recall, **change), trust)
    with fails("not_permitted", "operator-1 sent an order of steward"):
        verify_order(replace(recall, by="operator-1"), trust)


def test_a_console_may_only_read_and_pass_on_signed_decisions(keys):
    """A new query that changes something on its asker's word must set `right`, or be added here on purpose."""
    request = Request("console-1", "reviewer", "0" * 32, 1, "", msgspec.Raw(b"{}"), PASSKEY.key_id)
    relayed = set()
    for kind in (each for each in QUERIES if Role.OPERATOR in each.askers):
        if kind.right is Right.READ and not kind.speaks_for_home:
            assert asker_of(request, kind, trusting(keys)).name == NAME
            relayed.add(kind.__name__)
        else:
            with fails("not_permitted", "a console cannot use"):
                asker_of(request, kind, trusting(keys))
    reading = ("Get", "List", "Find", "Check", "Await", "Confirm", "Preview", "Verify", "CatchUp")
    assert {name for name in relayed if not name.startswith(reading)} == {
        "Approve",
        "Reject",
        "Amend",
        "AnswerAction",
        "ChangeOrg",
        "RenewApproval",
    }
    for_its_home = {"GetUpdate", "StopFollowing", "Publish", "ReportChanges"}
    assert {each.__name__ for each in QUERIES if each.speaks_for_home} == for_its_home
    in_own_name = {each.__name__ for each in QUERIES if Role.CONSOLE in each.askers}
    assert in_own_name == {"GetHealth", "GetVersion", "GetDistribution", *for_its_home}
    for change in ({"by": "service-1"}, {"on_behalf_of": keys["operator-1"].key_id}):
        with fails("not_permitted", "only a console asks for another"):
            asker_of(replace(request, **change), QUERIES[0], trusting(keys))
