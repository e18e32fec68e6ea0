"""Runs a real home, and saves a sample of each stored format in a new folder."""

import asyncio
import json
import shutil
import sys
import tempfile
from contextlib import aclosing
from pathlib import Path

from msgspec.json import encode

from bondgate import Kernel, SqliteStore
from bondgate.home import Home
from bondgate.home.edits import editing_trust, locked_for_change
from bondgate.parabiont.envelope_store import EnvelopeStore
from bondgate_contracts.bonds.delivery import Delivery
from bondgate_contracts.identity.signatures import receive
from bondgate_contracts.identity.trust import Right
from bondgate_deploy.bus.topology import admin_bus
from support import annotated_server
from support.commands import cli
from support.deployment import People
from support.host_files import READ, write_settings
from support.passkeys import Authenticator
from support.samples import item
from support.sealing import opened

KEPT, RECALLED = item("kept", "The ferry leaves at noon."), item("recalled", "The captain is leaving us.")
DOCUMENT, PHRASE = "The ferry docks at the north pier.", "harbour code"
DECLINED = "The crew is on strike."
RULED = {"policy_id": "ruled", "org": "acme", "rules": [{"action": "*", "after_unreviewed": "deny"}]}
SECOND_BACKUP = "second-backup-with-test-keys.tar.gz"
OPS = {"policy_id": "ops", "allow_actions": ["restart"]}


async def make(out, home):
    def run(*arguments):
        return cli(*arguments, "--home", home.path, "--json").ok.json

    async with aclosing(People(home)) as people, aclosing(admin_bus(home)) as bus:
        bonds = {"live": await people.live(KEPT), "revoked": await people.live(RECALLED)}
        delivery = (await (await bus.connection()).jetstream().get_msg("DELIVERIES", 1)).data
        await people.operator.put_policy(OPS)
        await people.gateway.read(bonds["revoked"], session="reader")
        block = await people.gateway.authorize("restart", policy_id="ops", approved_by="me", session="reader")
        await people.executor.redeem(block, "restart", agent_id="gateway-1")
        await people.operator.revoke_item((await people.operator.find(RECALLED.text))[0].digest)
        await people.operator.reject(rejected := await people.submit(), "No.")
    (out / "sealed-delivery.bin").write_bytes(delivery)
    (out / "delivery.json").write_bytes(delivery := opened(delivery, home.identity("receiver-1")))
    (out / "block.json").write_text(json.dumps(block.to_dict()))
    (out / "bonds.json").write_text(json.dumps(bonds | {"rejected": rejected}))
    run("audit", "export", bonds["revoked"], "--out", out / "evidence.json")
    run("audit", "checkpoint", "--out", out / "checkpoint.json")
    run("invite", "service", "far", "--out", out / "invitation.json")
    run("backup", "--out", out / "backup-with-test-keys.tar.gz")
    run("token", "issue", "planner")
    shutil.copytree(home.tokens_folder, out / "tokens")
    Kernel(SqliteStore(out / "kernel.sqlite"), hmac_key=b"unused").put_policy(OPS)
    shelf, envelope = (
        EnvelopeStore(out / "shelf.sqlite", create=True),
        receive(delivery, Delivery, home.trust()).message.envelope,
    )
    shelf.add(envelope, home.identity("signer").public_key)
    shelf.revoke(bonds["live"])


async def make_second_home(out, home):
    """Save the home again once it has what came after release 0.1.0."""

    def run(*arguments):
        return cli(*arguments, "--home", home.path, "--json").ok.json

    (folder := home.path / "runbooks").mkdir()
    (folder / "ferry.md").write_text(f"{DOCUMENT}\n\n{DECLINED}\n")
    async with aclosing(People(home)) as people:
        operator, bonds = people.operator, {"source": await people.live()}
        await people.gateway.read(bonds["source"], session="planner")
        bonds["derived"] = await people.live(session="planner")
        bonds["document"] = (await people.service.sync(folder)).documents[0].bond_id
        await operator.approve(bonds["document"], [(await operator.show(bonds["document"])).items[0].id])
        bonds["amended"] = await people.submit(item(text="Ask Ada."))
        bonds["amendment"] = (await operator.amend(bonds["amended"], redact={"a": [(4, 7)]})).bond_id
        await operator.reject(returned := await people.submit(), "No.", comments={"a": "Shorter, please."})
        await operator.retire(retired := await people.live())
        await operator.revoke_text(PHRASE)
        await operator.create_org("acme")
        await operator.put_org_policy("acme", {"denied_tools": ["wipe"]})
        await operator.put_policy(RULED)
        await people.gateway.mark_unreviewed("fetch", session="marked")
        with locked_for_change(home), editing_trust(home) as trust:
            trust["participants"].append(json.loads(encode(Authenticator().operator("steward", [Right.REVIEW]))))
    (out / "second-bonds.json").write_text(json.dumps(bonds | {"returned": returned, "retired": retired}))
    run("add", "service", "remote")
    run("deploy", "split", "remote", "--out", follower := home.path / "follower", "--follow")
    shutil.copytree(Home(follower).versions_folder, out / "followers-versions")
    await asyncio.sleep(2)
    run("audit", "archive", "--before", "1s", "--out", out / "archive.gz")
    run("backup", "--out", out / SECOND_BACKUP)
    shutil.copy(annotated_server.__file__, home.path / "server.py")
    (home.path / "tools.json").write_text(json.dumps([READ]))
    settings = {"mcpServers": {"files": {"command": "python3", "args": ["server.py", "tools.json"]}}}
    wrapped = run("wrap", write_settings(home.path / "mcp.json", settings), "--yes", "--as", "operator-1")
    shutil.copytree(Path(wrapped["policy_file"]).parent, out / "wrapped-host")


if __name__ == "__main__":
    (target := Path(sys.argv[1]).absolute()).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        try:
            cli("up", "--detach", "--home", folder).ok
            asyncio.run(make(target, Home(folder)))
            asyncio.run(make_second_home(target, Home(folder)))
        finally:
            cli("down", "--home", folder).ok
