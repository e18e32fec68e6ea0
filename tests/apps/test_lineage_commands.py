"""The commands for lineage, recall by phrase, retiring, and an executor's policy."""

import json
import os
import re
from unittest.mock import patch

import pytest

from bondgate.text.documents import Defaults
from support.deployment import eventually
from support.samples import item, word

OPERATOR = ("--as", "operator-1")


@pytest.fixture
def submit(live, tmp_path):
    """Run `submit` on a new sentence."""

    def run(*options, text=None):
        (file := tmp_path / "notes.md").write_text(text or f"Moor at the pier {word()}.\n")
        return live.cli("submit", file, "--policy-id", "starter", *options)

    return run


async def reaches(people, bond, state):
    async def look():
        return (await people.operator.status(bond)).state == state

    await eventually(look)


async def test_g10_sources_named_by_hand_are_shown_and_recalled(people, live, submit):
    first, second = await people.live(), await people.live()
    options = ("--derived-from", first[:8], "--derived-from", second)
    assert "It has 2 sources" in submit(*options, "--dry-run").ok.out
    bond = submit(*options, "--json").ok.json["bond_id"]
    assert live.json("show", bond).ok.json["sources"] == [first, second]
    assert f"Derived from 2 bonds:\n  {first}\n  {second}\n" in live.cli("show", bond).ok.out
    assert f"Also revoked 1 bond derived from it:\n  {bond}\n" in live.cli("revoke", first, *OPERATOR).ok.out
    await reaches(people, bond, "revoked")
    status, told = live.json("status", bond).ok.json, live.cli("status", bond).ok.out
    assert (status["sources"], status["revoked_with"]) == ([first, second], first)
    assert f"with its ancestor {first}" in told
    assert second in told
    trail = live.cli("audit", "log", bond).ok.out
    assert f"derived it from {first[:8]}, {second[:8]}" in trail
    assert f"revoked along with {first}" in trail
    assert submit("--derived-from", first, "--json").failure == (1, "revoked")
    assert submit("--derived-from", "00000000-0000", "--json").failure == (1, "unknown_bond")


async def test_g10_commands_share_the_session_that_the_environment_names(people, live, submit, action_policy):
    bond, session = await people.live(), word()
    ask = ("authorize", "restart", "--policy-id", await action_policy(), "--agent", "bot", "--approved-by", "me")
    assert submit("--agent", "bot", "--json").failure == (2, "invalid_input")
    assert "has read nothing" in submit("--agent", "bot", "--session", session).ok.err
    with patch.dict(os.environ, BONDGATE_SESSION=session):
        live.cli("read", bond, "--agent", "bot").ok
        assert "It has 1 source." in submit("--agent", "bot").ok.out
        await people.operator.revoke(bond)
        assert live.json(*ask).failure == (1, "session_tainted")
    assert submit("--agent", "bot", "--session", session, "--json").failure == (1, "session_tainted")
    live.json(*ask).ok


async def test_a_long_list_of_sources_is_cut_in_text_only(people, live):
    sources = [await people.submit() for _ in range(12)]
    await people.operator.show(sources[-1])
    bond = await people.submit(derived_from=sources)
    assert live.json("show", bond).ok.json["sources"] == sources
    assert "and 2 more, which --json lists" in live.cli("show", bond).ok.out
    async with live.without_revocation_worker():
        assert "Its sources are NOT known" in live.cli("show", bond).ok.out


async def test_g10_a_phrase_is_tried_traced_recalled_and_proved(people, live, tmp_path):
    phrase, evidence = f"Pier {word()} is closed", tmp_path / "evidence.json"
    first = await people.live(item(text=f"# Notes\n\n{phrase}."))
    second = await people.live(item(text=f"Today {phrase.upper()}, they say."))
    plan, bystander = await people.live(derived_from=[first]), await people.live()
    await people.gateway.read(plan, agent="doer", session=word())
    edges = [{"source": first, "derived": plan}]

    exposure = live.json("exposure", "--text", "-", stdin=phrase.encode()).ok.json
    assert (exposure["bonds"], exposure["edges"]) == ([first, second, plan], edges)
    assert live.json("revoke", "--text", phrase, "--dry-run").ok.json == exposure
    drawn = live.cli("revoke", first, "--dry-run").ok.out
    assert re.search(rf"^Bond {first} \(live, .*\)\n└─ Bond {plan} \(live, ", drawn, re.MULTILINE)
    assert "doer read it at receiver-1" in drawn.partition(plan)[2]
    assert (await people.gateway.read(first, session=word())).bond_id == first

    ran = live.cli("revoke", "--text", "-", *OPERATOR, stdin=f"{phrase}\n".encode()).ok
    assert "Revoked 3 bonds" in ran.out
    assert [live.json("read", each).failure for each in (first, second, plan)] == [(1, "revoked")] * 3
    live.json("read", bystander).ok
    assert (await people.service.preview([item(text=f"Still, {phrase}!")], policy_id="starter"))[0].reasons == [
        "recalled"
    ]

    live.cli("audit", "export", "--text", phrase, "--out", evidence).ok
    assert live.json("audit", "verify", evidence).ok.json["edges"] == edges
    assert f"{plan[:8]} is derived from {first[:8]}" in live.cli("audit", "verify", evidence).ok.out
    assert phrase.split()[1] not in ran.out + ran.err + evidence.read_text() + live.all_logs()


async def test_a_phrase_that_no_bond_holds_is_still_barred(live):
    phrase = f"The {word()} sank"
    assert "No bond holds that text" in live.cli("exposure", "--text", phrase).ok.out
    assert "No bond had to be revoked" in live.cli("revoke", "--text", phrase, "--purge", *OPERATOR).ok.out


@pytest.mark.parametrize(
    "arguments",
    [
        ("revoke", "--key", "0" * 16, "--dry-run"),
        ("revoke", "3f2a9c1e", "--store", "s", "--dry-run"),
        ("revoke", "3f2a9c1e", "--text", "words"),
        ("revoke", "--text", "", *OPERATOR),
        ("revoke", "--text", "?!", *OPERATOR),
        ("exposure", "3f2a9c1e", "--text", "words"),
        ("list", "--state", "unconfirmed"),
    ],
)
async def test_options_that_make_no_sense_are_refused(live, arguments):
    assert live.json(*arguments).failure == (2, "invalid_input")


async def test_g10_retiring_taints_nobody_and_spares_descendants(people, live):
    bond, session = await people.live(), word()
    plan = await people.live(derived_from=[bond])
    live.cli("read", bond, "--session", session).ok
    done = live.json("retire", bond[:8], "--reason", "Out of date", *OPERATOR).ok.json
    assert (done["bonds"], done["unconfirmed"], done["also_live"], done["outdated"]) == ([bond], [], [], [])
    assert live.json("read", bond).failure == (1, "retired")
    live.cli("read", plan, "--session", session).ok
    await reaches(people, bond, "retired")
    assert bond in live.cli("list", "--state", "Retired").ok.out
    assert "operator-1 retired it: Out of date" in live.cli("audit", "log", bond).ok.out
    assert f"Retired the bond {plan}" in live.cli("retire", plan, "--as", "service-1").ok.out


async def test_find_says_that_a_declined_item_was_never_served(people, live):
    wanted = word()
    bond = await people.submit(item("kept"), item("declined", f"A rumour about {wanted}."))
    await people.operator.approve(bond, ["kept"])
    await people.service.wait(bond)
    (found,) = live.json("find", wanted).ok.json
    assert (found["state"], found["reasons"]) == ("denied", ["not_reviewed"])
    told = live.cli("find", wanted).ok.out
    assert ("never served" in told, "revoke --text TEXT" in told, wanted in told) == (True, True, False)


async def test_a_derived_id_confirms_no_guess_and_the_item_can_still_be_proved(people, live, submit, tmp_path):
    text, evidence = f"The code is {word()}.", tmp_path / "evidence.json"
    previewed = submit("--dry-run", "--json", text=text).ok.json["items"]
    proposal = submit("--json", text=text).ok.json
    assert previewed == proposal["items"]
    async with live.mcp("--as", "service-1") as model:
        proposed = await model.call_tool("context_propose", {"items": [text], "policy_id": "starter"})
    ids = {proposal["items"][0]["id"], proposed.structured_content["items"][0]["id"]}
    assert Defaults("fact", "general", []).id_for(text) not in ids
    await people.operator.approve(proposal["bond_id"], "all")
    await people.service.wait(proposal["bond_id"])
    live.cli("audit", "export", proposal["bond_id"], "--out", evidence).ok
    (proof,) = live.json("audit", "verify", evidence, "--item-file", tmp_path / "notes.md").ok.json["items"]
    assert (proof["id"], proof["approved"]) == (proposal["items"][0]["id"], True)


async def test_a_block_of_another_policy_is_not_redeemed(people, live, action_policy):
    lax, strict = await action_policy(), await action_policy()
    block = live.json("authorize", "restart", "--policy-id", lax, "--agent", "bot", "--approved-by", "me").ok.json

    def redeem(policy_id):
        options = ("--action", "restart", "--agent", "bot", "--policy-id", policy_id)
        return live.json("redeem", "-", *options, stdin=json.dumps(block).encode())

    assert redeem(strict).failure == (1, "binding_mismatch")
    assert redeem(lax).ok.json == {"redeemed": True}
