"""`bondgate submit`: propose items for review."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from bondgate.calls.caller import checked_title
from bondgate.calls.editions import retire_further_parts
from bondgate.calls.item_ids import with_private_ids
from bondgate.calls.lineage import Derivation
from bondgate.calls.status import preview_title
from bondgate.gate import Gate
from bondgate.text.documents import Defaults, Format, open_document, part_title, read_items, read_parts
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import named_session, open_gate
from bondgate_apps.cli.local_opa import evaluate_locally
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, PolicyIdOption, duration_option
from bondgate_apps.cli.output import print_json
from bondgate_apps.cli.views.verdicts import show_verdicts
from bondgate_apps.shared.proposals import Proposal, propose
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_apps.shared.times import local_time
from bondgate_contracts.audit.status import State
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.ids import short
from bondgate_contracts.base.plurals import count
from bondgate_contracts.bonds.items import Item
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Role


@async_command
async def submit(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Markdown, text, or items as JSON, JSON Lines or YAML; - is stdin.")
    ],
    policy_id: PolicyIdOption = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A note for the operators. No receiver gets it.")] = "",
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Submit it as the next edition of the document with this title.")
    ] = None,
    to: Annotated[
        list[str] | None, typer.Option(metavar="AGENT", help="Only these agents may list, find or read it.")
    ] = None,
    idempotency_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="The same key and content give the same bond.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what the policy would drop.")] = False,
    derived_from: Annotated[
        list[str] | None, typer.Option(metavar="BOND", help="A source. Revoking it revokes this bond too.")
    ] = None,
    session: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Take what this model session has read as sources. Default: BONDGATE_SESSION."),
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="With a session: the agent that proposes.")] = None,
    keep_live: Annotated[
        float | None,
        duration_option("--keep-live", "Renew it this long, while standing approvals cover it.", "DURATION"),
    ] = None,
    topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="For items with none. Default: the policy's first.")
    ] = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="For items with none. Default: fact.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="For items with none, beside the required ones.")
    ] = None,
    file_format: Annotated[
        Format | None, typer.Option("--format", case_sensitive=False, help="Default: by the file's name.")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose items for review, and see what the policy will drop.

    Example: bondgate submit findings.md --note "From today's triage"
    """
    session, named = named_session(session), derived_from or []
    if agent is not None and session is None:
        raise Refused(
            Reason.INVALID_INPUT, "--agent goes with --session or BONDGATE_SESSION, whose reads are the sources"
        )
    async with open_gate(home_path, name, Role.SERVICE) as gate:
        policy = gate.home.policy(policy_id)
        defaults = Defaults.of(policy, kind, topic, label or ())
        source = open_document(file)
        if title is None:
            split: dict[str | None, list[Item]] = {None: read_items(source, policy, defaults, file_format)}
        else:
            numbered = enumerate(read_parts(source, policy, defaults, file_format), 1)
            split = {checked_title(part_title(checked_title(title), number)): items for number, items in numbered}
        parts = {
            part: await with_private_ids(gate, items, defaults.derived_ids, policy.policy_id, part)
            for part, items in split.items()
        }
        derivation = await Derivation.of(gate, named, agent, session)
        if session and not derivation.read.sources:
            echo_err(f"Warning: the model session {session} has read nothing, so it gives this bond no sources.")
        if title is not None:
            await _warn_of_title(gate, checked_title(title), policy)
        if dry_run:
            await _preview(gate, list(parts.values()), policy, derivation, as_json)
            return
        proposals = []
        for part, items in parts.items():
            proposals.append(
                await propose(
                    gate,
                    items,
                    policy.policy_id,
                    note,
                    session=session,
                    agent=agent,
                    derived_from=named,
                    idempotency_key=idempotency_key,
                    title=part,
                    to=to or None,
                )
            )
            if not as_json:
                _show_proposal(proposals[-1], items, policy, derivation)
            if idempotency_key:
                await _warn_if_ended(gate, proposals[-1].bond_id)
        if title is not None:
            try:
                await retire_further_parts(gate, policy.policy_id, checked_title(title), len(parts))
            except Unavailable as error:
                echo_err(f"Warning: if the document had more parts before, they are not retired: {error}.")
        bond_ids = [each.bond_id for each in proposals]
        renewals = await asyncio.gather(*(_keep_live(gate, each, keep_live) for each in bond_ids)) if keep_live else []
    if as_json:
        extras = {"bonds": [each for part in renewals for each in part], "parts": bond_ids * (len(bond_ids) > 1)}
        print_json(msgspec.to_builtins(proposals[0]) | {field: value for field, value in extras.items() if value})


async def _preview(gate: Gate, parts: list[list[Item]], policy: Policy, derivation: Derivation, as_json: bool) -> None:
    every = []
    for items in parts:
        try:
            verdicts = await gate.preview(items, policy_id=policy.policy_id)
        except Unavailable:
            verdicts = await evaluate_locally(policy, items)
        every += verdicts
        if not as_json:
            show_verdicts(items, verdicts, policy)
    if as_json:
        print_json({"bond_id": None, "items": every, "preview_error": None})
    else:
        _show_source_count(derivation)
        echo("Nothing was submitted.")


async def _warn_of_title(gate: Gate, title: str, policy: Policy) -> None:
    with suppress(Unavailable):
        if reasons := (await preview_title(gate, title, policy)).reasons:
            echo_err(f"Warning: the policy refuses the title, and so the whole bond, for: {', '.join(reasons)}.")


def _show_proposal(proposal: Proposal, items: list[Item], policy: Policy, derivation: Derivation) -> None:
    echo(f"Submitted {count(len(items), 'item')} as the bond {proposal.bond_id}.", bold=True)
    _show_source_count(derivation)
    if proposal.preview_error:
        echo(f"There is no preview of what the policy will drop: {proposal.preview_error}.", "yellow")
    else:
        show_verdicts(items, proposal.items, policy)
    echo_next_step(f"show {short(proposal.bond_id)}", f"status {short(proposal.bond_id)}")


def _show_source_count(derivation: Derivation) -> None:
    if sources := {*derivation.read.sources, *derivation.named.sources}:
        echo(f"It has {count(len(sources), 'source')}. Revoking a source revokes this bond too.")


async def _keep_live(gate: Gate, bond_id: str, seconds: float) -> list[str]:
    echo_err(f"Waiting for {bond_id} to go live. To be renewed it needs a standing approval (`approve --for`).")
    bonds = []
    async for status in gate.keep_live(bond_id, seconds):
        bonds.append(status.bond_id)
        echo_err(f"The bond {status.bond_id} is live until {local_time(status.expires_at or 0)}.")
    return bonds


async def _warn_if_ended(gate: Gate, bond_id: str) -> None:
    """A repeat names the earlier bond, whatever has become of it."""
    with suppress(BondgateError):
        state = (await gate.status(bond_id)).state
        if state not in (State.PENDING, State.RELEASING, State.LIVE):
            echo_err(f"Warning: this key and content name a bond that is {state}. For a new bond, use another key.")
