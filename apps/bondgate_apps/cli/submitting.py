"""The service's command."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.documents import Defaults, Format, open_document, read_items
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, PolicyIdOption, acting, blocking
from bondgate_apps.cli.output import count, next_step, print_json, say, short
from bondgate_apps.cli.policies import screen_here
from bondgate_apps.cli.verdicts import show_verdicts
from bondgate_apps.proposing import propose
from bondgate_contracts.errors import Unavailable
from bondgate_contracts.trust import Role


@blocking
async def submit(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Markdown, text, or items as JSON, JSON Lines or YAML; - is stdin.")
    ],
    policy_id: PolicyIdOption = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A note for the operators. No receiver gets it.")] = "",
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="The same key and content give the same bond.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what the policy would drop.")] = False,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="For items with none. Default: the policy's first.")
    ] = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="For items with none. Default: fact.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For items with none, beside the required ones.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="Default: by the file's name.")
    ] = None,
    home: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose items for review, and see what the policy will drop.

    Example: bondgate submit findings.md --note "From today's triage"
    """
    async with acting(home, name, Role.SERVICE) as gate:
        policy = gate.home.policy(policy_id)
        items = read_items(open_document(file), policy, Defaults.of(policy, kind, topic, label or ()), form)
        if dry_run:
            try:
                verdicts = await gate.preview(items, policy_id=policy.policy_id)
            except Unavailable:
                verdicts = await screen_here(policy, items)
            if as_json:
                print_json({"bond_id": None, "items": verdicts, "preview_error": None})
            else:
                show_verdicts(items, verdicts, policy)
                say("Nothing was submitted.")
            return
        proposal = await propose(gate, items, policy.policy_id, note, idempotency_key)
    if as_json:
        print_json(proposal)
        return
    say(f"Submitted {count(len(items), 'item')} as the bond {proposal.bond_id}.", bold=True)
    if proposal.preview_error:
        say(f"There is no preview of what the policy will drop: {proposal.preview_error}.", "yellow")
    else:
        show_verdicts(items, proposal.items, policy)
    next_step(f"show {short(proposal.bond_id)}")
