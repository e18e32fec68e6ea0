"""Standing approvals: what they cover, and all that they do not, even for someone with the signer's key."""

import time

import msgspec
import pytest

from bondgate.calls.answers import fetch
from bondgate.calls.item_ids import with_private_ids
from bondgate.text.documents import Defaults
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.quorum import standing_id
from bondgate_contracts.bonds.revocation import Revocation
from support.forgery import Forge
from support.samples import fails, item, policy, unwrapped, word
from support.stores import stored_bytes

OPERATOR = ("--as", "operator-1")


async def standing(people, *items, approved="all", seconds=600, **options):
    bond = await people.submit(*items, **options)
    progress = await people.operator.approve(bond, approved, stand_for=seconds)
    return bond, progress.standing_approval


async def needs_review(people, *items, **options):
    return (await people.operator.show(await people.submit(*items, **options))).pending


async def test_an_unchanged_bond_needs_no_review_and_what_was_declined_stays_so(people, live):
    items = [item("a"), item("b"), item(word())]
    origin, _ = await standing(people, *items, approved=["a", "b"])
    again = await people.service.wait(await people.submit(*items))
    assert (again.state, [each.reasons for each in again.items]) == ("live", [[], [], ["not_reviewed"]])
    listed = [each.bond_id for each in await people.gateway.bonds()]
    assert (again.bond_id in listed, origin in listed) == (True, False)
    await people.gateway.read(origin)
    disclosures = (await fetch(people.operator, origin)).held.candidate.disclosures
    stored = stored_bytes(live.home, "receiver-1")
    held = unwrapped(stored)
    assert [each.salt.encode() in held for each in disclosures] == [True, True, False]


async def test_a_resubmitted_document_asks_only_about_what_changed(people, live):
    same, old = item("same"), item("old", f"The ferry {word()} leaves from the north pier at nine.")
    origin, _ = await standing(people, same, old)
    new = item(word(), old.text.replace("nine", "ten"))  # An earlier test's item with the same id would be matched.
    bond = await people.submit(new, same)
    assert [each.standing for each in (await people.operator.show(bond)).items] == [None, "approved"]
    shown = live.cli("show", bond).ok.out
    assert (new.text in shown, same.text in shown) == (True, False)
    earlier = await people.operator.earlier_items(bond)
    assert (earlier[new.id].bond_id, earlier[new.id].text) == (origin, old.text)
    live.cli("approve", bond, new.id, "--for", "10m", *OPERATOR).ok
    assert [each.kept for each in (await people.service.wait(bond)).items] == [True, True]
    third = await people.service.wait(await people.submit(same, new, old))
    assert [each.kept for each in third.items] == [True] * 3
    story = verify_evidence(msgspec.to_builtins(await people.operator.export(third.bond_id)), live.home.listed())
    assert story.proof_of(old).approved_by == ["operator-1"]


async def test_g1_each_operator_of_a_quorum_stands_alone(people):
    sent = item()
    origin, _ = await standing(people, sent, policy_id="vendor")
    await people["operator-2"].approve(origin, "all")
    again = await people.submit(sent, policy_id="vendor")
    shown = await people.operator.show(again)
    assert (shown.pending, shown.approved_by) == (True, ["operator-1"])
    await people["operator-2"].approve(again, "all", stand_for=600)
    assert (await people.service.wait(await people.submit(sent, policy_id="vendor"))).state == "live"


async def test_a_refusal_names_the_policys_maximum(people, live, policy_added):
    policy_added("strict")
    for policy_id, maximum in (("starter", "2592000 s"), ("strict", " 0 s")):
        ran = live.json("approve", await people.submit(policy_id=policy_id), "--all", "--for", "31d", *OPERATOR)
        assert ran.failure == (1, "standing_too_long")
        assert maximum in ran.json["message"]


async def test_the_reviewer_covers_no_edit_other_service_or_changed_policy(people, live, policy_added):
    policy_added("moving", review={"max_standing_seconds": 600})
    sent = item()
    await standing(people, sent, policy_id="moving")
    assert not await needs_review(people, sent, policy_id="moving")
    assert await needs_review(people, item(text=sent.text + "!"), policy_id="moving")
    assert await needs_review(people, sent)
    assert (await people.operator.show(await people["service-2"].submit([sent], policy_id="moving"))).pending
    path = live.home.policies_folder / "moving.yaml"
    path.write_text(path.read_text().replace('"private"', '"private", "more"'))
    assert await needs_review(people, sent, policy_id="moving")


async def test_withdrawal_ends_it_for_later_bonds_only(people, live):
    sent = item()
    origin, approval = await standing(people, sent)
    resting = (await people.service.wait(await people.submit(sent))).bond_id
    (listed,) = [each for each in live.json("approvals", "list").ok.json if each["bond_id"] == origin]
    assert (listed["id"], listed["operator"]) == (approval, "operator-1")
    assert approval in live.cli("approvals", "list").ok.out
    live.cli("approvals", "withdraw", approval[:12], *OPERATOR).ok
    assert await needs_review(people, sent)
    assert approval not in live.cli("approvals", "list").ok.out
    await people.gateway.read(resting)


async def test_revoking_the_origin_revokes_what_rests_on_it(people):
    sent = item()
    origin, _ = await standing(people, sent)
    resting = (await people.service.wait(await people.submit(sent))).bond_id
    await people.gateway.read(resting)
    await people.operator.revoke(origin)
    with fails("revoked"):
        await people.gateway.read(resting)
    with fails("session_tainted"):
        await people.gateway.bonds()
    assert (await people.service.status(resting)).state == "revoked"
    assert [each.bond_id for each in (await people.operator.exposure(origin)).reads] == [resting]
    assert await needs_review(people, sent)


async def test_revoking_a_bond_that_rests_on_it_withdraws_it(people):
    sent, start = item(), await people.trail_end()
    _, approval = await standing(people, sent)
    await people.service.revoke((await people.service.wait(await people.submit(sent))).bond_id)
    assert (await people.event(start, "revoked", bond_id=None)).fact.target == approval
    assert await needs_review(people, sent)


CASES = [
    "valid",
    "edited",
    "other service",
    "other policy",
    "not standing",
    "too long",
    "ended",
    "backdated",
    "withdrawn",
    "origin revoked",
]


@pytest.mark.parametrize("case", CASES)
async def test_g1_the_signers_key_stretches_no_standing_approval(people, live, inject, case):
    starter, key_of, now = live.home.policy("starter"), live.home.identity, int(time.time())
    origin = Forge(key_of, starter, now=now - 7200)
    changes = {
        "other policy": {"policy_digest": policy().digest},
        "not standing": {"not_after": None},
        "too long": {"not_after": origin.now + 30 * 86_400 + 1},
        "ended": {"not_after": now},
        "backdated": {"not_after": now - 1},
    }
    approval = origin.approval(**{"not_after": now + 600} | changes.get(case, {}))
    if target := {"withdrawn": standing_id(approval), "origin revoked": origin.bond_id}.get(case):
        await people.operator._revoke(Revocation("operator-1", target, ""))
    items = [item("a"), origin.items[1]] if case == "edited" else origin.items
    later = Forge(
        key_of,
        starter,
        items,
        now - 100 * (case == "backdated"),
        "service-2" if case == "other service" else "service-1",
    )
    start = await people.trail_end()
    await inject(later.delivery([], precedents=[origin.precedent(approval)]))
    event = await people.event(start, "admitted" if case == "valid" else "denied", bond_id=later.bond_id)
    assert case == "valid" or event.fact.code == ("revoked" if target else "bad_evidence")


async def test_keep_live_renews_while_it_is_covered_and_then_says_why_not(people, policy_added):
    policy_added("brief", lease_seconds=30, review={"max_standing_seconds": 600})
    origin, approval = await standing(people, item(), policy_id="brief")
    renewals = people.service.keep_live(origin, 3600, lead=29)
    first, second = await anext(renewals), await anext(renewals)
    assert first.bond_id == origin != second.bond_id
    assert time.time() < first.expires_at < second.expires_at
    await people.operator.withdraw(approval)
    with fails("not_covered", "no standing approval covers"):
        await anext(renewals)


async def test_the_command_keeps_a_document_live(people, live):
    await standing(people, item("a", text := word()))
    ran = live.json(
        "submit", "-", "--policy-id", "starter", "--keep-live", "5m", stdin=f"- id: a\n  text: {text}".encode()
    )
    assert ran.ok.json["bonds"] == [ran.json["bond_id"]]


async def test_g2_a_derived_id_is_no_hash_of_the_text_unless_a_standing_approval_already_has_it(people, live):
    def plain(*texts):
        defaults = Defaults.of(live.home.policy("starter"))
        return [Item(**defaults.complete(text)) for text in texts], defaults.derived_ids

    async def private_ids(name, *texts):
        return [each.id for each in await with_private_ids(people[name], *plain(*texts), "starter")]

    old, new = word(), word()
    hashed = [each.id for each in plain(old, old, new)[0]]
    ids = await private_ids("service-1", old, old, new)
    assert ids == await private_ids("service-1", old, old, new)
    assert len({*hashed, *ids, *await private_ids("service-2", old, old, new)}) == 9

    await standing(people, *plain(old, old)[0])  # As release 0.1.0 submitted them.
    assert await private_ids("service-1", old, old, new) == [*hashed[:2], ids[2]]
    assert set(await private_ids("service-2", old)).isdisjoint(hashed)


async def test_a_renewed_approval_still_covers_a_bond_that_waits(people, live):
    items = [item("approved"), item("declined")]
    _, approval = await standing(people, *items, approved=["approved"])
    waiting = await people.submit(*items, item("new"))
    live.cli("approvals", "renew", approval, "--for", "12m", *OPERATOR).ok
    assert [each.standing for each in (await people.operator.show(waiting)).items] == ["approved", "declined", None]


async def test_an_approval_for_other_agents_does_not_hide_an_earlier_one(people):
    sent = item()
    for agent in ("planner", "coder"):
        await standing(people, sent, to=[agent])
    assert [await needs_review(people, sent, to=[each]) for each in ("planner", "coder", "third")] == [
        False,
        False,
        True,
    ]


async def evidence_of(people, live, bond):
    await people.reaches(bond, "live")
    return verify_evidence(msgspec.to_builtins(await people.operator.export(bond)), live.home.listed())


async def test_evidence_names_an_operator_whose_approval_stands_on_a_bond_that_still_waits(people, live):
    sent, other = item("sent"), item("other")
    await standing(people, sent, other, policy_id="vendor")
    await people["operator-2"].approve(bond := await people.submit(sent, policy_id="vendor"), "all")
    story = await evidence_of(people, live, bond)
    assert [story.proof_of(each).approved_by for each in (sent, other)] == [["operator-1", "operator-2"], []]


@pytest.mark.parametrize("is_corrected", [False, True])
async def test_evidence_of_a_later_bond_does_not_vouch_for_a_declined_text(people, live, is_corrected):
    kept, declined = item("kept"), item("declined")
    origin, _ = await standing(people, kept, declined, policy_id="vendor")
    await people["operator-2"].approve(origin, ["kept"], stand_for=600)
    bond = await people.submit(kept, item("declined") if is_corrected else declined, policy_id="vendor")
    for name in ("operator-1", "operator-2") if is_corrected else ():
        await people[name].approve(bond, "all")
    story = await evidence_of(people, live, bond)
    assert story.proof_of(declined).approved_by == []
    assert [each.position for each in story.file.salts if each.bond_id == origin] == [0]
