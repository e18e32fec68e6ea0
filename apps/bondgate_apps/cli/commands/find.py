"""`bondgate find`: search the text of every bond's items."""

from typing import Annotated, Final

import typer

from bondgate.calls.recall import FoundItem
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import text_or_stdin
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, JsonOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_contracts.identity.trust import Role

_WIDER_MATCH: Final = "`exposure --text` also ignores punctuation and markup, and so can find more."


@async_command
async def find(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Any part of an item; - reads it from stdin.")],
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the items that hold a text, in any bond.

    Example: bondgate find "release 412"
    """
    wanted = text_or_stdin(text) or ""
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        present(await gate.find(wanted), as_json, _show_found)
        if gate.home.trust().having(Role.ISSUER):
            echo_err("Bonds from outside issuers were not searched: the reviewer never sees their text.")


def _show_found(found: list[FoundItem]) -> None:
    if not found:
        echo("No item holds that text.")
        echo(_WIDER_MATCH)
        return
    echo_table(
        ("bond", "state", "item", "digest", "dropped as"),
        ((each.bond_id, each.state, each.id, each.digest, ", ".join(each.reasons)) for each in found),
    )
    if any(each.reasons for each in found):
        echo("An item that was declined or dropped was never served, even if the rest of its bond was.")
    echo(_WIDER_MATCH)
    digest = found[0].digest[:16]
    echo_next_step(
        "revoke --text TEXT    (every item that has these whole words; try --dry-run first)",
        f"revoke --item {digest}",
        f"exposure --item {digest}",
    )
