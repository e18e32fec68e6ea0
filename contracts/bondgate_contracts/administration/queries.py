"""Queries about administration: the revocation worker hands out bundles, and the auditor takes changes."""

from bondgate_contracts.administration.bundles import Signatures, Update
from bondgate_contracts.administration.changes import ChangeSet
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.base.encoding import Count, Digest, Record, Token
from bondgate_contracts.identity.trust import Name, Right, Role
from bondgate_contracts.wire.requests import Query


class GetUpdate(Query[Update | None], frozen=True):
    """Say which version the asker's home holds, and get a newer one if there is any.

    This query must work unsealed: a follower that missed a rotation does not know the revocation worker's key. Neither
    it nor its answer holds item text, and the answer is believed only for the administrators' signatures in it.
    """

    askers = frozenset(Role)
    speaks_for_home = True
    is_sealed = False
    answer_is_self_signed = True

    home_id: Token
    version: Count


class StopFollowing(Query[None], frozen=True):
    """Take the asker's home off the list of followers."""

    askers = frozenset(Role)
    speaks_for_home = True


class Distribution(Record, frozen=True):
    publication: Publication | None
    followers: dict[Name, Count]


class Publish(Query[Distribution], frozen=True):
    """`signature` is by the main home's `bus-admin` key, so an administrator's stolen key cannot start a change."""

    askers = frozenset(Role)
    speaks_for_home = True
    is_urgent = True

    publication: Publication
    signature: bytes


class GetDistribution(Query[Distribution], frozen=True):
    askers = frozenset(Role)


class SignRelease(Query[Distribution], frozen=True):
    askers = frozenset({Role.OPERATOR})
    right = Right.ADMINISTER

    release_digest: Digest
    signatures: Signatures


class ReportChanges(Query[None], frozen=True):
    """Have the trail record what changed in the asker's home. A repeat is not recorded again."""

    askers = frozenset(Role)
    speaks_for_home = True

    change_set: ChangeSet
