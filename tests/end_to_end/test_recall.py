"""Recall: finding a text, revoking every bond that holds it, and listing who read it."""

import asyncio
import copy
import json
import time
from contextlib import suppress

import msgspec
import pytest
from msgspec.structs import replace

from bondgate import EvidenceFile, Refused
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.base.encoding import digest
from support.commands import cli
from support.deployment import eventually
from support.forgery import Forge
from support.samples import fails, item, unwrapped, word

OPERATOR = ("--as", "operator-1")


async def test_a_recall_covers_the_text_under_any_id_label_or_spacing(people, live):
    text = f"The dam {word()} is safe."
    bad = item("a", text)
    first, other = await people.live(bad, item("b")), await people.live()
    second = await people.live(item("z", f"  {text.upper()}\n", kind="decision", labels=["technical", "x"]))
    waiting = await people.submit(item("p", text))
    found = live.json("find", text[4:-3].upper()).ok.json
    assert [(each["bond_id"], each["id"], each["state"]) for each in found] == [
        (first, "a", "live"),
        (second, "z", "live"),
        (waiting, "p", "pending"),
    ]
    assert found[0]["digest"] == digest(bad)
    done = live.json("revoke", "--item", digest(bad)[:12], *OPERATOR).ok.json
    assert (done["bonds"], done["unconfirmed"]) == ([first, second, waiting], [])
    for bond in done["bonds"]:
        assert (await people.operator.status(bond)).state == "revoked"
        with fails("revoked"):
            await people.gateway.read(bond)
    await people.gateway.read(other)

    items = [item("again", text), item("fine")]
    assert [each.reasons for each in await people.service.preview(items, policy_id="starter")] == [["recalled"], []]
    later = await people.live(*items)
    assert [each.reasons for each in (await people.service.status(later)).items] == [["recalled"], []]
    assert (await people.operator.revoke_item(digest(bad))).bonds == done["bonds"]


async def test_only_operators_recall_and_mistakes_are_named(people, live):
    sent = item()
    await people.submit(sent)
    for call in (
        people.service.revoke_item(digest(sent)),
        people.service.find("x"),
        people.service.exposure(item=digest(sent)),
    ):
        with fails("not_permitted"):
            await call
    assert live.json("revoke", "--item", "0" * 64, *OPERATOR).failure == (1, "unknown_item")
    assert live.json("revoke", "--key", "0" * 16, *OPERATOR).failure == (1, "unknown_key")
    assert live.json("revoke", *OPERATOR).failure == live.json("exposure").failure == (2, "invalid_input")
    assert live.json("find", "%' OR 1 --").ok.json == []


async def test_a_plain_revocation_names_other_live_bonds_with_its_items(people, live):
    shared = item()
    bond, sibling, _pending = (
        await people.live(shared, item("b")),
        await people.live(shared),
        await people.submit(shared),
    )
    assert f"still live in:\n  {sibling}\nTo pull" in live.cli("revoke", bond, *OPERATOR).ok.out


async def test_purge_erases_the_text_at_the_reviewer_and_the_recall_still_holds(people, live):
    sent = item(text=word(40))
    bond = await people.live(sent)

    def holds_text():
        return live.store_holds("reviewer", sent.text)

    assert holds_text()
    await people.operator.revoke_item(digest(sent), purge=True)
    assert not holds_text()
    with fails("text_erased"):
        await people.operator.show(bond)
    assert [each.bond_id for each in await people.operator.find(sent.text)] == [bond]
    assert (await people.service.wait(await people.approved(sent))).code == "nothing_kept"
    assert len((await people.operator.revoke_item(digest(sent), purge=True)).bonds) == 2
    assert not holds_text()


async def test_g9_a_tainted_session_gets_nothing_even_after_restarts(people, live, act):
    bond, other, tainted, clean = await people.live(), await people.live(), word(), word()
    await people.gateway.read(bond, session=tainted)
    await people.gateway.read(other, session=clean)
    held = await act(tainted, redeem=False)
    await people.operator.revoke(bond)
    async with live.stopped("receiver-1", "authorizer"):
        pass
    for call in (
        people.gateway.read(other, session=tainted),
        people.gateway.bonds(session=tainted),
        anext(people.gateway.subscribe(session=tainted)),
        act(tainted),
        people.executor.redeem(held, "restart", agent_id="bot"),
    ):
        with fails("session_tainted", "start a fresh model session"):
            await call
    await people.gateway.read(other, session=clean)
    await act(clean)


async def test_g9_a_waiting_subscriber_is_told_of_its_taint(people):
    bond, seen = await people.live(), []

    async def follow():
        async for capsule in people.gateway.subscribe():
            seen.append(capsule.bond_id)

    following = asyncio.create_task(follow())
    await eventually(lambda: bond in seen)
    await people.operator.revoke(bond)
    with fails("session_tainted"):
        await following


async def test_g9_a_bond_that_had_expired_still_taints(people, live, inject, act):
    forged = Forge(live.home.identity, live.home.policy("starter"))
    await inject(forged.candidate)
    await inject(forged.delivery(expires_at=(ends := int(time.time()) + 6)))
    await people.event(0, "admitted", bond_id=forged.bond_id)
    await people.gateway.read(forged.bond_id)
    await asyncio.sleep(ends - time.time())
    await act(people.gateway.session)
    await people.operator.revoke(forged.bond_id)
    with fails("session_tainted"):
        await act(people.gateway.session)


async def test_exposure_has_the_reads_and_only_the_actions_after_them(people, live, act):
    sent, reader, bystander = item(), word(), word()
    first, second = await people.live(sent), await people.live(sent, item("b"))
    await act(reader, "wipe")
    await people.gateway.read(first, agent="bot", session=reader)
    await people.gateway.read(second, agent="other", session=word())
    block = await act(reader)
    await act(reader, "wipe", redeem=False)
    await act(bystander)
    found = live.json("exposure", "--item", digest(sent)).ok.json
    assert (found["bonds"], found["unconfirmed"]) == ([first, second], [])
    assert [(each["bond_id"], each["receiver"], each["agent"]) for each in found["reads"]] == [
        (first, "receiver-1", "bot"),
        (second, "receiver-1", "other"),
    ]
    assert [(each["block_id"], each["session"]) for each in found["actions"]] == [(block.binding.block_id, reader)]
    assert (await people.operator.exposure(second)).actions == []
    lines = live.cli("exposure", first).ok.out.splitlines()
    assert ("read" in lines[-2], "did restart" in lines[-1]) == (True, True)


@pytest.fixture
async def evidence(people, live, act, tmp_path):
    items, session = [item("kept"), item("declined")], word()
    bond = await people.submit(*items)
    await people.operator.approve(bond, ["kept"])
    await people.service.wait(bond)
    await people.gateway.read(bond, agent="bot", session=session)
    await act(session)
    await people.operator.revoke(bond, reason="Wrong")
    live.cli("audit", "export", bond, "--out", tmp_path / "e.json").ok
    return tmp_path / "e.json", items


async def test_an_evidence_file_tells_the_story_with_no_home(live, evidence, tmp_path):
    path, (kept, declined) = evidence
    verify = ("audit", "verify", path, "--trust", live.home.trust_file)
    told = cli(*verify).ok.out
    for words in (
        "operator-1 approved 1",
        "kept 1 of 2",
        "admitted",
        "bot read it",
        "redeemed restart",
        "revoked it: Wrong",
    ):
        assert words in told
    assert not any(each.text.encode() in unwrapped(path.read_bytes()) for each in (kept, declined))
    for tried, status in ((kept, 0), (declined, 1), (item("kept"), 1)):
        (tmp_path / "item.json").write_bytes(msgspec.json.encode(tried))
        ran = cli(*verify, "--item-file", tmp_path / "item.json", "--json")
        assert (ran.code, ran.json["items"][0]["approved_by"]) == (status, [] if status else ["operator-1"])
    assert live.json("audit", "export", "--item", digest(kept), "--out", path).failure == (1, "already_exists")


def places(value, path=()):
    yield path, value
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, each in inner:
        yield from places(each, (*path, key))


def changes_of(value):
    if isinstance(value, str):
        swap = {"0": "1", "A": "B"}
        body = value.rstrip("=")
        ends = [(swap.get(body[0], "0") + value[1:]), body[:-1] + chr(ord(body[-1]) ^ 1) + value[len(body) :]]
        return [*ends, value + "\n"]
    if isinstance(value, list):
        return [value[1:], [*value, value[0]]] if value else [["receiver-1"]]
    return [value | {"more": 1}] if isinstance(value, dict) else [value + 1, float(value)]


async def test_changing_any_one_field_of_an_evidence_file_fails(live, evidence):
    document, listed = json.loads(evidence[0].read_text()), live.home.listed()
    verify_evidence(document, listed)
    tried = 0
    for path, value in list(places(document))[1:]:
        for changed in changes_of(value):
            edited = holder = copy.deepcopy(document)
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = changed
            with pytest.raises(Refused) as caught:
                verify_evidence(edited, listed)
            assert caught.value.reason in ("bad_evidence", "bad_signature"), path
            tried += 1
    assert tried > 300


async def test_the_exporter_cannot_add_to_the_auditors_trail(live, evidence):
    file = msgspec.json.decode(evidence[0].read_bytes(), type=EvidenceFile)
    first, second, *others = file.records
    forged = replace(file, records=[replace(first, event=second.event), *others])
    with fails("bad_evidence", "not in the trail"):
        verify_evidence(msgspec.to_builtins(forged.signed_by(live.home.identity("operator-1"))), live.home.listed())


async def test_the_reviewer_erases_text_when_its_retention_ends(live, people):
    ended, pending = await people.submit(), await people.submit()
    await people.operator.reject(ended, "no")

    async def erased():
        with suppress(Refused):
            return not await people.operator.show(ended)
        return True

    async with live.with_settings("reviewer", retention_days=0):
        await eventually(erased)
        with fails("text_erased"):
            await people.operator.show(ended)
        assert (await people.operator.show(pending)).pending


async def test_a_standing_approval_is_withdrawn_while_the_reviewer_is_away(live, people):
    standing = (await people.operator.approve(await people.submit(), "all", stand_for=600)).standing_approval
    async with live.stopped("reviewer"):
        with fails("unavailable", "reviewer"):
            await people.operator.withdraw(standing[:12])
        assert (await people.operator.withdraw(standing)).unconfirmed == []
