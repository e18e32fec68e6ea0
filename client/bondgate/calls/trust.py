"""Calls about the signed versions of trust and policies: who has which, and signing one that waits."""

import asyncio
from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from bondgate.bus.courier import Courier
from bondgate.calls.caller import Caller
from bondgate.home import Home, trust_versions
from bondgate.home.edits import locked_for_notes, note_edits
from bondgate.home.journal import current_settings, queue_changes
from bondgate_contracts.administration.bundles import Administrators, Bundle
from bondgate_contracts.administration.changes import (
    Cause,
    Change,
    Topic,
    changes_between,
    describe_keys,
    describe_participants,
    describe_policies,
)
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.administration.queries import Distribution, GetDistribution, SignRelease
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.identity.signatures import Signature
from bondgate_contracts.identity.trust import WORKERS, Right, Role, TrustFile

_ASK_SECONDS: Final = 3


class WaitingChange(Record, frozen=True):
    """A version that followers do not take until more of `needs` have signed it."""

    version: int
    digest: str
    signed_by: list[str]
    needs: list[str]
    changes: list[Change]
    awaited: str
    """How many of `needs` must sign, in words."""


class TrustStatus(Record, frozen=True):
    version: int
    threshold: int
    signed_by: list[str]
    followers: dict[str, int]
    """The version that each follower holds."""
    behind: list[str]
    waiting: WaitingChange | None
    unconfirmed: str | None
    """Why the revocation worker could not be asked. The rest is then what this home last knew."""


class TrustCalls(Caller):
    async def trust_status(self) -> TrustStatus:
        """Return the signed version of trust and policies, who holds which version, and any change that waits."""
        return await trust_status(self)

    async def sign_trust(self, digest: str | None = None) -> TrustStatus:
        """Sign the waiting change. Give its `digest` to be sure that it is the one that you have looked at."""
        self._require_role(Role.OPERATOR)
        self.home.participant(self.name).require_right(Right.ADMINISTER)
        distribution, failure = await _distribution(self)
        publication = distribution.publication
        if not (publication and (waiting := publication.waiting)):
            raise failure or Refused(Reason.NOT_FOUND, "no change of trust or policies waits for a signature")
        if digest not in (None, waiting.release.digest):
            raise Refused(Reason.REVIEW_CHANGED, "another change has taken its place; look at that, and sign again")
        _require_ours(self.home, waiting)
        signatures = trust_versions.signatures_by(self.home, self.name, waiting.release)
        if not any(self.name in each.keys for each in publication.needed_signers()):
            raise Refused(Reason.NOT_PERMITTED, f"version {waiting.version} needs no signature of {self.name}")
        if not trust_versions.is_main(self.home):
            await self._ask(Role.REVOCATION, SignRelease(waiting.release.digest, signatures))
        await asyncio.to_thread(_keep_signatures, self.home, self.name, waiting, signatures)
        with suppress(BondgateError):
            await (courier := Courier(self.home, self.name, self._bus)).follow()
            await courier.report()
        return await trust_status(self)


async def trust_status(caller: Caller) -> TrustStatus:
    home, (distribution, failure) = caller.home, await _distribution(caller)
    publication, membership = distribution.publication, home.membership()
    version = membership.newest if membership else trust_versions.published(home).version
    known, signed_by = publication or membership, list[str]()
    threshold = known.administrators.threshold if known else current_settings(home).trust_threshold
    if publication and publication.current:
        version, signed_by = publication.version, publication.administrators.signers_of(publication.current.release)
    followers = dict(sorted(distribution.followers.items()))
    behind = [name for name, held in followers.items() if publication and held < publication.version]
    waiting = _waiting_change(home, publication) if publication else None
    return TrustStatus(version, threshold, signed_by, followers, behind, waiting, str(failure) if failure else None)


async def following_warnings(caller: Caller) -> list[str]:
    """In the main home, say why followers lack its trust and policies."""
    home = caller.home
    if not (trust_versions.is_main(home) and home.remote()):
        return []
    status = await trust_status(caller)
    # A follower without workers catches up when it is next used.
    workers = [each.name for each in home.trust().having(*WORKERS) if each.name in status.behind]
    warnings = [f"{name} has version {status.followers[name]} of the trust, not {status.version}" for name in workers]
    if status.followers and (waiting := status.waiting):
        warnings.append(
            f"followers lack version {waiting.version} of the trust, which waits for `bondgate trust sign`"
            f" by {waiting.awaited}"
        )
    if broken := trust_versions.unpublished_warning(home):
        warnings.append(broken)
    elif status.followers and status.unconfirmed:
        warnings.append(f"changes of trust do not reach followers: {status.unconfirmed}")
    return warnings


async def _distribution(caller: Caller) -> tuple[Distribution, BondgateError | None]:
    """The main home goes by its own files, after an exchange with the revocation worker."""
    home, failure = caller.home, None
    try:
        if not trust_versions.is_main(home):
            return await caller._ask(Role.REVOCATION, GetDistribution(), _ASK_SECONDS), None
        await asyncio.to_thread(note_edits, home)
        theirs = await Courier(home, caller.name, caller._bus).publish()
        if theirs is None and home.remote():
            theirs = await caller._ask(Role.REVOCATION, GetDistribution(), _ASK_SECONDS)
        if theirs and theirs.publication and theirs.publication.is_ahead_of(trust_versions.published(home).publication):
            problem = f"{home.versions_folder} is lost or out of date; check the trust, and run `bondgate trust reset`"
            return replace(theirs, publication=None), Refused(Reason.INVALID_HOME, problem)
    except BondgateError as error:
        failure = error
    return Distribution(trust_versions.published(home).publication, trust_versions.followers_of(home)), failure


def _require_ours(home: Home, bundle: Bundle) -> None:
    """Require that what would be signed is what is shown, whoever has sent it."""
    bundle.require_contents(None)
    release = bundle.release.release
    listed = Administrators.of(bundle.trust, release.administrators.threshold)
    if (release.tenant, release.administrators) != (home.settings.tenant, listed):
        raise Refused(Reason.INVALID_MESSAGE, f"version {release.version} does not match its contents")


def _keep_signatures(home: Home, name: str, waiting: Bundle, signatures: list[Signature]) -> None:
    with locked_for_notes(home):
        trust_versions.add_signatures(home, waiting.release.digest, signatures)
        signed = Change.deed(Topic.SIGNATURE, waiting.version, f"digest {waiting.release.digest}")
        queue_changes(home, Cause.COMMAND, name, [signed])


def _waiting_change(home: Home, publication: Publication) -> WaitingChange | None:
    """Another home compares the change with its own files, and so need not believe the sender about the past."""
    if (waiting := publication.waiting) is None:
        return None
    if membership := home.membership():
        before = _described(membership.offered, list(home.policies().values()), membership.administrators)
    elif current := publication.current:
        before = _described(current.trust, current.policies, publication.administrators)
    else:
        before = {}
    after = _described(waiting.trust, waiting.policies, waiting.release.release.administrators)
    changes = [
        each for topic in after for each in changes_between(topic, before.get(topic, {}), after[topic], in_full=True)
    ]
    signed_by, needs = publication.signers_of_waiting(), {n for each in publication.shortfalls() for n in each.names}
    return WaitingChange(
        waiting.version, waiting.release.digest, signed_by, sorted(needs), changes, publication.awaited()
    )


def _described(trust: TrustFile, policies: list[Policy], administrators: Administrators) -> dict[Topic, dict[str, str]]:
    return {
        Topic.SETTING: {"trust_threshold": str(administrators.threshold)},
        Topic.PARTICIPANT: describe_participants(trust),
        Topic.KEY: describe_keys(trust),
        Topic.POLICY: describe_policies(policies),
    }
