"""The trust file (`trust.yaml`): the participants, their roles, rights and public keys."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Final

import msgspec
from msgspec import Meta

from bondgate_contracts.base.encoding import Record, Seconds, Slug, matching, sha256
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.base.limits import CLOCK_SKEW_SECONDS

Name = Annotated[str, matching("[a-z0-9][a-z0-9-]{0,63}")]
# Agent hosts choose the names of agents and sessions, so a label may be any printable text.
Label = Annotated[str, matching(r"[^\x00-\x1f\x7f-\x9f]{1,256}")]
KeyId = Annotated[str, matching("[0-9a-f]{16}")]
# A web origin as browsers spell it. WebAuthn needs a host name, and TLS everywhere but on localhost.
Origin = Annotated[str, matching(r"(?:https://[a-z0-9.-]{1,253}|http://localhost)(?::[0-9]{1,5})?")]
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Role(StrEnum):
    SERVICE = "service"
    OPERATOR = "operator"
    GATEWAY = "gateway"
    EXECUTOR = "executor"
    ISSUER = "issuer"
    """An external sender with no bus login. One receiver accepts its bare envelopes."""
    CONSOLE = "console"
    """The hosted console. It asks on behalf of operators who have passkeys, and relays what they sign."""
    REVIEWER = "reviewer"
    POLICY_FILTER = "policy-filter"
    SIGNER = "signer"
    RECEIVER = "receiver"
    REVOCATION = "revocation"
    AUTHORIZER = "authorizer"
    AUDITOR = "auditor"


class Right(StrEnum):
    """What an operator may do. Each right includes `READ`."""

    READ = "read"
    REVIEW = "review"
    RECALL = "recall"
    ADMINISTER = "administer"


Rights = Annotated[list[Right], Meta(min_length=1, max_length=len(Right))]

# A home has one of each of these, named after its role.
SINGLE_WORKERS: Final = (Role.REVIEWER, Role.POLICY_FILTER, Role.SIGNER, Role.REVOCATION, Role.AUTHORIZER, Role.AUDITOR)
OPERATORS: Final = frozenset({Role.OPERATOR})
WORKERS: Final = frozenset({*SINGLE_WORKERS, Role.RECEIVER})

KEY_ENDED: Final = "a key that the bond needs was removed, or has reached its end; submit it again"


def key_id(public_key: bytes) -> str:
    return sha256(public_key)[:16]


def relying_party(origin: str) -> str:
    """Return the WebAuthn relying party id of an origin: its host name."""
    return origin.partition("://")[2].partition(":")[0]


class Passkey(Record, frozen=True):
    """A WebAuthn credential. `public_key` is in COSE form, and it signs only on pages of `origin`."""

    credential_id: Annotated[bytes, Meta(min_length=1, max_length=1023)]
    public_key: Annotated[bytes, Meta(min_length=33, max_length=2048)]
    origin: Origin

    @property
    def key_id(self) -> str:
        return key_id(self.public_key)


class Participant(Record, frozen=True, omit_defaults=True):
    name: Name
    role: Role
    keys: list[PublicKey]
    logins: list[Annotated[str, matching("U[A-Z2-7]{55}")]] = []
    audience: Slug | None = None
    receiver: Name | None = None
    agents: list[Label] | None = None
    removed: bool = False
    """A removed participant has no rights. It stays listed so that its old signatures can still be verified."""
    action_policies: Annotated[list[Label], Meta(min_length=1)] | None = None
    """The only action policies whose blocks this executor may redeem. None means any."""
    may: Rights | None = None
    """An operator's rights. None means all."""
    passkeys: list[Passkey] = []

    def __post_init__(self) -> None:
        if not self.public_keys:
            raise ValueError("a participant needs a key in `keys`; an operator may have `passkeys` instead")
        if self.role is not Role.OPERATOR and (self.may is not None or self.passkeys):
            raise ValueError("only an operator takes `may` or `passkeys`")
        if self.role is not Role.EXECUTOR and self.action_policies is not None:
            raise ValueError("only an executor takes `action_policies`")
        if len(self.logins) != (0 if self.role is Role.ISSUER else len(self.keys)):
            raise ValueError("`keys` and `logins` go in pairs, but an issuer has no login")
        if (self.role is Role.RECEIVER) != (self.audience is not None):
            raise ValueError("a receiver needs an `audience`, and no other role takes one")
        if (self.role in (Role.GATEWAY, Role.ISSUER)) != (self.receiver is not None):
            raise ValueError("a gateway or an issuer needs a `receiver`, and no other role takes one")
        if self.role is not Role.GATEWAY and self.agents is not None:
            raise ValueError("only a gateway takes `agents`")
        if (self.role in SINGLE_WORKERS or self.name in SINGLE_WORKERS) and self.name != self.role:
            raise ValueError(f"each of {', '.join(SINGLE_WORKERS)} is named after its role, and nothing else is")

    @property
    def public_keys(self) -> list[bytes]:
        return [*self.keys, *(each.public_key for each in self.passkeys)]

    @property
    def key_ids(self) -> list[str]:
        """The ids of `keys`, oldest first."""
        return [key_id(key) for key in self.keys]

    def has_right(self, right: Right) -> bool:
        return self.role is Role.OPERATOR and (self.may is None or right is Right.READ or right in self.may)

    def require_right(self, *rights: Right) -> None:
        """Refuse an operator who has none of these rights. Other participants are limited by their roles alone."""
        if self.role is Role.OPERATOR and not any(map(self.has_right, rights)):
            raise Refused(Reason.NOT_PERMITTED, f"this takes the right {' or '.join(rights)}, which {self.name} lacks")

    def require_speaks_for(self, agent: str) -> None:
        if self.agents is not None and agent not in self.agents:
            raise Refused(Reason.NOT_PERMITTED, f"{self.name} does not speak for that agent")


class TrustFile(Record, frozen=True, dict=True):
    participants: list[Participant] = msgspec.field(default_factory=list)
    ended_keys: dict[KeyId, Seconds] = msgspec.field(default_factory=dict)
    """The time from which each key is no longer trusted, or 0 for a revoked key."""

    def __post_init__(self) -> None:
        taken: set[str | bytes] = set()
        receivers = {each.name for each in self.participants if each.role is Role.RECEIVER}
        for index, each in enumerate(self.participants):
            place = f" - at `$.participants[{index}]`"  # msgspec's format, so the loader can find the line number.
            identifiers: set[str | bytes] = {each.name, *each.public_keys, *each.logins}
            if identifiers & taken:
                raise ValueError(f"{each.name} shares its name, a key or a login with another participant{place}")
            if each.receiver is not None and each.receiver not in receivers:
                raise ValueError(f"{each.name} names {each.receiver}, which is not a receiver{place}")
            taken |= identifiers

    def trust_at(self, now: float) -> "Trust":
        ended = {key for key, at in self.ended_keys.items() if at <= now}
        return Trust((each for each in self.participants if not each.removed), ended)

    def ended_before(self, at: float) -> frozenset[str]:
        """Return the revoked keys, and those that had been rotated out by that time.

        The time comes from another clock than the one that set the end, so it gets an allowance.
        """
        return frozenset(key for key, end in self.ended_keys.items() if end == 0 or end < at - CLOCK_SKEW_SECONDS)

    @cached_property
    def revoked_keys(self) -> frozenset[str]:
        return frozenset(key for key, end in self.ended_keys.items() if end == 0)

    @cached_property
    def members(self) -> "Trust":
        """The participants that are not removed, with all their keys. Take the ended keys out before use."""
        return Trust(each for each in self.participants if not each.removed)

    @cached_property
    def history(self) -> "Trust":
        """Every key that was ever listed, for verifying old records. Never use it to authorize anything."""
        return Trust(self.participants)


class Trust:
    """The participants, indexed by name and by the id of each key that is still trusted."""

    def __init__(self, participants: Iterable[Participant], ended: Iterable[str] = ()) -> None:
        self.participants = {each.name: each for each in participants}
        self.ended = frozenset(ended)
        listed = {key_id(key): (each, key) for each in self.participants.values() for key in each.public_keys}
        self.keys = {name: owner_and_key for name, owner_and_key in listed.items() if name not in self.ended}
        self.passkeys = {
            key.key_id: key for each in self.participants.values() for key in each.passkeys if key.key_id in self.keys
        }

    def without(self, keys: Iterable[str]) -> "Trust":
        return Trust(self.participants.values(), self.ended.union(keys))

    def having(self, *roles: Role) -> list[Participant]:
        return [each for each in self.participants.values() if each.role in roles]

    def having_right(self, right: Right) -> list[Participant]:
        return [each for each in self.participants.values() if each.has_right(right)]

    def has_keys(self, key_ids: Iterable[str]) -> bool:
        return all(each in self.keys for each in key_ids)

    def keys_of(self, role: Role) -> list[bytes]:
        return [key for owner, key in self.keys.values() if owner.role is role]

    def receivers_of(self, audience: str) -> list[str]:
        return [each.name for each in self.having(Role.RECEIVER) if each.audience == audience]
