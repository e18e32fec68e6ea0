"""`bondgate remove`: remove a participant from the home."""

from bondgate.home import Home
from bondgate_apps.cli.options import HomeOption, JsonOption, NameArgument
from bondgate_apps.cli.output import present
from bondgate_apps.cli.reminders import remind_to_update_others
from bondgate_apps.shared.terminal import echo, echo_err
from bondgate_contracts.identity.trust import key_id


def remove(name: NameArgument, home_path: HomeOption = None, as_json: JsonOption = False) -> None:
    """End a participant's part. Live bonds that need its signature are no longer served.

    Example: bondgate remove service-2
    """
    from bondgate_deploy.homes.participants import remove_participant

    home = Home(home_path)
    gone = remove_participant(home, name)
    present({"removed": name}, as_json, lambda _: echo(f"Removed the {gone.role} {name}."))
    for key in [*gone.keys[-1:], *(each.public_key for each in gone.passkeys)]:
        echo_err(f"If its key is stolen, stop it everywhere at once: bondgate revoke --key {key_id(key)}")
    remind_to_update_others(home, name, has_login=bool(gone.logins))
