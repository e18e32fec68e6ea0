"""Rights, passkeys and the console's role, against real workers. A software passkey stands in for the browser."""

import asyncio
import json
import re
import secrets
import time
from contextlib import aclosing

import msgspec
import pytest
from msgspec.structs import replace

from bondgate import Gate, Right
from bondgate.home import Home
from bondgate.home.edits import editing_trust, entry_of
from bondgate.relay import RelayGate
from bondgate_contracts.actions.approvals import ActionAnswer
from bondgate_contracts.actions.queries import AnswerAction, GetWaiting
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.amendments import Amend, draft_amendment
from bondgate_contracts.bonds.approvals import Approval, Rejection
from bondgate_contracts.bonds.documents import RenewApproval
from bondgate_contracts.bonds.orders import Order, Recall, target_commitment
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.queries import Approve, GetCandidate, ListPending, Reject
from bondgate_contracts.bonds.recall import Purge, RecallItem
from bondgate_contracts.bonds.revocation import RelayedRevocation, Revocation
from bondgate_contracts.identity.trust import Role, TrustFile
from bondgate_deploy.homes.participants import add_participant
from support.commands import cli
from support.deployment import eventually
from support.forgery import Forge
from support.passkeys import WRONG, Authenticator, respelled
from support.samples import fails, item, word
from support.team import Team

pytestmark = pytest.mark.home


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory, opa_program):
    team = Team(tmp_path_factory.mktemp("team"))
    for right in Right:
        add_participant(team.home, Role.OPERATOR, f"may-{right}", may=[right])
    with team:
        asyncio.run(team.ready())
        yield team
    assert '"internal error"' not in team.all_logs()


@pytest.fixture
async def console(live):
    async with aclosing(Gate(live.console_home, "console-1")) as gate:
        yield gate


@pytest.fixture
def steward(live, console):
    """Add an operator with a passkey, and return its gate. The gate's `key` is the authenticator."""

    def add(may=None):
        key = live.list_passkey(Authenticator(), word(), may)
        gate = RelayGate(console, key.key_id, key.touch)
        gate.key = key
        return gate

    return add


async def approval_of(gate, bond, **changes):
    held = await gate._ask(Role.REVIEWER, GetCandidate(bond))
    policy = gate.home.policy((await gate.show(bond)).policy_id)
    return replace(Approval(gate.name, held.candidate.manifest.digest, int(time.time()), policy.digest, [0]), **changes)


async def waiting_action(people, action_policy, session=None, **rule):
    policy_id = await action_policy(allow_actions=[], rules=[{"action": "wipe", "effect": "ask", **rule}])

    def ask():
        return people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x", agent_id="bot", session=session)

    with fails("approval_pending"):
        await ask()
    return next(each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id), ask


async def dropped(people, after, number):
    """Wait until the revocation worker has recorded this many events, all refusals, and return their reasons."""

    async def look():
        facts = [
            each.event.fact for each in await people.operator.audit_log(after=after) if each.event.by == "revocation"
        ]
        return facts if len(facts) >= number else None

    facts = await eventually(look)
    assert [each.kind for each in facts] == ["dropped"] * number
    return {each.reason for each in facts}


# Rights


async def test_workers_refuse_what_an_operator_has_no_right_to_even_if_its_client_checks_nothing(
    live, people, action_policy
):
    bond, held, reader = await people.submit(policy_id="solo"), await people.live(policy_id="solo"), people["may-read"]
    request, _ = await waiting_action(people, action_policy)
    assert (await reader.show(bond)).pending and await reader.audit_log(held)
    for name in ("may-read", "may-recall", "may-administer"):
        gate, key = people[name], live.home.identity(name)
        approval = await approval_of(gate, bond)
        answer = ActionAnswer(
            name, digest(await gate._ask(Role.AUTHORIZER, GetWaiting(request))), True, "", approval.at
        )
        for worker, query in (
            (Role.REVIEWER, Approve(bond, key.sign(approval))),
            (Role.REVIEWER, Reject(bond, key.sign(Rejection(name, approval.manifest_digest, approval.at, "no")))),
            (Role.AUTHORIZER, AnswerAction(request, key.sign(answer))),
        ):
            with fails("not_permitted", f"right review, which {name} lacks"):
                await gate._ask(worker, query)
    for name in ("may-read", "may-review", "may-administer"):
        gate, key, start = people[name], live.home.identity(name), await people.trail_end()
        for query in (Purge([held]), RecallItem("0" * 8, False)):
            with fails("not_permitted", f"right recall, which {name} lacks"):
                await gate._ask(Role.REVIEWER, query)
        await gate._bus.send(Revocation(name, held, ""))
        await gate._bus.send(Recall(name, key.sign(Order(name, "0" * 32, "retire", held, False, ""))))
        assert await dropped(people, start, 2) == {f"this takes the right recall, which {name} lacks"}
    for name in ("may-read", "may-review", "may-recall"):
        start = await people.trail_end()
        for call in (
            people[name].put_policy({"policy_id": "p", "allow_actions": ["a"]}),
            people[name].delete_policy("p"),
        ):
            with fails("not_permitted", f"right administer, which {name} lacks"):
                await call
        await people[name]._bus.send(Revocation(name, "key-" + live.home.identity("service-1").key_id, ""))
        assert await dropped(people, start, 1) == {f"this takes the right administer, which {name} lacks"}
    assert (await people.gateway.read(held)).items and (await reader.show(bond)).approved_by == []


async def test_each_right_is_enough_for_its_own_work_and_a_missing_one_is_said_at_once(live, people):
    bond, other = await people.submit(policy_id="solo"), await people.submit(policy_id="solo")
    standing = (await people["may-review"].approve(bond, "all", stand_for=60)).standing_approval
    await people.reaches(bond, "live")
    await people["may-review"].reject(other, "no")
    await people["may-review"].withdraw(standing)
    await people["may-administer"].put_policy({"policy_id": word(), "allow_actions": ["a"]})
    refused = live.json("revoke", bond, "--as", "may-review")
    assert refused.json["error"] == "not_permitted" and "right recall" in refused.json["message"]
    assert (await people["may-recall"].revoke(bond, purge=True)).bonds == [bond]
    assert [people["may-recall"].may(each) for each in Right] == [True, False, True, False]
    assert [people.operator.may(each) for each in Right] == [True] * 4 and not people.service.may(Right.READ)


async def test_g1_a_receiver_refuses_a_delivery_that_rests_on_an_operator_without_review(live, people, inject):
    forge, start = Forge(live.home.identity, live.home.policy("solo")), await people.trail_end()
    await inject(forge.delivery([forge.approval("may-recall")]))
    assert (await people.event(start, "denied", bond_id=forge.bond_id, by="receiver-1")).fact.code == "bad_evidence"


async def test_a_right_that_is_taken_away_ends_the_bonds_and_grants_that_rest_on_it(
    live, people, steward, action_policy
):
    gate, bond, session = steward(), await people.submit(policy_id="solo"), word()
    await gate.approve(bond, "all")
    await people.reaches(bond, "live")
    request, ask = await waiting_action(people, action_policy, session, max_grant_seconds=600)
    await gate.approve_action(request, grant_for=600)
    assert await ask() and await ask()
    with editing_trust(live.home) as document:
        entry_of(document, gate.name)["may"] = ["read"]
    with fails("bad_evidence"):
        await people.gateway.read(bond, session=word())
    with fails("approval_pending"):
        await ask()


async def test_rights_last_through_invitation_rotation_and_backup_on_an_operators_own_home(
    live, people, tmp_path, monkeypatch
):
    own, invitation, card = tmp_path / "own", tmp_path / "invitation.json", tmp_path / "card.json"
    monkeypatch.setenv("BONDGATE_PASSPHRASE", word())
    live.cli("invite", "operator", "counsel", "--may", "review", "--may", "read", "--out", invitation).ok
    joined = cli("join", invitation, "--home", own, "--out", card, "--passphrase").ok
    assert "--may review" in joined.out + joined.err
    wider = live.json("add", "operator", "counsel", "--public-key", card, "--may", "recall")
    assert "was invited with the rights review" in wider.json["message"]
    live.cli("add", "operator", "counsel", "--public-key", card).ok
    assert (
        "other rights"
        in live.json("invite", "operator", "counsel", "--may", "recall", "--out", tmp_path / "x").json["message"]
    )
    cli("key", "rotate", "counsel", "--home", own, "--out", tmp_path / "next.json").ok
    live.cli("key", "rotate", "counsel", "--public-key", tmp_path / "next.json").ok
    cli("key", "rotate", "counsel", "--home", own).ok
    cli("backup", "--home", own, "--out", tmp_path / "backup").ok
    cli("restore", tmp_path / "backup", "--home", tmp_path / "restored").ok
    for home in (live.home, Home(own), Home(tmp_path / "restored")):
        assert home.participant("counsel").may == [Right.REVIEW]
    bond = await people.submit(policy_id="solo")
    assert not cli("approve", bond, "--all", "--home", own, "--json").ok.json["pending"]
    assert cli("revoke", bond, "--home", own, "--json").json["error"] == "not_permitted"
    assert {tuple(each["may"]) for each in live.json("key", "list").json if each["name"] == "counsel"} == {
        ("read", "review")
    }


def test_a_passkey_lasts_through_a_backup_and_does_not_act_on_the_command_line(live, tmp_path):
    name = word()
    key = live.list_passkey(Authenticator(), name, [Right.RECALL])
    live.cli("backup", "--out", tmp_path / "backup").ok
    cli("restore", tmp_path / "backup", "--home", tmp_path / "restored").ok
    assert Home(tmp_path / "restored").participant(name) == key.operator(name, [Right.RECALL])
    assert "only passkeys" in live.json("pending", "--as", name).json["message"]


def test_only_an_operator_takes_rights_and_all_of_them_leave_no_trace(home):
    assert (
        "only an operator" in cli("add", "service", "s", "--may", "read", "--home", home.path, "--json").json["message"]
    )
    cli("add", "operator", "chief", *(f"--may={each}" for each in Right), "--home", home.path).ok
    assert "may:" not in home.trust_file.read_text() and "passkeys:" not in home.trust_file.read_text()


# Passkeys


async def test_g1_two_passkeys_release_a_bond_and_its_evidence_verifies_offline(live, people, steward):
    first, second, text = steward(), steward([Right.REVIEW]), item()
    bond = await people.submit(text, policy_id="pair")
    assert (await first.approve(bond, "all")).pending
    assert [(await each.show(bond)).items[0].standing for each in (first, second)] == ["approved", None]
    await second.approve(bond, "all")
    await people.reaches(bond, "live")
    assert (await people.gateway.read(bond, session=word())).items[0].text == text.text
    await first.revoke(bond, reason="done")
    document = msgspec.to_builtins(await people.operator.export(bond))
    evidence = verify_evidence(document, live.home.listed())
    assert evidence.proof_of(text).approved_by == sorted([first.name, second.name])
    moved = replace(second.key.passkey, origin="https://other.example.org")
    for change, reason in (({"passkeys": [moved]}, "bad_signature"), ({"may": [Right.READ]}, "not_permitted")):
        listed = [
            replace(each, **change) if each.name == second.name else each for each in live.home.listed().participants
        ]
        with fails(reason):
            verify_evidence(document, TrustFile(listed))


async def test_every_kind_of_decision_takes_one_touch(people, steward, action_policy):
    gate, words = steward(), f"{word()} {word()}"
    pending, standing = await people.submit(policy_id="solo"), await people.submit(policy_id="solo")
    by_text = await people.live(item(text=f"Sail by {words} today."), policy_id="solo")
    by_item, revoked, retired = [await people.live(policy_id="solo") for _ in range(3)]
    (granted, ask), (refused, ask_refused) = [
        await waiting_action(people, action_policy, word(), max_grant_seconds=60) for _ in range(2)
    ]

    async def once(call):
        before, result = gate.key.touches, await call
        assert gate.key.touches == before + 1
        return result

    await once(gate.reject(pending, "no"))
    await once(gate.withdraw((await once(gate.approve(standing, "all", stand_for=60))).standing_approval))
    assert (await once(gate.revoke_text(words, purge=True))).bonds == [by_text]
    assert (await once(gate.revoke_item((await gate.show(by_item)).items[0].digest))).bonds == [by_item]
    assert (await once(gate.revoke(revoked))).confirmed == ["receiver-1"]
    assert (await once(gate.retire(retired))).bonds == [retired]
    await once(gate.approve_action(granted, grant_for=60))
    await once(gate.reject_action(refused, "no"))
    assert await ask() and await ask()
    await once(gate.withdraw(next(each.id for each in await gate.grants() if each.operator == gate.name)))
    with fails("approval_rejected"):
        await ask_refused()
    for bond, state in ((pending, "rejected"), (by_text, "revoked"), (revoked, "revoked"), (retired, "retired")):
        await people.reaches(bond, state)
    for bond in (by_text, retired):
        assert verify_evidence(msgspec.to_builtins(await people.operator.export(bond)), people.home.listed()).records
    assert (await people.operator.verify_trail()).faults == []


async def test_concurrent_decisions_share_one_touch(people, steward):
    gate, bonds = steward(), [await people.submit(policy_id="solo") for _ in range(5)]
    await asyncio.gather(*(gate.approve(each, "all") for each in bonds))
    for each in bonds:
        await people.reaches(each, "live")
    await asyncio.gather(*(gate.retire(each) for each in bonds))
    assert gate.key.touches == 2


async def test_the_reviewer_takes_no_wrong_assertion_and_a_replayed_one_changes_nothing(people, steward):
    gate, bond, other = (
        steward(),
        await people.submit(item("a"), item("b"), policy_id="pair"),
        await people.submit(policy_id="pair"),
    )
    approval = await approval_of(gate, bond, abstains=[1], not_after=int(time.time()) + 60)
    for wrong in WRONG.values():
        with fails("bad_signature"):
            await gate._ask(Role.REVIEWER, Approve(bond, gate.key.sign(approval, **wrong)))
    signed = gate.key.sign(approval)
    with fails("invalid_review", "another bond"):
        await gate._ask(Role.REVIEWER, Approve(other, signed))
    await gate._ask(Role.REVIEWER, Approve(bond, signed))
    for again in (signed, respelled(signed)):
        with fails("already_decided"):
            await gate._ask(Role.REVIEWER, Approve(bond, again))
    assert [each.event.fact.kind for each in await gate.audit_log(bond)].count("approved") == 1


async def test_a_replayed_renewal_does_not_bring_back_the_approval_that_a_later_one_replaced(people, steward):
    gate, bond = steward(), await people.submit(policy_id="solo")
    approval = await approval_of(gate, bond)
    first, second, third = (gate.key.sign(replace(approval, not_after=approval.at + each)) for each in (900, 800, 700))
    await gate._ask(Role.REVIEWER, Approve(bond, first))
    await people.reaches(bond, "live")
    await gate._ask(Role.REVIEWER, RenewApproval(bond, second))
    newest = await gate._ask(Role.REVIEWER, RenewApproval(bond, third))
    for earlier in (first, second, respelled(second)):
        with fails("already_decided", "given before"):
            await gate._ask(Role.REVIEWER, RenewApproval(bond, earlier))
    assert await gate._ask(Role.REVIEWER, RenewApproval(bond, respelled(third))) == newest
    assert [each.id for each in await gate.standing_approvals() if each.bond_id == bond] == [newest.standing_approval]
    await gate.revoke(bond, reason=(last := word()))
    await eventually(lambda: _is_recorded(people, 0, last))
    assert [each.event.fact.kind for each in await gate.audit_log(bond)].count("approved") == 3


async def test_an_amendment_needs_the_right_review_and_its_replay_changes_nothing(live, people, steward):
    gate, original = steward(), await people.submit(item("a", f"Ask {word()}."), policy_id="solo")
    held = (await gate._ask(Role.REVIEWER, GetCandidate(original))).candidate
    for name, key in (
        ("may-recall", live.home.identity("may-recall")),
        ("console-1", live.console_home.identity("console-1")),
    ):
        manifest, unsigned = draft_amendment(held, [item("a", "Ask.")], name, lambda: secrets.token_hex(16))
        with fails("not_permitted", "right review|no role"):
            await gate._ask(Role.REVIEWER, Amend(replace(unsigned, manifest=key.sign(manifest))))
    bond = (await gate.amend(original, redact={"a": [(4, 16)]})).bond_id
    amendment = (await gate._ask(Role.REVIEWER, GetCandidate(bond))).candidate
    with fails("already_decided"):
        await gate._ask(Role.REVIEWER, Amend(replace(amendment, manifest=respelled(amendment.manifest))))
    assert (await gate.show(bond)).pending and gate.key.touches == 1


async def test_a_replayed_recall_changes_nothing(people, console, steward):
    gate, words, salt = steward(), f"{word()} {word()}", "1" * 32
    bond, other = await people.live(item(text=words), policy_id="solo"), await people.live(policy_id="solo")
    phrase, start = Phrase.of(words), await people.trail_end()
    order = gate.key.sign(Order(gate.name, "2" * 32, "revoke", None, False, "", target_commitment(salt, None, phrase)))
    revocation = gate.key.sign(Revocation(gate.name, other, ""))
    for spell in (lambda same: same, respelled):
        await console._bus.send(Recall("console-1", spell(order), phrase=phrase, salt=salt))
        await console._bus.send(RelayedRevocation("console-1", spell(revocation)))
        await people.reaches(bond, "revoked")
    await people.operator.revoke_text(last := word(), reason=last)
    await eventually(lambda: _is_recorded(people, start, last))
    facts = [each.event.fact for each in await people.operator.audit_log(after=start) if each.event.by == "revocation"]
    assert sorted(each.kind for each in facts) == ["barred", "barred", "revoked", "revoked"]


async def _is_recorded(people, after, text):
    return text in str(await people.operator.audit_log(after=after))


async def test_g5_a_lost_passkey_is_revoked_like_any_key(live, people, steward):
    gate, bond = steward(), await people.submit(policy_id="solo")
    await gate.approve(bond, "all")
    await people.reaches(bond, "live")
    assert "invite operator" in live.cli("revoke", "--key", gate.key.key_id, "--as", "may-administer").ok.err
    with fails("revoked"):
        await people.gateway.read(bond, session=word())
    assert gate.key.key_id in live.console_home.trust().passkeys  # The console's own trust file is behind.
    for call in (gate.require_unrevoked(), gate.pending_bonds()):
        with fails("not_permitted", "trusted passkey"):
            await call
    assert "has only passkeys" in live.json("key", "rotate", gate.name).json["message"]


async def test_a_passkey_that_is_revoked_only_in_the_log_reads_nothing(people, steward):
    gate = steward()
    await people.operator._revoke(Revocation("operator-1", "key-" + gate.key.key_id, ""))
    with fails("bad_signature", f"the key of {gate.name} is revoked"):
        await gate.require_unrevoked()


# The console's key


async def test_g1_the_consoles_key_and_disk_approve_revoke_and_administer_nothing(
    live, people, console, steward, action_policy
):
    victim, bond, held = steward(), await people.submit(policy_id="solo"), await people.live(policy_id="solo")
    request, ask = await waiting_action(people, action_policy)
    disk = [each for each in live.console_home.path.rglob("*") if each.is_file()]
    assert [each.name for each in disk if b"PRIVATE KEY" in each.read_bytes()] == ["console-1.pem"]
    stolen, forged, start = live.console_home.identity("console-1"), Authenticator(), await people.trail_end()
    with editing_trust(live.console_home) as document:  # The thief may write the console's trust file too.
        entry_of(document, victim.name)["passkeys"].append(msgspec.to_builtins(forged.passkey))
    approval, waiting = await approval_of(victim, bond), await victim._ask(Role.AUTHORIZER, GetWaiting(request))
    for key, by, reason in (
        (stolen, "console-1", "no role"),
        (stolen, victim.name, "no role"),
        (forged, victim.name, "not signed by a trusted key"),
    ):
        code = "not_permitted" if key is stolen else "bad_signature"
        with fails(code, reason):
            await victim._ask(Role.REVIEWER, Approve(bond, key.sign(replace(approval, by=by))))
        with fails(code, reason):
            await victim._ask(
                Role.AUTHORIZER, AnswerAction(request, key.sign(ActionAnswer(by, digest(waiting), True, "", 1)))
            )
        await console._bus.send(RelayedRevocation("console-1", key.sign(Revocation(by, held, ""))))
        await console._bus.send(Recall("console-1", key.sign(Order(by, "0" * 32, "revoke", held, True, ""))))
    await console._bus.send(Revocation("console-1", held, ""))
    for call in (
        victim.put_policy({"policy_id": "p", "allow_actions": ["a"]}),
        victim.delete_policy("p"),
        victim._ask(Role.REVIEWER, Purge([held])),
        victim._ask(Role.REVIEWER, RecallItem("0" * 8, True)),
    ):
        with fails("not_permitted", "a console cannot use"):
            await call
    with fails("not_permitted", "console-1 may not ask"):
        await console._bus.ask(Role.REVIEWER, ListPending(0))
    assert all(re.search("no role|not signed by a trusted key", each) for each in await dropped(people, start, 7))
    assert (await people.gateway.read(held, session=word())).items and (await victim.show(bond)).approved_by == []
    with fails("approval_pending"):
        await ask()


@pytest.mark.parametrize("swapped", ["invitation", "origin"])
async def test_the_consoles_disk_cannot_widen_or_move_an_enrolment(live, swapped):
    name, admin = word(), ("--as", "operator-1")
    file = live.console_home.state_folder / "enrolments" / "console-1" / f"{name}.json"
    with live.hosted_console():
        url = live.json("invite", "operator", name, "--link", *admin).ok.json["url"]
        stored = json.loads(file.read_text())
        if swapped == "invitation":
            live.json("invite", "operator", name, "--link", "--may", "read", *admin).ok
        key = Authenticator(url.partition("/enrol")[0] if swapped == "invitation" else "http://localhost:1")
        file.write_text(json.dumps(stored | {"passkey": msgspec.to_builtins(key.passkey)}))
        refused = live.json("add", "operator", name, "--passkey", key.key_id, *admin)
    assert (refused.json["error"], "newest link" in refused.json["message"]) == ("invalid_message", True)
