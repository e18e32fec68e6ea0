"""`bondgate backup`: save a home in one archive."""

from bondgate.bus.courier import deliver_changes
from bondgate_apps.cli.administration import home_to_change
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.options import AdminOption, HomeOption, JsonOption, OutOption
from bondgate_apps.cli.output import present
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_deploy.homes import backups


@async_command
async def backup(
    out: OutOption, admin: AdminOption = None, home_path: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Save the home, running or not, in one file.

    Example: bondgate backup --out bondgate.tar.gz
    """
    stores = backups.back_up(home := home_to_change(home_path, admin), out)
    await deliver_changes(home)
    echo_err("The backup holds this home's private keys, item text, and any wrapped servers' secrets. Keep it safe.")
    present(
        {"file": str(out), "stores": stores},
        as_json,
        lambda _: echo(f"Saved {', '.join(stores) or 'the home'} in {out}."),
    )
