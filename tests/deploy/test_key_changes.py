"""A key is rotated or revoked while a worker is away, or between two tries of one submission."""

import asyncio
import shutil
import time

import pytest
from msgspec.structs import replace

from bondgate import connect
from bondgate.calls.answers import fetch
from bondgate.home import Home
from bondgate.home.edits import change_settings, editing_trust
from bondgate_contracts.audit import events
from bondgate_contracts.audit.events import Event
from bondgate_contracts.base.limits import CLOCK_SKEW_SECONDS
from bondgate_contracts.bonds.recall import Purge
from bondgate_contracts.bonds.revocation import Revocation
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire import subjects
from bondgate_contracts.wire.health import GetProgress
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.processes import control
from bondgate_workers.runtime.config import WorkerConfig
from bondgate_workers.signer.worker import Signer
from support.deployment import Deployment, eventually
from support.samples import fails, item, word


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("keys") / "home")
    init_home(home)
    change_settings(home, revocation_max_age=4)
    add_participant(home, Role.OPERATOR, "operator-2")
    with Deployment(home.path) as deployment:
        asyncio.run(deployment.ready())
        yield deployment
    assert '"internal error"' not in deployment.all_logs()


async def rotate(live, *names):
    """Rotate with no overlap, and wait until the bus has dropped the old logins."""
    for name in names:
        live.json("key", "rotate", name, "--overlap", "0s").ok
    await eventually(lambda: set(control.run_state(live.home).keys) == set(live.home.trust().keys))


async def outlast_the_allowance_for_clocks(live):
    await asyncio.sleep(max(live.home.listed().ended_keys.values()) + CLOCK_SKEW_SECONDS + 1 - time.time())


async def test_g7_what_was_queued_before_its_key_ended_is_still_taken(live, people):
    recalled, purged, decided = await people.live(), await people.live(sent := item()), await people.submit()
    async with live.stopped("auditor", "policy-filter"):
        await people.gateway.read(recalled, session=(reader := word()))
        await people["operator-2"].approve(decided, "all")
        live.stop("revocation")
        for bond, purge in ((recalled, False), (purged, True)):
            with fails("unavailable", "queued"):
                await people.operator.revoke(bond, purge=purge)
        await rotate(live, "operator-1", "receiver-1", "reviewer", "signer")
        await outlast_the_allowance_for_clocks(live)
    for bond in (recalled, purged):
        await people.reaches(bond, "revoked")
    await eventually(lambda: not live.store_holds("reviewer", sent.text))
    assert (await people.service.wait(decided)).state == "live"
    assert (await people.event(0, "read", bond_id=recalled)).fact.session == reader
    await people.live()
    assert (await people.operator.verify_trail()).faults == []
    assert (await people.operator.exposure(recalled)).unconfirmed == []


async def test_a_candidate_whose_key_ended_in_the_queue_says_so_and_can_be_sent_again(live, people):
    sent, key = item(), word()
    async with live.stopped("reviewer"):
        bond = await people.submit(sent, idempotency_key=key)
        await rotate(live, "service-1")
    status = await people.service.wait(bond, 20)
    assert (status.state, "which has ended" in status.reason) == ("denied", True)
    assert await people.live(sent, idempotency_key=key) == bond


async def test_an_ended_key_signs_nothing_new_and_cannot_take_a_later_events_number(live, people, wire):
    old_operator, old_receiver = live.home.identity("operator-1"), live.home.identity("receiver-1")
    await rotate(live, "operator-1", "receiver-1")
    await live.ready()
    await people.gateway.read(bond := await people.live())
    await outlast_the_allowance_for_clocks(live)
    progress = await people.operator._ask("receiver-1", GetProgress())
    fact = events.Served("gateway-1", "nobody", "invented")
    backdated = Event("receiver-1", progress.series, progress.events + 1, int(time.time()) - 3600, bond, fact)
    for subject, data in (
        (subjects.revoke("operator-1"), old_operator.encode(Revocation("operator-1", bond, ""))),
        (backdated.subject, old_receiver.encode(backdated)),
        (backdated.subject, old_receiver.encode(replace(backdated, series=bond, number=1, at=int(time.time())))),
    ):
        start = await people.trail_end()
        await wire.store(subject, data)
        dropped = (await people.event(start, "dropped")).fact
        assert (dropped.code, "ended" in dropped.reason) == ("bad_signature", True)
    await people.gateway.read(bond)
    assert "invented" not in str(await people.operator.audit_log(bond))
    assert "event under an ended key" in live.all_logs()


async def test_a_revoked_key_cannot_backdate_and_its_worker_leaves_no_gap(live, people, wire):
    stolen, waiting = live.home.identity("reviewer"), await people.submit()
    await people.operator.show(waiting)
    await people.operator.revoke_key(stolen.key_id)
    await people.event(0, "revoked", bond_id=None)
    start, backdated = await people.trail_end(), Event("reviewer", waiting, 1, 1, waiting, events.Purged("nobody"))
    await eventually(lambda: stolen.key_id not in control.run_state(live.home).keys)
    await wire.store(backdated.subject, stolen.encode(backdated))
    assert (await people.event(start, "dropped", by="auditor")).fact.code == "bad_signature"
    await rotate(live, "reviewer")
    await live.ready()
    await people.operator.approve(waiting, "all")
    assert (await people.service.wait(waiting)).state == "live"
    assert (await people.operator.verify_trail()).faults == []


async def test_a_resend_after_rotations_is_the_same_bond(live, people):
    text, key = f"# Ferries\n\nThe {word()} is late.\n".encode(), word()

    def send():
        options = ("--format", "markdown", "--idempotency-key", key, "--as", "service-1")
        return [
            live.json("submit", "-", *options, *more, stdin=text).ok.json["bond_id"] for more in ([], ["--title", key])
        ]

    first = send()
    for overlap in ("0s", "1h"):
        live.json("key", "rotate", "service-1", "--overlap", overlap).ok
        assert send() == first
    for bond in first:
        await people.operator.approve(bond, "all")
        assert (await people.service.wait(bond)).state == "live"
    assert sorted(each.bond_id for each in await people.operator.find(text.split()[3].decode())) == sorted(first)


async def test_a_repeat_of_a_bond_that_has_ended_says_so(live, people):
    command = ("submit", "-", "--idempotency-key", word(), "--as", "service-1")
    first = live.json(*command, stdin=(text := word().encode())).ok
    await people.operator.reject(first.json["bond_id"], "No.")
    await people.reaches(first.json["bond_id"], "rejected")
    assert ("Warning" in first.err, "a bond that is rejected" in live.json(*command, stdin=text).ok.err) == (
        False,
        True,
    )


async def test_a_service_still_owns_what_its_earlier_keys_signed(live, people):
    bond, document = await people.live(), await people.live(title=word())
    await rotate(live, "service-1")
    assert (await people.service.show(bond)).sources_error is None
    assert (await people.service.revoke(bond, purge=True)).bonds == [bond]
    assert (await people.service.retire(document)).bonds == [document]
    assert [(await people.service.status(each)).state for each in (bond, document)] == ["revoked", "retired"]


async def test_a_document_is_renewed_and_edited_under_its_services_new_key(live, people):
    title, kept = word(), item("a")
    await people.operator.approve(first := await people.submit(kept, title=title), "all", stand_for=600)
    await people.service.wait(first)
    live.json("key", "rotate", "service-1").ok
    renewal = await people.service.wait(await people.submit(kept, title=title))
    assert (renewal.state, renewal.edition) == ("live", first)
    edited = await people.live(kept, item("b"), title=title)
    assert [each.bond_id for each in await people.gateway.bonds(session=word()) if each.title == title] == [edited]


async def test_a_revoked_key_is_no_longer_the_secret_behind_ids(live, people):
    sent, key = item(), word()
    before = await people.submit(sent, idempotency_key=key)
    await people.operator.revoke_key(live.home.identity("service-1").key_id)
    await rotate(live, "service-1")
    after = await people.live(sent, idempotency_key=key)
    await rotate(live, "service-1")
    assert await people.submit(sent, idempotency_key=key) == after != before


async def test_revoking_a_services_key_also_revokes_the_earlier_one_that_its_file_holds(live, people):
    first = live.home.identity("service-1").key_id
    live.json("key", "rotate", "service-1", "--overlap", "1h").ok
    second = live.home.identity("service-1").key_id
    await people.operator.revoke_key(second)
    assert {first, second} <= live.home.listed().revoked_keys
    await rotate(live, "service-1")


def test_a_bus_cannot_date_a_message_back_to_a_key_that_ended_before_the_stream_could_have_it(home):
    key, now = home.identity("policy-filter").key_id, time.time()
    with editing_trust(home) as document:
        document["ended_keys"] = {key: int(now)}
    for hours, counts in ((1, True), (3, False)):
        signer = Signer(WorkerConfig(home, "signer", None, lambda hours=hours: now + hours * 3600))
        assert (key in signer.senders(now - 60).keys) == counts


async def test_g5_a_worker_that_is_cut_off_from_revocations_serves_no_revoked_key(live, people, tmp_path):
    stolen, waiting, live_bond = people["operator-2"], await people.submit(sent := item()), await people.live()
    await stolen.show(waiting)
    # From another home, so that the workers can learn of it from the revocation log alone.
    elsewhere = shutil.copytree(live.home.path, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("state"))
    async with live.tapped("reviewer") as link, connect(elsewhere, "operator-1") as operator:
        link.lose(subjects.REVOCATION_STATUS.encode())
        await asyncio.sleep(live.home.settings.revocation_max_age)
        await operator.revoke_key(live.home.identity("operator-2").key_id)
        calls = [fetch(stolen, waiting), stolen.find(sent.text), stolen.approve(waiting, "all"), stolen.pending()]
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            assert (outcome.reason, "s old" in str(outcome)) == ("revocation_stale", True)
        assert (await operator.health())["reviewer"].waiting_on == "revocation"
        await operator._ask("reviewer", Purge([]))
        assert (await operator.revoke(live_bond[:8])).confirmed == ["receiver-1"]
        assert (await operator.revoke_text(sent.text)).bonds == [waiting]
        await people.reaches(live_bond, "revoked")
    with fails("bad_signature", "revoked"):
        await fetch(stolen, waiting)


async def test_an_amendment_outlasts_a_key_that_its_original_did_not_use(live, people):
    old_key = live.home.identity("service-1").key_id
    live.json("key", "rotate", "service-1", "--overlap", "1h").ok
    submitted = live.json("submit", "-", "--as", "service-1", stdin=f"Ask {word()}.".encode()).ok.json["bond_id"]
    (only,) = (await people.operator.show(submitted)).items
    bond = (await people.operator.amend(submitted, edit={only.id: "Ask the desk."})).bond_id
    await people.operator.approve(bond, "all")
    await people.reaches(bond, "live")
    await people.operator.revoke_key(old_key)
    assert [each.text for each in (await people.gateway.read(bond)).items] == ["Ask the desk."]
