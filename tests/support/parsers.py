"""The parsers of what hosts, servers, browsers and folders hand to Bondgate, each with the property that it must have.

They only read, so unlike those in `decoders.py` they have no round trip.
"""

import gzip
import json
import os
import re
import warnings
from contextlib import suppress

from a2a.types import Message
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import Parse, ParseError
from msgspec import Raw
from msgspec.json import encode
from webauthn.helpers import bytes_to_base64url

from bondgate.home.archive_files import archives_in
from bondgate.home.collections import Collection
from bondgate.home.store_url import connection_options, without_login
from bondgate.text.documents import Defaults
from bondgate.text.gitignore import IgnoreFile, ignored_by
from bondgate_apps.a2a import parts
from bondgate_apps.console.hosted import ceremonies
from bondgate_apps.hosts import settings_file
from bondgate_apps.hosts.object_text import ObjectText
from bondgate_apps.hosts.servers_file import load_servers
from bondgate_apps.mcp.gateway import definitions, hidden_text, jsonrpc, redaction
from bondgate_apps.mcp.gateway.incoming import refusal_of
from bondgate_apps.mcp.gateway.result_text import ResultText, split_into_items
from bondgate_contracts.actions.patterns import require_pattern
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.errors import Reason
from bondgate_contracts.base.packing import pack, unpack
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.read_rules import place_of
from bondgate_contracts.identity.passkeys import answers_challenge
from bondgate_policies.action_rules import action_policy_of, decide
from bondgate_policies.constraints.arguments import _matches
from bondgate_policies.system.files import InputFile
from bondgate_workers.receiver import search_terms
from support import history
from support.decoders import ARCHIVE_HEAD, RULED_POLICY, Decoder, saved
from support.history import BOND, CANDIDATE, POLICY, TRUST, sign
from support.passkeys import ORIGIN, Authenticator


def _parser(check, *seeds):
    return Decoder(bytes, list(seeds), bytes, check)


def _of_text(check, *seeds):
    return _parser(lambda data: check(data.decode(errors="replace")), *(each.encode() for each in seeds))


def _host_settings(data):
    """An entry that is added to the text and removed again leaves every other value as it was."""
    document = settings_file.parse_settings(source := InputFile("input", data, Reason.INVALID_INPUT))
    for keys in settings_file.server_lists(document):
        servers, listed = ObjectText.at(source.text(), keys), settings_file.value_at(document, keys)
        assert list(servers.values()) == list(listed)
        servers.add(name := "+".join(["added", *listed]), "{}")
        assert set(settings_file.value_at(settings_file.decode(str(servers)), keys)) == {name, *listed}
        servers.remove(name)
        assert json.dumps(settings_file.decode(str(servers))) == json.dumps(document)
    load_servers(saved(data), {"TOKEN": "t"})


def _rpc_message(data):
    """Whatever comes, the answer is one line of JSON."""
    try:
        message = jsonrpc.parse(data)
        answer = jsonrpc.response(message.id or b"null", b"{}" if message.method else jsonrpc.outcome_of(message))
    except jsonrpc.RpcError as error:
        answer = refusal_of(data, error)
    assert len(answer.splitlines()) == 1
    assert {"jsonrpc", "id"} < jsonrpc.members(answer).keys()
    jsonrpc.repaired(data).decode()


def _as_relayed(data):
    """Return the JSON as it is once the relay has taken a server's answer, or None if it would not."""
    with suppress(jsonrpc.RpcError):
        return jsonrpc.outcome_of(jsonrpc.parse(jsonrpc.repaired(b'{"id":1,"result":%b}' % data)))
    return None


def _listed_entry(data):
    for kind in definitions.KINDS if (raw := _as_relayed(data)) else ():
        if entry := definitions.entry_of(kind, Raw(raw)):
            assert jsonrpc.get(jsonrpc.members(encode(entry.listed)), kind.key, str) == entry.key
            hidden_text.has_hidden_text(entry.definition)


def _redacted_result(data):
    if raw := _as_relayed(data):
        assert _as_relayed(redaction.redact(raw, ["secrets", "personal_data", "hidden_text"]))


def _reviewed_result(data):
    for method in ("tools/call", "resources/read", "prompts/get") if (raw := _as_relayed(data)) else ():
        result = ResultText.of(method, raw)
        items = split_into_items(result.texts, 4, 200)
        assert len(items) <= 4
        assert all(0 < len(each) <= 200 for each in items)
        assert _as_relayed(result.rebuilt(items[:1], len(items), "file:///a"))


def _a2a_message(text):
    with suppress(ParseError, ContentTypeNotSupportedError):
        message = Parse(text, Message())
        parts.note_of(message, "bot")
        assert all(each.text for each in parts.items_of(message, POLICY, Defaults.of(POLICY)))


_DEVICE = Authenticator()
_ATTESTATION, _CLIENT_DATA = _DEVICE.registration(ceremonies._enrolment_challenge("token"))


def _registration(attestation):
    fields = {"id": _DEVICE.passkey.credential_id, "clientDataJSON": _CLIENT_DATA, "attestationObject": attestation}
    form = {name: bytes_to_base64url(value) for name, value in fields.items()}
    passkey = ceremonies.created_passkey(form, ORIGIN, "token")
    assert passkey or attestation != _ATTESTATION
    if passkey:  # Whatever key it has, a signature by another is refused, and raises nothing.
        assert not answers_challenge(passkey, *Authenticator().assertion(bytes(32)), bytes(32))


def _gitignore(data):
    for path, is_folder in (("/a/docs", True), ("/a/docs/b.md", False), (os.fsdecode(b"/a/\xff [x].txt"), False)):
        found = ignored_by([IgnoreFile(".gitignore", "/a/", data)], path, is_folder=is_folder)
        assert found is None or 0 < int(found.rpartition(" ")[2]) <= data.count(b"\n") + 1


def _archive(data):
    """Take the lines uncompressed, since gzip's checksum would reject nearly every mutated input."""
    for head, records in archives_in(saved(gzip.compress(data)), TRUST):
        assert len(list(records)) <= head.last - head.first + 1


def _store_url(url):
    options = connection_options(url)
    assert connection_options(without_login(url)).keys().isdisjoint(["user", "password", "sslpassword"])
    assert connection_options(without_login(url)).get("host") == options.get("host")


def _phrase(text):
    assert Phrase.of(text).is_in(f"Before, {text} . After")


def _search_text(text):
    search_terms.text_terms(search_terms.split_headings(text)[1])
    search_terms.query_terms(text)


def _stored_row(data):
    with suppress(ValueError, RecursionError):
        json.loads(data.decode())
        assert unpack(pack(data)) == data


_RULES = InputFile("rules", RULED_POLICY, Reason.INVALID_POLICY)
_RULED = action_policy_of(_RULES.convert(_RULES.yaml(), ActionPolicy))


def _argument(text):
    for action, name in (("files__read", "path"), ("fetch", "url"), ("send", "to")):
        decide(_RULED, "bot", action, {name: text, "a": {"b": 2}, "cc": "a"})


def _pattern(text):
    """The first line is a value, and the rest a pattern. A rule reads it as Python does, or cannot tell."""
    value, _, pattern = text.partition("\n")
    with warnings.catch_warnings(action="ignore"):
        try:
            require_pattern(pattern)
        except ValueError:
            return
        value = value[:8]  # Python's own matcher has no time limit.
        found = _matches(value, pattern)
        # The two matchers differ on rare characters, on POSIX classes, and on whether `\B` fits an empty text.
        is_plain = text.isascii() and value.isprintable() and value and "[:" not in pattern
        if is_plain and found is not None:
            assert found == bool(re.fullmatch(pattern, value))


_HOST_FILE = b"""{
  // The team's servers
  "mcpServers": {
    "files": {"command": "npx", "args": ["-y", "${workspaceFolder}", 1], "env": {"A": "${env:TOKEN}"}, "cwd": "~"},
    'web': {"type": "http", "url": "https://a.example.org/${B:-c}", "headers": {"X": "${input:key}"}}, /* Soon */
  },
}
"""
_TOOL = {"name": "a", "title": None, "inputSchema": {"properties": {"b": {}}}, "annotations": {"readOnlyHint": True}}
_RESULTS = [
    {"content": [{"type": "text", "text": "One.\n\nMail ann@example.org\u200b"}, {"type": "image", "data": "AAAA"}]},
    {"contents": [{"uri": "file:///a", "text": '{"password": "a\\nb"}'}], "structuredContent": {"n": 1.50}},
    {"messages": [{"role": "user", "content": {"type": "resource_link", "uri": "file:///a"}}], "isError": True},
]
_A2A_PARTS = [{"text": "One."}, {"data": {"items": ["Two."]}}, {"raw": "IyBBCgpCLg==", "mediaType": "text/markdown"}]

PARSERS = {
    "host settings": _parser(_host_settings, _HOST_FILE, b'{"mcp": {"servers": {"a": {"command": "b"}}}}'),
    "JSON-RPC message": _parser(
        _rpc_message,
        b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":1.50}}}',
        b'{"jsonrpc":"2.0","id":"a","error":{"code":1,"message":"\\ud83d\\ude00"}}',
    ),
    "listed entry": _parser(_listed_entry, encode(_TOOL), encode({"name": "a", "uri": "b:c", "uriTemplate": "{d}"})),
    "redacted result": _parser(_redacted_result, *map(encode, _RESULTS)),
    "reviewed result": _parser(_reviewed_result, *map(encode, _RESULTS)),
    "A2A message": _of_text(_a2a_message, json.dumps({"parts": _A2A_PARTS, "metadata": {"note": "a"}})),
    "passkey registration": _parser(_registration, _ATTESTATION),
    "gitignore": _parser(_gitignore, b"# a\n*.txt\n!/docs/**/b.md\ndocs/\n[[:alpha:]!-c]?\\ \n"),
    "collection": Decoder(
        lambda data: (source := InputFile("input", data, Reason.INVALID_HOME)).convert(source.json(), Collection),
        [encode(Collection("runbooks", "/srv/runbooks", "service-1", "starter", True))],
    ),
    "archive": _parser(_archive, b"\n".join(sign(each).encode() for each in (ARCHIVE_HEAD, *history.TRAIL))),
    "store URL": _of_text(_store_url, "postgresql://a:b%40@127.0.0.1:5432,[::1]/c?sslmode=require&password=d"),
    "phrase": _of_text(_phrase, "We *acquire* [North](a)wind&amp; <b>Co</b>", "\u6771\u4eac \u0130stanbul"),
    "search text": _of_text(_search_text, "# Queue\n\nRun `ingestCtl --max_age=3` \u6771\u4eac"),
    "cursor": _of_text(place_of, f"{BOND}:1"),
    "stored row": _parser(_stored_row, sign(CANDIDATE).encode()),
    "pattern": _of_text(_pattern, "a{e}\n[^]b]{1,2}\\{?{e}(?#{)", "ab.c\n(?x) (?i:A|b)+ \\. \\w{,3} # {d}"),
    "constrained argument": _of_text(_argument, "/srv/a/../%62", "https://a.example.org:8/?b", "ann"),
}
