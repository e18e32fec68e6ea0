"""Reading and editing hosts' settings files as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bondgate_apps.hosts.object_text import ObjectText
from bondgate_apps.hosts.servers_file import load_servers, prefixes
from bondgate_apps.hosts.settings_file import decode
from bondgate_apps.hosts.variables import carrier
from support.commands import cli
from support.host_files import write_settings
from support.samples import fails


@pytest.mark.parametrize(
    "layout", ['{"mcpServers": %s}', '{"servers": %s,}', '{"mcp": {"servers": %s}}', '{"mcp.servers": %s} // end']
)
def test_servers_are_read_with_comments_trailing_commas_and_a_byte_order_mark(tmp_path, layout):
    servers = '{ // mine\r\n "a": {"command": "x", /* , */ "args": ["http://h//p", 8,], "env": {"N": 1, "U": null},},}'
    (path := tmp_path / "mcp.json").write_bytes((layout % servers).encode("utf-8-sig"))
    [server] = load_servers(path).servers
    assert (server.command, server.args, server.env) == ("x", ["http://h//p", "8"], {"N": "1"})


def test_variables_expand_as_in_the_hosts(tmp_path):
    (tmp_path / ".env").write_text("# keys\nexport KEY='a b'\nBOTH=file\n")
    expected = {
        "${SET}": "${OTHER}",
        "${UNSET}": "${UNSET}",
        "${UNSET:-x:-y}": "x:-y",
        "${env:SET}-${env:UNSET}": "${OTHER}-",
        "${workspaceFolder}${/}a": f"{tmp_path}/a",
        "${input:key}": "typed",
        "$SET": "$SET",
    }
    entry = {"command": "x", "args": list(expected), "envFile": "${workspaceFolder}/.env", "env": {"BOTH": "entry"}}
    path = write_settings(tmp_path / ".vscode/mcp.json", {"servers": {"a": entry}})
    [server] = load_servers(path, {"SET": "${OTHER}", "OTHER": "no", carrier("${input:key}"): "typed"}).servers
    assert (server.args, server.env) == (list(expected.values()), {"KEY": "a b", "BOTH": "entry"})
    assert "${input:key}" in load_servers(path, {}).skipped["a"]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"type": "sse", "url": "http://127.0.0.1/sse"}, "sse"),
        ({"url": "http://127.0.0.1/", "oauth": {"clientId": "c"}}, "OAuth"),
        ({"url": "http://${UNSET}/"}, "not set"),
        ({"url": "http://127.0.0.1:99999/"}, "no valid host or port"),
        ({"command": "x", "disabled": True}, "disabled"),
        ({"command": "x", "sandboxEnabled": True}, "sandbox"),
        ({"command": "x", "envFile": "missing.env"}, "cannot be read"),
        ({"command": "x", "env": {"KEY": ["hunter2"]}}, "malformed"),
        ({"command": "~\0hunter2"}, "null character"),
        ({"command": "x", "cwd": "~\0hunter2"}, "null character"),
        ({"command": "x", "envFile": "hunter2\0"}, "null character"),
        ({"command": "uvx", "args": ["bondgate", "mcp"]}, "own entry"),
        ("hunter2", "malformed"),
        ({}, "neither"),
    ],
)
def test_a_server_that_cannot_be_served_is_named_with_the_reason(tmp_path, entry, reason):
    loaded = load_servers(write_settings(tmp_path / "f.json", {"mcpServers": {"a": entry, "b": {"command": "x"}}}), {})
    assert [each.name for each in loaded.servers] == ["b"]
    assert reason in loaded.skipped["a"]
    assert "hunter2" not in loaded.skipped["a"]


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"mcpServers": {\n"a": hunter2}}', "[" * 100_000])
def test_a_file_without_servers_is_refused_and_not_quoted(tmp_path, text):
    (path := tmp_path / "f.json").write_text(text)
    with fails("invalid_input") as refusal:
        load_servers(path)
    assert "hunter2" not in str(refusal.value)


def test_prefixes_are_distinct_and_safe():
    names = ["a.b", "a_b", "a__b", "файлы", "my server"]
    assert list(prefixes(names).values()) == ["a_b-2", "a_b", "a_b-3", "server", "my_server"]


@given(st.lists(st.text("ab_.", max_size=6).map(lambda end: "x" * 29 + end), unique=True), st.randoms())
def test_a_prefix_that_wrap_stored_is_read_as_itself_in_any_order(names, random):
    stored = list(prefixes(names, taken=prefixes(names).values()).values())
    random.shuffle(stored)
    assert list(prefixes(stored).values()) == stored


def test_the_prefix_of_a_long_name_does_not_depend_on_the_other_servers():
    names = [f"example.postgres-mcp-server-orders-{each}" for each in ("dev", "staging", "prod")]
    assert prefixes(names) == {name: prefixes([name])[name] for name in names}


GAPS = st.lists(st.sampled_from([" ", "\n", "\r\n\t", '/* ",} */', '// "{,\n']), max_size=2).map("".join)
VALUES = st.sampled_from(["1", "null", '"}, // \\""', "[1, {}]", '{"a": {"b": [],}}'])


@given(st.lists(st.tuples(st.sampled_from("abc"), VALUES, GAPS, GAPS, GAPS), min_size=1), st.booleans(), GAPS)
def test_an_edit_changes_only_its_member(members, trailing_comma, gap):
    inside = ",".join(f'{g1}"{name}"{g2}:{value}{g3}' for name, value, g1, g2, g3 in members)
    before, after = f'{gap}{{"x": {{"s": 1}}, "s":{gap}', f"{gap}}}"
    text = f"{before}{{{inside}{',' * trailing_comma}{gap}}}{after}"
    listed = ObjectText.at(text, ["s"])
    listed.add("new", listed.laid_out({"k": [1]}), before="a")
    listed.remove("a")
    kept = {name: value for name, value in decode(text)["s"].items() if name != "a"}
    assert decode(str(listed))["s"] == kept | {"new": {"k": [1]}}
    assert (listed.before, listed.after) == (before, after)


@pytest.mark.parametrize("name", "abc")
def test_strict_json_stays_strict(name):
    listed = ObjectText.at(json.dumps({"s": dict.fromkeys("abc", 1)}, indent=4), ["s"])
    listed.remove(name)
    assert str(listed) == json.dumps({"s": dict.fromkeys("abc".replace(name, ""), 1)}, indent=4)


def test_a_damaged_record_of_a_wrapped_host_does_not_stop_print_config(home):
    (record := home.hosts_folder / "cursor-1/wrapped.json").parent.mkdir(parents=True)
    record.write_text("")
    assert "mcpServers" in cli("mcp", "--print-config", "--home", home.path).ok.json
