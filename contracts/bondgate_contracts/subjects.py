"""The bus's subjects and streams, and which stream each worker reads."""

from dataclasses import dataclass
from typing import Final

from bondgate_contracts import limits
from bondgate_contracts.trust import Participant, Role

REVIEWED: Final = "bondgate.reviewed"
CLEARED: Final = "bondgate.cleared"
REVOCATION_STATUS: Final = "bondgate.revocation-status"

# JetStream lives in an account of its own. Other accounts reach their part of its API under this prefix.
JETSTREAM_PREFIX: Final = "hub"


def candidate(service: str) -> str:
    return f"bondgate.candidate.{service}"


def delivery(audience: str) -> str:
    return f"bondgate.delivery.{audience}"


def revoke(name: str) -> str:
    return f"bondgate.revoke.{name}"


def event(name: str) -> str:
    return f"bondgate.event.{name}"


def ask(worker: str) -> str:
    return f"bondgate.ask.{worker}"


def inbox(name: str) -> str:
    return f"_INBOX_{name}"


@dataclass(frozen=True)
class Stream:
    name: str
    subject: str
    max_age_seconds: int | None
    """Streams that carry item text have one. Revocations and events wait for as long as it takes."""


_RELEASE_SECONDS: Final = limits.SIGNING_DELAY_SECONDS_MAX + limits.LEASE_SECONDS_MAX

STREAM_OF: Final = {
    Role.REVIEWER: Stream("CANDIDATES", candidate("*"), limits.CANDIDATE_WAIT_SECONDS_MAX),
    Role.POLICY_FILTER: Stream("REVIEWED", REVIEWED, _RELEASE_SECONDS),
    Role.SIGNER: Stream("CLEARED", CLEARED, _RELEASE_SECONDS),
    Role.RECEIVER: Stream("DELIVERIES", delivery("*"), _RELEASE_SECONDS),
    Role.REVOCATION: Stream("REVOKE", revoke("*"), None),
    Role.AUDITOR: Stream("EVENTS", event("*"), None),
}


def consumed_by(worker: Participant) -> str:
    return delivery(worker.audience) if worker.audience else STREAM_OF[worker.role].subject
