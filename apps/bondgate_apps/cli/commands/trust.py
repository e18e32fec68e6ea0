"""`bondgate trust`: see who has which version of trust and policies, and sign one that waits."""

import time
from typing import Annotated

import typer

from bondgate import TrustStatus, WaitingChange
from bondgate.home import trust_versions
from bondgate.home.edits import locked_for_change
from bondgate_apps.cli.administration import finish_change, home_to_change
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import open_gate
from bondgate_apps.cli.options import AdminOption, AsOption, HomeOption, JsonOption, YesOption
from bondgate_apps.cli.output import present
from bondgate_apps.cli.prompts import confirm
from bondgate_apps.shared.terminal import echo, echo_err, echo_next_step, echo_table
from bondgate_contracts.administration.changes import Change, Topic
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import WORKERS, Role


@async_command
async def show(home_path: HomeOption = None, name: AsOption = None, as_json: JsonOption = False) -> None:
    """Show the signed version, which followers are behind, and any change that waits for signatures.

    Example: bondgate trust show
    """
    roles = (Role.SERVICE, Role.OPERATOR, Role.EXECUTOR, Role.GATEWAY, Role.CONSOLE, *sorted(WORKERS))
    async with open_gate(home_path, name, *roles) as gate:
        present(await gate.trust_status(), as_json, _show_status)


@async_command
async def sign(
    digest: Annotated[
        str | None, typer.Option("--digest", metavar="DIGEST", help="Sign only this change, as `trust show` names it.")
    ] = None,
    yes: YesOption = False,
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add an administrator's signature to the change that waits. It shows the change first.

    Example: bondgate trust sign --as operator-2
    """
    async with open_gate(home_path, name, Role.OPERATOR, signs_decision=True) as gate:
        if digest is None and (waiting := (await gate.trust_status()).waiting):
            for line in _lines_of(waiting):
                echo_err(line)
            confirm(f"This signs version {waiting.version}.", yes, as_json)
            digest = waiting.digest
        # With no digest, a change that has arrived meanwhile would be signed unseen.
        present(await gate.sign_trust(digest or ""), as_json, _show_status)


@async_command
async def reset(
    yes: YesOption = False, admin: AdminOption = None, home_path: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Start the signed versions anew, when the keys that followers trust are lost. Followers must join again.

    Example: bondgate trust reset
    """
    home = home_to_change(home_path, admin)
    if not trust_versions.is_main(home):
        raise Refused(Reason.INVALID_HOME, f"{home.path} publishes nothing; use the home that `init` made")
    confirm("A follower that does not trust the present administrators stops until it joins again.", yes, as_json)
    with locked_for_change(home) as deeds:
        trust_versions.start_over(home, at_least=int(time.time()))  # The record of earlier versions may be lost.
        version = trust_versions.published(home).version
        deeds.append(Change.deed(Topic.TRUST_VERSION, version, "a reset, with no handover"))
    present({"version": version}, as_json, lambda _: echo(f"Signed versions start anew at {version}."))
    await finish_change(home, has_login=False)


def _show_status(status: TrustStatus) -> None:
    signers = f", signed by {', '.join(status.signed_by)}" if status.signed_by else ""
    echo(f"Version {status.version}{signers}. A change needs {count(status.threshold, 'signature')}.", bold=True)
    if status.followers:
        rows = [(name, held, "behind" * (name in status.behind)) for name, held in status.followers.items()]
        echo_table(("follower", "version", ""), rows)
    else:
        echo("No home is known to follow. See `bondgate join --help`.")
    if status.unconfirmed:
        echo_err(f"This is what this home last knew: {status.unconfirmed}")
    if status.waiting:
        for line in _lines_of(status.waiting):
            echo(line)
        echo_next_step(f"trust sign --digest {status.waiting.digest}")


def _lines_of(waiting: WaitingChange) -> list[str]:
    signers = f"is signed by {', '.join(waiting.signed_by) or 'nobody'}"
    needs = f"waits for {waiting.awaited}"
    return [f"Version {waiting.version} {signers}, and {needs}:", *(f"  {change}" for change in waiting.changes)]
