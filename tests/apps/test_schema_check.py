"""A server's output schema is checked, and none can stall the gateway. Without the limits, these would take hours."""

import json

import pytest

from bondgate_apps.mcp.gateway.schema_check import checker_for

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
MANY = [{"id": each} for each in range(200_000)]


def accepts(schema, value):
    return checker_for(json.dumps(schema).encode())(value)


@pytest.mark.parametrize(("last", "fits"), [(-1, True), (0, False)])
def test_a_long_list_is_checked_for_repeats(last, fits):
    assert accepts({"uniqueItems": True}, [*MANY[:20_000], {"id": last}]) is fits


def test_the_limits_hold_below_a_schema_that_names_its_draft():
    tree = {"$schema": DRAFT_7, "pattern": r"^(\w+\s?)*$", "uniqueItems": True, "properties": {"below": {"$ref": "#"}}}
    assert not accepts(tree, {"below": "short!"})
    assert not accepts(tree, {"below": [*MANY, MANY[0]]})
    assert accepts(tree | {"pattern": "^(a|aa)+$"}, {"below": "a" * 80 + "!"}), "what takes too long passes"


def test_checking_the_schema_itself_is_limited():
    assert accepts({"$schema": DRAFT_4, "enum": MANY}, MANY[0])


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_a_pattern_that_is_too_large_to_compile_is_not_applied():
    assert not accepts({"pattern": "(a{10}){20}"}, "b")
    assert not accepts({"pattern": "(?i)a"}, "b")
    assert accepts({"pattern": "(a{1000}){2000}"}, "b")
    for hidden in ("(?x)(a{1000}) {2000}", "(a{1000})(?#){2000}", "(a{1000}[[:alpha:])(]){2000}"):
        assert accepts({"pattern": hidden}, "b")


def test_braces_in_a_pattern_are_plain_text():
    assert [accepts({"pattern": "^/v1/{e}$"}, each) for each in ("/v1/{e}", "/v1/a")] == [True, False]


def test_a_redacted_value_has_lost_its_format():
    link = "https://example.org/?to=[redacted: personal_data]"
    assert accepts({"type": "string"}, link)
    assert checker_for(b'{"format": "uri"}', formats=False)(link)
    assert [accepts({"format": "uri"}, each) for each in ("https://example.org/", link)] == [True, False]


def test_a_schema_that_cannot_be_checked_in_time_has_no_checker():
    assert checker_for(b'{"patternProperties": {"^x-": {}}}') is None


@pytest.mark.parametrize(
    "schema", [{"type": "nothing"}, {"pattern": "("}, {"$schema": DRAFT_7, "required": "a"}, [], {}]
)
def test_what_is_no_schema_has_no_checker(schema):
    assert checker_for(json.dumps(schema).encode()) is None
