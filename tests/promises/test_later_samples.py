"""The formats that came after release 0.1.0 can be read by every later release."""

import json
import shutil
from contextlib import aclosing
from pathlib import Path

import pytest

from bondgate.bus.sealer import Sealer
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_apps.hosts.servers_file import load_servers
from bondgate_apps.wrapping.folder import WrapFolder
from bondgate_contracts.wire import subjects
from bondgate_deploy.homes.backups import unpack
from promises.make_samples import DECLINED, DOCUMENT, PHRASE, SECOND_BACKUP
from support.commands import cli
from support.deployment import People
from support.programs import free_port
from support.samples import fails, item

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture(params=sorted(each.parent.name for each in SAMPLES.glob(f"*/{SECOND_BACKUP}")))
def sample(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "sample")


@pytest.fixture
def stored(sample, tmp_path):
    unpack(sample / SECOND_BACKUP, home := Home(tmp_path / "stored"))
    return home


@pytest.mark.home
async def test_a_home_keeps_its_lineage_documents_phrases_marks_and_organizations(sample, stored):
    def run(*arguments):
        return cli(*arguments, "--home", stored.path, "--json").ok.json

    bonds = json.loads((sample / "second-bonds.json").read_text())
    change_settings(stored, bus=f"nats://127.0.0.1:{free_port()}", history_days=None, retention_days=3650)
    try:
        run("up", "--detach")
        assert run("audit", "verify", "--archive", sample / "archive.gz")["verified"]
        assert run("status", bonds["amended"])["amended_by"] == bonds["amendment"]
        assert run("status", bonds["retired"])["state"] == "retired"
        assert run("status", bonds["returned"])["items"][0]["comment"] == "Shorter, please."
        assert [each["name"] for each in run("sync", "--list")] == ["runbooks"]
        assert [each["bond_id"] for each in run("find", DOCUMENT)] == [bonds["document"]]
        assert [each["may"] for each in run("key", "list") if each["passkey_origin"]] == [["read", "review"]]
        async with aclosing(People(stored)) as people:
            (verdict,) = await people.service.preview([item(text=f"The {PHRASE} has changed.")])
            assert verdict.reasons == ["recalled"]
            edit = await people.service.submit([item(text=DECLINED)], title="ferry.md")
            assert [each.standing for each in (await people.operator.show(edit)).items] == ["declined"]
            for action, session, code in (
                ("wipe", "new", "denied_by_policy"),
                ("send", "marked", "unreviewed_context"),
            ):
                with fails(code):
                    await people.gateway.authorize(action, policy_id="ruled", approved_by="x", session=session)
            assert (await people.operator.revoke(bonds["source"])).bonds == [bonds["source"], bonds["derived"]]
    finally:
        run("down")


def test_a_sealed_message_opens(sample, stored):
    sealer = Sealer(stored, lambda: stored.identity("receiver-1"))
    sealed = (sample / "sealed-delivery.bin").read_bytes()
    assert sealer.open(subjects.delivery("agents"), sealed) == (sample / "delivery.json").read_bytes()


def test_a_follower_keeps_its_version(sample, tmp_path):
    shutil.copytree(sample / "followers-versions", (home := Home(tmp_path / "follower")).versions_folder)
    assert home.membership().version_for(None) > 0


def test_a_wrapped_hosts_folder_opens(sample):
    folder = WrapFolder(sample / "wrapped-host")
    (listed,) = folder.record().lists
    assert [each.command for each in load_servers(folder.servers_file(listed.keys)).servers] == ["python3"]
    assert cli("action-policy", "check", folder.policy_file, "files__read", "--json").ok.json["effect"] == "allow"
