"""Files and stores that a release wrote can be read by every later release."""

import json
import shutil
from contextlib import aclosing
from pathlib import Path

import pytest

from bondgate import AuthorizationBlock, SqliteStore, verify_binding
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate.parabiont.envelope_store import EnvelopeReader, EnvelopeStore
from bondgate_contracts.bonds.delivery import Delivery, admit
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.backups import unpack
from promises.make_samples import KEPT, RECALLED
from support.commands import cli
from support.deployment import People, eventually
from support.programs import free_ports
from support.samples import fails, word
from support.stores import shared_postgres

BACKUP = "backup-with-test-keys.tar.gz"


@pytest.fixture(params=sorted(each.name for each in Path(__file__).with_name("samples").glob("*/") if each.is_dir()))
def sample(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name("samples") / request.param, tmp_path / "sample")


@pytest.fixture
def stored(sample, tmp_path):
    """The home as it was, with no restore."""
    unpack(sample / BACKUP, home := Home(tmp_path / "stored"))
    return home


def bonds_of(sample):
    return json.loads((sample / "bonds.json").read_text())


@pytest.mark.parametrize("how", ["stores", "backup", "pruned", "in postgres", "back from postgres"])
@pytest.mark.home
async def test_a_home_keeps_its_trail_recalls_taints_and_policies(sample, stored, tmp_path, how):
    restored = how == "backup"
    home, bonds = Home(tmp_path / "restored") if restored else stored, bonds_of(sample)

    def run(*arguments):
        return cli(*arguments, "--home", home.path, "--json").ok.json

    run("restore", sample / BACKUP) if restored else shutil.copytree(sample / "tokens", home.tokens_folder)
    change_settings(home, bus=f"nats://127.0.0.1:{free_ports(1)[0]}")
    change_settings(home, history_days=0 if how == "pruned" else None)
    if "postgres" in how:
        change_settings(home, tenant=word())  # Its roles are named for the tenant, and the server is shared.
        run("deploy", "migrate-store", shared_postgres().url)
    if how == "back from postgres":
        run("deploy", "migrate-store", "sqlite")
    try:
        run("up", "--detach")
        if how == "pruned":
            async with aclosing(People(home)) as people:
                await people.live()  # Whatever the clock says of the sample's records, they are older than these.
            await eventually(lambda: run("audit", "verify").get("unchecked"))
        assert run("audit", "verify", "--checkpoint", sample / "checkpoint.json")["verified"]
        assert [run("status", bonds[state])["state"] for state in ("revoked", "rejected")] == ["revoked", "rejected"]
        exposure = run("exposure", bonds["revoked"])
        assert [each["session"] for each in exposure["reads"] + exposure["actions"]] == ["reader", "reader"]
        assert [each["bond_id"] for each in run("find", KEPT.text)] == [bonds["live"]]
        assert run("action-policy", "get", "ops")["policy"]["allow_actions"] == ["restart"]
        assert [each["agent"] for each in run("token", "list")] == ([] if restored else ["planner"])
        async with aclosing(People(home)) as people:
            fresh = await people.live(KEPT, RECALLED)
            assert [each.reasons for each in (await people.service.status(fresh)).items] == [[], ["recalled"]]
            with fails("session_tainted"):
                await people.gateway.read(fresh, session="reader")
        assert bool(home.archive_files("auditor")) == (how == "pruned")
    finally:
        run("down")


def test_a_delivery_is_admitted_at_its_own_time(sample, stored):
    delivery = receive((sample / "delivery.json").read_bytes(), Delivery, stored.trust()).message
    then = delivery.envelope.capsule.issued_at
    assert admit(delivery, "agents", stored.policies().values(), stored.trust(), now=then).items == [KEPT]


def test_an_evidence_file_verifies(sample, stored):
    story = cli("audit", "verify", sample / "evidence.json", "--trust", stored.trust_file, "--json").ok.json
    assert story["bonds"] == [bonds_of(sample)["revoked"]]


def test_a_blocks_binding_verifies(sample, stored):
    block = AuthorizationBlock.of((sample / "block.json").read_bytes())
    assert verify_binding(block, stored.trust().keys_of(Role.AUTHORIZER)).action_type == "restart"


def test_an_invitation_is_taken(sample, tmp_path):
    assert cli("join", sample / "invitation.json", "--home", tmp_path / "far", "--json").ok.json["name"] == "far"


def test_a_kernels_store_opens(sample):
    assert [each.allow_actions for each in SqliteStore(sample / "kernel.sqlite").all()] == [["restart"]]


async def test_a_store_of_bare_envelopes_keeps_its_revocation(sample, stored):
    with fails("revoked"):
        await EnvelopeReader(EnvelopeStore(sample / "shelf.sqlite"), lambda: stored.policy(None), None).read(
            bonds_of(sample)["live"]
        )
