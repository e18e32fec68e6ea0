"""Redacting, editing and returning a bond with comments, on a running home."""

import secrets
from functools import partial

import msgspec
import pytest
from msgspec.structs import replace

from bondgate.calls.answers import fetch
from bondgate.calls.editions import renew_edition
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.audit.queries import GetRecords
from bondgate_contracts.bonds.amendments import Amend, draft_amendment
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.candidate import Amends, Manifest
from bondgate_contracts.bonds.comments import Comments
from bondgate_contracts.bonds.queries import Reject
from bondgate_contracts.bonds.quorum import Grounds, Reviewed
from bondgate_contracts.identity.signatures import unverified, verify
from support.deployment import eventually
from support.samples import fails, item, made_up_token, unwrapped, word
from support.sealing import seen_by


def span_of(part, text):
    return text.index(part), text.index(part) + len(part)


async def whole_trail(people):
    records = [row async for row in people.operator._rows("auditor", GetRecords)]
    return unwrapped(msgspec.json.encode(records)).decode(errors="replace")


async def test_g2_nothing_of_a_redacted_name_reaches_a_receiver_or_the_trail(people, live, tmp_path):
    name, rest = word(), word()
    (notes := tmp_path / "notes.md").write_text(f"Ask {name} about {rest}.\n\nThe pier {word()} is open.\n")
    original = live.json("submit", notes, "--policy-id", "vendor", "--as", "service-1").ok.json["bond_id"]
    named, other = (await people.operator.show(original)).items
    redaction = "{}:{}-{}".format(named.id, *span_of(name, named.text))
    done = live.json("amend", original[:8], "--redact", redaction, "--as", "operator-1").ok.json
    bond = done["bond_id"]
    assert done == {"bond_id": bond, "amends": original}

    async with live.tapped("receiver-2") as link:
        assert (await people.operator.approve(bond, "all")).pending  # The quorum applies in full.
        await people["operator-2"].approve(bond, "all")
        status = await people.service.wait(original, follow=True)
        assert (status.bond_id, status.state, status.service, status.amends) == (bond, "live", "service-1", original)
        read = (await people["gateway-2"].read(bond)).items
        received = unwrapped(seen_by(live.home.identity("receiver-2"), link.received)).decode(errors="replace")
    assert [each.text for each in read] == [f"Ask [redacted] about {rest}.", other.text]
    assert (rest in received, name in received, named.id in received) == (True, False, False)
    assert (other.id in (trail := await whole_trail(people)), name in trail + live.all_logs()) == (True, False)
    assert read[1].id == other.id

    status = live.json("status", original, "--as", "service-1").ok.json
    assert (status["state"], status["amended_by"]) == ("amended", bond)
    evidence = msgspec.to_builtins(await people.operator.export(original))
    assert verify_evidence(evidence, live.home.listed()).manifests[bond].by == "operator-1"


async def test_g1_an_amended_bond_is_never_released_even_with_the_reviewers_key(people, live, inject):
    original = await people.submit(item(text="Ask Ada."))
    candidate, start = (await fetch(people.operator, original)).held.candidate, await people.trail_end()
    await people.operator.amend(original, edit={"a": "Ask the desk."})
    for answer in (people.operator.approve(original, "all"), people.operator.amend(original, edit={"a": "Again."})):
        with fails("already_decided", "amended"):
            await answer
    at = (await people.operator.status(original)).submitted_at
    approval = Approval("operator-1", candidate.manifest.digest, at, live.home.policy("starter").digest, [0])
    grounds = Grounds([live.home.identity("operator-1").sign(approval)])
    await inject(Reviewed("reviewer", candidate.manifest, candidate.disclosures, grounds))
    assert (await people.event(start, "denied", bond_id=original, by="receiver-1")).fact.code == "retired"
    assert (await people.operator.status(original)).state == "amended"


async def test_the_policy_judges_the_new_text(people, live, tmp_path):
    token = made_up_token()
    original = await people.submit(item("leak", f"The key is {token}."), item("fine"))
    (tmp_path / "new.txt").write_text(f"Use {made_up_token()} instead.\n")
    suggested = live.cli("show", original).ok.out.partition("To black out: ")[2].split()[:2]
    edit = ("--edit", f"fine={tmp_path / 'new.txt'}")
    bond = live.json("amend", original, *suggested, *edit, "--as", "operator-1").ok.json["bond_id"]
    await people.operator.approve(bond, "all")
    assert [each.reasons for each in (await people.service.wait(bond)).items] == [[], ["secret"]]
    assert [each.text for each in (await people.gateway.read(bond)).items] == ["The key is [redacted]."]


@pytest.mark.parametrize("revoked", ["source", "original"])
@pytest.mark.parametrize("released", [False, True])
async def test_g10_a_recall_reaches_an_amendment_of_an_amendment(people, revoked, released):
    source = await people.live()
    original = await people.submit(derived_from=[source], to=["bot"], note="Why")
    first = await people.operator.amend(original, edit={"a": word()})
    bond = (await people["operator-2"].amend(first.bond_id, edit={"a": word()})).bond_id
    shown = await people.service.show(bond)
    assert (shown.sources, shown.to, shown.note) == ([source, original, first.bond_id], ["bot"], "Why")
    assert (shown.service, shown.author, shown.amends) == ("service-1", "operator-2", first.bond_id)
    if released:
        await people.operator.approve(bond, "all")
        await people.reaches(bond, "live")
    target = source if revoked == "source" else original
    assert bond in (await people.operator.exposure(target)).bonds
    assert bond in (await people.service.revoke(target)).bonds
    await people.reaches(bond, "revoked")


async def test_erasing_what_was_blacked_out_spares_the_amendment(people, live):
    name = word()
    original = await people.submit(sent := item(text=f"Ask {name} about {word()}."))
    bond = (await people.operator.amend(original, redact={"a": [span_of(name, sent.text)]})).bond_id
    await people.operator.approve(bond, "all")
    await people.reaches(bond, "live")
    assert live.store_holds("reviewer", name)
    assert (await people.operator.revoke_text(name, purge=True)).bonds == []
    assert not live.store_holds("reviewer", name)
    assert (await people.gateway.read(bond)).items[0].text == sent.text.replace(name, "[redacted]")


async def test_a_service_keeps_the_amended_text_live_and_a_resubmission_is_flagged(people, live, policy_added):
    policy_added(policy_id := word(), review={"max_standing_seconds": 900})
    original = await people.submit(sent := item(), policy_id=policy_id)
    bond = (await people.operator.amend(original, edit={"a": (text := word())})).bond_id
    await people.operator.approve(bond, "all", stand_for=900)
    renewals = people.service.keep_live(original, 3600, lead=600)
    assert (await anext(renewals)).bond_id == bond
    assert (await people.gateway.read((await anext(renewals)).bond_id)).items[0].text == text
    await renewals.aclose()
    again = await people.submit(sent, policy_id=policy_id)
    assert f"This text was amended in {original[:8]}" in live.cli("show", again).ok.out


async def test_a_file_whose_edition_was_amended_is_renewed_as_amended_and_not_submitted_again(people, collection):
    name = word()
    original = (await collection.sync(**{"desk.md": f"Ask {name}.\n\nOpen at nine."}))["desk.md"].bond_id
    named = (await people.operator.show(original)).items[0]
    bond = (await people.operator.amend(original, redact={named.id: [span_of(name, named.text)]})).bond_id
    synced = (await collection.sync())["desk.md"]
    assert (synced.bond_id, synced.change) == (bond, "unchanged")
    await people.operator.approve_collection(collection.name)
    await people.reaches(bond, "live")
    assert (await collection.sync())["desk.md"].change == "unchanged"

    renewal = await renew_edition(people.service, bond)
    await people.reaches(renewal.bond_id, "live")
    read = await people.gateway.read(renewal.bond_id)
    assert (read.title, [each.text for each in read.items]) == ("desk.md", ["Ask [redacted].", "Open at nine."])
    assert len((await people.operator.renew_approvals(collection=collection.name)).documents) == 1
    listed = [each.bond_id for each in await people.operator.statuses(skip_renewed=True) if each.title == "desk.md"]
    assert (renewal.bond_id in listed, bond in listed) == (True, False)

    await people.operator.revoke(renewal.bond_id)

    async def is_left_alone():
        synced = (await collection.sync())["desk.md"]
        assert synced.change == "unchanged"
        return synced.state == "amended"

    await eventually(is_left_alone)
    assert await people.operator.waiting_in(collection.name) == []
    assert (await collection.sync(**{"desk.md": "Ask the desk."}))["desk.md"].change == "edited"


async def test_a_renewal_that_waits_for_review_is_amended_into_a_new_edition(people, policy_added):
    policy_added(policy_id := word(), review={"max_standing_seconds": 900})
    first = await people.submit(item("a"), kept := item("b"), policy_id=policy_id, title=word())
    await people.operator.approve(first, "all", stand_for=0)
    await people.reaches(first, "live")
    renewal = await renew_edition(people.service, first)
    assert renewal.pending
    bond = (await people.operator.amend(renewal.bond_id, edit={"a": "Shorter."})).bond_id
    await people.operator.approve(bond, "all")
    await people.reaches(first, "retired")
    await people.reaches(later := (await renew_edition(people.service, bond)).bond_id, "live")
    assert [each.text for each in (await people.gateway.read(later)).items] == ["Shorter.", kept.text]
    assert {bond, later} <= set((await people.operator.revoke(first)).bonds)


async def test_an_amendment_may_change_nothing_but_texts(people, live):
    original = await people.submit(sent := item(labels=["technical", "private"]), to=["bot"], policy_id="vendor")
    candidate = (await fetch(people.operator, original)).held.candidate

    async def amend(new, operator="operator-1", **changes):
        manifest, unsigned = draft_amendment(candidate, [new], operator, partial(secrets.token_hex, 16))
        signed = live.home.identity(operator).sign(replace(manifest, **changes))
        await people[operator]._ask("reviewer", Amend(replace(unsigned, manifest=signed)))

    edited = replace(sent, text="Other.")
    for new, changes in (
        (replace(edited, labels=["technical", "redacted"]), {}),
        (replace(edited, labels=["technical"]), {}),
        (replace(edited, kind="decision"), {}),
        (edited, {"to": None}),
        (edited, {"policy_id": "starter"}),
    ):
        with fails("invalid_candidate", "an amendment keeps"):
            await amend(new, **changes)
    with fails("invalid_input", "changes no text"):
        await amend(sent)
    with fails("not_permitted", "does not list operator-3"):
        await amend(edited, "operator-3")
    with fails("not_permitted"):
        await people.service.amend(original, edit={"a": "Mine."})
    assert (await people.operator.show(original)).pending


async def test_only_operators_sign_amendments_and_they_sign_no_other_manifest(people, live):
    manifest = unverified(
        (await fetch(people.operator, bond := await people.submit())).held.candidate.manifest, Manifest
    )
    for forged in (replace(manifest, by="operator-1"), replace(manifest, amends=Amends(bond, "service-1"))):
        with fails("not_permitted", "no role that may sign this manifest"):
            verify(live.home.identity(forged.by).sign(forged), Manifest, live.home.trust())


async def test_g6_nothing_is_amended_while_its_lineage_cannot_be_recorded(people, live):
    original = await people.submit()
    await people.operator.show(original)
    async with live.without_revocation_worker():
        with fails("unavailable", "revocation"):
            await people.operator.amend(original, edit={"a": "Other."})
    assert (await people.operator.show(original)).pending


@pytest.mark.parametrize(
    "options",
    [[], ["--redact", "a"], ["--redact", "a:3-3"], ["--redact", "a:0-999"], ["--redact", "b:0-1"], ["--edit", "a"]],
)
async def test_a_mistyped_amendment_is_refused(people, live, options):
    assert live.json("amend", await people.submit(), *options, "--as", "operator-1").failure == (2, "invalid_input")


async def test_the_command_warns_of_a_name_that_can_still_be_read(people, live):
    bond = await people.submit(item("a", "Ask Lovelace."), item("b", f"LOVELACE knows {word()}."))
    assert "can still be read in b." in live.cli("amend", bond, "--redact", "a:4-12", "--as", "operator-1").ok.err


async def test_g8_comments_reach_the_service_stay_out_of_the_trail_and_are_erased(people, live):
    quote, bond = word(), await people.submit(item("a"), item("b"))
    reject = ("reject", bond, "--as", "operator-1", "--reason", "See the comments", "--comment")
    for wrong in ("c=No such item", "a= ", "a"):
        assert live.json(*reject, wrong).failure == (2, "invalid_input")
    live.cli(*reject, f"b=Drop {quote} = too precise").ok
    status = live.json("status", bond, "--as", "service-1").ok.json
    assert [each["comment"] for each in status["items"]] == [None, f"Drop {quote} = too precise"]
    assert quote in live.cli("status", bond, "--as", "service-1").ok.out
    with fails("not_permitted"):
        await people["service-2"].status(bond)
    assert ("See the comments" in (trail := await whole_trail(people)), quote in trail + live.all_logs()) == (
        True,
        False,
    )

    assert live.store_holds("reviewer", quote)
    await people.operator.revoke(bond, purge=True)
    assert not live.store_holds("reviewer", quote)
    assert "the reviewer is away or has erased them" in live.cli("status", bond).ok.out


async def test_comments_count_only_as_the_operator_signed_them(people, live):
    bond = await people.submit()
    manifest, said = (await fetch(people.operator, bond)).held.candidate.manifest, Comments({"a": "Shorter"}, "0" * 32)
    signed = live.home.identity("operator-1").sign(Rejection("operator-1", manifest.digest, 0, "No", said.commitment))
    for query in (Reject(bond, signed), Reject(bond, signed, replace(said, by_item={"a": "Longer"}))):
        with fails("invalid_review", "not those that the operator signed"):
            await people.operator._ask("reviewer", query)


async def released_amendment(people, original, **changes):
    bond = (await people.operator.amend(original, **changes)).bond_id
    await people.operator.approve(bond, "all")
    await people.reaches(bond, "live")
    return bond


@pytest.mark.parametrize("target", ["item", "sentence", "across the redaction"])
async def test_g10_a_recall_of_a_partly_redacted_text_stops_the_amendments_readers(people, act, target):
    name, tag, session = word(), word(), word()
    original = await people.submit(sent := item(text=f"Wire the {tag} funds today, says {name}."))
    bond = await released_amendment(people, original, redact={"a": [span_of(name, sent.text)]})
    await people.gateway.read(bond, session=session)
    if target == "item":
        await people.operator.revoke_item((await people.operator.show(original)).items[0].digest)
    else:
        await people.operator.revoke_text(sent.text if target == "sentence" else f"says {name}")
    with fails("session_tainted"):
        await act(session)


async def test_erasing_a_second_redaction_spares_the_amendment_each_time(people, live):
    one, two = word(), word()
    original = await people.submit(a := item("a", f"Ask {one} first."), b := item("b", f"Ask {two} later."))
    first = (await people["operator-2"].amend(original, redact={"a": [span_of(one, a.text)]})).bond_id
    bond = await released_amendment(people, first, redact={"b": [span_of(two, b.text)]})
    for _ in range(2):
        assert (await people.operator.revoke_text(two, purge=True)).bonds == []
    assert not live.store_holds("reviewer", two)
    assert len((await people.gateway.read(bond)).items) == 2


async def test_purging_an_amendment_erases_its_original(people, live):
    original = await people.submit(item("a", removed := word()), item("b", untouched := word()))
    await people.operator.revoke(await released_amendment(people, original, edit={"a": "Other."}), purge=True)
    assert [live.store_holds("reviewer", each) for each in (removed, untouched)] == [False, False]


async def test_g2_a_redacted_name_does_not_survive_inside_an_id(people):
    original = await people.submit(sent := item("AdaLovelace", f"Ask Ada Lovelace about {word()}."))
    bond = await released_amendment(people, original, redact={sent.id: [span_of("Ada Lovelace", sent.text)]})
    assert "lovelace" not in (await people.gateway.read(bond)).items[0].id.lower()


async def test_an_amendment_depends_on_its_services_key(people, live):
    bond = await released_amendment(people, await people.submit(), edit={"a": word()})
    (admitted,) = (
        each.event.fact for each in await people.operator.audit_log(bond) if each.event.fact.kind == "admitted"
    )
    assert live.home.identity("service-1").key_id in admitted.keys


async def test_a_comment_that_holds_a_recalled_text_is_no_longer_given_out(people):
    quoted, aside = f"send the {word()} keys", f"ask {word()} first"
    bond = await people.submit(item("a", f"Please {quoted} now."), item("b"), item("c"))
    await people.operator.reject(bond, "No", comments={"a": "Drop the keys.", "b": f"Do {aside}.", "c": "Fine."})
    for phrase in (quoted, aside):
        await people.operator.revoke_text(phrase)
    assert [each.comment for each in (await people.service.status(bond)).items] == [None, None, "Fine."]
