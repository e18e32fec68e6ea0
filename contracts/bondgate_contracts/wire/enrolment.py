"""Enrolment at a hosted console: an administrator's signed invitation, and the passkey that answers it.

The console only holds these. A passkey counts once an administrator has added it to `trust.yaml`.
"""

from bondgate_contracts.base.encoding import Digest, Record, Seconds
from bondgate_contracts.identity.signatures import Message, Signed
from bondgate_contracts.identity.trust import OPERATORS, Name, Origin, Passkey, Right, Rights
from bondgate_contracts.wire.requests import Query


class LinkInvitation(Message, frozen=True):
    """Invites `operator` to make a passkey. Only the link's holder knows the token behind `token_digest`."""

    kind = "link-invitation"
    signers = OPERATORS
    right = Right.ADMINISTER

    operator: Name
    may: Rights | None
    token_digest: Digest
    expires_at: Seconds


class Enrolment(Record, frozen=True):
    """A signed `LinkInvitation`. It has a `passkey` once its link has been used."""

    invitation: Signed
    passkey: Passkey | None


class OpenEnrolment(Query[Origin], frozen=True):
    """Give a console an invitation, which replaces any earlier one for that operator. The answer is its origin."""

    askers = OPERATORS
    right = Right.ADMINISTER

    invitation: Signed


class GetEnrolment(Query[Enrolment], frozen=True):
    askers = OPERATORS
    right = Right.ADMINISTER

    operator: Name
