"""`bondgate review`: answer the review queue interactively, or write a review file."""

from pathlib import Path
from typing import Annotated

import typer

from bondgate.text.suggestions import did_you_mean
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import load_json
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption, duration_option
from bondgate_apps.cli.output import present, save_json
from bondgate_apps.cli.review_queue import review_queue
from bondgate_contracts.base.encoding import digest
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.items import CandidateFile, ReviewFile
from bondgate_contracts.identity.trust import Role


@async_command
async def review(
    candidate: Annotated[
        Path | None, typer.Argument(metavar="[CANDIDATE]", help="A file to review, with no home.")
    ] = None,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID...", help="With a file: the items.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="With a file: the review to write.")] = None,
    stand_for: Annotated[
        float | None, duration_option("--for", "Make each approval a standing one, or a grant.", "DURATION")
    ] = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go through all that waits, in the terminal. Nothing is signed until you say so.

    Given a file, it writes Axionorm's unsigned review of that, for `pack`.

    Example: bondgate review
    """
    if candidate or approve or out or as_json:
        if not (candidate and approve and out):
            raise Refused(Reason.INVALID_INPUT, "for a file, give CANDIDATE, --approve ID... and --out FILE")
        present(_write_review(candidate, approve, out), as_json, lambda _: None)
        return
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        await review_queue(gate, stand_for)


def _write_review(candidate: Path, approve: list[str], out: Path) -> ReviewFile:
    items = {item.id: item for item in load_json(candidate, CandidateFile, Reason.INVALID_CANDIDATE).items}
    for unknown in set(approve) - items.keys():
        raise Refused(Reason.INVALID_INPUT, f"{candidate} has no item {unknown}; {did_you_mean(unknown, items)}")
    review = ReviewFile("axionorm-review/v0.1", {item_id: digest(items[item_id]) for item_id in approve})
    save_json(out, review)
    return review
