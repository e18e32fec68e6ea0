"""The rules of organizations, without a home: the fold, the roles, and what no sequence of changes can bring about."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from bondgate import Kernel, Org, OrgPolicy, Refused, Right
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.identity.trust import Participant, Role
from bondgate_contracts.orgs.changes import Attach, Create, Detach, Move, PutPolicy, SetDetails, SetMember, SetStatus
from bondgate_contracts.orgs.records import Attachment, AttachmentKind, OrgRole, OrgStatus
from bondgate_policies.orgs.changes import apply_change, attachment_after
from bondgate_policies.orgs.effects import outcome_of
from bondgate_policies.orgs.tree import OrgTree
from bondgate_policies.system.validation_messages import explain_unknown_key
from support.samples import fails

NAMES = ["ada", "ben", "cy"]
PEOPLE = {name: Participant(name, Role.OPERATOR, [bytes(32)], ["U" * 56]) for name in NAMES}
FLAGS = [each for each in OrgPolicy.__struct_fields__ if each.startswith("allow_") and each != "allow_actions"]
NUMBERS = [each for each in OrgPolicy.__struct_fields__ if each.startswith("max_")]
ALLOW_LISTS = ["allowed_runtimes", "allowed_models", "allowed_model_tiers", "allow_actions", "agents"]


class Home:
    def __init__(self, *path):
        """Ada makes each of `path` below the one before it."""
        self.tree, self.people = OrgTree({}), dict(PEOPLE)
        for parent, slug in zip([None, *path], path, strict=False):
            self.do(slug, Create(parent))

    def do(self, slug, change, by="ada"):
        before, changed = self.tree, apply_change(self.tree, slug, change, self.people[by], self.people)
        self.tree = changed.tree
        return outcome_of(before, self.tree, slug)

    def put(self, slug, **fields):
        return self.do(slug, PutPolicy(OrgPolicy(**fields)))

    def value(self, slug, field):
        effective = self.tree.effective(slug)
        return effective.policy[field], effective.sources.get(field)


def test_what_nobody_set_has_its_default():
    effective = Home("root", "team").tree.effective("team")
    assert {field: value for field, value in effective.policy.items() if value is not None} == {
        **dict.fromkeys(FLAGS, False),
        **{"max_agents": 0, "max_telespaces": 0, "max_workflows": 0, "denied_tools": []},
        "allowed_model_tiers": ["local_small", "local_large", "cloud_frontier"],
    }
    assert (effective.sources, effective.inactive) == ({}, None)


@pytest.mark.parametrize(
    ("field", "root", "team", "effective", "source"),
    [
        ("allow_agent_deploy", True, None, True, "root"),
        ("allow_agent_deploy", True, False, False, "team"),
        ("max_agents", 5, None, 5, "root"),
        ("max_agents", 5, 5, 5, "root"),
        ("max_agents", 5, 2, 2, "team"),
        ("max_cost_usd_per_task", 0.3, 0.1, 0.1, "team"),
        ("max_tokens_per_task", None, 100, 100, "team"),
        ("allowed_models", ["a", "b"], ["b"], ["b"], "team"),
        ("allowed_models", ["a", "b"], ["b", "a"], ["a", "b"], "root"),
        ("allowed_models", None, [], [], "team"),
        ("denied_tools", ["a"], ["b"], ["a", "b"], "team"),
        ("denied_tools", ["a"], [], ["a"], "root"),
    ],
)
def test_a_value_folds_through_an_organization_that_leaves_it_unset(field, root, team, effective, source):
    home = Home("root", "division", "team")
    home.put("root", **{field: root})
    home.put("team", **{field: team})
    assert home.value("team", field) == (effective, source)


@pytest.mark.parametrize(
    ("above", "own", "message"),
    [
        ({"allow_external_api": False}, {"allow_external_api": True}, "allow_external_api: true .* false, .* root"),
        ({}, {"max_agents": 1}, "max_agents: 1 .* 0, the default"),
        ({"max_ttl_seconds": 60}, {"max_ttl_seconds": 61}, "max_ttl_seconds: 61 .* 60"),
        ({"agents": ["a"]}, {"agents": ["a", "b"]}, r'agents: \["a", "b"\] .* \["a"\]'),
    ],
)
def test_a_write_that_widens_is_refused_whole_with_the_key_and_both_values(above, own, message):
    home = Home("root", "team")
    home.put("root", **above)
    with fails("widening", message):
        home.put("team", denied_tools=["x"], **own)
    assert home.value("team", "denied_tools") == ([], None)


def test_tightening_unsetting_and_moving_clip_a_child():
    home = Home("root", "team")
    home.do("other", Create(None))
    home.put("root", max_agents=9, allow_agent_deploy=True)
    home.put("team", max_agents=5, allow_agent_deploy=True)
    home.put("root", max_agents=3)
    assert (home.value("team", "max_agents"), home.value("team", "allow_agent_deploy")) == ((3, "root"), (False, None))
    home.do("team", Move("other"))
    assert home.value("team", "max_agents") == (0, None)
    assert home.tree["team"].policy.max_agents == 5


def test_the_effects_of_a_change_are_grouped_and_leave_out_those_it_does_not_reach():
    home = Home("root", "division", "team")
    home.put("team", max_ttl_seconds=10)
    effects = home.put("root", max_ttl_seconds=60, denied_tools=["wipe"]).effects
    assert {each.field: (each.before, each.after, each.orgs, each.count) for each in effects} == {
        "denied_tools": ([], ["wipe"], ["root", "division", "team"], 3),
        "max_ttl_seconds": (None, 60, ["root", "division"], 2),
    }
    [effect] = home.do("division", SetStatus(OrgStatus.SUSPENDED)).effects
    assert (effect.field, effect.after, effect.orgs) == ("active", False, ["division", "team"])


@pytest.mark.parametrize("parent", ["division", "team"])
def test_a_move_below_oneself_is_a_cycle(parent):
    with fails("cycle_detected"):
        Home("root", "division", "team").do("division", Move(parent))


def test_a_tree_has_fifty_levels_also_after_a_move():
    home = Home(*(f"level-{n}" for n in range(1, 51)))
    with fails("max_depth_exceeded"):
        home.do("one-more", Create("level-50"))
    home.do("top", Create(None))
    home.do("bottom", Create("top"))
    with fails("max_depth_exceeded"):
        home.do("top", Move("level-49"))
    assert home.do("top", Move("level-48")).org.parent == "level-48"


def test_a_root_has_ten_thousand_organizations_below_it_at_most():
    home = Home("root")
    many = [Org(f"team-{n}", "root") for n in range(limits.ORGS_UNDER_ROOT_MAX - 1)]
    home.tree = OrgTree.of([home.tree["root"], *many])
    home.do("last", Create("root"))
    home.do("other", Create(None))
    for slug, change in [("more", Create("last")), ("other", Move("root"))]:
        with fails("limit_reached", "10,000"):
            home.do(slug, change)


@pytest.mark.parametrize(
    ("slug", "change", "needed"),
    [
        ("child", Create("team"), "admin"),
        ("team", SetDetails("Team", None), "admin"),
        ("team", SetMember("cy", OrgRole.ADMIN), "admin"),
        ("team", SetMember("cy", OrgRole.OWNER), "owner"),
        ("team", SetMember("ada", OrgRole.VIEWER), "owner"),
        ("team", SetMember("ada", None), "owner"),
        ("team", PutPolicy(OrgPolicy()), "owner"),
        ("team", SetStatus(OrgStatus.SUSPENDED), "owner"),
        ("team", Move("other"), "owner"),
    ],
)
@pytest.mark.parametrize("role", [None, *OrgRole])
def test_each_change_takes_its_role_and_no_role_is_inherited(slug, change, needed, role):
    home = Home("root", "team")
    home.do("root", SetMember("ben", OrgRole.OWNER))
    home.do("other", Create(None), by="ben")
    if role:
        home.do("team", SetMember("ben", role))
    if role == "owner" or role == needed:
        assert home.do(slug, change, by="ben").org.slug == slug
    else:
        with fails("not_permitted", f"the role {needed} in team"):
            home.do(slug, change, by="ben")


def test_a_move_also_takes_an_admin_of_the_new_parent_which_must_be_active():
    home = Home("root", "team")
    home.do("other", Create(None), by="ben")
    with fails("not_permitted", "admin in other"):
        home.do("team", Move("other"))
    home.do("other", SetMember("ada", OrgRole.ADMIN), by="ben")
    home.do("other", SetStatus(OrgStatus.SUSPENDED), by="ben")
    for slug, change in [("team", Move("other")), ("new", Create("other"))]:
        with fails("org_inactive", "other is suspended"):
            home.do(slug, change)


@pytest.mark.parametrize("status", [OrgStatus.SUSPENDED, OrgStatus.ARCHIVED])
def test_only_its_owner_moves_a_team_out_of_an_inactive_organization(status):
    home = Home("root", "division", "team")
    for slug, role in [("team", OrgRole.OWNER), ("root", OrgRole.ADMIN)]:
        home.do(slug, SetMember("ben", role))
    home.do("division", SetStatus(status))
    with fails("org_inactive", "only its owner"):
        home.do("team", Move("root"), by="ben")
    assert home.do("team", Move("root")).effects[0].after is True


@pytest.mark.parametrize(
    "limit", [{"denied_tools": ["wipe"]}, {"max_ttl_seconds": 60}, {"agents": ["bot"]}, {"allow_agent_deploy": False}]
)
def test_only_its_owner_moves_a_team_out_from_under_an_organizations_limit(limit):
    """The same limit at the new parent is no help, since its owner could take it away afterwards."""
    home = Home("root", "division", "team")
    home.put("root", allow_agent_deploy=True)
    home.do("other", Create("root"))
    for slug in ("team", "other"):
        home.do(slug, SetMember("ben", OrgRole.OWNER))
    for slug in ("division", "other"):
        home.put(slug, **limit)
    with fails("widening", f"division limits {next(iter(limit))}"):
        home.do("team", Move("other"), by="ben")
    home.put("root", **limit)
    assert home.do("team", Move("other"), by="ben").org.parent == "other"


def test_only_its_owner_moves_a_team_out_of_a_root():
    home = Home("root", "team")
    home.do("other", Create(None))
    for slug in ("team", "other"):
        home.do(slug, SetMember("ben", OrgRole.OWNER))
    with fails("widening", "root is the root"):
        home.do("team", Move("other"), by="ben")
    assert home.do("team", Move("other")).org.parent == "other"


def test_only_an_administrator_of_the_home_makes_a_root_and_a_slug_is_taken_for_good():
    home = Home("root", "team")
    home.people["ben"] = msgspec.structs.replace(PEOPLE["ben"], may=[Right.REVIEW])
    with fails("not_permitted", "administer"):
        home.do("mine", Create(None), by="ben")
    home.do("team", SetStatus(OrgStatus.ARCHIVED))
    with fails("already_exists"):
        home.do("team", Create(None))
    with fails("org_inactive", "final"):
        home.do("team", SetStatus(OrgStatus.ACTIVE))


def test_an_owner_who_has_left_the_home_does_not_count():
    home = Home("root")
    home.do("root", SetMember("ben", OrgRole.OWNER))
    with fails("not_permitted"):
        home.do("root", SetMember("cy", OrgRole.OWNER), by="cy")
    del home.people["ben"]
    with fails("last_owner"):
        home.do("root", SetMember("ada", OrgRole.ADMIN))
    del home.people["ada"]
    assert home.do("root", SetMember("cy", OrgRole.OWNER), by="cy").org.members["cy"] == "owner"


def test_members_are_participants_and_their_number_is_limited():
    home = Home("root", "team")
    home.put("root", max_members_per_org=2)
    with fails("not_found", "nobody"):
        home.do("team", SetMember("nobody", OrgRole.VIEWER))
    home.do("team", SetMember("ben", OrgRole.VIEWER))
    home.do("team", SetMember("ben", OrgRole.ADMIN))
    with fails("limit_reached", "max_members_per_org is 2 in the policy of root"):
        home.do("team", SetMember("cy", OrgRole.VIEWER))


@pytest.mark.parametrize(
    ("kind", "allow", "most"),
    [
        ("agent", "allow_agent_deploy", "max_agents"),
        ("workflow", "allow_workflow_create", "max_workflows"),
        ("telespace", "allow_telespace_attach", "max_telespaces"),
    ],
)
def test_an_attachment_needs_its_permission_and_room(kind, allow, most):
    home, change = Home("root", "team"), Attach(AttachmentKind(kind), "a")
    with fails("limit_reached", f"{allow} is false"):
        attachment_after(home.tree, "team", change, PEOPLE["ada"], None, 0)
    home.put("root", **{allow: True, most: 1})
    attached = attachment_after(home.tree, "team", change, PEOPLE["ada"], None, 0)
    with fails("limit_reached", f"{most} is 1 in the policy of root"):
        attachment_after(home.tree, "team", change, PEOPLE["ada"], None, 1)
    assert attachment_after(home.tree, "team", Detach(change.kind, "a"), PEOPLE["ada"], attached, 1) is None


def test_a_goal_has_a_long_id_is_unique_and_is_revoked_softly():
    tree, goal = Home("root").tree, Attachment(AttachmentKind.GOAL, "close-q4", ["finance"])
    with fails("invalid_input", "8 characters"):
        validated({"kind": "goal", "id": "close"}, Attach)
    with fails("already_exists"):
        attachment_after(tree, "root", Attach(goal.kind, goal.id), PEOPLE["ada"], goal, 1)
    revoked = attachment_after(tree, "root", Detach(goal.kind, goal.id), PEOPLE["ada"], goal, 1)
    assert (revoked.revoked, revoked.tags) == (True, ["finance"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"denied_tools": ["shell_*"]}, "exact names"),
        ({"denied_tools": ["re?tart"]}, "exact names"),
        ({"denied_tools": ["wipe, restart"]}, "one name in each entry"),
        ({"max_agents": -1}, "max_agents"),
        ({"allowed_models": [f"{n}{'x' * 200}" for n in range(400)]}, "65,536 bytes"),
    ],
)
def test_a_policy_that_cannot_mean_what_it_says_is_refused(fields, message):
    with fails("invalid_input", message):
        validated(fields, OrgPolicy)


def test_a_misspelt_denial_is_never_taken_for_a_permission():
    assert "allow" not in explain_unknown_key("deny_actions", OrgPolicy, quoted=True)


# The kernel


@pytest.fixture
def ask():
    kernel = Kernel(hmac_key="k", clock=lambda: 0)
    policy = {"allow_actions": ["restart"], "deny_actions": ["wipe"], "rules": [{"action": "files__*"}]}
    kernel.put_policy({"policy_id": "ops", "org": "team", **policy})

    def authorize(action, root=None, team=None, status="active"):
        kernel.set_orgs(
            [
                {"slug": "team", "parent": "root", "policy": team or {}},
                {"slug": "root", "policy": root or {}, "status": status},
            ]
        )
        return kernel.authorize(action, policy_id="ops", agent_id="bot", approved_by="me")

    authorize.kernel = kernel
    return authorize


@pytest.mark.parametrize(
    ("action", "given", "code", "message"),
    [
        ("restart", {"root": {"denied_tools": ["restart"]}}, "denied_by_policy", "organization root denies"),
        ("files__read", {"team": {"denied_tools": ["files__read"]}}, "denied_by_policy", "organization team denies"),
        ("files__read", {"root": {"denied_tools": ["read"]}}, "denied_by_policy", "organization root denies"),
        ("restart", {"root": {"agents": ["x"]}, "team": {"agents": []}}, "agent_not_allowed", "organization root"),
        ("restart", {"root": {"agents": ["bot"]}, "team": {"agents": []}}, "agent_not_allowed", "organization team"),
        ("files__read", {"root": {"allow_actions": ["restart"]}}, "not_in_allowlist", "organization root"),
        ("other", {"root": {"allow_actions": ["other"]}}, "not_in_allowlist", "ops does not allow"),
        ("wipe", {"root": {"agents": []}}, "denied_by_policy", "ops denies"),
        ("wipe", {"status": "suspended"}, "org_inactive", "root is suspended, and team is below it"),
    ],
)
def test_the_kernel_narrows_a_policy_and_names_the_cause(ask, action, given, code, message):
    with fails(code, message):
        ask(action, **given)


def test_the_kernel_shortens_a_block_and_allows_nothing_in_an_unknown_organization(ask):
    assert ask("restart", root={"max_ttl_seconds": 30}).expires_at == "1970-01-01T00:00:30Z"
    assert ask.kernel.effective_policy("team").sources == {"max_ttl_seconds": "root"}
    ask.kernel.set_orgs([])
    with fails("not_found", "no organization team"):
        ask.kernel.authorize("restart", policy_id="ops", agent_id="bot", approved_by="me")


@pytest.mark.parametrize(
    ("orgs", "code"),
    [
        ([Org("a", "b"), Org("b", "a")], "cycle_detected"),
        ([Org("a", "b")], "not_found"),
        ([Org("a"), Org("a")], "already_exists"),
        ([Org(f"o{n}", f"o{n - 1}" if n else None) for n in range(51)], "max_depth_exceeded"),
    ],
)
def test_the_kernel_takes_only_a_sound_tree(orgs, code):
    with fails(code):
        Kernel(hmac_key="k").set_orgs(orgs)


# Any sequence of changes

slugs, names = st.sampled_from("abcdef"), st.sampled_from(["ada", "ada", *NAMES])
some_words = st.lists(st.sampled_from(["x", "y", "local_small"]), max_size=3)
fields = st.one_of(
    st.tuples(st.sampled_from(FLAGS[:2]), st.booleans()),
    st.tuples(st.sampled_from(NUMBERS), st.integers(1, 3)),
    st.tuples(st.sampled_from([*ALLOW_LISTS, "denied_tools"]), some_words),
)


class AnyChanges(RuleBasedStateMachine):
    @initialize()
    def start(self):
        """A child begins with permissions of its own, which a later write or move has to take away."""
        self.home = Home("a", "b", "c")
        self.home.do("d", Create(None))
        for slug in "abc":
            self.home.put(slug, **dict.fromkeys(FLAGS, True), **dict.fromkeys(NUMBERS, 3))

    def attempt(self, slug, change, by):
        with suppress(Refused):
            self.home.do(slug, change, by)

    @rule(slug=slugs, parent=st.none() | slugs, by=names)
    def create(self, slug, parent, by):
        self.attempt(slug, Create(parent), by)

    @rule(slug=slugs, parent=slugs, by=names)
    def move(self, slug, parent, by):
        self.attempt(slug, Move(parent), by)

    @rule(slug=slugs, values=st.lists(fields, max_size=3), by=names)
    def put_policy(self, slug, values, by):
        self.attempt(slug, PutPolicy(OrgPolicy(**dict(values))), by)

    @rule(slug=slugs, name=names, role=st.none() | st.sampled_from(OrgRole), by=names)
    def set_member(self, slug, name, role, by):
        self.attempt(slug, SetMember(name, role), by)

    @rule(slug=slugs, status=st.sampled_from(OrgStatus), by=names)
    def set_status(self, slug, status, by):
        self.attempt(slug, SetStatus(status), by)

    @invariant()
    def there_is_no_cycle(self):
        orgs = self.home.tree.orgs
        for org in orgs.values():
            for _ in orgs:
                org = orgs[org.parent] if org.parent else org
            assert org.parent is None

    @invariant()
    def each_has_an_owner(self):
        assert all("owner" in org.members.values() for org in self.home.tree.orgs.values())

    @invariant()
    def no_child_has_more_than_its_parent(self):
        tree = self.home.tree
        for org in (each for each in tree.orgs.values() if each.parent):
            child, parent = tree.effective(org.slug), tree.effective(org.parent)
            own, above = child.policy, parent.policy
            for field in [*FLAGS, *NUMBERS]:
                assert above[field] is None or own[field] <= above[field], field
            for field in ALLOW_LISTS:
                assert above[field] is None or set(own[field]) <= set(above[field]), field
            assert set(own["denied_tools"]) >= set(above["denied_tools"])
            assert child.inactive or not parent.inactive


TestAnyChanges = AnyChanges.TestCase
TestAnyChanges.settings = settings(max_examples=150, stateful_step_count=30)
