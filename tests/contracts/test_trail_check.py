"""Checking a trail, and an evidence file cut from it, with no trust in the auditor."""

import pytest
from msgspec.structs import replace

from bondgate.home.keys import login_of
from bondgate_contracts.actions.blocks import Binding
from bondgate_contracts.audit import events
from bondgate_contracts.audit.evidence import ItemProof, verify_evidence
from bondgate_contracts.audit.trail import RecordIndex, TrailCheck
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.trust import TrustFile
from support.forgery import stranger
from support.history import (
    APPROVED,
    BOND,
    DECIDED,
    ITEMS,
    KEYS,
    LISTED,
    MANIFEST,
    NOW,
    QUEUED,
    SUBMITTED,
    TRAIL,
    TRUST,
    approval,
    checkpoint_of,
    event,
    exported,
    sign,
    stored,
)
from support.samples import fails

SIGNED = [sign(each) for each in TRAIL]
A, B, C, D = (stored(n, each) for n, each in enumerate(TRAIL, 1))
OTHER_BOND = "f" * 36


def faults(*records, checkpoints=(SIGNED,), trust=TRUST):
    check = TrailCheck(trust, [("ours", checkpoint_of(each)) for each in checkpoints])
    for record in records:
        check.feed(record)
    return check.faults()


def test_a_whole_trail_matches_each_of_its_checkpoints():
    assert faults(A, B, replace(C, leaf=None), D, checkpoints=[[], SIGNED[:2], SIGNED]) == []
    assert faults(checkpoints=[[]]) == []


DAMAGE = {
    "record 1 was removed": ([B, C, D], [1]),
    "records 2 to 3 were removed": ([A, D], [2]),
    "truncated: record 4 was removed": ([A, B, C], [4]),
    "record 2 was edited: the message is malformed": ([A, replace(B, data=b"{}"), C, D], [2]),
    "record 2 was edited: signer has no role": ([A, stored(2, replace(QUEUED, by="signer")), C, D], [2]),
    "record 2 was edited: it is filed as another": ([A, replace(B, filing=A.filing), C, D], [2]),
    "record 2 was replaced": ([A, replace(B, leaf=b"x"), D], [2, 3]),
    "it entered the trail as record 3": ([A, replace(B, data=C.data), replace(C, data=B.data), D], [2, 3]),
    "event 1 of reviewer is missing": ([A, stored(2, APPROVED), stored(3, DECIDED)], [2, 4]),
    "rewritten": ([A, B, C, stored(4, replace(DECIDED, at=0))], [None]),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_damage_is_named_with_its_record(problem):
    records, places = DAMAGE[problem]
    found = faults(*records)
    assert [each.record for each in found] == places
    assert problem in found[0].problem


@pytest.mark.parametrize(("epoch", "records", "excused"), [(NOW + 1, 0, True), (NOW + 1, 1, False), (NOW, 0, False)])
def test_a_restore_excuses_only_a_gap_that_is_older_and_arrives_after_it(epoch, records, excused):
    restored = event("auditor", events.Restored(epoch, NOW - 10, records), bond_id=None)
    found = [each.problem for each in faults(stored(1, APPROVED), stored(2, restored), checkpoints=[])]
    assert found == ([] if excused else ["event 1 of reviewer is missing, before record 1"])


@pytest.mark.parametrize(("elsewhere", "gaps"), [([], [3, 4]), (["signer"], [3, 4]), (["reviewer"], [4])])
def test_a_restore_excuses_one_gap_of_a_worker_in_another_home(elsewhere, gaps):
    restored = event("auditor", events.Restored(NOW - 5, NOW - 10, 1, elsewhere), bond_id=None)
    later = [stored(3, DECIDED), stored(4, replace(DECIDED, number=5))]
    assert [each.record for each in faults(stored(1, QUEUED), stored(2, restored), *later, checkpoints=[])] == gaps


def signed_with(identity, index, held):
    data = identity.sign(held).encode()
    return replace(stored(index, held), data=data, leaf=None)


def test_a_revoked_key_counts_until_the_record_of_its_revocation_whatever_the_date():
    revocation = stored(2, revoked(f"key-{KEYS['reviewer'].key_id}", bond_id=None))
    (fault,) = faults(stored(1, QUEUED), revocation, stored(3, replace(APPROVED, at=1)), checkpoints=[])
    assert (fault.record, "after its key" in fault.problem) == (3, True)


@pytest.mark.parametrize(("revoked_name", "excused"), [("reviewer", True), ("signer", False)])
def test_a_revocation_excuses_the_gap_before_that_workers_new_key(revoked_name, excused):
    new = stranger("reviewer")
    keys = {
        "keys": [KEYS["reviewer"].public_key, new.public_key],
        "logins": [login_of(KEYS["reviewer"]), login_of(new)],
    }
    listed = TrustFile([replace(each, **keys) if each.name == "reviewer" else each for each in LISTED.participants])
    revocation = stored(2, revoked(f"key-{KEYS[revoked_name].key_id}", bond_id=None))
    later = [signed_with(new, 3, DECIDED), signed_with(new, 4, replace(DECIDED, number=5))]
    found = faults(stored(1, QUEUED), revocation, *later, checkpoints=[], trust=listed.history)
    assert [each.record for each in found] == ([4] if excused else [3, 4])


def test_reads_and_redemptions_are_filed_under_their_session():
    def filed(by, fact):
        filing = RecordIndex.of(event(by, fact, 7))
        return filing.kind, filing.session, filing.mark

    bound = Binding("0" * 32, "bot", "restart", "0" * 64, "receiver-1", "s")
    assert filed("receiver-1", events.Served("gateway-1", "bot", "s")) == ("read", "receiver-1 s", 7)
    assert filed("authorizer", events.Redeemed("x", "ops", bound, 3)) == ("redeemed", "receiver-1 s", 3)
    assert filed("authorizer", events.Redeemed("x", "ops", replace(bound, session=None), 3)) == ("redeemed", None, None)


def story(*trail, listed=LISTED):
    return verify_evidence(exported([sign(each) for each in trail]), listed)


def approved(*positions, **more):
    return event("reviewer", events.Approved("operator-2", 1, sign(approval(positions, "operator-2", **more)), None))


def rejected(operator="operator-1"):
    return event("reviewer", events.Rejected(operator, "", sign(Rejection("operator-1", MANIFEST.digest, NOW, ""))))


def revoked(target=BOND, revoker="operator-1", bond_id=BOND):
    signed = sign(Revocation("operator-1", target, ""))
    return event("revocation", events.Revoked(target, revoker, "", signed), bond_id=bond_id)


@pytest.mark.parametrize(
    ("trail", "approvers"),
    [
        (TRAIL, [["operator-1"], []]),
        ([QUEUED, approved(1), DECIDED], [[], ["operator-2"]]),
        ([*TRAIL, approved(0, 1)], [["operator-1", "operator-2"], []]),
        ([*TRAIL, approved(1, abstains=[0])], [["operator-1"], []]),
        ([*TRAIL, approved(1)], [[], []]),
        ([SUBMITTED, APPROVED, rejected(), revoked(), revoked("key-" + "0" * 16, bond_id=None)], [[], []]),
        ([APPROVED, DECIDED], [[], []]),
    ],
)
def test_an_item_is_proven_once_passed_on_and_declined_by_none(trail, approvers):
    told = story(*trail)
    expected = [ItemProof(name, [BOND] if by else [], by) for name, by in zip("ab", approvers, strict=True)]
    assert [told.proof_of(each) for each in ITEMS] == expected
    assert told.proof_of(replace(ITEMS[0], text="Edited.")) == ItemProof("a", [], [])


@pytest.mark.parametrize(
    "forged",
    [
        replace(SUBMITTED, bond_id=OTHER_BOND),
        replace(APPROVED, bond_id=OTHER_BOND),
        replace(APPROVED, fact=replace(APPROVED.fact, operator="operator-2")),
        rejected("operator-2"),
        revoked(revoker="operator-2"),
        revoked(OTHER_BOND),
    ],
)
def test_a_worker_cannot_misreport_what_another_signed(forged):
    with fails("bad_evidence", "does not match the signed message"):
        story(forged)


def test_evidence_needs_the_right_witness_and_a_place_in_the_trail():
    with fails("not_permitted", "may report"):
        story(replace(DECIDED, by="signer"))
    with fails("bad_evidence", "not in the trail"):
        verify_evidence(exported(SIGNED, checkpoint=sign(checkpoint_of(SIGNED[::-1]))), LISTED)


def test_an_evidence_file_is_exactly_as_an_operator_exported_it():
    file = exported(SIGNED)
    respelled = file["signature"][:-3] + chr(ord(file["signature"][-3]) + 1) + "=="
    for changes in ({"records": file["records"][1:]}, {"signature": "?"}, {"signature": respelled}):
        with fails("bad_signature", "has changed"):
            verify_evidence(file | changes, LISTED)
    for other in (exported(SIGNED, "service-1"), exported(SIGNED, exported_by="operator-2")):
        with fails("bad_signature", "not signed by an operator"):
            verify_evidence(other, LISTED)
    del file["signature"]
    with fails("bad_evidence", "not spelled"):
        verify_evidence(file, LISTED)


def test_a_revoked_key_vouches_for_no_file_and_is_named_within_one():
    def ended(name, at):
        return story(*TRAIL, approved(0), listed=replace(LISTED, ended_keys={KEYS[name].key_id: at})).revoked_keys

    assert ended("operator-1", 1) == ended("signer", 0) == []
    for name in ("operator-2", "reviewer"):
        assert ended(name, 0) == [KEYS[name].key_id]
    for name in ("operator-1", "auditor"):
        with fails("bad_signature"):
            ended(name, 0)
