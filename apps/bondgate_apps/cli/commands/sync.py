"""`bondgate sync`: make a folder's files documents, once or from now on."""

import shlex
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from bondgate.calls.sync_plan import SyncReport
from bondgate.gate import Gate
from bondgate.home.collections import Collection
from bondgate_apps.cli import prompts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import OBSERVER_ROLES, open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, PolicyIdOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_apps.shared.times import local_time
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.bonds.queries import StandingApproval
from bondgate_contracts.identity.trust import Role


@async_command
async def sync(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A folder of Markdown and text files.")] = None,
    collection: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the folder's name.")] = None,
    policy_id: PolicyIdOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Have `up` watch it and renew its documents.")] = False,
    stop: Annotated[str | None, typer.Option(metavar="NAME", help="Stop keeping this collection.")] = None,
    list_all: Annotated[bool, typer.Option("--list", help="List the collections.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="If the folder is empty, retire all its documents.")] = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Submit a folder's new and changed files as documents, and retire those that are gone.

    Example: bondgate sync runbooks --keep
    """
    if [folder, stop, list_all or None].count(None) != 2 or (
        not folder and (collection or policy_id or dry_run or keep)
    ):
        raise Refused(Reason.INVALID_INPUT, "give a folder with its options, or --stop NAME, or --list")
    async with open_gate(home_path, name, *(OBSERVER_ROLES if list_all else [Role.SERVICE])) as gate:
        if stop is not None:
            present(gate.stop_sync(stop), as_json, _show_stopped)
        elif folder is None:
            present(await _summaries(gate), as_json, _show_collections)
        else:
            run = partial(gate.sync, folder, collection=collection, policy_id=policy_id, dry_run=dry_run, keep=keep)
            try:
                report = await run(allow_empty=yes)
            except Refused as refusal:
                if refusal.reason is not Reason.NOT_CONFIRMED:
                    raise
                prompts.confirm(f"{refusal}.", yes, as_json)
                report = await run(allow_empty=True)
            for each in report.skipped:
                echo_err(f"Skipped {each.path}: {each.reason}.")
            present(report, as_json, lambda _: _show_report(gate, report, dry_run=dry_run))


def _show_report(gate: Gate, report: SyncReport, *, dry_run: bool) -> None:
    if notable := [each for each in report.documents if (each.change, each.state) != ("unchanged", "approved")]:
        echo_table(("change", "state", "bond", "title"), ((d.change, d.state, d.bond_id, d.title) for d in notable))
    changes = ", ".join(f"{n:,} {change}" for change, n in sorted(Counter(d.change for d in report.documents).items()))
    echo(f"The collection {report.collection}: {changes or 'no documents'}.", bold=True)
    if dry_run:
        echo("Nothing was changed.")
        return
    if not any(each.keep for each in gate.collections() if each.name == report.collection):
        echo("Each document is readable for one lease. With --keep, `up` renews them and follows the folder.")
    else:
        echo("`up` now follows the folder and renews its documents; `bondgate health` shows its publisher.")
    if any(each.state == "waiting" for each in report.documents):
        echo_next_step("review", f"approve --collection {shlex.quote(report.collection)} --all")


def _show_stopped(stopped: Collection) -> None:
    echo(f"{stopped.name} is no longer kept. Its documents stay readable until their leases end.")


async def _summaries(gate: Gate) -> list[dict[str, object]]:
    """The counts come from the reviewer, and are null while it is away."""
    documents, approvals = None, list[StandingApproval]()
    with suppress(Unavailable):
        documents, approvals = await gate.documents(), await gate.standing_approvals()

    def summary(collection: Collection) -> dict[str, object]:
        own = [each for each in documents or () if each.collection == collection.name]
        waiting = [each for each in own if each.waiting_edition or (each.current and each.current.waiting)]
        titles = {each.title for each in own if each.current}
        ends = [each.not_after for each in approvals if each.collection == collection.name and each.title in titles]
        return msgspec.structs.asdict(collection) | {
            "documents": None if documents is None else len(own),
            "waiting": None if documents is None else len(waiting),
            "approved_until": min(ends, default=None),
        }

    return [summary(each) for each in gate.collections()]


def _show_collections(summaries: list[dict[str, Any]]) -> None:
    if not summaries:
        echo("No folder has been synced from this home. `bondgate sync DIR --keep` starts one.")
        return
    echo_table(
        ("collection", "kept", "documents", "waiting", "approved until", "policy", "folder"),
        (
            (
                s["name"],
                "yes" if s["keep"] else "no",
                s["documents"],
                s["waiting"],
                s["approved_until"] and local_time(s["approved_until"]),
                s["policy_id"],
                s["folder"],
            )
            for s in summaries
        ),
    )
    if summaries[0]["documents"] is None:
        echo_err("The reviewer does not answer, so the counts are missing; see `bondgate health`.")
