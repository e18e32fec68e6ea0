"""Months pass in a home with the default retention. What is pruned must not weaken a refusal, a recall or a proof."""

import gzip
import shutil
import time
from contextlib import aclosing
from types import SimpleNamespace
from unittest.mock import patch

import msgspec
import pytest

from bondgate import State, Unavailable
from bondgate.bus.incoming import IncomingRequest
from bondgate.calls.editions import renew_edition
from bondgate.calls.tasks import Tasks
from bondgate.home.edits import change_settings
from bondgate_contracts.actions.queries import Ask, Authorize
from bondgate_contracts.audit.evidence import verify_evidence
from bondgate_contracts.audit.queries import EndingBond, ListEnding
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.merkle import Frontier
from bondgate_contracts.bonds.candidate import Candidate
from bondgate_contracts.bonds.delivery import Delivery, require_still_standing
from bondgate_contracts.identity.signatures import Verified, unverified
from bondgate_contracts.wire.requests import Request
from bondgate_workers.auditor import statuses
from bondgate_workers.auditor.tables import records, tree
from bondgate_workers.reviewer.worker import Reviewer
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.runtime.loop import Loop
from bondgate_workers.runtime.requests import RequestHandler
from support.aging import DAY, started
from support.file_faults import unreadable
from support.forgery import Forge
from support.samples import fails, item
from support.stores import run_sql

MONTH = 35 * DAY
ACTIONS = {
    "policy_id": "p",
    "allow_actions": ["restart", "wipe"],
    "require_approval_by": ["operator-1"],
    "approval_actions": ["wipe"],
}
ASK = {"policy_id": "p", "approved_by": "me", "agent_id": "bot"}


@pytest.fixture
async def site(home, opa, monkeypatch):
    async with started(home, opa, monkeypatch) as aging:
        await aging.operator.put_policy(ACTIONS)
        yield aging


async def age(site, seconds=MONTH):
    """The newest bond and the newest record always stay, so add others first."""
    await site.live(item())
    await site.advance(seconds)


async def act(site, session, action="restart"):
    block = await site.gateway.authorize(action, session=session, **ASK)
    await site.executor.redeem(block, action, agent_id="bot")
    return block


async def renewed(site, bond, times):
    bonds = [bond]
    for _ in range(times):
        await site.advance(60)
        bonds.append((await renew_edition(site.service, bonds[-1])).bond_id)
    return bonds[1:]


def sent(site, kind, bond):
    return next(each.received for each in site.taken if isinstance(each.message, kind) and each.message.about == bond)


def evidence_of(site, file):
    return verify_evidence(msgspec.to_builtins(file), site.home.listed())


async def test_g4_a_pruned_bond_cannot_be_replayed(site):
    bond = await site.live(item())
    candidate, delivery = sent(site, Candidate, bond), sent(site, Delivery, bond)
    await age(site)
    assert [site.count(store, "bonds") for store in ("reviewer", "receiver-1", "auditor")] == [1, 0, 1]
    receiver = site.workers["receiver-1"]
    with fails("expired"):
        await receiver.handle(delivery)
    with fails("expired"):
        await site.gateway.read(bond[:8])

    await site.workers["reviewer"].handle(candidate)
    assert await site.operator.pending_bonds() == []

    forge = Forge(site.home.identity, site.home.policy(None), now=site.now)  # Every key is stolen.
    forge.candidate, forge.manifest, forge.bond_id = candidate.message, candidate.message.manifest, bond
    again = forge.delivery()
    with fails("replayed"):
        await receiver.handle(Verified(again, site.home.identity("signer").sign(again)))


async def test_a_list_by_state_agrees_with_each_status_and_replays_only_what_it_lists(site, monkeypatch):
    async def check(*expected):
        await site.advance(0)
        everything = await site.operator.statuses()
        assert sorted(each.state for each in everything) == sorted(expected)
        for state in State:
            assert await site.operator.statuses(state) == [each for each in everything if each.state == state]

    revoked, _ = await site.live(item()), await site.live(item())
    rejected, _ = [await site.service.submit([item()]) for _ in range(2)]
    await check("live", "live", "pending", "pending")
    await site.operator.revoke(revoked)
    await site.operator.reject(rejected, "No")
    await check("revoked", "live", "rejected", "pending")
    policy = site.home.policies_folder / "starter.yaml"
    policy.write_text(policy.read_text().replace("lease_seconds: 3600", "lease_seconds: 3000"))
    await check("revoked", "expired", "rejected", "pending")
    await site.live(item())
    await site.advance(2 * DAY)
    await check("revoked", "expired", "rejected", "denied", "expired")
    monkeypatch.setattr(statuses, "status_of", pytest.fail)
    assert await site.operator.statuses(State.LIVE) == []


async def test_a_list_by_state_has_an_old_renewal_that_ended_with_its_edition(site):
    change_settings(site.home, history_days=1)
    bonds = [await site.live(item(), title="Ferries")]
    for _ in range(2):
        await site.advance(60)
        bonds.append((await renew_edition(site.service, bonds[-1])).bond_id)
    for seconds in (1.1 * DAY, 60):
        await site.advance(seconds)
    await site.operator.revoke(bonds[0])
    await site.advance(0)
    revoked = [each for each in await site.operator.statuses() if each.state == "revoked"]
    assert {each.bond_id for each in revoked} & set(bonds[1:])
    assert await site.operator.statuses(State.REVOKED) == revoked


async def test_a_list_by_state_is_whole_after_a_restart_with_the_clock_set_right(site):
    pending, live = await site.service.submit([item()]), await site.live(item())
    site.workers["auditor"].clock = lambda: site.now + 3 * DAY
    await site.workers["auditor"].retention.run()
    await site.restart("auditor")
    await site.advance(0)
    for state, bond in ((State.PENDING, pending), (State.LIVE, live)):
        assert [each.bond_id for each in await site.operator.statuses(state)] == [bond]


async def test_g5_a_recalled_task_is_canceled_even_if_the_trail_lacks_the_recall(site):
    tasks = Tasks(site.service, "bot")
    view = await tasks.propose("one", [item()], site.home.policy("starter"), "", task=None, context=None)
    await site.advance(0)
    await site.operator.approve(view.status.bond_id, "all")
    await site.advance(0)
    await site.operator.revoke(view.status.bond_id)
    await site.advance(60)
    run_sql(site.home, "auditor", "UPDATE events SET bond_id = NULL WHERE kind IN ('revoked', 'ended')")
    assert (await site.operator.status(view.status.bond_id)).state == "live"
    assert [(each.state, each.changed_at) for each in await tasks.summaries(None)] == [("canceled", int(site.now))]


async def test_a_task_goes_with_its_newest_bond(site):
    tasks, policy = Tasks(site.service, "bot"), site.home.policy("starter")
    first = await tasks.propose("one", [item()], policy, "", task=None, context=None)
    await site.advance(0)
    await site.operator.reject(first.status.bond_id, "Vague", comments={"a": "Which pier?"})
    await site.advance(0)
    second = await tasks.propose("two", [item()], policy, "", task=first.summary.id, context=None)
    await site.advance(0)
    await site.operator.approve(second.status.bond_id, "all")
    await site.advance(0)
    await age(site, 30.5 * DAY)  # The first bond stays a day longer, by its review's deadline.
    await site.advance(0.4 * DAY)
    assert [each.state for each in await tasks.summaries(None)] in ([], ["completed"])
    await age(site)
    assert await tasks.summaries(None) == []
    assert run_sql(site.home, "auditor", "SELECT COUNT(*) FROM task_messages") == [(0,)]


async def test_a_block_a_request_and_an_order_are_not_taken_again_after_pruning(site):
    bond = await site.live(item())
    block = await act(site, "s")
    await site.operator.retire(bond)
    order, authorizer = site.taken[-1], site.workers["authorizer"]
    handler = RequestHandler(authorizer)
    query = Authorize(Ask("restart", "p", "bot", "me"), "{}", None)
    request = Request.of(query, by="gateway-1", to="authorizer", nonce="0" * 32, now=site.now + 1)
    message = SimpleNamespace(
        subject="bondgate.ask.authorizer.gateway-1", data=site.home.identity("gateway-1").encode(request)
    )
    await handler._verify(incoming := IncomingRequest(authorizer.request_bus, message))
    await age(site)
    handler.tick()
    with fails("expired", "dated"):
        await handler._verify(incoming)
    with fails("expired"):
        await site.executor.redeem(block, "restart", agent_id="bot")
    trail = await site.operator.audit_log()
    await site.workers["revocation"].handle(order.received)
    await site.settle()
    assert await site.operator.audit_log() == trail


async def test_g8_an_archived_event_is_not_recorded_twice(site):
    await site.live(item())
    await age(site)
    before = await site.operator.verify_trail()
    for received in list(site.events):
        await site.workers["auditor"].handle(received)
    assert await site.operator.verify_trail() == before
    assert (before.faults, before.unchecked) == ([], before.records - 1)


@pytest.mark.parametrize("by", ["text", "item", "bond"])
async def test_g9_g10_a_recall_reaches_the_readers_and_descendants_of_a_pruned_bond(site, by):
    bond = await site.live(bad := item())
    await site.gateway.read(bond, session="reader")
    child = await site.live(item(), session="reader")
    await site.gateway.read(child, session="second-hand")
    await act(site, "reader")
    await age(site)
    assert site.count("reviewer", "pruned") == 2
    late = await site.live(item(), derived_from=[child[:8]])
    await site.gateway.read(late, session="third-hand")
    await act(site, "second-hand")

    assert [(each.bond_id, each.id) for each in await site.operator.find(bad.text)] == [(bond, bad.id)]
    recall = {"text": site.operator.revoke_text, "item": site.operator.revoke_item, "bond": site.operator.revoke}[by]
    done = await recall({"text": bad.text, "item": digest(bad), "bond": bond[:8]}[by], purge=True)
    assert done.bonds == [bond, child, late]
    for session in ("reader", "second-hand", "third-hand"):
        with fails("session_tainted"):
            await act(site, session)
    with fails("text_erased"):
        await site.operator.show(late)
    exposure = await site.operator.exposure(bond)
    assert [each.session for each in exposure.reads] == ["reader", "second-hand", "third-hand"]
    assert ([each.session for each in exposure.actions], exposure.unconfirmed) == (["reader", "second-hand"], [])
    assert (await site.operator.status(child)).revoked_with == bond


async def test_g9_a_session_in_use_keeps_its_reads_and_its_taint_and_an_idle_one_is_closed(site):
    first, second = await site.live(item()), await site.live(item())
    for bond, session in ((first, "busy"), (first, "idle"), (second, "tainted")):
        await site.gateway.read(bond, session=session)
    await site.operator.revoke(second)
    for _ in range(4):
        await age(site)
        await act(site, "busy")
    assert site.count("receiver-1", "reads") == 1
    with fails("session_tainted", "closed"):
        await act(site, "idle")
    with fails("session_tainted", second):
        await act(site, "tainted")
    await site.operator.revoke(first)
    with fails("session_tainted", first):
        await act(site, "busy")


async def test_a_kept_document_s_old_renewals_leave_the_stores_and_a_recall_still_reaches_their_readers(site):
    change_settings(site.home, history_days=1)
    edition = await site.live(text := item(), title="Ferries")
    (read,) = await renewed(site, edition, 1)
    await site.gateway.read(read, session="reader")
    with fails("approval_pending"):
        await site.gateway.authorize("wipe", session="reader", arguments={"quote": text.text}, **ASK)
    *unread, named, latest = await renewed(site, read, 20)
    await site.advance(3 * DAY)
    (latest,) = await renewed(site, latest, 1)
    assert site.count("reviewer", "bonds") == 3  # The first bond, and the last two.
    with fails("approval_pending"):
        await site.gateway.authorize("wipe", session="reader", arguments={"quote": text.text}, **ASK)
    child = await site.live(item(), derived_from=[named])
    await site.gateway.read(child, session="second-hand")

    exposure = await site.operator.exposure(edition)
    assert {edition, read, named, child, latest} <= set(exposure.bonds)
    assert set(unread).isdisjoint(exposure.bonds)
    assert [each.session for each in exposure.reads] == ["reader", "second-hand"]
    story = evidence_of(site, await site.operator.export(unread[0]))
    assert "admitted" in {each.event.fact.kind for each in story.records if each.event.bond_id == unread[0]}

    done = await site.operator.revoke_text(text.text, purge=True)
    assert set(done.bonds) == {edition, latest, child}
    assert site.count("authorizer", "requests") == 0
    for session in ("reader", "second-hand"):
        with fails("session_tainted"):
            await act(site, session)
    with fails("revoked"):
        await site.service.submit([item()], derived_from=[unread[1]])


async def test_revoking_an_old_renewal_by_its_id_alone_ends_its_edition(site):
    change_settings(site.home, history_days=1)
    edition = await site.live(item(), title="Ferries")
    old, latest = await renewed(site, edition, 2)
    await site.advance(3 * DAY)
    (latest,) = await renewed(site, latest, 1)
    await site.gateway.read(latest, session="reader")
    await site.operator.revoke(old, force=True)
    with fails("session_tainted"):
        await act(site, "reader")


async def test_g5_an_approval_on_an_old_renewal_ends_with_its_edition(site):
    change_settings(site.home, history_days=1)
    edition = await site.live(item(), title="Ferries")
    (old,) = await renewed(site, edition, 1)
    await site.advance(20 * DAY)
    await site.operator.renew_approvals((await site.operator.standing_approvals())[0].id)
    await site.advance(11 * DAY)
    (latest,) = await renewed(site, old, 1)
    receiver = site.workers["receiver-1"]
    admissible = receiver._admission._verify(sent(site, Delivery, latest).message, site.now)
    assert [each.origin for each in admissible.precedents] == [old]

    await site.operator.revoke(edition)
    revoked = receiver.revocations.log.targets
    assert old not in revoked
    with fails("revoked", "standing approval"):
        require_still_standing(admissible, revoked, now=site.now)
    assert await site.operator.standing_approvals() == []
    status = await site.operator.status(old)
    assert (status.state, status.revoked_with, status.receivers) == ("revoked", edition, {"receiver-1": "revoked"})


async def test_g8_evidence_and_earlier_checkpoints_verify_across_archives(site):
    checkpoints, texts, bonds = [], [], []
    for _ in range(3):
        for _ in range(14):  # So that an archive ends inside a chunk, and the trail has more than one.
            texts.append(item())
            bonds.append(await site.live(texts[-1]))
        checkpoints.append(await site.operator.checkpoint())
        logs = [await site.operator.audit_log(each) for each in bonds]
        await age(site)
        assert [await site.operator.audit_log(each) for each in bonds] == logs
    assert unverified(checkpoints[-1], Checkpoint).size > tree.CHUNK_RECORDS
    for bond, text in list(zip(bonds, texts, strict=True))[::4]:
        assert evidence_of(site, await site.operator.export(bond)).proof_of(text).approved_by == ["operator-1"]
        assert (await site.service.status(bond[:8])).state == "expired"
    trail = await site.operator.audit_log()
    assert [each.index for each in trail] == list(range(1, len(trail) + 1))

    files = site.home.archive_files("auditor")
    for given in ([], files[:1], files[1:2], files[::-1]):
        for checkpoint in checkpoints:
            report = await site.operator.verify_trail(checkpoint, archives=given)
            assert (report.faults, bool(report.unchecked)) == ([], len(given) < 3)
    genuine = unverified(checkpoints[0], Checkpoint)
    other = site.home.identity("auditor").sign(msgspec.structs.replace(genuine, root="0" * 64))
    assert ["rewritten" in each.problem for each in (await site.operator.verify_trail(other)).faults] == [True]


async def test_without_its_archive_files_a_home_still_recalls_and_verifies_and_names_what_it_lacks(site, tmp_path):
    bond = await site.live(bad := item())
    await site.gateway.read(bond, session="reader")
    other = await site.live(item())
    checkpoint = await site.operator.checkpoint()
    await age(site)
    (file,) = site.home.archive_files("auditor")
    shutil.move(site.home.state_folder / "archive", tmp_path / "away")
    for call in (site.operator.status, site.operator.exposure, site.operator.export, site.operator.retire):
        with fails("archived", file.name):
            await call(bond)
    with fails("archived", file.name):
        await site.operator.audit_log(after=1)
    assert [each.index for each in await site.operator.audit_log()] == [(await site.operator.verify_trail()).records]
    assert (await site.operator.verify_trail(checkpoint)).faults == []
    assert (await site.operator.revoke_text(bad.text)).bonds == [bond]
    assert (await site.operator.revoke(other[:8])).bonds == [other]
    with fails("session_tainted"):
        await act(site, "reader")
    shutil.move(tmp_path / "away", site.home.state_folder / "archive")
    assert evidence_of(site, await site.operator.export(bond)).proof_of(bad).approved_by == ["operator-1"]


async def test_a_new_bond_needs_no_archive_of_what_its_reader_did_before(site, tmp_path):
    await site.gateway.read(old := await site.live(item()), session="long")
    await act(site, "long")
    await age(site)
    assert len((await site.operator.exposure(old)).actions) == 1
    shutil.move(site.home.state_folder / "archive", tmp_path / "away")
    await site.gateway.read(bond := await site.live(text := item()), session="long")
    await act(site, "long")
    exposure = await site.operator.exposure(text=text.text)
    assert (len(exposure.reads), len(exposure.actions)) == (1, 1)
    assert evidence_of(site, await site.operator.export(bond)).proof_of(text).approved_by == ["operator-1"]


async def test_g7_a_recall_of_an_item_waits_for_an_archive_that_cannot_be_read_just_now(site):
    bond = await site.live(bad := item())
    await age(site)
    reviewer = site.workers["reviewer"]
    with unreadable("items-*.gz"):
        assert [each.bond_id for each in await site.operator.find(bad.text)] == [bond]
        with fails("unavailable", "Too many open files"):
            async with reviewer.store.transaction() as transaction:
                await reviewer._archive.fingerprint_of(transaction, digest(bad))


async def test_g8_an_altered_archive_is_noticed(site):
    bond = await site.live(item())
    await age(site)
    (file,) = site.home.archive_files("auditor")
    head, *lines = gzip.decompress(whole := file.read_bytes()).splitlines(keepends=True)
    file.unlink()
    file.mkdir()
    with fails("unavailable", "cannot be read"):
        await site.operator.status(bond)
    file.rmdir()
    for changed in (lines[:-1], lines[::-1], [lines[0], *lines[:-1]], [b"{}\n", *lines[1:]]):
        file.write_bytes(gzip.compress(b"".join([head, *changed])))
        faults = (await site.operator.verify_trail(archives=[file])).faults
        assert any("does not match its signed head" in each.problem for each in faults)
    with fails("archived", "altered"):
        await site.operator.status(bond)
    for data in (whole[:-20], b"text", gzip.compress(b"".join(lines))):
        file.write_bytes(data)
        with fails("trail_broken"):
            await site.operator.verify_trail(archives=[file])


async def test_g8_an_archive_that_the_trail_does_not_list_is_checked_against_its_own_head(site):
    await site.live(item())
    crash = Unavailable("store", "the power failed")
    with patch.object(records, "delete_up_to", side_effect=crash), pytest.raises(Unavailable, match="power"):
        await site.advance(MONTH)
    (file,) = site.home.archive_files("auditor")
    assert (await site.operator.verify_trail(archives=[file])).faults == []
    head, *lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
    file.write_bytes(gzip.compress(head + b"garbage\n" * len(lines)))
    (fault,) = (await site.operator.verify_trail(archives=[file])).faults
    assert "does not match its signed head" in fault.problem


async def test_a_former_leader_that_writes_an_archive_again_shifts_nothing(site):
    bond, auditor = await site.live(item()), site.workers["auditor"]
    with patch.object(archiver := auditor._archiver, "_write", wraps=archiver._write) as write:
        await age(site)
    rows, _, tree_after = write.call_args.args
    (file,) = site.home.archive_files("auditor")
    chunks = set()
    for _ in range(20):
        site.now += 1
        chunks.update(archiver._write(rows, Frontier(), tree_after)[2])
    assert len(chunks) == 1
    assert (await site.operator.status(bond)).state == "expired"
    report = await site.operator.verify_trail(archives=[file])
    assert (report.faults, report.unchecked) == ([], 0)


async def test_a_saved_copy_verifies_beside_the_auditor_s_files_and_can_take_their_place(site, tmp_path):
    bonds, saved = [], tmp_path / "saved.jsonl.gz"
    for _ in range(2):
        bonds.append(await site.live(item()))
        await age(site)
    await site.operator.archive_trail(saved, before_seconds=MONTH)
    logs, whole = [await site.operator.audit_log(each) for each in (None, *bonds)], saved.read_bytes()
    report = await site.operator.verify_trail(archives=[site.home.state_folder / "archive", saved])
    assert (report.faults, report.unchecked) == ([], 0)

    first, second = site.home.archive_files("auditor")
    second.unlink()
    first.rename(second)
    with fails("archived", "is not there"):
        await site.operator.audit_log(bonds[1])
    copy = first.with_name(saved.name)
    copy.write_bytes(whole)
    assert [await site.operator.audit_log(each) for each in (None, *bonds)] == logs
    copy.rename(first)
    assert await site.operator.audit_log(bonds[0]) == logs[1]
    head, _, *lines = gzip.decompress(whole).splitlines(keepends=True)
    first.write_bytes(gzip.compress(b"".join([head, b"{}\n", *lines])))
    with fails("archived", "altered"):
        await site.operator.audit_log(bonds[0])
    faults = (await site.operator.verify_trail(archives=[saved, first])).faults
    assert [str(first) in each.problem for each in faults] == [True]


async def test_saving_archives_counts_those_that_were_moved_away_and_writes_no_empty_file(site, tmp_path):
    await age(site)
    shutil.move(site.home.archive_folder("auditor"), tmp_path / "away")
    report = await site.operator.archive_trail(tmp_path / "saved", before_seconds=MONTH)
    assert (report.records, report.left_out) == (0, (await site.operator.verify_trail()).unchecked)
    assert not (tmp_path / "saved").exists()


async def test_g7_a_crash_after_an_archive_is_written_loses_and_doubles_nothing(site):
    async def crash(*_):
        raise Unavailable("store", "the power failed")

    bond = await site.live(item())
    with patch.object(records, "delete_up_to", crash), pytest.raises(Unavailable, match="power"):
        await site.advance(MONTH)
    await site.restart("auditor")
    await site.live(item())
    await site.advance(MONTH)
    files = site.home.archive_files("auditor")
    assert len(files) == 2
    report = await site.operator.verify_trail(archives=files)
    assert (report.faults, report.unchecked) == ([], 0)
    assert [each.event.fact.kind for each in await site.operator.audit_log(bond)].count("admitted") == 1


@pytest.mark.parametrize("edit", ["DELETE FROM events", "UPDATE events SET event = (SELECT MAX(event) FROM events)"])
async def test_g8_an_altered_trail_is_not_archived(site, edit):
    await site.live(item())
    await site.operator.checkpoint()
    run_sql(site.home, "auditor", f"{edit} WHERE position IN (2, 3)")
    with pytest.raises(Unavailable, match="altered"):
        await age(site)
    assert site.home.archive_files("auditor") == []
    assert ["altered" in each for each in site.workers["auditor"].warnings()] == [True]
    assert (await site.operator.verify_trail()).faults


async def test_a_revoked_key_stays_refused_by_the_auditor_once_that_record_is_archived(site):
    await site.live(item())
    submitted = next(each.signed for each in site.events if each.message.by == "service-1")
    await site.operator.revoke_key(submitted.key_id)
    await act(site, "s")
    await site.advance(MONTH)
    await site.restart("auditor")
    with fails("bad_signature", "ended"):
        site.workers["auditor"].receive(submitted.encode(), site.now)


async def test_a_receiver_whose_clock_jumps_ahead_closes_no_session(site):
    await site.gateway.read(await site.live(item()), session="reader")
    site.errors["receiver-1"] = 400 * DAY
    await site.workers["receiver-1"].retention.run()
    site.errors.clear()
    await act(site, "reader")


async def test_a_removal_still_counts_a_live_bond_whose_records_are_archived(site, tmp_path):
    bond = await site.live(item())
    await act(site, "s")
    await site.operator.archive_trail(tmp_path / "saved", before_seconds=0)
    ending = await site.operator._ask("auditor", ListEnding([], "receiver-1", site.now, 0))
    assert ending.rows == [EndingBond(bond, is_checked=True)]


async def test_no_list_drops_a_bond_whose_archive_is_away(site, tmp_path):
    async def listed(state):
        return {each.bond_id: each.state for each in await site.operator.statuses(state)}

    ended = await site.live(item())
    await site.advance(7200)
    live, pending = await site.live(item()), await site.service.submit([item()])
    await act(site, "s")
    await site.operator.archive_trail(tmp_path / "saved", before_seconds=0)
    shutil.move(site.home.archive_folder("auditor"), tmp_path / "away")
    assert await listed(None) == dict.fromkeys([ended, live, pending], "archived")
    assert await listed("live") == await listed("pending") == dict.fromkeys([live, pending], "archived")
    impact = await site.operator.impact(remove="service-1")
    assert (impact.bonds, impact.unchecked) == ([], [live, pending])


@pytest.mark.parametrize("event", ["moved", "restarted", "grown"])
async def test_an_archive_file_of_the_reviewer_has_one_writer(site, tmp_path, event):
    async def prune_until(count):
        for _ in range(200):
            if site.count("reviewer", "pruned") >= count:
                return
            await site.advance(50)

    await site.advance(-site.now % DAY)  # So that all is pruned on one day.
    bonds = []
    for _ in range(4):
        bonds.append(await site.live(item()))
        await site.advance(200)
    await site.advance(30 * DAY - 800)
    await prune_until(2)
    (file,) = site.home.archive_files("reviewer")
    content = file.read_bytes() + b"half a member" * (event == "grown")
    file.unlink() if event == "moved" else file.write_bytes(content)
    if event == "restarted":
        await site.restart("reviewer")
    await prune_until(3)
    file.write_bytes(content)
    assert len(site.home.archive_files("reviewer")) == 2
    for bond in bonds:
        assert (await site.operator.export(bond)).salts


async def test_a_recall_says_as_much_of_a_pruned_bond_as_of_any(site, tmp_path):
    kept, other, dropped = item("kept"), item("other"), item("dropped", labels=["technical", "private"])
    await site.gateway.read(bond := await site.live(kept, other, dropped), session="reader")
    await age(site)
    twin = await site.live(kept)
    await site.operator.approve(await site.service.submit([kept, item("new")]), ["new"])
    assert await site.operator.live_siblings(bond) == [twin]
    assert (await site.operator.exposure(text=dropped.text)).reads == []
    assert (await site.operator.exposure(item=digest(dropped))).reads == []
    assert len((await site.operator.exposure(text=kept.text)).reads) == 1

    await site.operator.revoke_text(kept.text)
    shutil.move(site.home.archive_folder("reviewer"), tmp_path / "away")
    await site.operator.revoke_text(other.text)
    facts = [each.event.fact for each in await site.operator.audit_log(bond)]
    assert [each.item_ids for each in facts if each.kind == "recalled"] == [["kept"], ["archived"]]


async def test_a_renewed_approval_leaves_no_rows_of_pruned_bonds_behind(site):
    await site.operator.approve(await site.service.submit([text := item()]), "all", stand_for=20 * DAY)
    for _ in range(4):
        await site.live(text)
        await site.advance(15 * DAY)
        await site.operator.renew_approvals((await site.operator.standing_approvals())[0].id, stand_for=20 * DAY)
    for _ in range(4):
        await age(site)
    assert site.count("reviewer", "rests") == 0


async def test_pruning_gives_the_space_back(site):
    await site.advance(0)
    empty = site.stored_bytes()
    for _ in range(12):
        await site.live(*(item(f"i{n}") for n in range(300)))
    full = site.stored_bytes()
    await age(site)
    assert site.stored_bytes() - empty < (full - empty) / 4


async def test_a_home_without_history_days_prunes_nothing(site):
    change_settings(site.home, history_days=None)
    bond = await site.live(item())
    await site.gateway.read(bond, session="idle")
    await age(site, 400 * DAY)
    assert not (site.home.state_folder / "archive").exists()
    assert [site.count(store, "bonds") for store in ("reviewer", "receiver-1", "auditor")] == [2, 2, 2]
    await act(site, "idle")


async def test_a_worker_that_has_had_no_status_prunes_nothing(home):
    async with aclosing(Reviewer(WorkerConfig(home, "reviewer", None, lambda: time.time() + 12 * MONTH))) as reviewer:
        with patch.object(reviewer.retention, "run") as run:
            await Loop(reviewer)._prune()
    run.assert_not_called()
