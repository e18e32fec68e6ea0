"""A vendor's home follows the main home over the bus."""

import asyncio
import re
import sqlite3
from contextlib import aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from bondgate import BondgateError
from bondgate.home import Home, trust_versions
from bondgate.home.edits import change_settings, editing_trust, entry_of, locked_for_notes
from bondgate.home.records import save_record
from bondgate_contracts.administration.bundles import Bundle
from bondgate_contracts.administration.queries import Publish
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from support.deployment import Deployment, People, eventually
from support.homes import at, configuration, enrol, invitation
from support.relay import Relay
from support.samples import fails, item, word, write_policy

pytestmark = pytest.mark.home


@dataclass
class Pair:
    site: Deployment
    far: Home

    def __post_init__(self):
        self.main, self.ours, self.theirs = self.site.home, at(self.site.home.path), at(self.far.path)

    async def run(self, *arguments):
        """In a thread, so that a relay in this event loop goes on."""
        return (await asyncio.to_thread(self.ours, *arguments)).ok

    async def in_step(self):
        await self.site.ready()
        await eventually(lambda: self.far.membership().newest == trust_versions.published(self.main).version)

    @asynccontextmanager
    async def receiver_down(self):
        self.site.stop("v-1")
        try:
            yield
        finally:
            self.site.start("v-1", self.far.path)

    @asynccontextmanager
    async def relayed(self):
        direct = self.main.settings.bus
        async with Relay(int(direct.rpartition(":")[2])) as link:
            async with self.receiver_down():
                change_settings(Home(self.far.path), bus=f"nats://127.0.0.1:{link.port}")
            await self.site.ready()
            try:
                yield link
            finally:
                async with self.receiver_down():
                    change_settings(Home(self.far.path), bus=direct)


@pytest.fixture(scope="module")
def _pair(tmp_path_factory, opa_program):
    folder = tmp_path_factory.mktemp("following")
    init_home(main := Home(folder / "main"))
    change_settings(main, revocation_max_age=4)
    add_policy(main, write_policy(folder, audience="vendor"))
    enrol(main, folder / "far", "receiver", "v-1", "--audience", "vendor")
    far = enrol(main, folder / "far", "gateway", "v-gate", "--receiver", "v-1")
    with Deployment(main.path) as site:
        site.start("v-1", far.path)
        yield Pair(site, far)
    assert '"internal error"' not in site.all_logs()


@pytest.fixture
async def pair(_pair):
    await _pair.in_step()
    return _pair


@pytest.fixture
async def ours(pair):
    async with aclosing(People(pair.main)) as people:
        yield people


@pytest.fixture
async def gateway(pair):
    async with aclosing(People(Home(pair.far.path))) as people:
        await people["v-gate"].bonds()
        yield people["v-gate"]


async def refusal_of(gateway, bond):
    try:
        await gateway.read(bond, session=word())
    except BondgateError as error:
        return error
    return None


async def read_ends_as(gateway, bond, code):
    async def look():
        refusal = await refusal_of(gateway, bond)
        return (refusal and refusal.reason) == code

    await eventually(look)


async def test_health_warns_in_both_homes_of_a_policy_that_a_follower_has_edited(pair):
    def warned():
        reports = (pair.ours("health"), pair.theirs("health"))
        return [sum("the policy ferries was edited" in each for each in ran.json["warnings"]) for ran in reports]

    signed = (file := pair.far.policies_folder / "ferries.yaml").read_text()
    file.write_text(re.sub(r"lease_seconds: \d+", "lease_seconds: 77", signed))
    try:
        await eventually(lambda: warned() == [1, 1])
    finally:
        file.write_text(signed)
    assert warned() == [0, 0]


async def test_g13_a_new_operator_its_removal_and_a_policy_reach_the_follower(pair, ours, gateway, tmp_path):
    start = await ours.trail_end()
    await pair.run("add", "operator", "passing")
    await ours["passing"].approve(bond := await ours.submit(policy_id="ferries"), "all")
    await ours.live_at(bond, "v-1")
    removal = await pair.run("remove", "passing")
    assert (removal.json["bonds"], "v-1" in removal.err) == ([bond], False)
    await read_ends_as(gateway, bond, "expired")

    bond = await ours.live(policy_id="ferries")
    await pair.run("policy", "replace", write_policy(tmp_path, audience="vendor", lease_seconds=900), "--yes")
    await read_ends_as(gateway, bond, "policy_mismatch")
    await gateway.read(await ours.live(policy_id="ferries"), session=word())
    assert list(pair.far.policies()) == ["ferries"]

    shown = (await pair.run("trust", "show")).json
    assert (shown["threshold"], shown["signed_by"], shown["behind"]) == (1, ["operator-1"], [])
    assert shown["followers"]["v-1"] == shown["version"] == pair.theirs("trust", "show").ok.json["version"]

    async def followed():
        facts = [each.event.fact for each in await ours.operator.audit_log(after=start)]
        taken = [each for each in facts if each.kind == "administered" and each.cause == "followed"]
        return str(shown["version"]) in [change.name for each in taken for change in each.changes]

    await eventually(followed)


async def test_g13_a_follower_catches_up_after_missing_several_rotations(pair, ours, gateway):
    async with pair.receiver_down():
        for name in ("operator-1", "revocation", "operator-1", "signer"):
            await pair.run("key", "rotate", name, "--now", "--overlap", "0")
        await eventually(lambda: "v-1" in pair.ours("trust", "show").ok.json["behind"])
        assert "behind" in pair.site.cli("trust", "show").ok.out
        assert any("v-1 has version" in each for each in pair.ours("health").json["warnings"])

        async def signer_is_ready():
            return (await ours.operator.health())["signer"].ready

        await eventually(signer_is_ready)
        bond = await ours.approved(policy_id="ferries")
    await ours.live_at(bond, "v-1")
    await read_ends_as(gateway, bond, None)
    assert pair.far.listed() == pair.main.listed()


async def test_g13_a_follower_that_is_kept_from_updates_stops_serving(pair, ours, gateway):
    bond = await ours.live(policy_id="ferries")
    async with pair.relayed() as link:
        link.lose(b"bondgate.ask.revocation")
        before = configuration(pair.far)
        await pair.run("add", "service", word())
        await read_ends_as(gateway, bond, "trust_behind")
        with fails("trust_behind", "the current one is"):
            await gateway.search("ferry")
        assert (await ours.operator.health())["v-1"].waiting_on == "update"

        link.lose(b"bondgate.ask.revocation", b"bondgate.revocation-status")  # Now frozen altogether.
        await read_ends_as(gateway, bond, "revocation_stale")
        assert configuration(pair.far) == before
        link.mend()
        await read_ends_as(gateway, bond, None)


async def test_g13_a_bus_that_keeps_a_change_from_the_revocation_worker_stops_the_follower(pair, ours, gateway):
    bond, direct = await ours.live(policy_id="ferries"), pair.main.settings.bus
    async with Relay(int(direct.rpartition(":")[2])) as link:
        try:
            async with pair.site.stopped("revocation"):
                change_settings(Home(pair.main.path), bus=f"nats://127.0.0.1:{link.port}")
        finally:
            change_settings(Home(pair.main.path), bus=direct)
        await pair.in_step()
        try:
            link.lose(b"bondgate.ask.revocation")
            add_participant(pair.main, Role.SERVICE, word())
            await read_ends_as(gateway, bond, "trust_behind")
        finally:
            pair.site.stop("revocation")


async def test_a_broken_policy_file_is_named_as_why_followers_lack_a_change(pair):
    await pair.run("add", "service", name := word())
    await pair.in_step()
    (broken := pair.main.policies_folder / "broken.yaml").write_text("[")
    try:
        said = [(await pair.run("remove", name)).err, " ".join(pair.ours("health").json["warnings"])]
    finally:
        broken.unlink()
    assert [("do not reach followers" in each, "broken.yaml" in each) for each in said] == [(True, True)] * 2
    await eventually(lambda: name not in pair.far.trust().participants)


async def test_g13_a_running_follower_refuses_an_unsigned_bundle_and_stops(pair, ours, gateway):
    bond, before = await ours.live(policy_id="ferries"), configuration(pair.far)
    real = trust_versions.published(pair.main).publication
    unsigned = Bundle.unsigned(pair.main.settings.tenant, real.version + 1, 1, real.current.trust, {}, [])
    forged = replace(real, current=unsigned)
    with fails("bad_signature", "only the main home"):
        await ours.operator._ask("revocation", Publish(forged, ours.operator._identity.signature(forged.signing_input)))
    signature = trust_versions.publisher(pair.main).signature(forged.signing_input)
    answer = await ours.operator._ask("revocation", Publish(forged, signature))
    assert answer.publication == real  # In the main home, the worker goes by the home's own file.
    with locked_for_notes(pair.main):
        save_record(pair.main.published_file, replace(trust_versions.published(pair.main), publication=forged))

    async def says_why():
        return "is signed by 0 of the administrators" in str(await refusal_of(gateway, bond))

    await eventually(says_why)
    assert configuration(pair.far) == before
    for _ in range(2):
        add_participant(pair.main, Role.SERVICE, word())
    await read_ends_as(gateway, bond, None)


async def test_g13_a_change_waits_for_the_threshold_and_is_signed_from_another_home(pair, ours, gateway, tmp_path):
    second = at(enrol(pair.main, tmp_path / "second", "operator", "second").path)
    change_settings(pair.main, trust_threshold=2)
    assert pair.ours("trust", "show").ok.json["waiting"]["needs"] == ["operator-1", "second"]
    assert pair.ours("trust", "sign").failure == (1, "not_confirmed")
    pair.ours("trust", "sign", "--yes").ok
    assert "trust_threshold from 1 to 2" in second("trust", "sign", "--yes").ok.err
    assert trust_versions.published(pair.main).publication.administrators.threshold == 2, "before any further change"
    await pair.in_step()

    added = pair.ours("add", "service", "awaited").ok
    assert "`bondgate trust sign`, by second" in added.err
    assert any("waits for `bondgate trust sign`" in each for each in pair.ours("health").json["warnings"])
    assert pair.ours("invite", "service", "x", "--out", tmp_path / "x").failure == (1, "not_permitted")
    assert "awaited" not in pair.far.trust().participants
    assert second("trust", "sign", "--yes").ok.json["signed_by"] == ["operator-1", "second"]
    await eventually(lambda: "awaited" in pair.far.trust().participants)
    assert second("trust", "sign").failure == (1, "not_found")

    policy = write_policy(tmp_path, audience="vendor", lease_seconds=800)
    for change in (["remove", "awaited"], ["policy", "replace", policy, "--yes"]):
        await pair.in_step()
        bond = await ours["awaited" if "remove" in change else "service-1"].submit([item()], policy_id="ferries")
        await ours.operator.approve(bond, "all")
        await ours.live_at(bond, "v-1")
        assert "Followers go on serving those bonds until the change is signed" in (await pair.run(*change)).err
        status = await ours.operator.status(bond)
        assert (status.state, status.receivers, "`bondgate revoke`" in status.reason) == ("live", {"v-1": "live"}, True)
        assert await refusal_of(gateway, bond) is None
        second("trust", "sign", "--yes").ok
        await eventually(lambda: pair.ours("trust", "show").ok.json["waiting"] is None)
        assert (await ours.operator.status(bond)).receivers == {"v-1": "expired"}

    change_settings(pair.main, trust_threshold=None)
    for signer in (pair.ours, second):
        signer("trust", "sign", "--yes").ok
    await eventually(lambda: pair.ours("trust", "show").ok.json["waiting"] is None)
    second("join", invitation(pair.main, "operator", "second"), "--no-follow", "--yes").ok
    assert "second" not in pair.ours("trust", "show").ok.json["followers"]
    pair.ours("remove", "second").ok


async def test_a_main_home_that_has_lost_its_versions_is_told_to_reset(pair):
    pair.main.published_file.unlink()
    await pair.run("add", "service", name := word())
    assert any("trust reset" in each for each in pair.ours("health").json["warnings"])
    await pair.run("trust", "reset", "--yes")
    await eventually(lambda: name in pair.far.trust().participants)


async def test_an_edit_by_hand_reaches_the_follower(pair):
    with editing_trust(pair.main) as document:
        entry_of(document, "executor-1")["action_policies"] = ["ops"]

    def has_it():
        with suppress(BondgateError):
            return pair.far.participant("executor-1").action_policies == ["ops"]

    await eventually(has_it)


async def test_a_following_auditor_records_while_the_revocation_worker_is_away(tmp_path, opa_program):
    init_home(main := Home(tmp_path / "main"))
    change_settings(main, revocation_max_age=4)
    at(main.path)("deploy", "split", "auditor", "--out", far := tmp_path / "far", "--follow").ok
    with Deployment(main.path) as site:
        site.start("auditor", far)
        await site.ready()
        async with aclosing(People(main)) as people:
            await people.live()
            site.stop("revocation")

            async def is_stale():
                return not (await people.operator.health())["auditor"].ready

            await eventually(is_stale)
            before = recorded_events(far)
            await people.submit()  # The reviewer records that it waits.
            await eventually(lambda: recorded_events(far) > before)


async def test_g7_a_recall_waits_until_a_split_off_revocation_worker_knows_its_key(tmp_path, opa_program):
    init_home(main := Home(tmp_path / "main"))
    split = ("deploy", "split", "revocation", "--out", far := tmp_path / "far")
    at(main.path)(*split).ok
    add_participant(main, Role.OPERATOR, "newcomer")
    with Deployment(main.path) as site:
        site.start("revocation", far)
        await site.ready()
        async with aclosing(People(main)) as people:
            bond, other = await people.live(text := item()), await people.live()
            recall = asyncio.create_task(people["newcomer"].revoke_text(text.text))
            await eventually(lambda: "does not list the key" in site.all_logs())
            assert (await people.operator.revoke(other)).unconfirmed == [], "the wait holds no other back"
            site.stop("revocation")
            at(main.path)(*split).ok
            site.start("revocation", far)
            await people.reaches(bond, "revoked")
            await asyncio.gather(recall, return_exceptions=True)  # Its caller may have stopped waiting.


def recorded_events(path):
    with closing(sqlite3.connect(Home(path).store_file("auditor"))) as store:
        return store.execute("SELECT count(*) FROM events").fetchone()[0]
