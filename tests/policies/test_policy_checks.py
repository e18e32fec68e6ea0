"""Mistakes in custom Rego: builtins that reach outside, fields that the input lacks, errors, and failed examples."""

import json
import re

import pytest

from bondgate_contracts.bonds.policy import RuleFile
from bondgate_policies.item_verdicts import evaluate_items
from bondgate_policies.opa.bundles import allowed_builtins, parse_module
from bondgate_policies.opa.input_fields import missing_fields
from bondgate_policies.policy_checks import check_policy, try_items
from bondgate_policies.policy_files import load_policy
from support.commands import cli
from support.programs import run
from support.samples import NO_CUSTOMERS, fails, item, with_rules, word, write_policy


def rules(text):
    return [RuleFile("extra.rego", f"package extra\n{text}")]


def test_no_builtin_on_the_list_reaches_outside(opa_program):
    builtins = json.loads(run(opa_program, "capabilities", "--current"))["builtins"]
    unsafe = {each["name"] for each in builtins if each.get("nondeterministic")}
    assert not allowed_builtins() & {*unsafe, "json.match_schema", "json.verify_schema"}
    assert {"regex.match", "json.unmarshal", "time.parse_ns", "crypto.sha256", "print"} <= allowed_builtins()


async def test_a_schema_cannot_open_a_file(opa, tmp_path):
    (schema := tmp_path / "schema.json").write_text(json.dumps({"properties": {(field := word()): {}}}))
    reference = json.dumps({"$ref": schema.as_uri()})
    for call in (f"json.match_schema(input.item, {reference})[0]", f"json.verify_schema({reference})[0]"):
        with fails("invalid_policy", r"extra.rego:2: .*json\.\w+_schema; a rule cannot use files"):
            await opa.include(rules(f'deny contains "x" if {call}'))
    with fails("invalid_policy", "extra.rego: a schema in its metadata") as refusal:
        await opa.include(rules(f'# METADATA\n# schemas:\n# - input: {reference}\ndeny contains "x" if input.item'))
    assert field not in str(refusal.value)


@pytest.fixture
def found_in(opa_program, tmp_path):
    async def find(text):
        (path := tmp_path / "a.rego").write_text(f"package extra\n{text}")
        run(opa_program, "check", path)
        found = missing_fields(await parse_module(opa_program, path))
        return [(re.search("`(.*)`", each.message)[1], each.is_misspelt) for each in found]

    return find


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ('f(x) if contains(x.txt, "a")\ndeny contains "x" if f(input.item)', "txt"),
        ('f(x) if x["Text"] == "a"\ng(y) if f(y.item)\ndeny contains "x" if g(input)', "Text"),
        ('deny contains "x" if "a" in object.get(input.item, "lables", [])', "lables"),
        ('deny contains "x" if object.get(input, ["policy", "detect", "secret"], "") == "off"', "secret"),
        ('deny contains "x" if { it := object.get(input, "item", {}); it.topci == "a" }', "topci"),
        ('f(x) := x.item\ndeny contains "x" if f(input).knid == "task"', "knid"),
        ('import input.item as it\nf(x) if x.audience == "a"\ndeny contains "x" if f(it)', "audience"),
        ('it := input.item\nf(x) := 1 if x.id == "a" else := count(x.txet)\ndeny contains "x" if f(it) > 1', "txet"),
        ('f(x) if { every each in x.label { each == "a" } }\ndeny contains "x" if not f(input.item)', "label"),
    ],
)
async def test_a_misspelt_field_is_followed(found_in, text, field):
    assert await found_in(text) == [(field, True)]


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ('deny contains "x" if object.get(input.item, "owner", "") == "a"', "owner"),
        ('f(x) if x.txt == "a"\ndeny contains "x" if { some each in [input.item]; f(each) }', "txt"),
        ('deny contains "x" if json.unmarshal(input.item.text).test == 1', "test"),
        (
            'deny contains "x" if { "instruction" in input.item.detected; "secrets" in input.item.failed }',
            "instruction",
        ),
        ('f(x) if { "Internal" in x.labels; "hr" in x.labels }\ndeny contains "x" if f(input.item)', "Internal"),
    ],
)
async def test_a_field_that_may_be_meant_is_only_a_warning(found_in, text, field):
    assert await found_in(text) == [(field, False)]


@pytest.mark.parametrize(
    "text",
    [
        'f(x) if regex.match("a", x.text)\ndeny contains "x" if f(input.item)',
        'f(x) := x.text\nf(x) := x.purpose\ndeny contains "x" if f(input.item) == f(input.policy)',
        'f(x) if x.txt == 1\ndeny contains "x" if { f({"txt": 1}); f(input.item) }',
        'limits.task := 5\ndeny contains "x" if count(input.item.text) > limits.task + limits[input.item.kind]',
        'deny contains "x" if { [x.id | x := input.item] == [x.txt | some x in [{"txt": 1}]] }',
        'f(x) if x.txt\ndeny contains "x" if { f(input.item) with input as {"item": {"txt": true}} }',
    ],
)
async def test_a_sound_rule_gets_no_remark(found_in, text):
    assert await found_in(text) == []


async def test_an_error_is_reported_without_the_items_text(opa, tmp_path):
    causes = {
        "to_number(text)": "to_number: strconv.ParseFloat: parsing … invalid syntax",
        "to_number(base64.encode(text))": "to_number: strconv.ParseFloat: parsing … invalid syntax",
        'net.cidr_contains(upper(text), "::1")': "net.cidr_contains: invalid CIDR address …",
        'regex.match(concat("", ["(", text]), "a")': "regex.match: error parsing regexp: missing closing ) …",
        "json.unmarshal(text)": "json.unmarshal: invalid character … looking for beginning of value",
        "time.date([1, text])": "time.date: unknown time zone …",
        'lower(json.unmarshal("1"))': "lower: operand 1 must be string but got number",
        "count(text) / 0": "div: divide by zero",
        "{text: n | some n in [1, 2]}": "object keys must be unique",
    }
    lines = [
        f'deny contains "x" if {{ input.item.id == "i{line}"; text := input.item.text; {call} }}'
        for line, call in enumerate(causes, 2)
    ]
    policy = load_policy(with_rules(tmp_path, "\n".join(["package extra", *lines])))
    for line, cause in enumerate(causes.values(), 2):
        with fails("invalid_policy") as refusal:
            await try_items(opa, policy, [item(f"i{line}", "We acquire Northwind in March")])
        assert str(refusal.value) == f"a rule fails on i{line}: extra.rego:{line}: {cause}"


async def test_an_error_drops_only_its_item_and_keeps_the_other_reasons(opa, tmp_path):
    policy = load_policy(with_rules(tmp_path, 'package extra\ndeny contains "big" if to_number(input.item.text) > 5'))
    items = [item("a", "1"), item("b", "one"), item("c", "9"), item("d", "one", labels=["technical", "private"])]
    error = "rule_error: extra.rego:2: to_number: strconv.ParseFloat: parsing … invalid syntax"
    verdicts = await evaluate_items(opa, policy, items)
    assert [each.reasons for each in verdicts] == [[], [error], ["big"], ["label_denied", error]]


def test_check_warns_of_an_error_and_refuses_one_on_its_candidate(tmp_path):
    text = (
        'deny contains "x" if { i := input.item; i.kind == "decision"; to_number(i.text) > object.get(input, "n", 1) }'
    )
    path = with_rules(tmp_path, f"package extra\n{text}")
    field, error = (ran := cli("policy", "check", path, "--json").ok).json["warnings"]
    assert field == "extra.rego:2: input has no field `n`; it has item, policy"
    assert ("extra.rego:2: to_number" in error, error in ran.err) == (True, True)
    ran = cli("policy", "check", path, "--json", "--candidate", "-", stdin=b'{"kind": "decision", "text": "Sail."}')
    assert (ran.failure, "to_number" in ran.json["message"]) == ((2, "invalid_policy"), True)


def with_examples(folder, *examples):
    with_rules(folder, NO_CUSTOMERS)
    return write_policy(folder, "ruled", rego=["extra.rego"], examples=examples)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ({"text": "Globex pays.", "expect": "drop"}, "example 2: the policy should drop it, but keeps it"),
        ({"text": "Acme pays.", "expect": "keep"}, "should keep it, but drops it for names_a_customer"),
        ({"text": "Acme pays.", "expect": "drop", "reason": "secret"}, "should drop it for secret, but drops it for"),
        ({"text": "Acme pays.", "expect": "deny"}, r"line \d+: examples\[1\].expect: must be one of: drop, keep"),
    ],
)
async def test_an_example_with_another_result_refuses_the_policy(opa, tmp_path, example, message):
    with fails("invalid_policy", message):
        await check_policy(opa, with_examples(tmp_path, {"text": "Fine.", "expect": "keep"}, example))


def test_examples_guard_a_home_and_stay_out_of_the_digest(home, tmp_path):
    digest = load_policy(with_rules(tmp_path, NO_CUSTOMERS)).digest
    wrong = with_examples(tmp_path, {"text": "Globex pays.", "expect": "drop"})
    assert cli("policy", "add", wrong, "--home", home.path, "--json").failure == (2, "invalid_policy")
    assert "ruled" not in home.policies()
    right = with_examples(
        tmp_path,
        {"text": "Acme pays.", "expect": "drop", "reason": "names_a_customer"},
        {"text": "Fine.", "labels": ["technical", "private"], "expect": "drop", "reason": "label_denied"},
    )
    assert cli("policy", "check", right, "--json").ok.json["examples"] == 2
    cli("policy", "add", right, "--home", home.path).ok
    assert home.policy("ruled").digest == digest
