"""The rules of an action policy."""

import re
from functools import partial

import msgspec
import pytest
from msgspec.structs import replace

from bondgate import Kernel
from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Reason
from bondgate_policies import action_rules
from bondgate_policies.action_warnings import loosening_warnings, policy_warnings
from bondgate_policies.constraints.logged import logged_values
from bondgate_policies.pins import require_as_pinned, tool_digest
from bondgate_policies.system.files import load_yaml
from support.samples import fails


def test_the_action_rules_that_only_the_authorizer_uses():
    rules = ActionPolicy("p", allow_actions=["a"])
    assert [action_rules.may_be_allowed(rules, "bot", action) for action in "ab"] == [True, False]
    assert [action_rules.approval_seconds(each) for each in (rules, replace(rules, approval_seconds=5))] == [900, 5]


def test_an_action_policy_needs_an_id():
    with fails("missing_policy_id"):
        action_rules.action_policy_of({"allow_actions": ["a"]})


DOCS = {"path": {"under": "/srv/docs"}}


def ruled(*rules, **fields):
    return action_rules.action_policy_of({"policy_id": "p", "rules": rules} | fields)


def decided(policy, action="a", arguments=None, **options):
    decision = action_rules.decide(policy, "bot", action, arguments, **options)
    return decision.effect, decision.rule, decision.code


def test_the_lists_come_first_then_the_first_rule_that_matches_then_allow_actions():
    policy = ruled(
        {"action": ["read_*", "stat"], "when": DOCS},
        {"action": "read_?", "effect": "ask"},
        {"action": "wipe", "effect": "deny"},
        allow_actions=["stat", "wipe"],
        deny_actions=["read_keys"],
    )
    inside, outside = {"path": "/srv/docs/a"}, {"path": "/etc"}
    assert decided(policy, "read_keys", inside) == ("deny", None, "denied_by_policy")
    assert decided(replace(policy, agents=[]), "read_a", inside) == ("deny", None, "agent_not_allowed")
    assert decided(policy, "read_a", inside) == ("allow", 1, None)
    assert decided(policy, "read_a", outside) == ("ask", 2, "approval_pending")
    assert decided(policy, "wipe") == ("deny", 3, "denied_by_policy")
    assert decided(policy, "stat", outside) == ("allow", None, None)
    assert decided(policy, "read_all", outside) == ("deny", None, "argument_not_allowed")
    assert decided(policy, "READ_a", inside) == ("deny", None, "not_in_allowlist")
    offered = [action_rules.may_be_allowed(policy, "bot", each) for each in ("read_all", "read_keys", "wipe", "other")]
    assert offered == [True, False, False, False]


def test_a_refusal_names_the_failing_argument_and_never_quotes_its_value():
    policy = ruled({"action": "a", "when": DOCS | {"size": {"max": 5}}})
    reason = action_rules.decide(policy, "bot", "a", {"path": "/private", "size": 1}).reason
    assert '`path` must be an absolute path under "/srv/docs"' in reason
    assert ("size" in reason, "private" in reason) == (False, False)


@pytest.mark.parametrize("effect", ["allow", "ask", "deny"])
@pytest.mark.parametrize("after", ["allow", "ask", "deny"])
def test_g11_the_stricter_of_effect_and_after_unreviewed_wins(effect, after):
    policy = ruled({"action": "a", "effect": effect, "after_unreviewed": after})
    assert decided(policy)[0] == effect
    marked, _, code = decided(policy, unreviewed=True)
    assert marked == max(effect, after, key=["allow", "ask", "deny"].index)
    assert (code == "unreviewed_context") == (after == "deny" and effect != "deny")


@pytest.mark.parametrize(
    "stricter",
    [{"effect": "ask"}, {"after_unreviewed": "deny"}, {"result": "review"}, {"limit": {"calls": 1, "per": 1}}],
    ids=str,
)
def test_g11_an_odd_spelling_does_not_get_past_a_stricter_rule(stricter):
    first = {"action": "a", "when": DOCS} | stricter
    for policy in (ruled(first, {"action": "a"}), ruled(first, allow_actions=["a"])):
        for path in ("/srv/%64ocs/a", "docs/a", ["/srv/docs/a", "/tmp"]):
            assert decided(policy, "a", {"path": path}, unreviewed=True) == ("deny", None, "argument_not_allowed")
        for arguments in ({"path": "/tmp"}, {"path": 1}, {}):
            assert decided(policy, "a", arguments, unreviewed=True)[0] == "allow"


@pytest.mark.parametrize(
    ("stricter", "later"),
    [
        ({"after_unreviewed": "deny"}, {"effect": "ask"}),
        ({"result": "review"}, {"effect": "ask"}),
        ({"redact": ["secrets"]}, {"effect": "ask"}),
        ({"effect": "ask"}, {"effect": "ask", "max_grant_seconds": 60}),
        ({"limit": {"calls": 1, "per": "1d"}}, {"limit": {"calls": 2, "per": "1d"}}),
        ({"limit": {"calls": 1, "per": "1d"}}, {"limit": {"calls": 1, "per": "1h"}}),
    ],
    ids=str,
)
def test_g11_an_odd_spelling_does_not_get_to_a_looser_rule_that_asks_or_has_a_limit(stricter, later):
    first, odd = {"action": "a", "when": DOCS} | stricter, {"path": "docs/a"}
    assert decided(ruled(first, {"action": "a"} | later), "a", odd, unreviewed=True)[1:] == (
        None,
        "argument_not_allowed",
    )
    assert decided(ruled(first, {"action": "a"} | stricter), "a", odd, unreviewed=True)[1] == 2


@pytest.mark.parametrize("fallback", [{"effect": "ask"}, {}], ids=str)
def test_an_odd_spelling_goes_on_to_a_rule_that_is_no_looser(fallback):
    policy = ruled({"action": "a", "when": DOCS, "result": "trusted"}, {"action": "a"} | fallback)
    assert decided(policy, "a", {"path": "docs/a"})[1] == 2


@pytest.mark.parametrize(("effect", "code"), [("ask", "argument_not_allowed"), ("deny", "denied_by_policy")])
def test_a_rule_that_is_newer_than_a_block_is_not_skipped(effect, code):
    before = ruled({"action": "a"})
    after = ruled({"action": "a", "when": DOCS, "effect": effect}, {"action": "a"})
    outcomes = action_rules.check_arguments(before, "a", {"path": "/srv/docs"})
    assert action_rules.decide_by(after, "bot", "a", outcomes, unreviewed=False).code == code


def test_a_policy_without_rules_keeps_its_bytes():
    assert msgspec.json.encode(action_rules.action_policy_of({"policy_id": "p", "allow_actions": ["a"]})) == (
        b'{"policy_id":"p","description":null,"allow_actions":["a"],"deny_actions":[],"agents":null,'
        b'"max_ttl_seconds":600,"require_approval_by":[]}'
    )


@pytest.mark.parametrize(
    "rules",
    [
        [{"action": "a"}] * (limits.RULES_PER_POLICY_MAX + 1),
        [{"action": "a", "when": {f"x{n}": {"min": 0} for n in range(65)}}],
        [{"action": "a", "log": ["x"] * (limits.LOGGED_ARGUMENTS_MAX + 1)}],
        [{"action": "a", "max_grant_seconds": limits.GRANT_SECONDS_MAX + 1}],
        *([{"action": "a", "limit": {"calls": calls, "per": per}}] for calls, per in ((0, 1), (100_001, 1), (1, "1w"))),
        *([{"action": "a", field: "denny"}] for field in ("effect", "after_unreviewed", "result", "efect")),
        [{"action": []}],
        [{"action": "a", "redact": ["names"]}],
    ],
)
def test_a_mistyped_or_oversized_rule_is_refused(rules):
    with fails("invalid_policy"):
        ruled(*rules)


def test_a_kernel_counts_each_agents_calls_in_a_sliding_period():
    now = [1_800_000_000]
    kernel = Kernel(hmac_key=bytes(32), clock=lambda: now[0])
    rule = {"action": "*", "limit": {"calls": 2, "per": "1m"}, "after_unreviewed": "ask"}
    kernel.put_policy(ruled(rule))
    ask = partial(kernel.authorize, policy_id="p", agent_id="bot", approved_by="operator-1")
    ask("a")
    with fails("approval_pending"):  # A kernel knows no operators but those that the policy lists.
        ask("a", unreviewed=True)
    now[0] += 20
    ask("b")
    now[0] += 39
    with fails("limit_reached", "2 calls in 60 s; try again in 1 s"):
        ask("a")
    ask("a", agent_id="other")
    now[0] += 1
    ask("a")
    with fails("limit_reached", "try again in 20 s"):
        ask("a")


def test_logged_values_are_json_and_show_that_they_were_cut():
    (rule,) = ruled({"action": "a", "log": ["to", "mail.subject", "body", "absent"]}).rules
    arguments = {"to": ["a", "b"], "mail": {"subject": "é\n"}, "body": "x" * 999, "other": 1}
    logged = logged_values(rule, arguments)
    assert logged == {"to": '["a", "b"]', "mail.subject": '"é\\n"', "body": '"' + "x" * 998 + "…"}


def test_a_pin_covers_the_whole_definition_but_not_its_spelling():
    tool = {"name": "a", "description": "Reads.", "inputSchema": {"maximum": 1}}
    policy = ruled(pins={"a": tool_digest(tool)})
    require_as_pinned(policy, "a", tool_digest({"inputSchema": {"maximum": 1.0}, "description": "Reads.", "name": "a"}))
    require_as_pinned(policy, "unpinned", None)
    changes = [{"description": "Reads.\u200b"}, {"inputSchema": {"maximum": 1.5}}, {"_meta": {"a": "\ud800"}}]
    require_as_pinned(policy, "a", tool_digest(tool | {"execution": {"taskSupport": "optional"}}))
    for changed in (None, *(tool_digest(tool | change) for change in changes)):
        with fails("tool_changed", "action-policy pin p"):
            require_as_pinned(policy, "a", changed)


def test_a_path_that_cannot_be_judged_does_not_skip_a_rule_that_redacts():
    redacts = {"action": "read", "when": {"path": {"under": "/srv"}}, "redact": ["secrets"]}
    policy = action_rules.action_policy_of({"policy_id": "p", "rules": [redacts, {"action": "read"}]})
    assert action_rules.decide(policy, None, "read", {"path": "docs/a.md"}).code == "argument_not_allowed"
    assert any("allowed by rule 2" in each for each in policy_warnings(policy))


def test_g11_a_change_that_stops_an_action_from_asking_is_named():
    asks = {"after_unreviewed": "ask"}
    old = ruled({"action": ["send", "fetch"]} | asks, {"action": "read"})
    confined, rest = {"action": "send", "when": DOCS}, [{"action": "fetch"} | asks, {"action": "read"}]
    (warning,) = loosening_warnings(old, ruled(confined, *rest))
    assert warning.startswith("send is now allowed")
    assert loosening_warnings(old, ruled(confined | asks, *rest)) == []


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("when: {to: ann}", "such as {equals: VALUE}"),
        ("when: {path: {under: ~/docs}}", "absolute path"),
        ("when: {url: {hosts: 'https://example.org'}}", "no scheme"),
        ("max_grant_seconds: '60'", "without quotes"),
        ("log: to", "write a list"),
        ("log: [1]", "put it in quotes"),
    ],
)
def test_a_value_of_the_wrong_form_is_told_its_fix(tmp_path, rule, advice):
    (path := tmp_path / "ops.yaml").write_text(f"policy_id: p\nrules:\n- action: a\n  {rule}\n")
    with fails("invalid_policy", re.escape(advice)):
        load_yaml(path, ActionPolicy, Reason.INVALID_POLICY)
