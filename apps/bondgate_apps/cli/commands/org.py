"""`bondgate org`: organizations, their members, policies and attachments."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from bondgate import Gate, OrgOutcome, OrgPolicy
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import present, save_json
from bondgate_apps.cli.views import orgs as views
from bondgate_apps.shared.terminal import echo
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Role
from bondgate_contracts.orgs.records import AttachmentKind, OrgRole
from bondgate_policies.system.files import load_yaml

Slug = Annotated[str, typer.Argument(metavar="SLUG", help="The organization: lowercase letters, digits and hyphens.")]
Member = Annotated[str, typer.Argument(metavar="NAME", help="A participant of the home.")]
Kind = Annotated[AttachmentKind, typer.Argument(metavar="KIND", help="agent, workflow, telespace or goal.")]
AttachmentId = Annotated[str, typer.Argument(metavar="ID", help="Its id elsewhere. A goal's has 8 characters or more.")]
DisplayName = Annotated[str | None, typer.Option("--name", metavar="TEXT", help="A name for people.")]
Metadata = Annotated[list[str] | None, typer.Option("--meta", metavar="KEY=VALUE", help="Metadata. Repeatable.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, here and below, and change nothing.")]
Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 2027-01-31T12:00Z. A date alone is its first moment.")
]

_READER_ROLES = (Role.OPERATOR, Role.SERVICE, Role.GATEWAY, Role.EXECUTOR)


@async_command
async def create(
    slug: Slug,
    parent: Annotated[str | None, typer.Option(metavar="SLUG", help="Default: none, which makes a root.")] = None,
    display_name: DisplayName = None,
    metadata: Metadata = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make an organization. You own it.

    Example: bondgate org create payments --parent acme
    """
    outcome = await _signed(
        home_path, name, lambda gate: gate.create_org(slug, parent=parent, name=display_name, metadata=_pairs(metadata))
    )
    _report(outcome, as_json, f"Made the organization {slug}. An action policy joins it with `org: {slug}`.")


@async_command
async def list_(home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """Show the tree of organizations.

    Example: bondgate org list
    """
    async with open_gate(home_path, name, *_READER_ROLES) as gate:
        present(await gate.orgs(), as_json, views.show_tree)


@async_command
async def show(slug: Slug, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """Show an organization's members, own policy and attachments.

    Example: bondgate org show payments
    """
    async with open_gate(home_path, name, *_READER_ROLES) as gate:
        org, attachments = await gate.org(slug), await gate.org_attachments(slug)
    present(
        msgspec.structs.asdict(org) | {"attachments": attachments}, as_json, lambda _: views.show_org(org, attachments)
    )


@async_command
async def update(
    slug: Slug,
    display_name: DisplayName = None,
    metadata: Metadata = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change an organization's name, or replace its metadata.

    Example: bondgate org update payments --name "Payments and billing"
    """
    if display_name is None and not metadata:
        raise Refused(Reason.INVALID_INPUT, "give --name or --meta")
    outcome = await _signed(
        home_path, name, lambda gate: gate.update_org(slug, name=display_name, metadata=_pairs(metadata))
    )
    _report(outcome, as_json, f"Updated the organization {slug}.")


@async_command
async def move(
    slug: Slug,
    parent: Annotated[str, typer.Option(metavar="SLUG", help="The new parent.")],
    dry_run: DryRun = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move an organization, with all below it. The new parent's limits then apply.

    Example: bondgate org move payments --parent finance
    """
    outcome = await _signed(home_path, name, lambda gate: gate.move_org(slug, parent=parent, dry_run=dry_run))
    _report(outcome, as_json, f"Moved {slug} below {parent}.", dry_run)


@async_command
async def suspend(
    slug: Slug,
    dry_run: DryRun = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop all actions in an organization and below it, also under blocks that are already issued.

    Example: bondgate org suspend payments
    """
    outcome = await _signed(home_path, name, lambda gate: gate.suspend_org(slug, dry_run=dry_run))
    _report(outcome, as_json, f"Suspended {slug}.", dry_run)


@async_command
async def resume(
    slug: Slug,
    dry_run: DryRun = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a suspension.

    Example: bondgate org resume payments
    """
    outcome = await _signed(home_path, name, lambda gate: gate.resume_org(slug, dry_run=dry_run))
    still = "" if outcome.effects else " That has no effect: it was active, or one above it is not."
    _report(outcome, as_json, f"Resumed {slug}.{still}", dry_run)


@async_command
async def archive(
    slug: Slug,
    dry_run: DryRun = False,
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stop all actions in an organization and below it, for good.

    Example: bondgate org archive payments
    """

    async def confirmed(gate: Gate) -> OrgOutcome:
        if not (dry_run or as_json):
            await gate.archive_org(slug, dry_run=True)  # Nobody is asked about a change that would be refused.
            echo(f"Archiving {slug} cannot be undone.")
            prompts.confirm_on_terminal(yes, as_json)
        return await gate.archive_org(slug, dry_run=dry_run)

    _report(await _signed(home_path, name, confirmed), as_json, f"Archived {slug}.", dry_run)


@async_command
async def add(
    slug: Slug,
    member: Member,
    role: Annotated[OrgRole, typer.Option("--role", metavar="ROLE", help="viewer, member, admin or owner.")],
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a member, or change a member's role.

    Example: bondgate org member add payments operator-2 --role admin
    """
    outcome = await _signed(home_path, name, lambda gate: gate.add_org_member(slug, member, role))
    _report(outcome, as_json, f"{member} has the role {role} in {slug}.")


@async_command
async def remove(
    slug: Slug, member: Member, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Remove a member. The last owner stays.

    Example: bondgate org member remove payments operator-2
    """
    outcome = await _signed(home_path, name, lambda gate: gate.remove_org_member(slug, member))
    _report(outcome, as_json, f"Removed {member} from {slug}.")


@async_command
async def put(
    slug: Slug,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The policy, in YAML or JSON. {} inherits everything.")],
    dry_run: DryRun = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace an organization's own policy. It can only be tighter than its parent's.

    Example: bondgate org policy put acme limits.yaml
    """
    policy = load_yaml(file, OrgPolicy, Reason.INVALID_POLICY)
    outcome = await _signed(home_path, name, lambda gate: gate.put_org_policy(slug, policy, dry_run=dry_run))
    _report(outcome, as_json, f"The policy of {slug} is in force.", dry_run)


@async_command
async def effective(
    slug: Slug, home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False
) -> None:
    """Show each value that applies in an organization, and where it comes from.

    Example: bondgate org policy effective payments
    """
    async with open_gate(home_path, name, *_READER_ROLES) as gate:
        present(await gate.effective_policy(slug), as_json, views.show_effective)


@async_command
async def attach(
    slug: Slug,
    kind: Kind,
    attachment_id: AttachmentId,
    tags: Annotated[list[str] | None, typer.Option("--tag", metavar="TEXT", help="Repeatable.")] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Attach an agent, workflow, telespace or goal, within the effective policy's limits.

    Example: bondgate org attach payments goal close-the-books --tag finance
    """
    outcome = await _signed(home_path, name, lambda gate: gate.attach(slug, kind, attachment_id, tags=tags or ()))
    _report(outcome, as_json, f"Attached the {kind} {attachment_id} to {slug}.")


@async_command
async def detach(
    slug: Slug,
    kind: Kind,
    attachment_id: AttachmentId,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Detach something. A goal stays listed as revoked, and its blocks are refused until it is attached again.

    Example: bondgate org detach payments goal close-the-books
    """
    outcome = await _signed(home_path, name, lambda gate: gate.detach(slug, kind, attachment_id))
    _report(outcome, as_json, f"Detached the {kind} {attachment_id} from {slug}.")


@async_command
async def export(
    slug: Slug,
    since: Time = None,
    until: Time = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Save it as JSON, in a new file.")] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the changes and decisions in an organization and below it, grouped by goal.

    Example: bondgate org export acme --since 2027-01-01 --until 2027-04-01 --out q1.json
    """
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        found = await gate.export_org(slug, since=_seconds(since) or 0, until=_seconds(until))
    if out is None:
        present(found, as_json, views.show_export)
        return
    save_json(out, found)
    records = sum(len(each.records) for each in found.goals)
    present(
        {"file": str(out), "records": records}, as_json, lambda _: echo(f"Saved {count(records, 'event')} in {out}.")
    )


async def _signed(
    home_path: Path | None, name: str | None, change: Callable[[Gate], Awaitable[OrgOutcome]]
) -> OrgOutcome:
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        return await change(gate)


def _report(outcome: OrgOutcome, as_json: bool, done: str, dry_run: bool = False) -> None:
    def in_words(_: object) -> None:
        would = "It would change these effective values:" if outcome.effects else "No effective value would change."
        echo(f"Nothing was changed. {would}" if dry_run else done)
        views.show_effects(outcome)

    effects = {"effects": outcome.effects, "more_effects": outcome.more_effects}
    present(msgspec.structs.asdict(outcome.org) | effects, as_json, in_words)


def _pairs(typed: list[str] | None) -> dict[str, str] | None:
    pairs = {key: value for key, _, value in (each.partition("=") for each in typed or ()) if key and value}
    if len(pairs) != len(typed or ()):
        raise Refused(Reason.INVALID_INPUT, "write --meta KEY=VALUE, once for a key")
    return pairs or None


def _seconds(typed: str | None) -> float | None:
    """A time without an offset is local."""
    try:
        return None if typed is None else datetime.fromisoformat(typed).timestamp()
    except (ValueError, OverflowError):
        raise Refused(Reason.INVALID_INPUT, "give a time such as 2027-01-31 or 2027-01-31T12:00Z") from None
