"""A bond's status, computed from each possible sequence of audit events."""

import pytest

from bondgate_contracts.audit import events
from bondgate_contracts.audit.status import ItemStatus, in_first_version, status_of
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.bonds.candidate import Origin
from bondgate_contracts.bonds.read_rules import POLICY_CHANGED
from support.history import BOND, DECIDED, MANIFEST, NOW, QUEUED, SUBMITTED, TRUST, event


def receipt(*reasons):
    decisions = [events.Decision(item_id, each) for item_id, each in zip("ab", reasons, strict=True)]
    return event("policy-filter", events.Receipt("0" * 64, decisions))


def sealed(audience="agents"):
    return event("signer", events.Sealed(audience, NOW + 600))


def admitted(by="receiver-1", until=600, keys=()):
    return event(by, events.Admitted(1, NOW + until, list(keys)))


def denied(by, code=Reason.BAD_EVIDENCE):
    return event(by, events.Denied(code, "no"))


def waiting(by):
    return event(by, events.Waiting("opa", "it is down"))


def revoked(reason=""):
    return event("revocation", events.Revoked(BOND, "operator-1", reason, MANIFEST))


def status(trail, after=0, manifest=MANIFEST):
    return status_of(Origin(BOND, "service-1", "ferries", manifest), trail, TRUST, now=NOW + after)


REVIEWED = [SUBMITTED, QUEUED, DECIDED]
CLEARED = [*REVIEWED, receipt([], ["secret"])]
SEALED = [*CLEARED, sealed()]
REJECTED = event("reviewer", events.Rejected("operator-1", "wrong", MANIFEST))
ENDED = event("receiver-1", events.Ended("key-" + "0" * 16))
WEEK = limits.CANDIDATE_WAIT_SECONDS_MAX
# The trail and the seconds since it, and then the state, the code and what is waited on.
CASES = {
    "unheard of": ([], WEEK + 1, "pending", None, "reviewer"),
    "submitted": ([SUBMITTED], WEEK, "pending", None, "reviewer"),
    "never queued": ([SUBMITTED], WEEK + 1, "denied", "review_expired", None),
    "queued": ([SUBMITTED, QUEUED], 100, "pending", None, "operator"),
    "never reviewed": ([QUEUED, SUBMITTED], 101, "denied", "review_expired", None),
    "decided": (REVIEWED, 200, "releasing", None, "policy-filter"),
    "queued again": ([*REVIEWED, QUEUED], 0, "releasing", None, "policy-filter"),
    "held up": ([*REVIEWED, waiting("policy-filter")], 0, "releasing", None, "opa"),
    "held up and decided again": ([*REVIEWED, waiting("policy-filter"), DECIDED], 0, "releasing", None, "opa"),
    "nothing kept": ([*REVIEWED, receipt(["x"], ["x"])], 0, "releasing", None, "policy-filter"),
    "a refusal is final": ([*CLEARED, denied("signer"), waiting("signer")], 201, "denied", "bad_evidence", None),
    "a stray refusal": ([*REVIEWED, denied("signer"), CLEARED[-1]], 0, "releasing", None, "signer"),
    "never signed": (CLEARED, 201, "denied", "review_expired", None),
    "sealed": (SEALED, 599, "releasing", None, "receiver-1"),
    "never taken": (SEALED, 600, "expired", "expired", None),
    "no receiver": ([*CLEARED, sealed("others")], 599, "releasing", None, "receiver"),
    "never a receiver": ([*CLEARED, sealed("others")], 600, "expired", "expired", None),
    "one refuses": ([*SEALED, denied("receiver-1")], 0, "releasing", None, "receiver-2"),
    "all refuse": ([*SEALED, denied("receiver-1"), denied("receiver-2")], 600, "denied", "bad_evidence", None),
    "one too late": ([*SEALED, denied("receiver-1"), denied("receiver-2", "expired")], 600, "expired", "expired", None),
    "live": ([*SEALED, denied("receiver-1"), admitted("receiver-2")], 599, "live", None, None),
    "the first lease stands": ([*SEALED, admitted(), admitted(until=900)], 600, "expired", "expired", None),
    "signed twice": (
        [*SEALED, *(denied(f"receiver-{n}", "replayed") for n in "12")],
        0,
        "releasing",
        None,
        "receiver-1",
    ),
    "a key has gone": ([*SEALED, admitted(keys=["0" * 16])], 0, "expired", "expired", None),
    "revoked": ([*SEALED, admitted(), revoked()], 0, "revoked", "revoked", None),
    "ended": ([*SEALED, admitted(), ENDED], 0, "revoked", "revoked", None),
    "rejected": ([QUEUED, REJECTED, revoked()], 0, "rejected", None, None),
}


@pytest.mark.parametrize("name", CASES)
def test_the_state(name):
    trail, after, *expected = CASES[name]
    found = status(trail, after)
    assert [found.state, found.code, found.waiting_on] == expected
    assert found.is_settled == (found.waiting_on is None)


def test_items_are_as_the_first_receipt_that_kept_any_has_them():
    assert status([QUEUED]).items == [ItemStatus("a", None, []), ItemStatus("b", None, [])]
    overtaking = status([QUEUED, CLEARED[-1]])  # The filter's event can reach the trail before the reviewer's.
    assert overtaking.items == [ItemStatus("a", True, []), ItemStatus("b", False, ["secret"])]
    later = [*CLEARED, receipt([], []), QUEUED]
    assert status(later).items == [ItemStatus("a", True, []), ItemStatus("b", False, ["secret"])]


def test_each_receiver_has_its_own_state():
    assert (status(CLEARED).expires_at, status([*SEALED, sealed("others")]).receivers["receiver-1"]) == (
        None,
        "releasing",
    )
    assert status(SEALED).expires_at == NOW + 600
    assert status([*SEALED, admitted()]).receivers == {"receiver-1": "live", "receiver-2": "releasing"}
    assert set(status([*SEALED, admitted(), revoked()], after=600).receivers.values()) == {"revoked"}


def test_a_receiver_is_shown_as_having_revoked_only_once_it_says_so():
    trail = [*SEALED, admitted(), admitted("receiver-2"), revoked(), event("receiver-1", events.Ended(BOND))]
    assert status(trail).receivers == {"receiver-1": "revoked", "receiver-2": "unconfirmed"}
    assert (status(trail).reason, status(trail).revoked_with) == ("revoked by operator-1", None)
    assert status([*SEALED, revoked(), denied("receiver-2", Reason.REVOKED)]).receivers["receiver-2"] == "revoked"
    forged = [*SEALED, admitted(), denied("receiver-1"), revoked()]
    assert status(forged).receivers["receiver-1"] == "unconfirmed"


@pytest.mark.parametrize(
    "earlier", [events.Denied(Reason.RETIRED, ""), events.Denied(Reason.POLICY_MISMATCH, POLICY_CHANGED)]
)
def test_having_stopped_for_another_reason_does_not_confirm_a_revocation(earlier):
    trail = [*SEALED, admitted(), event("receiver-1", earlier), revoked()]
    assert status(trail).receivers["receiver-1"] == "unconfirmed"
    assert status([*trail, event("receiver-1", events.Ended(BOND))]).receivers["receiver-1"] == "revoked"
    never_served = [*SEALED, denied("receiver-1", Reason.RETIRED), revoked()]
    assert status(never_served).receivers["receiver-1"] == "revoked"


def test_g10_sources_and_the_ancestor_that_ended_it():
    first, second = "1" * 36, "2" * 36
    derived = [event("revocation", events.Derived([each], "service-1", None, None)) for each in (first, second, first)]
    found = status([*derived, *SEALED, event("revocation", events.Cascaded(second))])
    assert (found.state, found.sources, found.revoked_with) == ("revoked", [first, second], second)
    assert status([*derived, event("revocation", events.Cascaded("key-" + "0" * 16))]).revoked_with is None


def test_a_retired_bond_can_still_be_revoked_and_an_old_client_sees_it_as_expired():
    retired = event("revocation", events.Retired("service-1", "", MANIFEST))
    trail = [*SEALED, admitted(), retired, denied("receiver-1", Reason.RETIRED)]
    found = status(trail)
    assert (found.state, found.code, found.reason) == ("retired", "retired", "retired by service-1")
    assert found.receivers == {"receiver-1": "retired", "receiver-2": "unconfirmed"}
    assert status([*trail, revoked()]).state == "revoked"
    old = in_first_version(found)
    assert (old["state"], old["code"], set(old["receivers"].values())) == ("expired", "expired", {"expired"})
    assert {"sources", "revoked_with"}.isdisjoint(old)


def test_only_a_receivers_own_notice_of_a_policy_change_ends_a_live_bond():
    assert status([*SEALED, admitted(), denied("receiver-1", Reason.POLICY_MISMATCH)]).state == "live"
    notice = event("receiver-1", events.Denied(Reason.POLICY_MISMATCH, POLICY_CHANGED))
    assert status([*SEALED, admitted(), notice]).receivers["receiver-1"] == "expired"


def test_a_revocation_gives_its_own_reason_or_its_author():
    assert status([revoked("wrong"), ENDED]).reason == "wrong"
    assert status([revoked()]).reason == "revoked by operator-1"


def test_an_imported_bond_has_no_operator_evidence():
    imported = event("receiver-1", events.Imported("issuer", "ferries", ["a"]))
    found = status([imported, admitted(until=30)], manifest=None)
    assert (found.state, found.items, found.expires_at) == ("live", [ItemStatus("a", True, [])], NOW + 30)
    assert (found.operator_evidence, status([]).operator_evidence) == (False, True)
