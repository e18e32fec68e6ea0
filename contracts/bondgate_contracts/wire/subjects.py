"""NATS subject names, JetStream streams, and which streams each worker reads."""

from dataclasses import dataclass
from typing import Final

from bondgate_contracts.base import limits
from bondgate_contracts.identity.trust import Participant, Role

REVIEWED: Final = "bondgate.reviewed"
CLEARED: Final = "bondgate.cleared"
REVOCATION_STATUS: Final = "bondgate.revocation-status"

# JetStream runs in its own NATS account. Other accounts reach their part of its API under this prefix.
JETSTREAM_PREFIX: Final = "hub"


def candidate(service: str) -> str:
    return f"bondgate.candidate.{service}"


def delivery(audience: str) -> str:
    return f"bondgate.delivery.{audience}"


def revoke(name: str) -> str:
    return f"bondgate.revoke.{name}"


def event(worker: str) -> str:
    return f"bondgate.event.{worker}"


def submitted(service: str) -> str:
    """Services' events go to a separate stream, so that a service cannot crowd out the workers' events."""
    return f"bondgate.submitted.{service}"


def ask(worker: str, asker: str) -> str:
    """The bus lets a login publish only under its own name, so a worker can rate limit before it verifies."""
    return f"bondgate.ask.{worker}.{asker}"


def inbox(name: str) -> str:
    return f"_INBOX_{name}"


@dataclass(frozen=True)
class Stream:
    name: str
    subject: str
    reader: Role
    max_age_seconds: int | None
    """Set for every stream that carries item text. Revocations and the workers' events never expire."""
    per_sender: int | None = None
    storage_share: float | None = None
    """The stream's fraction of `bus_storage_bytes`. Revocations and the workers' events use the remainder."""

    def filter_for(self, worker: Participant) -> str:
        return delivery(worker.audience) if worker.audience else self.subject


_WAIT_SECONDS, _PER_SENDER = limits.CANDIDATE_WAIT_SECONDS_MAX, limits.WAITING_PER_SENDER_MAX

DELIVERIES: Final = Stream("DELIVERIES", delivery("*"), Role.RECEIVER, limits.RELEASE_SECONDS_MAX, storage_share=0.3)
STREAMS: Final = (
    Stream("CANDIDATES", candidate("*"), Role.REVIEWER, _WAIT_SECONDS, _PER_SENDER, storage_share=0.25),
    Stream("REVIEWED", REVIEWED, Role.POLICY_FILTER, limits.RELEASE_SECONDS_MAX, storage_share=0.1),
    Stream("CLEARED", CLEARED, Role.SIGNER, limits.RELEASE_SECONDS_MAX, storage_share=0.1),
    DELIVERIES,
    Stream("REVOKE", revoke("*"), Role.REVOCATION, None, _PER_SENDER),
    Stream("EVENTS", event("*"), Role.AUDITOR, None),
    Stream("SUBMITTED", submitted("*"), Role.AUDITOR, _WAIT_SECONDS, _PER_SENDER, storage_share=0.05),
)


def read_by(role: Role) -> list[Stream]:
    return [stream for stream in STREAMS if stream.reader is role]


def stream_of(subject: str) -> Stream:
    return next(stream for stream in STREAMS if subject.startswith(stream.subject.removesuffix("*")))
