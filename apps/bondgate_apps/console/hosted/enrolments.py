"""The console's only files: one for each invited operator, with the signed invitation and the passkey made for it.

They hold no secret and grant nothing. An administrator checks both parts before adding the passkey to `trust.yaml`.
"""

from contextlib import suppress
from pathlib import Path

import msgspec

from bondgate.home import Home
from bondgate.home.edits import file_errors
from bondgate.home.private_files import replace_file
from bondgate_contracts.base.encoding import decode, sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import Signed, Verified, verify
from bondgate_contracts.identity.trust import Passkey
from bondgate_contracts.wire.enrolment import Enrolment, LinkInvitation


class Enrolments:
    """No method awaits, so two requests cannot use one link."""

    def __init__(self, home: Home, console: str) -> None:
        self._home, self._folder = home, home.state_folder / "enrolments" / console

    def open(self, signed: Signed) -> None:
        invitation = verify(signed, LinkInvitation, self._home.trust())
        with suppress(Refused):
            if self.get(invitation.operator).invitation.digest == signed.digest:
                return  # A repeat must not make a used link good again.
        self._save(invitation.operator, Enrolment(signed, None))

    def get(self, operator: str) -> Enrolment:
        if not (path := self._folder / f"{operator}.json").exists():
            raise Refused(
                Reason.NOT_FOUND, f"there is no link for {operator}; run `bondgate invite operator {operator} --link`"
            )
        return self._load(path)

    def usable(self, token: str, passkey: Passkey | None, *, now: float) -> Verified[LinkInvitation] | None:
        """Return a link's invitation, unless it is replaced or too old, or its signer is no longer trusted.

        A used link is good only for the same `passkey`, so that reloading the page shows the code again.
        """
        digest = sha256(token.encode(errors="replace"))
        for path in self._folder.glob("*.json"):
            with suppress(Refused):
                if (enrolment := self._load(path)).passkey in (None, passkey):
                    invitation = verify(enrolment.invitation, LinkInvitation, self._home.trust())
                    if invitation.token_digest == digest and now < invitation.expires_at:
                        return Verified(invitation, enrolment.invitation)
        return None

    def complete(self, invitation: Verified[LinkInvitation], passkey: Passkey) -> None:
        self._save(invitation.message.operator, Enrolment(invitation.signed, passkey))

    def _load(self, path: Path) -> Enrolment:
        with file_errors(self._home):
            return decode(path.read_bytes(), Enrolment, Reason.INVALID_HOME)

    def _save(self, operator: str, enrolment: Enrolment) -> None:
        with file_errors(self._home):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._folder / f"{operator}.json", msgspec.json.encode(enrolment))
