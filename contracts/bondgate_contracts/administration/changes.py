"""Describe a home's configuration without its secrets, and list how two descriptions differ."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Seconds, Token, canonical, digest, sha256
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.trust import Name, TrustFile, key_id

Text = Annotated[str, Meta(max_length=limits.CHANGE_CHARS_MAX)]
# Each thing's state in words, by its name.
Description = dict[str, str]

_HIDDEN: Final = "a hidden value"
_FIELD: Final = ": "
# What `describe_keys` says of a key.
_KEY_STATE: Final = re.compile(
    r"(?P<key>of (?P<owner>[^,]+)(, login [^,]+)?(?P<passkey>, a passkey at [^,]+)?)"
    r"(, ends at (?P<end>[0-9]{1,11})|(?P<revoked>, revoked))?"
)


class Topic(StrEnum):
    PARTICIPANT = auto()
    KEY = auto()
    KEY_FILE = auto()
    POLICY = auto()
    RULES = auto()
    TOKEN = auto()
    SETTING = auto()
    TRUST_VERSION = auto()
    SIGNATURE = auto()
    INVITATION = auto()
    BACKUP = auto()
    RESTORE = auto()
    ARCHIVE = auto()


# These topics are something that was done. The others are part of the configuration.
_DEEDS: Final = {
    Topic.TRUST_VERSION: "moved to trust version",
    Topic.SIGNATURE: "signed trust version",
    Topic.INVITATION: "invited",
    Topic.BACKUP: "wrote the backup",
    Topic.RESTORE: "restored the backup",
    Topic.ARCHIVE: "saved archives of the trail in",
}


class Cause(StrEnum):
    COMMAND = auto()
    BY_HAND = auto()
    FOLLOWED = auto()
    FOUND = auto()
    """The state of a home that had no record so far."""


class Change(Record, frozen=True):
    """`before` is None for something new, and `after` for something that is gone."""

    topic: Topic
    name: Text
    before: Text | None
    after: Text | None

    @classmethod
    def deed(cls, topic: Topic, name: object, detail: str) -> "Change":
        return cls(topic, shortened(str(name)), None, shortened(detail))

    def __str__(self) -> str:
        if self.topic in _DEEDS:
            return f"{_DEEDS[self.topic]} {self.name} ({self.after})"
        if self.topic is Topic.KEY and (sentence := _key_sentence(self)):
            return sentence
        what = f"the {self.topic.replace('_', ' ')} {self.name}"
        if self.before is None or self.after is None:
            return f"added {what} ({self.after})" if self.before is None else f"deleted {what}"
        if self.after == f"{self.before}, removed":
            return f"removed {what}"
        return f"changed {what}" + (f" from {self.before} to {self.after}" if self.before != self.after else "")


class ChangeSet(Record, frozen=True):
    """The changes that a home noted at one time."""

    id: Token
    at: Seconds
    cause: Cause
    actor: Name | None
    """The participant as whom the command ran, if that is known."""
    account: Text | None
    """The system account that ran the command."""
    changes: Annotated[list[Change], Meta(min_length=1, max_length=limits.CHANGES_PER_EVENT)]


def changes_between(topic: Topic, before: Description, after: Description, *, in_full: bool = False) -> list[Change]:
    """Unless `in_full`, leave out the fields of something that is new or gone as a whole."""
    whole = set() if in_full else before.keys() ^ after.keys()
    return [
        Change(topic, shortened(name), _shown(before.get(name)), _shown(after.get(name)))
        for name in before | after
        if before.get(name) != after.get(name) and not (_FIELD in name and name.partition(_FIELD)[0] in whole)
    ]


def describe_participants(trust: TrustFile) -> Description:
    described = {}
    for each in trust.participants:
        fields = msgspec.to_builtins(each)
        scope = [name for name in fields if name not in ("name", "role", "keys", "logins", "passkeys", "removed")]
        parts = [each.role, *(f"{name} {_text(fields[name])}" for name in scope), *["removed"] * each.removed]
        described[each.name] = ", ".join(parts)
    return described


def describe_keys(trust: TrustFile) -> Description:
    described = {}
    for each in trust.participants:
        logins = dict(zip(each.keys, each.logins, strict=False))
        uses = {key_id(key): f", login {logins[key][:12]}" if key in logins else "" for key in each.keys}
        for name, use in (uses | {key.key_id: f", a passkey at {key.origin}" for key in each.passkeys}).items():
            end = trust.ended_keys.get(name)
            described[name] = f"of {each.name}{use}{'' if end is None else f', ends at {end}' if end else ', revoked'}"
    return described


def describe_policies(policies: Iterable[Policy]) -> Description:
    """A Rego file appears only as a digest, since a rule may spell out what it is to keep back."""
    described = {}
    for policy in policies:
        described[policy.policy_id] = f"digest {policy.digest}"
        rules = {each.name: f"digest {sha256(each.text.encode())}" for each in policy.rego or ()}
        fields = _flattened(msgspec.to_builtins(policy) | {"rego": rules})
        described |= {f"{policy.policy_id}{_FIELD}{name}": text for name, text in fields}
    return described


def describe_settings(settings: Mapping[str, Any]) -> Description:
    """Show only numbers and single short words. An address or a path can hold a password."""

    def state(value: object) -> str:
        is_plain = isinstance(value, int | float) or (isinstance(value, str) and re.fullmatch("[a-z]{1,10}", value))
        return _text(value) if is_plain else _HIDDEN + digest(value)

    return {name: state(value) for name, value in settings.items() if value not in (None, {})}


def shortened(text: str) -> str:
    text = text.encode(errors="replace").decode()  # A file's name need not be valid Unicode.
    return text if len(text) <= limits.CHANGE_CHARS_MAX else text[: limits.CHANGE_CHARS_MAX - 3] + "..."


def _key_sentence(change: Change) -> str | None:
    """Say that a key was added or that its end changed. Return None for any other change."""
    before, after = (_KEY_STATE.fullmatch(each or "") for each in (change.before, change.after))
    if not after or (change.before and not (before and before["key"] == after["key"])):
        return None
    what = f"the key {change.name} of {after['owner']}"
    end = after["end"] and f"{datetime.fromtimestamp(int(after['end']), UTC):%Y-%m-%d %H:%M:%S} UTC"
    if not before:
        ending = f", which ends at {end}" if end else ", which is revoked" * bool(after["revoked"])
        return f"added {what}{after['passkey'] or ''}{ending}"
    if after["revoked"]:
        return f"revoked {what}"
    return f"set {what} to end at {end}" if end else f"put {what} back in force, with no end"


def _shown(state: str | None) -> str | None:
    """A hidden value's digest only detects a change. It stays in the home, since it could confirm a guess."""
    return state and (_HIDDEN if state.startswith(_HIDDEN) else shortened(state))


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _text(value)


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else canonical(value).decode()
