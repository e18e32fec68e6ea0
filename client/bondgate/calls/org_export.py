"""A compliance export: one organization's events in a period, grouped by goal."""

from collections.abc import Sequence

from bondgate.calls.audit import PROGRESS_SECONDS
from bondgate.calls.caller import Caller
from bondgate.calls.trail import trail_records
from bondgate_contracts.audit.events import ActionFact
from bondgate_contracts.audit.queries import ListBehind, TrailRecord
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.orgs.records import Org, OrgSummary
from bondgate_contracts.wire.health import GetProgress
from bondgate_policies.orgs.tree import OrgTree


class GoalRecords(Record, frozen=True):
    goal: str | None
    records: list[TrailRecord]


class OrgExport(Record, frozen=True):
    """The group without a goal comes last."""

    org: str
    since: int
    until: int
    goals: list[GoalRecords]


async def export_org(caller: Caller, slug: str, orgs: Sequence[OrgSummary], since: float, until: float) -> OrgExport:
    """It covers those that are below `slug` now and, for a root, also those that were at the time."""
    caller._require_role(Role.OPERATOR)
    since = max(since, 0)
    if not since <= until:
        raise Refused(Reason.INVALID_INPUT, "the period must not end before it starts")
    progress = await caller._ask(Role.AUTHORIZER, GetProgress(), PROGRESS_SECONDS)
    if await caller._ask(Role.AUDITOR, ListBehind([progress], [])):
        raise Unavailable(Role.AUDITOR, "the trail lacks some of the authorizer's events; see `bondgate audit verify`")
    below = {org.slug for _, org in OrgTree.of(Org(each.slug, each.parent) for each in orgs).subtree(slug)}
    by_goal, is_first = dict[str | None, list[TrailRecord]](), True
    async for record in trail_records(caller, None, 0):
        if is_first and record.index > 1 and record.event.at >= int(since):
            advice = "put the archives back, or start the period after it"
            raise Refused(Reason.ARCHIVED, f"the trail before record {record.index} has been moved away; {advice}")
        fact, is_first = record.event.fact, False
        is_in_period = int(since) <= record.event.at <= until
        if is_in_period and isinstance(fact, ActionFact) and (fact.org in below or fact.root == slug):
            by_goal.setdefault(fact.goal or None, []).append(record)
    goals = sorted(by_goal, key=lambda goal: (goal is None, goal))
    return OrgExport(slug, int(since), int(until), [GoalRecords(goal, by_goal[goal]) for goal in goals])
