"""G12: the bus sees no text, and sealing holds through rotations, new receivers and replicas."""

import asyncio
import secrets
import shutil
import time
from contextlib import aclosing, asynccontextmanager

import msgspec
import pytest

from bondgate.bus.sealer import Sealer
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate.home.key_ring import earlier_key_files
from bondgate_apps.shared.launch import worker_command
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.bonds.queries import Read
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire.requests import Reply, Request
from bondgate_contracts.wire.sealing import RewrapKey, SealedMessage
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.homes.participants import add_participant, remove_participant
from bondgate_deploy.homes.rotation import rotate_key
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.processes.control import wait_until_applied
from support.deployment import Deployment, People, eventually
from support.programs import free_port
from support.relay import Relay
from support.samples import fails, item, unwrapped, word
from support.sealing import opened

pytestmark = pytest.mark.home

PLACES = (
    *("kept item", "dropped item", "previewed item", "note", "title", "file name", "file", "edit", "comment"),
    *("rejection", "query", "found text", "argument", "logged argument", "reason"),
)


def spellings(text):
    return text.encode(), text.encode().hex().encode(), text.encode("utf-16-le")


async def use_every_feature(people, folder, text):
    service, operator, gateway = people.service, people.operator, people.gateway
    await service.preview([item(text=text["previewed item"])])
    kept, dropped = item("kept", text["kept item"]), item("dropped", text["dropped item"])
    bond = await people.submit(kept, dropped, note=text["note"])
    await operator.show(bond)
    await operator.approve(bond, ["kept"])
    await service.wait(bond)
    assert [each.text for each in (await gateway.read(bond, session="chat")).items] == [kept.text]

    await people.live(title=text["title"], derived_from=[bond])
    (folder / f"{text['file name']}.md").write_text(text["file"])
    await service.sync(folder, collection="manual")
    await operator.approve_collection("manual")
    await eventually(lambda: gateway.search(text["file"]))
    await gateway.search(text["query"])
    await gateway.bonds()

    await operator.amend(await people.submit(item("a")), edit={"a": text["edit"]})
    returned = await people.submit(item("a"))
    await operator.reject(returned, text["rejection"], comments={"a": text["comment"]})
    await people.reaches(returned, "rejected")
    await service.status(returned)

    await operator.put_policy({"policy_id": "ops", "rules": [{"action": "send", "log": ["to"]}]})
    arguments = {"to": text["logged argument"], "body": text["argument"]}
    block = await gateway.authorize("send", policy_id="ops", approved_by="x", agent_id="bot", arguments=arguments)
    await people.executor.redeem(block, "send", agent_id="bot", arguments=arguments)

    await operator.find(text["found text"])
    await operator.revoke_text(text["found text"])
    await operator.revoke_item(digest(kept), reason=text["reason"])
    await operator.exposure(bond)
    await operator.export(bond)
    await operator.verify_trail()


@pytest.mark.parametrize("sealed_bus", ["on", "off"])
async def test_g12_no_text_is_in_the_buss_traffic_or_files_unless_sealing_is_off(home, tmp_path, sealed_bus):
    text, port = {place: word(30) for place in PLACES}, free_port()
    (folder := tmp_path / "manual").mkdir()
    async with Relay(port) as relay:
        change_settings(home, bus=f"nats://127.0.0.1:{relay.port}", listen=f"127.0.0.1:{port}", sealed_bus=sealed_bus)
        with Deployment(home.path) as deployment:
            await deployment.ready()
            async with aclosing(People(home)) as people:
                await use_every_feature(people, folder, text)
            files = b"".join(path.read_bytes() for path in home.state_folder.rglob("*.blk"))

    def found_in(data):
        data = unwrapped(bytes(data))
        return {place for place, each in text.items() if any(spelling in data for spelling in spellings(each))}

    in_traffic, in_files = found_in(relay.sent + relay.received), found_in(files)
    assert b"bondgate.delivery.agents" in files
    if sealed_bus == "on":
        assert in_traffic | in_files == set()
    else:
        assert in_traffic == set(PLACES)
        assert in_files >= {"kept item", "title", "file"}


@pytest.fixture(scope="module")
def _required(tmp_path_factory):
    init_home(home := Home(tmp_path_factory.mktemp("required") / "home"))
    change_settings(home, sealed_bus="required")
    with Deployment(home.path) as deployment:
        yield deployment
    assert '"internal error"' not in deployment.all_logs()


@pytest.fixture
async def required(_required):
    """A running home that requires sealing, and whose keys and receivers a test may change."""
    await _required.ready()
    async with aclosing(People(_required.home)) as people:
        yield _required, people


@asynccontextmanager
async def unsealed_people(home):
    """Participants that speak the wire protocol of release 0.1.0."""
    twin = Home(home.path)
    twin.settings = msgspec.structs.replace(home.settings, sealed_bus="off")
    async with aclosing(People(twin)) as people:
        yield people


async def rotate(home, *names):
    for name in names:
        await rotate_key(home, name, new_passphrase=None, on_staged=lambda card: None, overlap=60)


async def test_a_program_that_does_not_seal_works_in_a_home_that_does(live):
    async with unsealed_people(live.home) as people:
        bond = await people.live(sent := item())
        assert (await people.gateway.read(bond)).items[0].text == sent.text


async def test_g12_a_home_that_requires_sealing_refuses_text_without_it_but_takes_a_revocation(required):
    deployment, people = required
    bond, other = await people.live(), await people.live(recalled := item())
    async with unsealed_people(deployment.home) as plain:
        assert all(part.ready for part in (await plain.operator.health()).values())
        with fails("not_permitted", "requires sealing, and the request is not sealed"):
            await plain.gateway.read(bond)
        refused = await plain.submit()
        assert "receiver-1" in (await plain.operator.revoke(bond)).confirmed
        assert (await plain.operator.revoke_text(recalled.text, purge=True)).bonds == [other]
    status = await people.service.wait(refused)
    assert (status.state, "the candidate is not sealed" in status.reason) == ("denied", True)


async def test_g12_whoever_seals_a_captured_request_cannot_read_the_reply(required):
    deployment, people = required
    bond, home, bus = await people.live(sent := item()), deployment.home, people.gateway._bus
    query, gateway = Read(people.gateway.model_session(), bond), home.identity("gateway-1")
    captured = gateway.encode(
        Request.of(query, by="gateway-1", to="receiver-1", nonce=secrets.token_hex(16), now=time.time())
    )
    subject = "bondgate.ask.receiver-1.gateway-1"
    sealed = bus.sealer.seal(subject, captured, (home.identity("receiver-1").public_key,))
    reply = (await (await bus.connection()).request(subject, sealed, timeout=10)).data
    assert [each.key_id for each in SealedMessage.parse(reply).keys] == [gateway.key_id]
    with fails("invalid_message", "damaged"):
        Sealer(home, lambda: home.identity("receiver-1")).content_key(SealedMessage.parse(sealed).keys).open(
            SealedMessage.parse(reply), subject
        )
    assert sent.text.encode() in bytes(receive(opened(reply, gateway), Reply, home.trust()).message.answer)


async def test_g7_messages_that_wait_through_two_rotations_of_their_readers_key_are_opened(required):
    deployment, people = required
    earlier, home = await people.live(), deployment.home
    async with deployment.stopped("reviewer", "auditor"):
        await people.gateway.read(earlier, session=(session := word()))
        bond = await people.submit()
        await rotate(home, "reviewer", "auditor", "reviewer", "auditor")
    await people.operator.approve(bond, "all")
    await people.reaches(bond, "live")
    assert [each.session for each in (await people.operator.exposure(earlier)).reads] == [session]
    assert (await people.operator.verify_trail()).faults == []
    assert [path.stat().st_mode & 0o777 for path in earlier_key_files(home, "reviewer")] == [0o600] * 2


async def test_a_receiver_that_is_added_later_gets_the_live_bonds_once_the_signer_answers(required):
    deployment, people = required
    bond, home = await people.live(sent := item()), deployment.home
    await rotate(home, "signer")
    async with deployment.stopped("signer"):
        add_participant(home, Role.RECEIVER, "late", audience="agents")
        add_participant(home, Role.GATEWAY, "late-gateway", receiver="late")
        await wait_until_applied(home, "late-gateway", is_new=False)
        await eventually(lambda: "signer does not answer" in deployment.all_logs())  # `up` has started the receiver.
    await people.live_at(bond, "receiver-1", "late")
    assert (await people["late-gateway"].read(bond)).items[0].text == sent.text
    await people.live_at(await people.live(), "receiver-1", "late")


async def test_g12_a_content_key_that_a_removed_receiver_could_get_is_not_used_again(required):
    deployment, people = required

    async def keys_of_a_new_delivery():
        await people.live()
        async with aclosing(admin_bus(deployment.home)) as bus:
            stored = await (await bus.connection()).jetstream().get_last_msg("DELIVERIES", "bondgate.delivery.agents")
        return SealedMessage.parse(stored.data).keys

    before = await keys_of_a_new_delivery()
    add_participant(deployment.home, Role.RECEIVER, "brief", audience="agents")
    remove_participant(deployment.home, "brief")
    after = await keys_of_a_new_delivery()
    assert [each.key_id for each in after] == [each.key_id for each in before]
    assert after != before


async def test_g12_the_signer_gives_a_receiver_only_the_keys_of_its_own_deliveries(live, people, wire):
    await people.live()
    stored = await (await wire.connection()).jetstream().get_last_msg("DELIVERIES", "bondgate.delivery.agents")
    signers = live.home.identity("signer").public_key
    cleared = wire.sealer.seal("bondgate.cleared", b"", (signers,))
    for data in (stored.data, cleared):
        with fails("not_permitted", "not the key of a delivery for receiver-2"):
            await people["receiver-2"]._bus.ask("signer", RewrapKey(list(SealedMessage.parse(data).keys)))
    with fails("not_permitted", "gateway-1 may not ask"):
        await people.gateway._bus.ask("signer", RewrapKey(list(SealedMessage.parse(stored.data).keys)))


async def test_replicas_of_the_filter_and_the_signer_open_what_was_sealed_before_they_started(required):
    deployment, people = required
    async with deployment.stopped("policy-filter", "signer"):
        bonds = [await people.approved() for _ in range(3)]
        await rotate(deployment.home, "policy-filter", "signer")
        for name in ("policy-filter", "signer"):
            deployment._spawn(f"{name}-replica", worker_command(name, deployment.home.path))
        for bond in bonds:
            await people.reaches(bond, "live")
    for bond in await asyncio.gather(*(people.approved() for _ in range(10))):
        await people.reaches(bond, "live")


async def test_a_message_that_can_never_be_opened_is_recorded_and_holds_up_nothing(live, people, wire):
    subject, streams = "bondgate.candidate.service-1", (await wire.connection()).jetstream()
    to_reviewer, to_signer = ((live.home.identity(name).public_key,) for name in ("reviewer", "signer"))
    for data, reason in (
        (wire.sealer.seal(subject, b"{}", to_signer), "sealed to no key that reviewer has"),
        (wire.sealer.seal("bondgate.candidate.service-2", b"{}", to_reviewer), "sealed for another subject"),
        (wire.sealer.seal(subject, b"{}", to_reviewer)[:-1], "damaged"),
    ):
        start = await people.trail_end()
        await streams.publish(subject, data)
        assert reason in (await people.event(start, "dropped", by="reviewer")).fact.reason
    await people.live()


async def test_a_recall_that_was_sealed_to_a_lost_key_is_not_called_safe(required, tmp_path):
    deployment, people = required
    bond, home = await people.live(), deployment.home
    stale = Home(shutil.copytree(home.path, tmp_path / "stale", ignore=shutil.ignore_patterns("state")))
    async with deployment.stopped("revocation"):
        home.key_file("revocation").write_text("damaged")
        await rotate(home, "revocation")
    async with aclosing(People(stale)) as behind:
        for purge in (False, True):
            with fails("unavailable", "may have no effect.*bring this home's trust up to date"):
                await behind.operator.revoke(bond, purge=purge)
    assert "receiver-1" in (await people.operator.revoke(bond)).confirmed
