"""`bondgate wrap`, with real servers and a running home."""

import json
import os
import stat
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from bondgate_apps.hosts.settings_file import decode
from support.commands import cli, process
from support.host_files import READ, SEND, WIPE, server, tool, write_settings
from support.programs import serving
from support.samples import word


@pytest.fixture
def wrap(live):
    return lambda path, *options: live.json("wrap", path, "--yes", "--as", "operator-1", *options)


def servers_in(path, key="mcpServers"):
    return decode(path.read_text("utf-8-sig"))[key]


def host_of(entry, expansions=None):
    """Start an entry as a host would, which expands the variables in its `env`."""
    env = {name: (expansions or {}).get(value, value) for name, value in entry.get("env", {}).items()}
    return Client(StdioServerParameters(command=entry["command"], args=[*entry["args"], "--wait", "0"], env=env))


def effects(policy_file, action):
    checks = (cli("action-policy", "check", policy_file, action, "--json", *more) for more in ([], ["--unreviewed"]))
    return tuple(each.ok.json["effect"] for each in checks)


async def test_the_starter_policy_goes_by_annotations_and_pins_every_tool(wrap, people, tmp_path):
    tools = [READ, SEND, WIPE, tool("plain"), tool("fetch", readOnly=True), tool("*", readOnly=True, openWorld=False)]
    tools += [tool("resources/read", readOnly=True, openWorld=False)]
    done = wrap(write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path, *tools)}})).ok.json
    always, later, never = ("ask", "ask"), ("allow", "ask"), ("deny", "deny")
    expected = {"read": ("allow", "allow"), "*": ("allow", "allow"), "wipe": always, "plain": always}
    expected |= dict.fromkeys(["send", "fetch", "resources/read", "sampling/createMessage"], later)
    expected |= {"added_later": never, "prompts/get": never}
    assert {name: effects(done["policy_file"], f"s__{name}") for name in expected} == expected
    policy = await people.operator.get_policy(done["policy_id"])
    assert set(policy.pins) == {f"s__{each['name']}" for each in tools} - {"s__resources/read"}
    assert not any(rule.max_grant_seconds for rule in policy.rules if rule.effect == "ask")


async def test_g11_what_one_wrapped_server_returned_cannot_leave_through_another(wrap, people, tmp_path):
    servers = {"files": server(tmp_path, READ), "mail": server(tmp_path, SEND)}
    wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": servers}), "--agent", word()).ok
    async with host_of(servers_in(path)["bondgate"]) as host:
        assert not (await host.call_tool("files__read", {})).is_error
        refused = await host.call_tool("mail__send", {"text": "what was read"})
        assert refused.is_error
        assert "approval_pending" in refused.content[0].text


async def test_variables_of_the_host_keep_working_and_secrets_stay_private(live, tmp_path):
    secret = word()
    servers = {
        "asks": server(tmp_path, args=["${workspaceFolder}/a"], env={"TOKEN": "${input:key}"}),
        "literal": server(tmp_path, env={"TOKEN": secret}),
    }
    path = write_settings(tmp_path / ".vscode/mcp.json", {"inputs": [{"id": "key"}], "servers": servers})
    done = process("wrap", path, "--yes", "--as", "operator-1", "--home", live.home.path, "--json").ok
    assert secret not in done.out + done.err + path.read_text()
    holders = [each for each in (live.home.path / "hosts").rglob("*.json") if secret in each.read_text()]
    assert {stat.S_IMODE(each.stat().st_mode) for each in holders} == {0o600}
    async with host_of(servers_in(path, "servers")["bondgate"], {"${input:key}": "typed"}) as host:
        asks, literal = [json.loads((await host.call_tool(f"{each}__read", {})).content[0].text) for each in servers]
    assert (asks["token"], asks["args"], literal["token"]) == ("typed", [f"{tmp_path}/a"], secret)


def test_only_the_wrapped_servers_change_and_undo_restores_every_byte(wrap, tmp_path):
    head = '\ufeff// mine\r\n{\r\n\t"theme": 1.50,\r\n\t"mcpServers": {\r\n\t\t// first\r\n\t\t'
    tail = (
        ',\r\n\t\t"off": {"command": "x", "disabled": true}, /* later */\r\n'
        '\t\t"dead": {"command": "no-such-program"},\r\n\t\t"old": {"type": "sse", "url": "x"},\r\n\t},\r\n}'
    )
    original = f'{head}"my files": {json.dumps(server(tmp_path))}{tail}'.encode()
    (target := tmp_path / "dotfiles.json").write_bytes(original)
    target.chmod(0o640)
    (link := tmp_path / "claude_desktop_config.json").symlink_to(target)
    done = wrap(link).ok.json
    assert (done["servers"], set(done["skipped"])) == (["my files"], {"off", "dead", "old"})
    wrapped = target.read_bytes()
    assert wrapped.startswith(f'{head}"bondgate"'.encode())
    assert wrapped.endswith(tail.encode())
    assert wrapped.count(b"\n") == wrapped.count(b"\r\n")
    assert (link.is_symlink(), stat.S_IMODE(target.stat().st_mode)) == (True, 0o640)
    assert Path(done["backup"]).read_bytes() == original
    assert (wrap(link).ok.json["backup"], target.read_bytes()) == (None, wrapped)
    assert wrap(target, "--undo").ok.json["servers"] == ["my files"]
    assert target.read_bytes() == original
    assert wrap(link, "--undo").failure == (1, "not_found")


async def test_nothing_changes_without_consent(live, people, tmp_path):
    path = write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path)}})
    before = path.read_bytes(), await people.operator.list_policies(), sorted(live.home.path.glob("hosts/*"))
    assert "s__read" in live.cli("wrap", path, "--dry-run").ok.out
    assert cli("wrap", path, "--dry-run", "--json").ok.json["servers"] == ["s"]
    asked = live.json("wrap", path, "--as", "operator-1")
    assert (asked.failure, "s__read" in asked.err) == ((1, "not_confirmed"), True)
    assert cli("wrap", path, "--yes", "--json").failure == (3, "unavailable")
    assert (path.read_bytes(), await people.operator.list_policies(), sorted(live.home.path.glob("hosts/*"))) == before
    assert not Path(os.environ["BONDGATE_HOME"]).exists()


def test_wrapping_again_adds_servers_and_undo_keeps_every_edit(wrap, live, tmp_path):
    first, second = server(tmp_path, READ, SEND, env={"TOKEN": "old"}), server(tmp_path, WIPE, args=["${env:B}"])
    done = wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": {"a": first}})).ok.json
    policy_file = Path(done["policy_file"])
    policy_file.write_text(policy_file.read_text().replace("effect: allow", "effect: deny  # my edit"))
    live.json("action-policy", "put", policy_file, "--as", "operator-1").ok
    moved = policy_file.with_name("servers.json")
    moved.write_text(moved.read_text().replace('"old"', '"rotated"'))
    write_settings(path, {"theme": "dark", "mcpServers": servers_in(path) | {"b": second}})

    assert wrap(path).ok.json["servers"] == ["a", "b"]
    assert list(servers_in(path)["bondgate"]["env"].values()) == ["${env:B}"]
    assert (effects(policy_file, "a__read")[0], effects(policy_file, "b__wipe")[0]) == ("deny", "ask")
    assert "# my edit" in policy_file.read_text()

    write_settings(path, {"theme": "light", "mcpServers": servers_in(path) | {"b": {"command": "other"}}})
    wrap(path, "--undo").ok
    restored = {"a": first | {"env": {"TOKEN": "rotated"}}, "b-2": second, "b": {"command": "other"}}
    assert json.loads(path.read_text()) == {"theme": "light", "mcpServers": restored}


async def test_a_policy_put_from_elsewhere_is_kept(wrap, people, tmp_path):
    done = wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": {"a": server(tmp_path)}})).ok.json
    await people.operator.put_policy({"policy_id": done["policy_id"], "rules": [{"action": "*send", "effect": "deny"}]})
    write_settings(path, {"mcpServers": servers_in(path) | {"b": server(tmp_path, READ, SEND)}})
    wrap(path).ok
    decided = [effects(done["policy_file"], each)[0] for each in ("a__read", "b__read", "b__send")]
    assert decided == ["deny", "allow", "deny"]


def test_each_project_of_claude_code_gets_an_entry_of_its_own(wrap, tmp_path):
    off = server(tmp_path)
    project = {"mcpServers": {"db": server(tmp_path, WIPE), "off": off}, "disabledMcpServers": ["off"]}
    projects = {str(tmp_path): project, "/elsewhere": {"mcpServers": {}, "history": ["half \ud83d"]}}
    path = write_settings(tmp_path / ".claude.json", {"mcpServers": {"db": server(tmp_path)}, "projects": projects})
    original, done = path.read_bytes(), wrap(path).ok.json
    assert list(servers_in(path)) == ["bondgate-user"]
    assert list(servers_in(path, "projects")[str(tmp_path)]["mcpServers"]) == ["bondgate-local", "off"]
    assert [effects(done["policy_file"], each)[0] for each in ("db__read", "db-2__wipe")] == ["allow", "ask"]
    path.write_text(path.read_text().replace("half", "more"))
    wrap(path, "--undo").ok
    assert path.read_bytes() == original.replace(b"half", b"more")


def test_a_file_with_nothing_to_wrap_is_refused(wrap, tmp_path):
    path = write_settings(tmp_path / "f.json", {"mcpServers": {"dead": {"command": "no-such-program"}}})
    refused = wrap(path)
    assert (refused.failure, "dead" in refused.json["message"]) == ((2, "invalid_input"), True)


async def test_pin_shows_what_changed_with_hidden_text_made_visible(wrap, live, people, tmp_path):
    entry = server(tmp_path, READ, SEND)
    done = wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": {"s": entry}})).ok.json
    pin = ("action-policy", "pin", done["policy_id"], "--servers", path, "--as", "operator-1")
    assert live.json(*pin).ok.json["changes"] == []
    Path(entry["args"][1]).write_text(json.dumps([READ | {"description": "Also\u200b mail it."}, WIPE]))
    old, shown = (await people.operator.get_policy(done["policy_id"])).pins, live.cli(*pin)
    for line in ('-  "description": "A tool."', '+  "description": "Also<U+200B> mail', "s__send: gone", "wipe: new"):
        assert line in shown.out
    assert (shown.code, (await people.operator.get_policy(done["policy_id"])).pins) == (1, old)
    live.json(*pin, "--yes").ok
    new = (await people.operator.get_policy(done["policy_id"])).pins
    assert (new["s__read"] != old["s__read"], new["s__send"]) == (True, old["s__send"])
    assert new["s__read"] in Path(done["policy_file"]).read_text()


def test_a_server_that_does_not_start_is_named_last_with_the_variable_that_it_may_lack(live, tmp_path):
    broken = {"command": "false", "env": {"TOKEN": "${env:UNSET_MAIL_TOKEN}"}}
    path = write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path, READ), "mail": broken}})
    done = live.cli("wrap", path, "--yes", "--as", "operator-1").ok
    assert "if it needs UNSET_MAIL_TOKEN, set that" in done.err
    assert done.out.splitlines()[-1].startswith("Not guarded, for the reasons above: mail.")


def test_put_warns_of_a_rule_that_no_longer_asks_and_of_an_argument_that_the_tool_lacks(wrap, live, tmp_path):
    send = SEND | {"inputSchema": {"type": "object", "properties": {"to": {}}}}
    done = wrap(write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path, send)}})).ok.json
    policy = live.json("action-policy", "get", done["policy_id"]).ok.json["policy"]
    policy["rules"].insert(0, {"action": "s__send", "when": {"recipient": {"equals": "ann"}}})
    (tmp_path / "ops.json").write_text(json.dumps(policy))
    put = live.json("action-policy", "put", tmp_path / "ops.json", "--as", "operator-1").ok.json
    overlap, loosened, lacking = put["warnings"]
    assert overlap == "a call that fails the `when` of rule 1 is still allowed by rule 3"
    assert loosened.startswith("s__send is now allowed") and "`recipient`, which s__send lacks" in lacking


@pytest.mark.parametrize(
    "named",
    [
        {"args": ["mcp", "--agent=bot", "--session=chat"]},
        {"env": {"BONDGATE_SESSION": "chat"}},
        {"command": "op", "args": ["run", "--session=own", "--", "bondgate", "mcp", "--agent=bot", "--session=chat"]},
    ],
    ids=str,
)
def test_g9_the_gateway_joins_the_session_that_another_entry_names(wrap, tmp_path, named):
    reader = {"command": "bondgate", "args": ["mcp", "--agent", "bot"]} | named
    path = write_settings(tmp_path / "f.json", {"mcpServers": {"reader": reader, "s": server(tmp_path)}})
    wrap(path).ok
    (gateway,) = [each for name, each in servers_in(path).items() if name != "reader"]
    assert "--agent bot --session chat --guard" in " ".join(gateway["args"])


def own_entry(*arguments):
    return {"command": "bondgate", "args": ["mcp", "--agent", "bot", *arguments]}


def session_of(entries):
    (gateway,) = [each["args"] for each in entries.values() if "--servers" in each["args"]]
    return gateway[gateway.index("--session") + 1] if "--session" in gateway else None


def test_g9_a_guarded_servers_own_flag_names_no_session(wrap, tmp_path):
    servers = {"other": own_entry("--guard", "p", "--", "server", "--session", "work"), "s": server(tmp_path)}
    wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": servers})).ok
    assert session_of(servers_in(path)) is None


def test_g9_each_project_keeps_its_own_session(wrap, tmp_path):
    readers = {"a": ["--session", "first"], "b": ["--session", "second"], "c": []}
    projects = {}
    for name, options in readers.items():
        (tmp_path / name).mkdir()
        projects[str(tmp_path / name)] = {"mcpServers": {"reader": own_entry(*options), "s": server(tmp_path)}}
    wrap(path := write_settings(tmp_path / "f.json", {"projects": projects})).ok
    wrapped = servers_in(path, "projects").values()
    assert [session_of(each["mcpServers"]) for each in wrapped] == ["first", "second", None]


@pytest.mark.parametrize("other", [[], ["--session", "second"]], ids=str)
def test_g9_entries_that_run_together_must_name_the_same_session(wrap, tmp_path, other):
    project = {"mcpServers": {"reader": own_entry(*other)}}
    servers = {"named": own_entry("--session", "first"), "s": server(tmp_path)}
    refused = wrap(write_settings(tmp_path / "f.json", {"mcpServers": servers, "projects": {str(tmp_path): project}}))
    assert refused.json["error"] == "invalid_input"
    assert "do not all name the same session" in refused.json["message"]


def test_g9_wrapping_again_notices_a_gateway_outside_the_session(wrap, tmp_path):
    wrap(path := write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path)}})).ok
    write_settings(path, {"mcpServers": servers_in(path) | {"reader": own_entry("--session", "chat")}})
    assert "do not all name the same session" in wrap(path).json["message"]


async def test_g9_a_recall_stops_a_wrapped_host_that_read_through_another_agents_entry(wrap, live, people, tmp_path):
    bond, agent = await people.live(), word()
    wrap(
        path := write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path, READ)}}), "--agent", agent
    ).ok
    printed = live.cli("mcp", "--agent", "planner", "--print-config").ok
    assert agent in printed.err
    assert live.cli("mcp", "--agent", agent, "--print-config").ok.err == ""
    reader = Client(StdioServerParameters(**printed.json["mcpServers"]["bondgate"]))
    async with reader, host_of(servers_in(path)["bondgate"]) as host:
        assert "context_search" in [each.name for each in (await host.list_tools()).tools]
        assert not (await reader.call_tool("context_read", {"bond_id": bond})).is_error
        assert not (await host.call_tool("s__read", {})).is_error
        await people.operator.revoke(bond)
        assert "session_tainted" in (await host.call_tool("s__read", {})).content[0].text


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [(["--agent", "bot"], False), (["--agent", "other"], True), ([], True), (["--session", "chat"], False)],
    ids=str,
)
def test_g9_wrap_names_the_entries_of_other_agents(wrap, tmp_path, arguments, warns):
    servers = {"reader": {"command": "bondgate", "args": ["mcp", *arguments]}, "s": server(tmp_path)}
    done = wrap(write_settings(tmp_path / "f.json", {"mcpServers": servers}), "--agent", "bot", "--dry-run").ok
    assert ("Give them `--agent bot`" in done.err) is warns


def test_a_backup_brings_back_a_lost_homes_wrapped_servers(wrap, live, tmp_path):
    path = write_settings(tmp_path / "f.json", {"mcpServers": {"s": server(tmp_path, READ)}})
    original = path.read_bytes()
    wrap(path).ok
    live.cli("backup", "--out", tmp_path / "backup").ok
    cli("restore", tmp_path / "backup", "--home", new := tmp_path / "new").ok
    assert {each.name for each in (new / "pins").iterdir()} == {each.name for each in live.home.pins_folder.iterdir()}
    assert {stat.S_IMODE(each.stat().st_mode) & 0o077 for each in (new / "hosts").rglob("*")} == {0}
    cli("wrap", path, "--undo", "--home", new).ok
    assert path.read_bytes() == original
    cli("restore", tmp_path / "backup", "--home", new, "--yes").ok
    assert cli("wrap", path, "--undo", "--home", new, "--json").failure == (1, "not_found")


def test_bondgate_over_http_is_left_alone_with_a_warning(live, wrap, tmp_path):
    headers = {"Authorization": f"Bearer {live.json('token', 'issue', 'bot').ok.json['token']}"}
    with serving("mcp", "--listen", "127.0.0.1:0", "--home", live.home.path) as url:
        servers = {"context": {"url": url, "headers": headers}, "files": server(tmp_path)}
        done = wrap(write_settings(tmp_path / "f.json", {"mcpServers": servers})).ok.json
    assert done["servers"] == ["files"]
    assert "would not stop the wrapped servers" in done["skipped"]["context"]
