"""An organization, its members' roles, and what is attached to it."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, Slug
from bondgate_contracts.identity.trust import Label, Name
from bondgate_contracts.orgs.policy import OrgPolicy

Metadata = Annotated[dict[Label, Label], Meta(max_length=limits.ORG_METADATA_MAX)]
Tags = Annotated[list[Label], Meta(max_length=limits.LABELS_MAX)]


class OrgStatus(StrEnum):
    ACTIVE = "active"
    SUSPENDED = "suspended"
    ARCHIVED = "archived"


class OrgRole(StrEnum):
    """From the lowest to the highest."""

    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"
    OWNER = "owner"

    def includes(self, other: "OrgRole") -> bool:
        return list(OrgRole).index(self) >= list(OrgRole).index(other)


class Org(Record, frozen=True):
    slug: Slug
    parent: Slug | None = None
    name: Label | None = None
    status: OrgStatus = OrgStatus.ACTIVE
    policy: OrgPolicy = OrgPolicy()
    members: dict[Name, OrgRole] = {}
    metadata: Metadata = {}


class OrgSummary(Record, frozen=True):
    """An organization's place in its tree. `role` is the asker's."""

    slug: Slug
    parent: Slug | None
    name: Label | None
    status: OrgStatus
    role: OrgRole | None


class AttachmentKind(StrEnum):
    AGENT = "agent"
    WORKFLOW = "workflow"
    TELESPACE = "telespace"
    GOAL = "goal"


class Attachment(Record, frozen=True):
    """A reference to something that lives elsewhere. A goal that is detached stays listed, as `revoked`."""

    kind: AttachmentKind
    id: Label
    tags: Tags = []
    revoked: bool = False
