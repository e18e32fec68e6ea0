"""What a home made by `join` or `deploy split` knows of the main home's versions."""

from typing import Final

from msgspec.structs import replace

from bondgate_contracts.administration.bundles import Administrators
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.identity.trust import TrustFile

ALL_AUDIENCES: Final = "*"


class Membership(Record, frozen=True):
    home_id: str
    follows: bool
    administrators: Administrators
    """Those who must sign the next version."""
    versions: dict[str, int]
    """The version of the policies that the home has, by audience."""
    offered: TrustFile
    """The main home's trust in the newest version, by which the home tells its own edits."""
    publisher_key: bytes | None = None
    """The main home's `bus-admin` key, which only a split-off revocation worker needs."""
    signed_policies: dict[str, str] = {}
    """The digests of the policies in the version `signed_version`, by id, by which the home tells an edit of one."""
    signed_version: int = -1
    version_before_restore: int = 0

    @property
    def newest(self) -> int:
        return max(self.versions.values())

    @property
    def oldest_acceptable(self) -> int:
        return max(self.newest, self.version_before_restore)

    def one_version_back(self) -> "Membership":
        """Return the membership of a home that must fetch the newest version again."""
        version = self.oldest_acceptable
        versions = {audience: min(held, max(version - 1, 0)) for audience, held in self.versions.items()}
        return replace(self, versions=versions, version_before_restore=version)

    def version_for(self, audience: str | None) -> int:
        return max(self.versions.get(ALL_AUDIENCES, 0), self.versions.get(audience or ALL_AUDIENCES, 0))
