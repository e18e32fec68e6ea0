"""The changes that a member can make to an organization, and the message that signs one."""

from typing import Final

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Seconds, Slug, Token
from bondgate_contracts.identity.signatures import Message
from bondgate_contracts.identity.trust import Label, Name, Role
from bondgate_contracts.orgs.policy import OrgPolicy
from bondgate_contracts.orgs.records import AttachmentKind, Metadata, OrgRole, OrgStatus, Tags

MEMBER_ROLES: Final = frozenset({Role.OPERATOR, Role.SERVICE, Role.GATEWAY, Role.EXECUTOR})
"""The roles of the participants who can be members."""


class _Change(Record, frozen=True, tag_field="action"):
    @property
    def action(self) -> str:
        return str(self.__struct_config__.tag)


class Create(_Change, frozen=True, tag="create"):
    parent: Slug | None
    name: Label | None = None
    metadata: Metadata = {}


class SetDetails(_Change, frozen=True, tag="set_details"):
    """None leaves a field as it is."""

    name: Label | None
    metadata: Metadata | None


class Move(_Change, frozen=True, tag="move"):
    parent: Slug


class SetStatus(_Change, frozen=True, tag="set_status"):
    status: OrgStatus


class SetMember(_Change, frozen=True, tag="set_member"):
    """A role of None removes the member."""

    name: Name
    role: OrgRole | None


class PutPolicy(_Change, frozen=True, tag="put_policy"):
    policy: OrgPolicy


class Attach(_Change, frozen=True, tag="attach"):
    kind: AttachmentKind
    id: Label
    tags: Tags = []

    def __post_init__(self) -> None:
        if self.kind == AttachmentKind.GOAL and len(self.id) < limits.GOAL_CHARS_MIN:
            raise ValueError(f"a goal's id has {limits.GOAL_CHARS_MIN} characters or more")


class Detach(_Change, frozen=True, tag="detach"):
    kind: AttachmentKind
    id: Label


TreeChange = Create | SetDetails | Move | SetStatus | SetMember | PutPolicy
Change = TreeChange | Attach | Detach


class OrgChange(Message, frozen=True):
    """It counts once, and only for a short time, so that a console that relayed it cannot use it again."""

    kind = "org-change"
    signers = MEMBER_ROLES

    nonce: Token
    at: Seconds
    org: Slug
    change: Change
