"""`bondgate exposure`: report who read a bond or a text, and what they did next."""

from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.files import text_or_stdin
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AsOption, HomeOption, ItemOption, JsonOption, OptionalBond, TextOption
from bondgate_apps.cli.views.exposure import present_exposure
from bondgate_contracts.identity.trust import Role


@async_command
async def exposure(
    bond: OptionalBond = None,
    item: ItemOption = None,
    text: TextOption = None,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a bond or a text and all that was derived from it, with who read each and what they did next.

    Example: bondgate exposure 3f2a9c1e
    """
    phrase = text_or_stdin(text)
    async with open_gate(home_path, name, Role.OPERATOR) as gate:
        await present_exposure(gate, await gate.exposure(bond, item=item, text=phrase), as_json)
