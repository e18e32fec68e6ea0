"""Inputs that once crashed, stalled or were quoted by a decoder."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bondgate.home import Home
from bondgate.home.keys import load_key, load_public_key, private_pem, public_pem
from bondgate.home.store_url import connection_options, without_login
from bondgate.text.documents import Defaults, read_items
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason
from bondgate_policies.system import files
from bondgate_policies.system.files import InputFile
from support.samples import fails, policy


def read(name, text):
    return read_items(InputFile(name, text.encode(), Reason.INVALID_CANDIDATE), None, Defaults.of(policy()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- |\n  \n   One.\n", "line 3: not valid YAML: more indented"),
        ("%YAML 1.3\n---\n- One.", "unknown version"),
        ("!!omap [a: 1, a: 2]", "repeated key"),
        ("- !!int", "cannot be read"),
        ("- 9999-12-31T23:59:59.9999999Z", "cannot be read"),
        ('- "\\U99999999"', "cannot be read"),
        ("- " + "9" * 5000, "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_yaml_that_trips_its_parser_is_refused(text, message):
    with fails("invalid_candidate", message):
        read("a.yaml", text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- &a0 {k: v}\n" + "".join(f"- &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(20)), "aliases add"),
        (f"- &i {{text: x, labels: [&a {'x' * 1000}{', *a' * 19}]}}\n" + "- *i\n" * 99, "aliases add"),
        ("&a [*a]", "nested too deeply"),
        ("&a {<<: *a}", "nested too deeply"),
    ],
    ids=["merges", "labels", "a list in itself", "a map in itself"],
)
def test_aliases_cannot_blow_a_file_up(text, message):
    with fails("invalid_candidate", message):
        read("a.yaml", text)


def test_aliases_and_merges_serve_as_usual():
    first, second = read("a.yaml", "- &a {text: One., kind: task}\n- {<<: *a, text: Two.}")
    assert (first.kind, second.kind, second.text) == ("task", "task", "Two.")


def test_a_lone_surrogate_in_a_key_or_a_choice_is_refused():
    for fields in ({"\ud800": 1}, {"kind": "\ud800"}):
        with fails("invalid_candidate", "lone surrogate"):
            read("a.json", json.dumps({"text": "One."} | fields))


@pytest.mark.parametrize(
    ("index", "named"),
    [("9", "unknown key `labels"), ("9" * 5000, r"unknown key \(known: id, kind, labels")],
    ids=["past the end", "huge"],
)
def test_an_unknown_key_that_looks_like_a_place_is_named(index, named):
    with fails("invalid_candidate", named):
        read("a.json", json.dumps({"text": "One.", "labels": ["x"], f"labels[{index}]": 1}))


def test_the_format_is_known_despite_many_blank_lines():
    start = '{"text": "One."}' + "\n" * 1_000_000
    assert [each.text for each in read("standard input", start)] == ["One."]


@pytest.mark.parametrize("line", ["- We acquire Northwind in March: tell no one", "- *Northwind", "- !Northwind x"])
def test_prose_that_yaml_takes_for_syntax_is_not_quoted(line):
    source = InputFile("a.yaml", f"- Fine.\n{line}\n".encode(), Reason.INVALID_CANDIDATE)
    with fails("invalid_candidate", "line 2") as refusal:
        read_items(source, None, Defaults("fact", "general", ["technical"]))
    assert "Northwind" not in str(refusal.value)


@pytest.mark.parametrize("curve", [b"\x6e", b"\x6f", b"\x71"], ids=["X25519", "X448", "Ed448"])
def test_a_key_file_that_names_another_curve_is_refused(tmp_path, curve):
    def relabelled(pem):
        first, body, last = pem.splitlines()
        der = base64.b64decode(body).replace(b"\x2b\x65\x70", b"\x2b\x65" + curve, 1)
        (path := tmp_path / "key.pem").write_bytes(b"\n".join([first, base64.b64encode(der), last]))
        return path

    key = Ed25519PrivateKey.generate()
    with fails("unavailable", "not an Ed25519 private key"):
        load_key(relabelled(private_pem(key)), "signer")
    with fails("invalid_input", "not an Ed25519 public key"):
        load_public_key(relabelled(public_pem(key.public_key().public_bytes_raw())))


@pytest.mark.parametrize(
    ("name", "start", "unit", "reason", "message"),
    [
        ("a.yaml", "", "- a\n", "too_many_items", "more than 20,000 keys and values"),
        ("a.yaml", "[", "a,", "too_many_items", "more than 20,000 keys and values"),
        ("a.yaml", "- &a a\n", "- *a\n", "too_many_items", "more than 20,000 keys and values"),
        ("a.yaml", "- ", "a", "too_large", "a value or a comment takes more than 1,048,576 bytes"),
        ("a.yaml", "", "# a comment\n", "too_large", "a value or a comment takes more than"),
        ("a.yaml", "", f"- {'a' * 9000}\n", "too_large", "its text takes more than 5,500,000 characters"),
        ("a.jsonl", "", '"a"\n', "too_many_items", "lines, and the limit is 500,000"),
        ("a.md", "", f"- {'a' * 32}\n", "too_large", "its text takes more than a bond's 5,500,000 bytes"),
        ("a.txt", "", f"{'a' * 34}\n", "too_large", "its text takes more than a bond's 5,500,000 bytes"),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_a_flood_just_under_the_size_limit_is_refused_before_its_end(name, start, unit, reason, message):
    data = (start + unit * (limits.INPUT_FILE_BYTES_MAX // len(unit) - 2)).encode()
    with fails(reason, f"{name}: .*{message}"):
        read_items(InputFile(name, data, Reason.INVALID_CANDIDATE), policy(), Defaults.of(policy()))


def test_yaml_can_hold_the_most_items_with_the_most_labels():
    labels = [f"l{n}" for n in range(limits.LABELS_MAX)]
    entries = [{"id": f"i{n}", "kind": "fact", "topic": "a", "text": "é" * 99, "labels": labels} for n in range(500)]
    data = json.dumps({"version": "parabiont-candidate/v0.1", "items": entries}, ensure_ascii=False).encode()
    items = read_items(InputFile("a.yaml", data, Reason.INVALID_CANDIDATE), None, Defaults.of(policy()))
    assert [each.text for each in items] == ["é" * 99] * limits.ITEMS_MAX


def test_a_policy_with_too_many_values_is_refused(monkeypatch):
    monkeypatch.setattr(files, "YAML_VALUES_MAX", 1000)
    with fails("too_large", "p.yaml: more than 1,000 keys and values"):
        InputFile("p.yaml", b"- a\n" * 250_000, Reason.INVALID_POLICY).yaml()


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (InputFile.yaml, "```yaml\na: 1\n```\n", "Markdown fence"),
        (InputFile.yaml, "a:\u00a01\nb: 2\n", "no-break space"),
        (InputFile.yaml, "a:\n\tb: 2\n", "not tabs"),
        (InputFile.json, "// Ours\n[1]", "comment"),
        (InputFile.json, "[\n  1,\n]", "comma after the last"),
        (InputFile.json, "\n", "the file is empty"),
    ],
)
def test_a_typing_habit_that_breaks_the_syntax_is_named(parse, text, cause):
    with fails("invalid_input", cause):
        parse(InputFile("input", text.encode(), Reason.INVALID_INPUT))


def test_a_tilde_that_names_no_user_is_part_of_the_name_as_in_a_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Home("~no such user/home").path == tmp_path / "~no such user/home"


def test_a_store_url_is_not_cut_short_at_a_null_character():
    with fails("invalid_input", "malformed"):
        connection_options("postgresql://user:pass\0word@127.0.0.1/stores")


def test_a_password_under_a_percent_encoded_name_is_left_out_of_a_store_url():
    url = "postgresql://127.0.0.1/stores?pass%77ord=hunter2"
    assert connection_options(url)["password"] == "hunter2"
    assert without_login(url) == "postgresql://127.0.0.1/stores"
