"""`bondgate amend`: black out or edit the items of a pending bond."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from bondgate.calls.amendments import Amendment
from bondgate.calls.operator import Review
from bondgate.text.documents import open_document
from bondgate.text.leftovers import leftovers, leftovers_of_amendment
from bondgate.text.redaction import Span, black_out
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, BondArgument, HomeOption, JsonOption, values_by_item
from bondgate_apps.cli.output import present
from bondgate_apps.shared.cut_findings import rests_of_findings
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.ids import short
from bondgate_contracts.identity.trust import Role


@async_command
async def amend(
    bond: BondArgument,
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="ITEM_ID:START-END", help="Black out these characters, counted from 0, without END."),
    ] = None,
    edit: Annotated[
        list[str] | None, typer.Option(metavar="ITEM_ID=FILE", help="Replace the item's text with the file's.")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a pending bond with a redacted or edited one, which needs a review of its own.

    Example: bondgate amend 3f2a9c1e --redact finding-1:12-20
    """
    spans, files = _spans(redact or []), values_by_item("--edit ITEM_ID=FILE", edit or [])
    if not spans and not files:
        raise Refused(Reason.INVALID_INPUT, "give --redact ITEM_ID:START-END, or --edit ITEM_ID=FILE")
    texts = {key: open_document(Path(path), Reason.INVALID_INPUT).text().rstrip("\r\n") for key, path in files.items()}
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        original = await gate.show(bond)
        done = await gate.amend(original.bond_id, redact=spans, edit=texts)
    present(done, as_json, _show_amendment)
    _warn_of_leftovers(original, spans, texts)


def _spans(options: list[str]) -> dict[str, list[Span]]:
    spans = defaultdict[str, list[Span]](list)
    for option in options:
        if not (found := re.fullmatch("(.+):([0-9]{1,9})-([0-9]{1,9})", option)):
            raise Refused(Reason.INVALID_INPUT, "write --redact ITEM_ID:START-END, such as finding-1:12-20")
        spans[found[1]].append((int(found[2]), int(found[3])))
    return spans


def _show_amendment(done: Amendment) -> None:
    echo(f"Amended {done.amends}, which can no longer be released.")
    echo(f"The new bond is {done.bond_id}. Amending does not approve it.", bold=True)
    echo_next_step(f"show {short(done.bond_id)}")


def _warn_of_leftovers(original: Review, spans: dict[str, list[Span]], edited: dict[str, str]) -> None:
    before = {item.id: item.text for item in original.items}
    after = before | edited | {item_id: black_out(before[item_id], each) for item_id, each in spans.items()}
    originals = {item_id: text for item_id, text in before.items() if text != after[item_id]}
    after |= {"the title": original.title} if original.title else {}
    removed = {before[item_id][start:end] for item_id, each in spans.items() for start, end in each}
    found = [*leftovers(removed, after).values(), *leftovers_of_amendment(originals, after).values()]
    if places := sorted({place for each in found for place in each}):
        echo_err(f"Warning: text that you removed, or a name in it, can still be read in {', '.join(places)}.")
    if cut := [item.id for item in original.items if rests_of_findings(after[item.id], [item])]:
        echo_err(f"Warning: part of a finding is left in {', '.join(cut)}, where the policy may no longer see it.")
