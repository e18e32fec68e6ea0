"""An administrator's calls to a hosted console: make an enrolment link, and fetch the passkey that it produced."""

import secrets
import time
from pathlib import Path
from typing import NamedTuple, TypeVar

from bondgate.calls.caller import Caller
from bondgate.home.edits import file_errors
from bondgate.home.private_files import replace_file
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, canonical, sha256, validated
from bondgate_contracts.base.errors import Reason, Refused, Unavailable
from bondgate_contracts.identity.signatures import verify
from bondgate_contracts.identity.trust import Passkey, Right, Role
from bondgate_contracts.wire.enrolment import GetEnrolment, LinkInvitation, OpenEnrolment
from bondgate_contracts.wire.requests import Query

R = TypeVar("R")


class Link(Record, frozen=True):
    url: str
    expires_at: int


class Enrolled(NamedTuple):
    passkey: Passkey
    may: list[Right] | None


async def create_link(admin: Caller, console: str | None, operator: str, may: list[Right] | None) -> Link:
    """The token is made here and only its digest is sent, so neither the bus nor the console's disk has the link."""
    token, expires_at = secrets.token_urlsafe(32), int(time.time()) + limits.ENROLMENT_LINK_SECONDS
    invitation = validated(
        LinkInvitation(admin.name, operator, may, sha256(token.encode()), expires_at), LinkInvitation
    )
    signed = await admin._sign(invitation)
    origin = await _ask_console(admin, console, OpenEnrolment(signed))
    with file_errors(admin.home):
        replace_file(_link_file(admin, operator), canonical([signed.digest, origin]))
    return Link(f"{origin}/enrol?token={token}", expires_at)


async def fetch_enrolled(admin: Caller, console: str | None, operator: str, code: str) -> Enrolled:
    """Trust the console for nothing: take the rights that were signed, and only the key that `code` names."""
    enrolment = await _ask_console(admin, console, GetEnrolment(operator))
    invitation = verify(enrolment.invitation, LinkInvitation, admin.home.trust())
    if invitation.operator != operator:
        raise Refused(Reason.INVALID_MESSAGE, "the console answered with another operator's invitation")
    if enrolment.passkey is None:
        raise Refused(Reason.NOT_FOUND, f"{operator} has not used the link yet")
    with file_errors(admin.home):
        newest = path.read_bytes() if (path := _link_file(admin, operator)).exists() else None
    if newest != canonical([enrolment.invitation.digest, enrolment.passkey.origin]):
        cause = f"the passkey does not answer the newest link that this home made for {operator}"
        raise Refused(Reason.INVALID_MESSAGE, f"{cause}; confirm it where the link was made, or invite them again")
    if enrolment.passkey.key_id != "".join(code.lower().replace("-", " ").split()):
        advice = "check it with them; if someone else used the link, invite them again"
        raise Refused(Reason.UNKNOWN_KEY, f"that is not the code of the passkey made for {operator}; {advice}")
    return Enrolled(enrolment.passkey, invitation.may)


def _link_file(admin: Caller, operator: str) -> Path:
    """Names the newest invitation and its origin, so that a console cannot answer with an older one that gave more."""
    return admin.home.state_folder / "links" / f"{operator}.json"


async def _ask_console(admin: Caller, name: str | None, query: Query[R]) -> R:
    consoles = [each.name for each in admin.home.trust().having(Role.CONSOLE)]
    if not consoles:
        raise Refused(Reason.INVALID_INPUT, "there is no hosted console; add one with `bondgate add console NAME`")
    chosen = [each for each in consoles if name in (None, each)]
    if len(chosen) != 1:
        raise Refused(Reason.INVALID_INPUT, f"choose one with --console: {', '.join(consoles)}")
    try:
        return await admin._ask(chosen[0], query)
    except Unavailable as error:
        if error.waiting_on != chosen[0]:
            raise
        problem = str(error).removesuffix("; see `bondgate health`")
        raise Unavailable(chosen[0], f"{problem}; is `bondgate console --listen` running?", error.reason) from None
