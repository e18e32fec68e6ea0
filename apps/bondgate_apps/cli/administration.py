"""Steps that the commands which change a home share: who acts, what will end, and who has yet to hear of it."""

from collections.abc import Sequence
from contextlib import aclosing, suppress
from functools import cache
from pathlib import Path

from bondgate.bus.courier import deliver_changes
from bondgate.calls.impact import Impact, new_warnings, trust_after
from bondgate.gate import Gate
from bondgate.home import Home, trust_versions
from bondgate_apps.cli import prompts
from bondgate_apps.shared.id_lists import some_of
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.base.plurals import count
from bondgate_contracts.identity.trust import Right, Role


def home_to_change(home_path: Path | None, admin: str | None) -> Home:
    """Open a home to change it as `admin`, whose key must be here. Its passphrase is asked for before any lock."""
    home = Home(home_path, cache(prompts.existing_passphrase))
    if admin:
        if not home.participant(admin).has_right(Right.ADMINISTER):
            raise Refused(Reason.NOT_PERMITTED, f"this takes the right {Right.ADMINISTER}, which {admin} lacks")
        home.identity(admin)
        home.actor = admin
    return home


async def impact_of(
    home: Home, *, remove: str | None = None, keys: Sequence[str] = (), overlap: float | None = None
) -> Impact:
    """Like `Gate.impact`, as any operator here. Without one, give what the home's files alone show."""
    try:
        name = home.actor or min(home.local(Role.OPERATOR), key=lambda each: trust_versions.has_passphrase(home, each))
        gate = Gate(home, name)
    except BondgateError:
        warnings = new_warnings(home, trust_after(home, remove, keys)) if overlap is None else []
        return Impact([], [], warnings, [Role.AUDITOR])
    async with aclosing(gate):
        return await gate.impact(remove=remove, keys=keys, overlap=overlap)


def say_what_ends(home: Home, impact: Impact, *, of_one_key: bool = False) -> None:
    """`of_one_key` is for the revocation of a key, which waits for no signature."""
    if impact.bonds:
        delay = "" if of_one_key else delay_at_followers(home)
        echo_err(f"This ends {count(len(impact.bonds), 'live bond')}: {some_of(impact.bonds)}.{delay}")
    if impact.unchecked:
        echo_err(unchecked_warning(impact.unchecked))
    if impact.approvals:
        number = f"{'up to ' * of_one_key}{len(impact.approvals):,}"
        echo_err(f"This ends {number} of the standing approvals and grants that `bondgate approvals list` shows.")
    for warning in impact.warnings:
        echo_err(f"After this, {warning}.")
    if impact.unconfirmed:
        echo_err(f"It may end bonds and approvals that cannot be counted without {', '.join(impact.unconfirmed)}.")


def delay_at_followers(home: Home) -> str:
    """Return the sentence to add to one that says which bonds a change ends, if the change will wait."""
    with suppress(Refused):  # A damaged file of versions must not hold up the change.
        if trust_versions.next_change_waits(home):
            return " Followers go on serving those bonds until the change is signed; `bondgate revoke` stops one now."
    return ""


def unchecked_warning(bonds: Sequence[str]) -> str:
    return (
        f"It may end {count(len(bonds), 'bond')} that could not be looked at, as archives are away: {some_of(bonds)}."
    )


def confirm_impact(home: Home, impact: Impact, yes: bool, as_json: bool, *, of_one_key: bool = False) -> None:
    """Say what a change will end, and ask on a terminal if that is anything."""
    say_what_ends(home, impact, of_one_key=of_one_key)
    if impact.bonds or impact.unchecked or impact.approvals or impact.warnings or impact.unconfirmed:
        prompts.confirm_on_terminal(yes, as_json)


async def finish_change(home: Home, excluding: str = "", *, has_login: bool = True) -> None:
    """Pass a change of trust or policies on to the trail and to followers, and say who else must be told."""
    await deliver_changes(home)
    if not trust_versions.is_main(home):
        return
    if has_login and not home.settings.run_bus:
        echo_err("The bus does not know of this until you `deploy render`, reload it twice, and `deploy provision`.")
    followers, publication = trust_versions.followers_of(home), trust_versions.published(home).publication
    if elsewhere := [name for name in home.remote() if name != excluding and name not in followers]:
        echo_err(
            f"Not known to follow: {', '.join(elsewhere)}. A home that joined with --follow takes this when it next"
            " runs. Any other does not know of it until you `invite` or `deploy split` it again."
        )
    if broken := trust_versions.unpublished_warning(home):
        echo_err(f"For now, {broken}")
    elif followers and publication and publication.waiting:
        echo_err(f"Followers do not take this until it is signed: `bondgate trust sign`, by {publication.awaited()}.")
