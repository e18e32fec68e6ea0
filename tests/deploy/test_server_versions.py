"""What differs between versions of nats-server: full streams in a cluster, and the form of ack subjects."""

from contextlib import aclosing, contextmanager, suppress

import pytest

from bondgate.home import Home
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.wire import subjects
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.programs.programs import nats_warning
from bondgate_workers.storage.outbox import Outbox, OutboxMessage
from support.buses import addresses, login, nats_2_10, provision, render, running_bus
from support.deployment import eventually
from support.samples import fails


@pytest.mark.parametrize(
    ("version", "alone", "in_a_cluster"),
    [
        ((2, 9, 10), "power loss", "power loss"),
        ((2, 10, 26), "apart", "apart"),
        ((2, 10, 27), None, "2.12 or later"),
        ((2, 11, 0), "apart", "apart"),
        ((2, 11, 1), None, "2.12 or later"),
        ((2, 12, 0), None, None),
    ],
)
def test_a_flawed_version_gets_a_warning(version, alone, in_a_cluster):
    for is_cluster, said in ((False, alone), (True, in_a_cluster)):
        warning = nats_warning(version, is_cluster=is_cluster)
        assert said in warning if said else warning is None


async def stored_in(streams, name, home, reader):
    """Return a stream's messages, as the worker `reader` opens them."""
    state = (await streams.stream_info(name)).state
    messages = [await streams.get_msg(name, state.first_seq + n) for n in range(state.messages)]
    async with login(home, reader) as bus:
        return [bus.sealer.open(each.subject, each.data) for each in messages]


@contextmanager
def cluster_2_10(home):
    """About one new cluster in twenty leaves a node out. Then restart the nodes, as `provision` advises."""
    files = render(home, *addresses(3)).ok.json["files"]
    for _ in range(3):
        with running_bus(files, nats_2_10()):
            if (ran := provision(home, wait=30)).code == 0:
                assert "2.12 or later" in ran.err
                yield
                return
            assert "restart them all" in ran.json["message"]
    pytest.fail("the cluster has not formed after two restarts")


@pytest.mark.home
async def test_provision_says_what_to_do_when_a_node_is_missing(home):
    with running_bus(render(home, *addresses(3)).ok.json["files"][:2], nats_2_10()):
        await eventually(lambda: "restart them all" in provision(home, wait=0).json["message"], 90)


@pytest.mark.home
async def test_a_2_10_cluster_loses_nothing_that_a_full_stream_refused(home):
    with cluster_2_10(home):
        async with aclosing(admin_bus(Home(home.path))) as admin, login(home, "reviewer") as reviewer:
            streams = (await admin.connection()).jetstream(timeout=30)

            async def limit(name, **limits):
                await streams.update_stream((await streams.stream_info(name)).config.evolve(**limits))

            await limit("REVIEWED", max_msgs=3)
            outbox, bonds = Outbox(), [b"bond %d" % n for n in range(5)]
            for n, data in enumerate(bonds, 1):
                outbox.add([OutboxMessage(n, None, subjects.REVIEWED, data)])
                with suppress(Unavailable):
                    await outbox.publish(reviewer)
            for _ in range(2):
                with fails("stream_full"):
                    await outbox.publish(reviewer)
            assert len(outbox) == 2
            await limit("REVIEWED", max_msgs=100)
            await outbox.publish(reviewer)
            stored = set(await stored_in(streams, "REVIEWED", home, "policy-filter"))
            assert (len(outbox), sorted(stored)) == (0, bonds)

            await limit("REVOKE", max_msgs_per_subject=1)
            await reviewer.store(own := subjects.revoke("reviewer"), b"first")
            for _ in range(2):
                with fails("stream_full"):
                    await reviewer.store(own, b"second")
            await streams.purge_stream("REVOKE")
            await reviewer.store(own, b"second")
            assert await stored_in(streams, "REVOKE", home, "revocation") == [b"second"]


def forged_acks(mine, theirs):
    """Their ack subject, and subjects that hold both consumers' names, at the places where either form has them."""
    own, other = (each.split(".")[2:-5] for each in (mine, theirs))
    numbers = theirs.split(".")[-5:]
    mixes = [[*other, *own[-2:], *numbers[:count]] for count in (1, 3, 5)]
    mixes += [[*other[-2:], *own[-2:], *numbers[:count]] for count in (3, 5)]
    mixes += [[*own[-2:], *other[-2:], *numbers], [*other[-2:], *numbers], ["_", "hash", *other[-2:], *numbers]]
    return [theirs, *(".".join(["$JS.ACK", *each]) for each in mixes)]


@pytest.mark.home
@pytest.mark.parametrize(("is_long", "tokens"), [(False, 9), (True, 11)])
async def test_a_worker_acks_for_itself_and_for_no_other(home, is_long, tokens):
    add_participant(home, Role.RECEIVER, "receiver-2", audience="agents")
    with running_bus(render(home).ok.json["files"], feature_flags={"js_ack_fc_v2": is_long}):
        provision(home).ok
        async with (
            aclosing(admin_bus(Home(home.path))) as admin,
            login(home, "receiver-1") as victim,
            login(home, "receiver-2") as forger,
        ):
            streams = (await admin.connection()).jetstream()

            async def take(bus, name):
                pull = f"hub.CONSUMER.MSG.NEXT.DELIVERIES.{name}"
                inbox = await (client := await bus.connection()).subscribe(reply := client.new_inbox())
                await client.publish(pull, b'{"batch": 1}', reply)
                return await inbox.next_msg(30), inbox

            async def progress(name):
                info = await streams.consumer_info("DELIVERIES", name)
                return info.ack_floor.stream_seq, info.delivered.consumer_seq

            await admin.store(subjects.delivery("agents"), b"first")
            (theirs, _), (mine, inbox) = await take(victim, "receiver-1"), await take(forger, "receiver-2")
            await admin.store(subjects.delivery("agents"), b"second")
            assert (len(mine.reply.split(".")), mine.metadata.sequence.consumer) == (tokens, 1)
            for subject in forged_acks(mine.reply, theirs.reply):
                for body in (b"+ACK", b"+TERM", b"+NXT"):
                    await forger.publish(subject, body, inbox.subject)
            await (await forger.connection()).flush()
            assert "permissions violation" in await eventually(lambda: forger.last_error)
            await mine.ack_sync(30)
            assert (await progress("receiver-2"), await progress("receiver-1")) == ((1, 1), (0, 1))
            answers = [await inbox.next_msg() for _ in range(inbox.pending_msgs)]
            assert {(each.data, each.headers["Status"]) for each in answers} == {(b"", "503")}, "no one listens there"
            await theirs.ack_sync(30)
            assert await progress("receiver-1") == (1, 1)
