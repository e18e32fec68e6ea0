"""The file-only commands, Parabiont's store, and A2A."""

import asyncio
import json
import sqlite3
import stat
import sys
import time
import uuid
from contextlib import closing

import httpx
import jsonschema
import msgspec
import pytest
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.helpers import get_message_text, new_data_message
from a2a.types import Role, SendMessageRequest
from mcp import Client, StdioServerParameters

from bondgate.home.edits import change_settings
from bondgate.home.keys import load_key
from bondgate.parabiont.envelope_store import EnvelopeReader, EnvelopeStore
from bondgate_apps.a2a import EXTENSION, sender
from bondgate_contracts.bonds.capsule import seal
from bondgate_contracts.schemas import PUBLISHED, schema_of
from bondgate_policies.policy_files import load_policy
from support.commands import cli
from support.forgery import Forge
from support.programs import free_port, serving
from support.samples import ROOT, fails, item, policy, refusal, vectors, word, write_policy

REFUSED = '{"accepted": false, "reason": "invalid_or_denied_carrier"}'
REVOKED, SEEN = str(uuid.uuid4()), str(uuid.uuid4())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Keys, a policy, and a store as Parabiont leaves one: a revoked bond, and a live one with no signature."""
    made = tmp_path_factory.mktemp("originals")
    assert cli("keygen", made / "keys").ok.out == ""
    write_policy(made)
    with closing(sqlite3.connect(made / "state.sqlite")) as db, db:
        db.execute(
            "CREATE TABLE bonds (id TEXT PRIMARY KEY, expires INTEGER, revoked INTEGER NOT NULL DEFAULT 0,"
            " capsule TEXT NOT NULL)"
        )
        capsule = envelope_for(made, bond_id=SEEN)["capsule"]
        db.execute("INSERT INTO bonds VALUES (?, ?, 0, ?)", [SEEN, capsule["expires_at"], json.dumps(capsule)])
        db.execute("INSERT INTO bonds VALUES (?, 0, 1, '{}')", [REVOKED])
    return made


@pytest.fixture(scope="module")
def url(folder):
    files = ("--policy", folder / "ferries.yaml", "--public-key", folder / "keys/issuer.pub.pem")
    with serving("serve", *files, "--store", folder / "state.sqlite", "--port", 0) as address:
        yield address


def envelope_for(folder, *items, bond_id=None, policy=None, issuer=None):
    policy, issuer = (
        policy or load_policy(folder / "ferries.yaml"),
        issuer or load_key(folder / "keys/issuer.pem", "issuer"),
    )
    return msgspec.to_builtins(
        seal(bond_id or str(uuid.uuid4()), items or [item()], policy, issuer, now=int(time.time()))
    )


def post(url, method="message/send", params=None, **options):
    body = {"jsonrpc": "2.0", "id": "1", "method": method, "params": params or {}}
    return httpx.post(url, **options if "content" in options else {"json": body} | options, trust_env=False, timeout=30)


def send_as_the_original(url, envelope):
    message = {"role": "user", "messageId": word(), "parts": [{"kind": "data", "data": envelope}]}
    result = post(url, params={"message": message}, headers={"X-A2A-Extensions": EXTENSION}).json()["result"]
    assert (result["kind"], result["role"], result["parts"][0]["kind"]) == ("message", "agent", "text")
    assert set(result) == {"kind", "role", "messageId", "contextId", "parts"}
    return result["parts"][0]["text"]


def model_on(folder, *options):
    config = cli(
        "mcp", "--store", folder / "state.sqlite", "--policy", folder / "ferries.yaml", *options, "--print-config"
    )
    return Client(StdioServerParameters(**config.ok.json["mcpServers"]["bondgate"]))


async def test_a_script_for_the_originals_runs_as_typed(folder, url, opa_program, monkeypatch):
    monkeypatch.chdir(folder)
    items = [item("a"), item("b", "Reset the password in the portal."), item("c")]
    (folder / "c.json").write_bytes(msgspec.json.encode({"version": "parabiont-candidate/v0.1", "items": items}))
    assert cli("review", "c.json", "--approve", "a", "x", "--out", "r.json", "--json").failure == (2, "invalid_input")
    assert cli("review", "c.json", "--approve", "a", "b", "--out", "r.json").ok.out == ""
    shared = ("--review", "r.json", "--policy", "ferries.yaml", "--opa", opa_program)
    filtered = cli("filter", "c.json", *shared).ok.json
    assert [each["id"] for each in filtered["context"]] == ["a", "b"]
    pack = ("pack", "--candidate", "c.json", *shared, "--private-key", "keys/issuer.pem", "--out")
    packed = cli(*pack, "e.json").ok
    assert (packed.out.count("\n"), packed.json["audit"]) == (1, filtered["audit"])
    assert "word screen catches b" in packed.err
    assert cli(*pack, "e.json", "--json").failure == (1, "already_exists")
    careful = cli(*pack, "careful.json", "--drop-screened").ok
    assert [each["allowed"] for each in careful.json["audit"]["decisions"]] == [True, False, False]

    bond = packed.json["bond_id"]
    assert '"accepted": true' in cli("send", "e.json", "--url", url).ok.json["result"]["parts"][0]["text"]
    replay = cli("send", "e.json", "--url", url)
    assert (replay.code, replay.json["result"]["parts"][0]["text"]) == (1, REFUSED)
    cli("send", "careful.json", "--url", url, "--protocol", "1.0").ok
    async with model_on(folder) as model:
        assert (await model.call_tool("context_read", {"bond_id": bond})).structured_content["state"] == filtered[
            "context"
        ]
        assert cli("revoke", bond, "--store", "state.sqlite").ok.out == ""
        assert refusal(await model.call_tool("context_read", {"bond_id": bond})) == "revoked"
        assert refusal(await model.call_tool("context_list", {})) == "session_tainted"
    revoked = cli("send", "e.json", "--url", url)
    assert (revoked.code, revoked.json["result"]["parts"][0]["text"]) == (1, REFUSED)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder / "keys").iterdir()} == {0o600}
    assert cli("keygen", "keys", "--json").failure == (1, "already_exists")


@pytest.mark.parametrize("version", ["0.3", "1.0"])
async def test_the_sdks_own_client_delivers(folder, url, version):
    envelope = envelope_for(folder)
    async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        (interface,) = [each for each in card.supported_interfaces if each.protocol_version.startswith(version)]
        card.supported_interfaces.remove(next(each for each in card.supported_interfaces if each != interface))
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=False)).create(card)
        request = SendMessageRequest(message=new_data_message(envelope, role=Role.ROLE_USER))
        texts = [get_message_text(reply.message) for _ in range(2) async for reply in client.send_message(request)]
    assert texts == [json.dumps({"accepted": True, "bond_id": envelope["capsule"]["bond_id"], "items": 1}), REFUSED]


async def test_parabionts_store_keeps_its_revocations_and_replay_records(folder, url):
    assert '"accepted": true' in send_as_the_original(url, envelope_for(folder))
    for bond_id in (REVOKED, SEEN):
        assert send_as_the_original(url, envelope_for(folder, bond_id=bond_id)) == REFUSED
    async with model_on(folder) as model:
        assert refusal(await model.call_tool("context_read", {"bond_id": REVOKED})) == "revoked"
        assert refusal(await model.call_tool("context_read", {"bond_id": SEEN})) == "bad_signature"


async def test_an_edited_row_is_never_served(folder, url):
    envelope = envelope_for(folder, item(text="The first words."))
    send_as_the_original(url, envelope)
    with closing(sqlite3.connect(folder / "state.sqlite")) as db, db:
        db.execute("UPDATE bonds SET capsule = replace(capsule, 'first', 'other')")
    async with model_on(folder, "--public-key", folder / "keys/issuer.pub.pem") as model:
        assert (
            refusal(await model.call_tool("context_read", {"bond_id": envelope["capsule"]["bond_id"]}))
            == "store_invalid"
        )


def test_a_mistyped_id_and_a_missing_store_are_errors(folder, url, tmp_path):
    unknown, store = str(uuid.uuid4()), ("--store", folder / "state.sqlite", "--json")
    assert cli("revoke", unknown, *store).failure == (1, "unknown_bond")
    cli("revoke", unknown, "--force", *store).ok
    slipped = ("1" if unknown[0] == "0" else "0") + unknown[1:]
    assert cli("revoke", slipped, *store).json["message"].endswith(f"did you mean {unknown}?")
    with fails("unknown_bond", "is known here$"):
        asyncio.run(EnvelopeReader(EnvelopeStore(folder / "state.sqlite"), policy, None).read(slipped))
    assert send_as_the_original(url, envelope_for(folder, bond_id=unknown)) == REFUSED
    missing = ("--store", tmp_path / "none.sqlite", "--json")
    assert cli("revoke", unknown, *missing).failure == (3, "store_invalid")
    assert cli("mcp", "--policy", folder / "ferries.yaml", *missing).failure == (3, "store_invalid")
    assert list(tmp_path.iterdir()) == []


def test_the_endpoint_answers_as_the_original_does(url):
    card, older = (
        httpx.get(f"{url}.well-known/{name}.json", trust_env=False, timeout=30).json()
        for name in ("agent-card", "agent")
    )
    assert card == older
    assert (card["protocolVersion"], card["preferredTransport"], card["url"]) == ("0.3.0", "JSONRPC", url)
    assert (card["skills"][0]["id"], card["capabilities"]["extensions"][0]["uri"]) == ("context-receive", EXTENSION)
    for response, code in (
        (post(url, content=b"{"), -32700),
        (post(url, content=b" " * 2**20 + b"{}"), -32600),
        (post(url, "no/such"), -32601),
        (post(url), -32602),
        (post(url, "tasks/get", {"id": "x"}), -32001),
    ):
        assert (response.status_code, response.json()["error"]["code"]) == (200, code)
    for headers in ({"Origin": url}, {"Host": "other.example"}):
        response = post(url, headers=headers)
        assert (response.status_code, response.json()) == (403, {"error": "local_boundary"})
    assert send_as_the_original(url, {"capsule": 1}) == REFUSED
    assert not post(url, "ListTasks", headers={"A2A-Version": "1.0"}).json()["result"].get("tasks")


def test_the_carrier_refuses_requests_that_a2a_calls_invalid(folder, url):
    envelope, version = envelope_for(folder), {"A2A-Version": "1.0"}
    old = {"role": "user", "messageId": word(), "taskId": "unknown", "parts": [{"kind": "data", "data": envelope}]}
    new = old | {"role": "ROLE_USER", "parts": [{"data": envelope}]}
    for response, code in (
        (post(url, params={"message": old}), -32001),
        (post(url, "SendMessage", {"message": new}, headers=version), -32001),
        (post(url, "SendMessage", headers=version), -32602),
        (post(url, "SendMessage", {"message": {"parts": new["parts"]}}, headers=version), -32602),
        (post(url, params={"message": old | {"taskId": None}}, headers={"Content-Type": "text/plain"}), -32005),
    ):
        assert response.json()["error"]["code"] == code
    assert '"accepted": true' in send_as_the_original(url, envelope)  # None of those has taken it.
    card = httpx.get(f"{url}.well-known/agent-card.json", trust_env=False, timeout=30)
    assert "max-age" in card.headers["cache-control"]


def test_a_mismatch_of_dialects_says_so(folder, tmp_path):
    other = load_policy(folder / "ferries.yaml").in_other_dialect()
    (tmp_path / "e.json").write_text(json.dumps(envelope_for(folder, policy=other)))
    verify = (
        "verify",
        tmp_path / "e.json",
        "--policy",
        folder / "ferries.yaml",
        "--public-key",
        folder / "keys/issuer.pub.pem",
    )
    ran = cli(*verify, "--json")
    assert ran.failure == (1, "policy_mismatch")
    assert "--dialect required-labels" in ran.json["message"]
    cli(*verify, "--dialect", "required-labels").ok


@pytest.mark.parametrize(
    "target", ["http://bus.example/", "http://user:word@127.0.0.1/", "ftp://127.0.0.1/", "http://127.0.0.1:99999/"]
)
def test_send_refuses_an_open_link(target):
    with fails("invalid_input", "must be https"):
        sender._require_private(target)


def test_without_the_extra_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "a2a", None)
    ran = cli("serve", "--policy", "p", "--public-key", "k", "--store", "s")
    assert (ran.code, ran.err.count("\n"), "[a2a]" in ran.err) == (3, 1, True)


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_schemas_are_current(name):
    assert json.loads((ROOT / f"docs/schemas/{name}.json").read_text()) == schema_of(name), "run `make schemas`"
    jsonschema.Draft202012Validator.check_schema(schema_of(name))


def test_real_messages_fit_their_schemas(keys, folder):
    forge = Forge(keys.get, load_policy(folder / "ferries.yaml"))
    jsonschema.validate(vectors("parabiont")["verify"][0]["envelope"]["capsule"], cli("schema").ok.json)
    jsonschema.validate(json.loads((folder / "ferries.yaml").read_text()), cli("schema", "policy").ok.json)
    for message in (forge.candidate, forge.delivery(), forge.reviewed([forge.approval()])):
        jsonschema.validate(json.loads(msgspec.json.encode(message)), schema_of(f"message-{message.kind}"))


async def test_g1_a_receivers_door_takes_only_the_issuers_that_it_names(people, live, folder):
    door = f"127.0.0.1:{free_port()}"
    async with live.stopped("receiver-1"):
        change_settings(live.home, doors={"receiver-1": {"listen": door}})
    try:
        url, starter = f"http://{door}/", live.home.policy("starter")
        envelope = envelope_for(folder, policy=starter)
        bond = envelope["capsule"]["bond_id"]
        assert send_as_the_original(url, envelope) == REFUSED
        live.cli("add", "issuer", "acme", "--receiver", "receiver-1", "--public-key", folder / "keys/issuer.pub.pem").ok
        for forged in ({"issuer": live.home.identity("signer")}, {"bond_id": await people.submit()}):
            assert send_as_the_original(url, envelope_for(folder, policy=starter, **forged)) == REFUSED
        assert '"accepted": true' in send_as_the_original(url, envelope)
        assert send_as_the_original(url, envelope) == REFUSED
        status = await people.operator.status(bond)
        assert (status.state, status.service, status.operator_evidence) == ("live", "acme", False)
        assert not (await people.gateway.read(bond)).operator_evidence
        assert len((await people.operator.exposure(bond[:8])).reads) == 1
        await people.operator.revoke(bond[:8])
        with fails("revoked"):
            await people.gateway.read(bond)
    finally:
        async with live.stopped("receiver-1"):
            change_settings(live.home, doors=None)
