"""The pages that need no session: enrolment by a one-time link, and sign-in."""

from collections.abc import Callable, Sequence
from typing import Final

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from webauthn.helpers import bytes_to_base64url

from bondgate.gate import Gate
from bondgate.relay import RelayGate
from bondgate_apps.console.hosted import ceremonies
from bondgate_apps.console.hosted.enrolments import Enrolments
from bondgate_apps.console.hosted.sessions import Sessions, SignedIn, SignInNonces
from bondgate_apps.console.renderer import render
from bondgate_apps.console.security import RequestRejected, read_form
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.passkeys import sign_in_challenge
from bondgate_contracts.identity.signatures import Message, Signed, Verified
from bondgate_contracts.identity.trust import Passkey, Right
from bondgate_contracts.wire.enrolment import LinkInvitation

_UNKNOWN_PASSKEY: Final = "That passkey does not count here. If it is new, an administrator has yet to confirm it."
_ENDED_PASSKEY: Final = "That passkey has been revoked, or has ended. Ask your administrator for a new link."


async def no_touch(_messages: Sequence[Message]) -> list[Signed]:
    raise Refused(Reason.NOT_PERMITTED, "only a posted form can be signed")


class Entrance:
    def __init__(self, gate: Gate, origin: str, enrolments: Enrolments, clock: Callable[[], float]) -> None:
        self._gate, self._origin, self._enrolments, self._clock = gate, origin, enrolments, clock
        self._nonces, self._sessions = SignInNonces(), Sessions()
        self.is_https = origin.startswith("https:")
        # With `__Host-`, a browser lets no other host of the same domain set this cookie.
        self._cookie = f"{'__Host-' if self.is_https else ''}bondgate-{gate.name}"

    async def enrolment_page(self, request: Request) -> Response:
        """Opening a link does not use it up, so a chat's preview does no harm."""
        token = request.query_params.get("token", "")
        return self._enrolment_form(self._invitation(token).message, token)

    async def enrol(self, request: Request) -> Response:
        form = await read_form(request)
        passkey = ceremonies.created_passkey(form, self._origin, token := form.get("token", ""))
        invitation = self._invitation(token, passkey)
        if passkey is None:
            problem = "That passkey cannot be used. It must check who you are, with a fingerprint, your face or a PIN."
            return self._enrolment_form(invitation.message, token, problem)
        self._enrolments.complete(invitation, passkey)
        return HTMLResponse(render("hosted/enrolled.html", invitation=invitation.message, code=passkey.key_id))

    def sign_in_page(self, target: str = "/", problem: str | None = None, status: int = 401) -> Response:
        nonce = self._nonces.issue(now=self._clock())
        options = ceremonies.request_options(self._origin, sign_in_challenge(nonce))
        values = {"options": options, "nonce": bytes_to_base64url(nonce), "target": target, "problem": problem}
        return HTMLResponse(render("hosted/sign_in.html", **values), status)

    async def sign_in(self, request: Request) -> Response:
        form = await read_form(request)
        nonce, target = ceremonies.binary_field(form, "nonce"), "/" + form.get("target", "").removeprefix("/")
        own = [each for each in self._gate.home.listed().history.passkeys.values() if each.origin == self._origin]
        if (answer := ceremonies.verified_answer(form, sign_in_challenge(nonce), own)) is None:
            return self.sign_in_page(target, _UNKNOWN_PASSKEY)
        if answer.passkey.key_id not in self._gate.home.trust().passkeys:
            return self.sign_in_page(target, _ENDED_PASSKEY)
        if not self._nonces.use(nonce, now=self._clock()):
            return self.sign_in_page(target, "That sign-in page was too old, or used already. Try again.")
        try:
            await RelayGate(self._gate, answer.passkey.key_id, no_touch).require_unrevoked()
        except Refused as refusal:
            return self.sign_in_page(target, f"You cannot sign in: {refusal}.")
        session = self._sessions.start(answer.passkey.key_id, now=self._clock())
        response = RedirectResponse(self._origin + target, 303)  # With the origin, no target leads to another site.
        response.set_cookie(self._cookie, session.cookie, secure=self.is_https, httponly=True, samesite="strict")
        return response

    def signed_in(self, request: Request) -> SignedIn | None:
        """Return the request's session, unless it has ended or its passkey is no longer trusted."""
        found = self._sessions.find(request.cookies.get(self._cookie, ""), now=self._clock())
        return found if found and found.passkey in self._gate.home.trust().passkeys else None

    def sign_out(self, visitor: SignedIn) -> Response:
        self._sessions.end(visitor.session)
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._cookie, secure=self.is_https, httponly=True, samesite="strict")
        return response

    def _invitation(self, token: str, passkey: Passkey | None = None) -> Verified[LinkInvitation]:
        if invitation := self._enrolments.usable(token, passkey, now=self._clock()):
            return invitation
        advice = "If you have not used it yourself, ask your administrator for a new one."
        raise RequestRejected(
            401, "link_not_valid", f"This link is used up, too old, or not from this console. {advice}"
        )

    def _enrolment_form(self, invitation: LinkInvitation, token: str, problem: str | None = None) -> Response:
        options = ceremonies.creation_options(self._origin, invitation.operator, token)
        values = {"invitation": invitation, "rights": invitation.may or list(Right), "token": token, "problem": problem}
        return HTMLResponse(render("hosted/enrol.html", options=options, **values), 400 if problem else 200)
