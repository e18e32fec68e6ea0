"""Print organizations, their effective policies, and what a change does."""

from collections.abc import Sequence

from bondgate import Attachment, EffectivePolicy, Org, OrgExport, OrgOutcome, OrgSummary
from bondgate_apps.shared.narration import narrate
from bondgate_apps.shared.org_text import describe_effect, describe_reach, describe_value, in_tree_order
from bondgate_apps.shared.terminal import echo, echo_table
from bondgate_apps.shared.times import local_time


def show_tree(orgs: Sequence[OrgSummary]) -> None:
    if not orgs:
        echo("There is no organization to show. Make one with `bondgate org create SLUG`.")
        return
    rows = (("  " * depth + each.slug, each.name, each.status, each.role) for depth, each in in_tree_order(orgs))
    echo_table(("organization", "name", "status", "your role"), rows)


def show_org(org: Org, attachments: Sequence[Attachment]) -> None:
    name, place = f" ({org.name})" if org.name else "", f"below {org.parent}" if org.parent else "a root"
    echo(f"The organization {org.slug}{name} is {org.status}, and {place}.", bold=True)
    attached = [(each.kind, each.id, ", ".join(each.tags), "revoked" * each.revoked) for each in attachments]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("metadata", "value"): list(org.metadata.items()),
        ("member", "role"): list(org.members.items()),
        ("own policy", "value"): [(field, describe_value(value)) for field, value in org.policy.values().items()],
        ("attached", "id", "tags", ""): attached,
    }
    for headings, rows in tables.items():
        if rows:
            echo()
            echo_table(headings, rows)


def show_effective(effective: EffectivePolicy) -> None:
    if effective.inactive:
        echo(f"No action is authorized here, as the organization {effective.inactive} is not active.", "yellow")
    set_first = sorted(effective.policy.items(), key=lambda each: each[0] not in effective.sources)
    rows = ((field, describe_value(value), effective.sources.get(field, "(default)")) for field, value in set_first)
    echo_table(("field", "value", "from"), rows)


def show_effects(outcome: OrgOutcome) -> None:
    for each in outcome.effects:
        echo(f"  In {describe_reach(each)}: {describe_effect(each)}")
    if outcome.more_effects:
        echo(f"  And {outcome.more_effects:,} more such changes.")


def show_export(export: OrgExport) -> None:
    echo(f"The events of {export.org} and below, from {local_time(export.since)} to {local_time(export.until)}.")
    for group in export.goals:
        echo()
        echo(f"For the goal {group.goal}:" if group.goal else "Without a goal:", bold=True)
        for record in group.records:
            echo(f"{record.index:>8}  {local_time(record.event.at)}  {narrate(record.event)}")
