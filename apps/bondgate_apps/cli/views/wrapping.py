"""Print what `wrap` will do, and what it has done."""

import shlex
from pathlib import Path

import typer

from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_apps.shared.visible import one_line
from bondgate_apps.wrapping.folder import WrapFolder
from bondgate_apps.wrapping.host_file import label
from bondgate_apps.wrapping.moves import Unwrapped
from bondgate_apps.wrapping.plan import Plan
from bondgate_contracts.base.plurals import count


def summary(plan: Plan, backup: Path | None) -> dict[str, object]:
    return {
        "file": str(plan.host.path),
        "backup": backup and str(backup),
        "policy_id": plan.folder.policy_id,
        "servers": plan.servers,
        "skipped": plan.survey.skipped,
        "policy_file": str(plan.folder.policy_file),
    }


def show_plan(plan: Plan, as_json: bool) -> None:
    """With --json this goes to standard error, since standard output is for the one value."""
    lines = []
    if plan.changes_something:
        pinned = f"# And pins of {count(len(plan.draft.policy.pins or {}), 'tool')}: one that changes is refused."
        lines = ["", *plan.draft.text.without_pins().splitlines(), pinned, ""]
    lines += [
        f"To wrap: {label(each.keys, each.name)}, {count(len(each.tools), 'tool')}." for each in plan.survey.found
    ]
    for line in lines:
        typer.echo(one_line(line), err=as_json)
    for name, reason in plan.survey.skipped.items():
        echo_err(f"Left alone, and not guarded: {name}: {reason}.")
    if others := plan.of_other_agents:
        echo_err(
            f"These entries act as another agent: {', '.join(others)}. Give them `--agent {plan.agent}`, so that a"
            " recall of what they read is sure to stop the wrapped servers too."
        )
    if changed := plan.draft.changed_tools:
        echo_err(f"These differ from their pins, and are refused until `action-policy pin`: {', '.join(changed)}.")
    if plan.draft.sets_aside and plan.changes_something:
        echo_err(f"{plan.folder.policy_file} differs from the policy in force. It moves to `backups`, beside it.")


def show_dry_run() -> None:
    echo("Nothing was changed. Run this without --dry-run to go on.")


def show_wrapped(plan: Plan, backup: Path | None) -> None:
    file, folder = _quoted(plan.host.path), plan.folder
    echo()
    if backup is None:
        echo(f"There is no new server to wrap. Behind the gateway: {', '.join(plan.servers)}.")
        echo(f"If their tools changed: bondgate action-policy pin {folder.policy_id} --servers {file}")
        return
    echo(f"Wrapped {', '.join(plan.servers)}, under the action policy {folder.policy_id}.", bold=True)
    echo(f"Their entries are now in {folder.path}, and the backup is {backup.relative_to(folder.path)} there.")
    echo()
    echo("Next: restart the host. Then,")
    echo("  to answer a call that waits:  bondgate review    (or: bondgate console)")
    echo(f"  after you edit the rules:     bondgate action-policy put {_quoted(folder.policy_file)}")
    echo(f"  to take the gateway out:      bondgate wrap {file} --undo")
    if any(rule.result == "review" for rule in plan.draft.policy.rules or ()):
        echo_err("A rule has `result: review`, so the gateway's entry needs `--propose-as service-1` in its arguments.")
    if skipped := plan.survey.skipped:
        echo()
        echo(f"Not guarded, for the reasons above: {', '.join(skipped)}. The model can still call them freely.", "red")


def show_undone(folder: WrapFolder, unwrapped: Unwrapped, backup: Path | None) -> None:
    if backup is None:
        echo(f"This would put back: {', '.join(unwrapped.servers)}.")
        show_dry_run()
        return
    echo(f"Put back, and no longer guarded: {', '.join(unwrapped.servers)}. Restart the host.", bold=True)
    echo(f"The wrapped file is kept as {backup}.")
    echo(f"The policy stays for the next wrap. To end it: bondgate action-policy delete {folder.policy_id}")


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))
