"""Each constraint holds, fails, or cannot tell. What it cannot tell passes no `allow` rule and skips no `deny` rule."""

import ipaddress
import unicodedata
from contextlib import suppress
from itertools import permutations
from urllib.parse import unquote, urlsplit

import httpx
import pydantic
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from bondgate_contracts.base import limits
from bondgate_policies.action_rules import action_policy_of, decide
from bondgate_policies.constraints.paths import is_under
from bondgate_policies.constraints.urls import has_host
from support.samples import fails

DOCS, SITE = {"under": "/srv/docs"}, {"hosts": ["example.org", "*.example.com", "127.0.0.1:8080", "[::1]"]}
OTHER_TYPES = [None, {}, [], [[]], {"a": "/srv/docs"}]
# A constraint, and the values for which it holds, fails, and cannot tell.
CASES = [
    (
        DOCS,
        [
            "/srv/docs",
            "/srv/docs/",
            "/srv//docs/./a",
            "/srv/docs/a/../b",
            "/srv/docs/a b.md",
            "/srv/docs/..a",
            "/srv/docs/é",
        ],
        ["/", "/srv", "/srv/docs2", "/srv/docs/..", "/srv/docs/a/../../b", "/etc/srv/docs"],
        [
            *("", "a", "srv/docs", "~/a", " /srv/docs", "file:///srv/docs", "/srv/DOCS/a", "/srv/%64ocs", 1),
            *("/srv/docs/%2e%2e/a", "/srv/docs/%252e%252e/a", "/srv/docs/..\\a", "/srv/docs/\uff0e\uff0e/a"),
            *(
                "/srv/docs/.. /a",
                "/srv/docs/..\ufeff",
                "/srv/docs/$HOME",
                "/srv/docs/{a,..}/b",
                "/srv/docs/a\0",
                "/srv/docs/%00",
            ),
            *("/srv/docs/a\n/etc/hosts", "/srv/docs/%25252525252e", ["/srv/docs/a", "/etc"]),
        ],
    ),
    ({"under": ["/a/", "/b"]}, ["/a", ["/a/x", ["/b/y"]]], ["/c", ["/c", "/d"]], [["/a", 1]]),
    ({"under": "/"}, ["/", "/../a"], [], ["a"]),
    (
        {"under": "file:///srv/docs"},
        ["file:///srv/docs/a%20b"],
        ["file:///srv/docs/../a"],
        ["/srv/docs/a", "file://host/srv/docs", "file:///etc#/../srv/docs", "file:///etc?/../srv/docs"],
    ),
    (
        SITE,
        [
            *("https://example.org", "HTTP://EXAMPLE.ORG.:81/a?b#c", "https://a.b.example.com/@other.test"),
            *("http://127.0.0.1:8080", "http://[0:0::1]/"),
        ],
        [
            *("https://a.example.org", "https://example.com", "https://aexample.com", "https://example.org.test"),
            *("https://other.test/example.org", "https://other.test#@example.org", "http://127.0.0.1"),
        ],
        [
            *("example.org", "//example.org", "ftp://example.org", "https:example.org", " https://example.org", 1),
            *("https://example.org@other.test", "https://a@example.org", "https://other.test\\.example.com"),
            *("https://ex%61mple.org", "https://example\u3002org", "https://exam\tple.org", "https://example.org\n"),
            *("http://127.1:8080", "http://0x7f.0.0.1:8080", "http://2130706433:8080", "http://[::ffff:7f00:1]:8080"),
            *("https://example.org:0", "https://example.org:65536", "https://\u212a.example.com"),
        ],
    ),
    ({"hosts": "*:443"}, ["https://a.test", "http://a.test:443"], ["http://a.test"], []),
    ({"matches": "[a-z]+@a\\.test|b"}, ["x@a.test", "b"], ["x@a.test.b", "X@a.test", "x@a.test\n", "", "bb"], [1]),
    ({"matches": ".*drop.*"}, ["a drop"], ["a\nb"], ["a\ndrop"]),
    ({"matches": "(?s).*drop.*"}, ["a\ndrop"], [], []),
    ({"matches": "echo {i}|/v1/{e<=9}"}, ["echo {i}", "/v1/{e<=9}"], ["echo ; rm x", "/v1/admin"], []),
    ({"matches": r"\{s}[{]a{,2}b{}\N{DIGIT ONE}{2}"}, ["{s}{aab{}11"], ["{s}{aaab{}11"], []),
    ({"matches": r"(\d|[a-f]){64}/(\d|[a-f]){64}"}, ["a" * 64 + "/" + "1" * 64], ["a/1"], []),
    ({"equals": 1}, [1, 1.0], [2], ["1", True]),
    ({"equals": False}, [False], [True], [0, "false"]),
    ({"equals": ""}, [""], [" "], [0]),
    ({"one_of": ["a", "b"]}, ["b", ["a", "b"]], ["A"], [1, ["a", "c"]]),
    ({"min": 0, "max": 2.5}, [0, 2.5], [-0.1, 3], ["1", True]),
    (DOCS | {"matches": ".*\\.md"}, ["/srv/docs/a.md"], ["/srv/docs/a", "/a.md", "a"], ["a.md"]),
]


def policy_with(*rules):
    return action_policy_of({"policy_id": "p", "rules": [{"action": "a"} | rule for rule in rules]})


def outcome(when, arguments):
    """Work out True, False or None from what an `allow` rule and a `deny` rule do with the call."""
    passes = decide(policy_with({"when": when}), "bot", "a", arguments).code
    stops = decide(policy_with({"when": when, "effect": "deny"}, {}), "bot", "a", arguments).code
    return {
        (None, "denied_by_policy"): True,
        ("argument_not_allowed", None): False,
        ("argument_not_allowed", "denied_by_policy"): None,
    }[passes, stops]


@pytest.mark.parametrize(("constraint", "holds", "fails_for", "unknown"), CASES, ids=[str(case[0]) for case in CASES])
def test_a_constraint(constraint, holds, fails_for, unknown):
    for expected, values in ((True, holds), (False, fails_for), (None, [*unknown, *OTHER_TYPES])):
        for value in values:
            assert outcome({"x": constraint}, {"x": value}) is expected, value
    for arguments in ({}, None, [], "x", {"y": holds[0]}):
        assert outcome({"x": constraint}, arguments) is None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"a": {"b": 1}}, True),
        ({"a.b": 1}, True),
        ({"a": [{"b": 1}, {"b": [1, 1]}]}, True),
        ({"a": {"b": 2}}, False),
        ({"a": [{"b": 1}, {}]}, None),
        ({"a": {"b": 1}, "a.b": 2}, None),
        ({"a": {"b": 1, "B": 2}}, None),
        ({"A": {"b": 1}}, None),
        ({"a": 1}, None),
    ],
)
def test_every_reading_of_a_dotted_name_must_agree(arguments, expected):
    assert outcome({"a.b": {"equals": 1}}, arguments) is expected


def test_one_failing_argument_settles_a_rule():
    when = {"x": {"equals": 1}, "y": {"equals": 1}}
    assert [outcome(when, each) for each in ({"x": 1, "y": 1}, {"x": 2}, {"x": 1})] == [True, False, None]


@pytest.mark.parametrize(
    ("constraint", "value"),
    [
        ({"matches": "(a|aa)+"}, "a" * 200 + "!"),
        (DOCS, "/srv/docs/{" + "." * 1_000_000),
        (DOCS, "/srv/docs/a" + "\u0315\u0316" * 250_000),
        ({"under": [f"/{n}" for n in range(1000)]}, ["/1"] * 200_000),
    ],
    ids=["backtracking", "braces", "combining marks", "long list"],
)
def test_a_check_that_would_take_minutes_ends_and_cannot_tell(constraint, value):
    assert outcome({"x": constraint}, {"x": value}) is None


def test_many_slow_patterns_share_one_budget():
    slow = [{"when": {"x": {"matches": f"(a|aa)+{n}?"}}} for n in range(limits.RULES_PER_POLICY_MAX - 1)]
    policy = policy_with(*slow, {"when": {"x": {"matches": ".*"}}})
    assert decide(policy, "bot", "a", {"x": "a" * 200 + "!"}).code == "argument_not_allowed"


def test_the_longest_path():
    longest = "/srv/docs/".ljust(limits.PATH_CHARS_MAX, "a")
    assert [is_under(each, "/srv/docs") for each in (longest, longest + "a")] == [True, None]


@pytest.mark.parametrize(
    "constraint",
    [
        *({}, "text", {"below": "/a"}, {"under": "docs"}, {"under": "~/docs"}, {"under": []}, {"one_of": []}),
        *({"matches": "(a{1000})(?#){300}"}, {"matches": "(?:" * 18 + "a" + ")+" * 18}),
        *({"hosts": "https://example.org"}, {"hosts": "a*.example.org"}, {"min": "1"}, {"max": float("nan")}),
        *({"one_of": [float("inf")]}, {"equals": None}, {"matches": "("}, {"matches": "a" * 1001}),
        *({"matches": "((a{1000}){1000}){1000}"}, {"matches": "a{4000000000}"}, {"matches": "(" * 500 + ")" * 500}),
        *(
            {"matches": "(?x)(a{1000}) {2000}"},
            {"matches": r"(a{1000}[)(]\)){2000}"},
            {"matches": "(b|(a{999})){999,}"},
        ),
    ],
    ids=lambda each: str(each)[:40],
)
def test_a_constraint_that_cannot_work_is_refused(constraint):
    with fails("invalid_policy"):
        policy_with({"when": {"x": constraint}})


def test_ordinary_counted_repeats_are_accepted():
    pattern = "(?:[0-9a-f]{2}:){5}[0-9a-f]{2}/[0-9a-f]{64}/[0-9a-f]{64}/.{0,100000}"
    assert outcome({"x": {"matches": pattern}}, {"x": "00:" * 5 + "00/" + ("0" * 64 + "/") * 2}) is True


PATH_PARTS = [
    *("docs", "docs", "other", "sub", "a", "..", "..", ".", "", "DOCS", "docs2", "~", "$UP", "${UP}", " ", ".. "),
    *("%2e%2e", "%252e.", "\uff0e\uff0e", "\u2025", "%64ocs", "'..'", "a%2fb", "a\\b", "\n"),
]
SEPARATORS = ["/"] * 12 + ["//", "\\", "%2f", "%5c", "\uff0f", ""]
# What a server may do to a path before it opens it.
READINGS = [
    unquote,
    unquote,
    lambda path: unicodedata.normalize("NFKC", path),
    lambda path: path.replace("\\", "/"),
    lambda path: "/".join(part.strip(" \n'") for part in path.split("/")),
    lambda path: path.replace("${UP}", "..").replace("$UP", ".."),
]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree").resolve()
    for folder in ("docs/sub", "docs2", "other/docs"):
        (root / folder).mkdir(parents=True)
    return root


@settings(max_examples=1500)
@given(
    start=st.sampled_from(["/docs", "/docs", "/docs/sub", "/other", ""]),
    steps=st.lists(
        st.tuples(st.sampled_from(SEPARATORS), st.sampled_from(PATH_PARTS) | st.text(max_size=2)), max_size=5
    ),
)
def test_no_spelling_of_a_path_leads_elsewhere_than_under_says(tree, start, steps):
    path = f"{tree}{start}" + "".join(map("".join, steps))
    verdict = is_under(path, str(tree / "docs"))
    event(f"verdict: {verdict}")
    if verdict is None:
        return
    spellings = {path}
    for _ in READINGS:
        spellings |= {read(each) for each in spellings for read in READINGS}
    for each in spellings:
        assert (tree / each).resolve().is_relative_to(tree / "docs") is verdict, each


HOST_PARTS = [
    *["example.org", "example.com", "a.example.com", "other.test", "a", ".", "127.0.0.1", ":8080", "[::1]"] * 3,
    *(
        "@",
        ":",
        "/",
        "\\",
        "?",
        "#",
        ";",
        " ",
        "\t",
        "%2e",
        "%40",
        "\u3002",
        "\uff0f",
        "\u00df",
        "-",
        "_",
        "xn--",
        "0x7f",
        "1",
    ),
    *("[", "]", "[::ffff:7f00:1]", "EXAMPLE.ORG", ":08080", "0"),
]


def _by_urllib(url):
    return urlsplit(url).hostname, urlsplit(url).port


def _by_httpx(url):
    return httpx.URL(url).raw_host.decode(), httpx.URL(url).port


def _by_whatwg(url):
    """Pydantic uses Rust's `url`, which follows the standard of browsers and Node."""
    return pydantic.AnyUrl(url).host, pydantic.AnyUrl(url).port


def is_listed(host, port):
    host = host.lower().strip("[]").removesuffix(".")
    with suppress(ValueError):
        host = str(ipaddress.ip_address(host))
    return host in ("example.org", "::1") or host.endswith(".example.com") or (host, port) == ("127.0.0.1", 8080)


def assert_parsers_agree(url):
    verdict = has_host(url, SITE["hosts"])
    for parse in () if verdict is None else (_by_urllib, _by_httpx, _by_whatwg):
        with suppress(ValueError, httpx.InvalidURL):  # A URL that a client refuses leads nowhere.
            assert is_listed(*parse(url)) is verdict, (url, parse)
    return verdict


@settings(max_examples=1500)
@given(
    scheme=st.sampled_from(["https://"] * 8 + ["http://", "HTTP://", "https:/", "https:///", "https:\\\\", "//", ""]),
    parts=st.lists(
        st.sampled_from(HOST_PARTS) | st.sampled_from(HOST_PARTS) | st.text(max_size=1), min_size=1, max_size=5
    ),
)
def test_no_spelling_of_a_url_leads_elsewhere_than_hosts_says(scheme, parts):
    event(f"verdict: {assert_parsers_agree(scheme + ''.join(parts))}")


def test_no_two_characters_between_two_hosts_mislead_hosts():
    glue = ["", *map(chr, range(128)), "\u3002", "\uff0f", "\uff20"]
    verdicts = {
        assert_parsers_agree(f"https://{first}{one}{two}{second}")
        for first, second in permutations(["a.example.com", "other.test"])
        for one in glue
        for two in glue
    }
    assert verdicts == {True, False, None}
