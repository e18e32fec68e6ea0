"""Invite an operator to the hosted console by link, and confirm the passkey that they made there."""

import asyncio
from collections.abc import Sequence

import msgspec

from bondgate.calls.enrolment import Enrolled, Link, create_link, fetch_enrolled
from bondgate.gate import Gate
from bondgate.home import Home
from bondgate.home.edits import editing_trust, entry_of, locked_for_change
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Participant, Right, Role
from bondgate_deploy.homes import participants


async def invite_by_link(admin: Gate, name: str, may: Sequence[Right], console: str | None = None) -> Link:
    """An existing operator keeps their rights, and gets one more passkey."""
    known = _existing_operator(admin.home, name)
    if known:
        participants.require_same_rights(known, may)
    return await create_link(admin, console, name, known.may if known else participants.rights_field(may))


async def confirm_passkey(
    admin: Gate, name: str, code: str, may: Sequence[Right], console: str | None = None
) -> Enrolled:
    """Add the passkey whose code the operator has read out to `trust.yaml`. Only then does it count."""
    _existing_operator(admin.home, name)
    enrolled = await fetch_enrolled(admin, console, name, code)
    if may and participants.rights_field(may) != enrolled.may:
        raise Refused(Reason.INVALID_INPUT, f"{name} was invited with other rights; leave --may out, or invite again")
    await asyncio.to_thread(_add_passkey, admin, name, enrolled)
    return enrolled


def _add_passkey(admin: Gate, name: str, enrolled: Enrolled) -> None:
    home = admin.home
    with locked_for_change(home, admin.name), editing_trust(home) as document:
        if enrolled.passkey.key_id in home.listed().history.keys:
            raise Refused(Reason.ALREADY_EXISTS, f"the passkey {enrolled.passkey.key_id} is, or was, listed already")
        if _existing_operator(home, name):
            entry_of(document, name).setdefault("passkeys", []).append(msgspec.to_builtins(enrolled.passkey))
        else:
            operator = Participant(name, Role.OPERATOR, [], may=enrolled.may, passkeys=[enrolled.passkey])
            document["participants"].append(msgspec.to_builtins(operator))


def _existing_operator(home: Home, name: str) -> Participant | None:
    """Return the operator of this name, or None if the name is free for a new one."""
    participants.require_valid_name(name)
    known = home.listed().history.participants.get(name)
    if known and (known.removed or known.role is not Role.OPERATOR):
        raise Refused(Reason.ALREADY_EXISTS, f"{name} is, or was, a participant with the role {known.role}")
    return known
