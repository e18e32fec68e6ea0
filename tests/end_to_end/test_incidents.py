"""What leaves a home changed for good: a cut link, revoked keys, and a trail that someone has altered."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest

from bondgate import connect
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.audit.trail import Checkpoint
from bondgate_contracts.base import merkle
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.packing import unpack
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from support.deployment import Deployment, eventually
from support.samples import fails, item, write_policy

OPERATOR = ("--as", "operator-1")
MAX_AGE = 6


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incidents")
    init_home(home := Home(folder / "home"))
    change_settings(home, revocation_max_age=MAX_AGE)
    add_policy(home, write_policy(folder, "vendor", audience="vendor"))
    for n in (2, 3):
        add_participant(home, Role.RECEIVER, f"receiver-{n}", audience="vendor")
        add_participant(home, Role.GATEWAY, f"gateway-{n}", receiver=f"receiver-{n}")
        add_participant(home, Role.OPERATOR, f"operator-{n}")
    with Deployment(home.path) as deployment:
        yield deployment


async def test_g5_a_recall_stops_three_receivers_though_one_is_cut_off(people, live):
    bad, third = item(), people["gateway-3"]
    ours, theirs = await people.live(bad), await people.live(bad, policy_id="vendor")
    await people.live_at(theirs, "receiver-2", "receiver-3")
    async with live.tapped("receiver-3") as link:
        # Only word of revocations and the events are lost, so that the receiver can still be asked to serve.
        link.lose(b"bondgate.revocation-status", b"bondgate.event.", b"bondgate.ask.revocation")
        await third.read(theirs)
        done = await people.operator.revoke_item(digest(bad))
        assert (done.confirmed, done.unconfirmed) == (["receiver-1", "receiver-2"], ["receiver-3"])
        for gateway, bond in ((people.gateway, ours), (people["gateway-2"], theirs)):
            with fails("revoked"):
                await gateway.read(bond)
        await asyncio.sleep(done.stopped_by - time.time())
        with fails("revocation_stale"):
            await third.read(theirs)

        link.cut()
        exposure = await people.operator.exposure(item=digest(bad))
        assert (exposure.reads, exposure.unconfirmed) == ([], ["receiver-3"])
        assert (await people.operator.exposure(ours)).unconfirmed == []
        link.mend()
        await live.ready()
        with fails("revoked"):
            await third.read(theirs)
        exposure = await people.operator.exposure(item=digest(bad))
        assert ([each.receiver for each in exposure.reads], exposure.unconfirmed) == (["receiver-3"], [])
        assert (await people.operator.revoke_item(digest(bad))).unconfirmed == []


def rewrite_as_the_auditor(db, home):
    """Swap two records, and then build the tree and sign its head anew."""
    db.executescript(SWAP + "DELETE FROM tree;")
    frontier = merkle.Frontier()
    for position, data in db.execute("SELECT position, event FROM events ORDER BY 1").fetchall():
        nodes = frontier.append(merkle.leaf_hash(unpack(data)))
        db.execute("INSERT INTO tree VALUES (?, ?)", [position, b"".join(nodes)])
    head = home.identity("auditor").sign(Checkpoint("auditor", frontier.size, frontier.root.hex(), 0))
    db.execute("UPDATE checkpoint SET size = ?, signed = ?", [frontier.size, head.encode()])


def truncate_as_the_auditor(db, home):
    db.execute("DELETE FROM events WHERE position > 6")
    rewrite_as_the_auditor(db, home)


SWAP = "UPDATE events SET position = -position WHERE position IN (3, 5);"
SWAP += "UPDATE events SET position = 8 + position WHERE position < 0;"
ALTERATIONS = {
    "UPDATE events SET event = replace(unpack(event), 'eyJ', 'eyK') WHERE position = 4": "record 4 was edited",
    "UPDATE events SET event = substr(event, 1, 100) WHERE position = 4": "record 4 was edited",
    "UPDATE events SET bond_id = iif(bond_id IS NULL, 'x', NULL) WHERE position = 4": "record 4 was edited",
    "DELETE FROM events WHERE position = 4": "record 4 was removed",
    SWAP: "record 3 was reordered: it entered the trail as record 5",
    "DELETE FROM events WHERE position > 6": "truncated: records 7 to",
}


@pytest.mark.sqlite
async def test_audit_verify_names_what_was_altered(people, live, tmp_path):
    await people.live()
    live.cli("audit", "checkpoint", "--out", tmp_path / "head.json").ok
    with_head = ("audit", "verify", "--checkpoint", tmp_path / "head.json")
    assert live.json(*with_head).ok.json["records"] > 6
    with closing(sqlite3.connect(live.home.store_file("auditor"))) as db, closing(sqlite3.connect(":memory:")) as clean:
        db.backup(clean)
        db.create_function("unpack", 1, unpack)
        for sql, named in ALTERATIONS.items():
            db.executescript(sql)
            ran = live.json("audit", "verify")
            clean.backup(db)
            assert ran.failure == (1, "trail_broken")
            assert named in ran.json["message"]
        for alter, named in ((rewrite_as_the_auditor, "rewritten"), (truncate_as_the_auditor, "truncated")):
            with db:
                alter(db, live.home)
            alone, ran = live.json("audit", "verify"), live.json(*with_head)
            clean.backup(db)
            assert (alone.code, ran.failure) == (0, (1, "trail_broken"))
            assert named in ran.json["message"]
    await people.live()
    live.cli(*with_head).ok


def key_of(live, name):
    return next(each for each in live.json("key", "list").json if each["name"] == name)


async def test_a_revoked_operator_key_counts_for_nothing(people, live, tmp_path):
    stolen, kept, theirs, waiting = (
        people["operator-2"],
        await people.live(),
        await people.submit(),
        await people.submit(),
    )
    await stolen.approve(theirs, "all")
    await people.service.wait(theirs)
    await people.gateway.read(theirs, session="reader")
    derived = [await people.live(session="reader"), await people.live(derived_from=[theirs])]
    await people.operator.put_policy(
        {"policy_id": "granted", "rules": [{"action": "a", "effect": "ask", "max_grant_seconds": 900}]}
    )
    send = partial(
        people.gateway.authorize, "a", policy_id="granted", approved_by="x", agent_id="bot", session="sender"
    )
    with fails("approval_pending"):
        await send()
    (request,) = [each for each in await stolen.pending_actions() if each.policy_id == "granted"]
    await stolen.approve_action(request.request_id, grant_for=900)
    await send()
    # From another home, so that the workers learn of it from the revocation log alone, and not from their trust file.
    elsewhere = shutil.copytree(live.home.path, tmp_path / "elsewhere", ignore=shutil.ignore_patterns("state"))
    async with connect(elsewhere, "operator-1") as operator:
        await operator.revoke_key(key_id := key_of(live, "operator-2")["key_id"])
    assert (Home(elsewhere).listed().ended_keys, live.home.listed().ended_keys) == ({key_id: 0}, {})
    with fails("revoked"):
        await people.gateway.read(theirs)
    with fails("session_tainted"):
        await people.gateway.read(kept, session="reader")
    await people.gateway.read(kept)
    assert [(await people.operator.status(each)).state for each in derived] == ["revoked", "revoked"]
    with fails("bad_signature", "revoked"):
        await stolen.approve(waiting, "all")
    await people.event(0, "ended", bond_id=theirs)

    async def has_no_grants():
        return not await people.operator.grants()

    await eventually(has_no_grants)
    with fails("approval_pending"):
        await send()
    assert (await people.operator.status(theirs)).state == "revoked"

    own = live.json("revoke", "--key", key_of(live, "operator-3")["key_id"], "--as", "operator-3").ok
    assert (len(own.json["confirmed"]), key_of(live, "operator-3")["state"]) == (3, "revoked")
    await people.operator.revoke_key(key_id)
    assert key_of(live, "operator-2") | {"key_id": "", "name": ""} == key_of(live, "operator-3") | {
        "key_id": "",
        "name": "",
    }
    live.cli("audit", "verify").ok


async def test_a_revoked_signer_key_ends_every_bond_that_it_sealed(people, live):
    bond = await people.live()
    live.cli("revoke", "--key", key_of(live, "signer")["key_id"], *OPERATOR).ok
    with fails("revoked"):
        await people.gateway.read(bond)
    assert await people.gateway.bonds() == []
    assert not (await people.operator.health())["signer"].ready
