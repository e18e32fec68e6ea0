"""Number the main home's trust and policies, and sign each version for the homes that follow it.

Bundles are made from the first `invite` or `deploy split` on, since any home that joins may choose to follow.
Whoever calls a function that saves holds the home's lock.
"""

from contextlib import suppress
from typing import Final

from msgspec.structs import replace

from bondgate.home.home import Home
from bondgate.home.journal import current_settings
from bondgate.home.key_ring import staged_key_file
from bondgate.home.keys import is_protected, load_key
from bondgate.home.records import load_record, save_record
from bondgate.home.watched_file import WatchedFile
from bondgate_contracts.administration.bundles import Bundle, SignedRelease
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.base.encoding import Record, digest
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.identity.signatures import Identity, Signature
from bondgate_contracts.identity.trust import Right

BUS_ADMIN: Final = "bus-admin"


class Published(Record, frozen=True):
    version: int = 0
    content: str = ""
    """A digest of what has that version."""
    publication: Publication | None = None
    followers: dict[str, int] = {}
    """The version that each follower was last known to hold."""


def is_main(home: Home) -> bool:
    return home.settings.admin_login is not None


def published(home: Home) -> Published:
    return load_record(home.published_file, Published) or Published()


def watched_publication(home: Home) -> WatchedFile[Publication | None]:
    return WatchedFile(lambda: [home.published_file], lambda: published(home).publication)


def followers_of(home: Home) -> dict[str, int]:
    present = home.trust().participants
    return {name: version for name, version in published(home).followers.items() if name in present}


def publisher(home: Home) -> Identity:
    return load_key(home.key_file(BUS_ADMIN), BUS_ADMIN)


def publish_changes(home: Home, actor: str | None = None) -> None:
    """Give changed trust or policies the next version, and sign it as far as needs no further step.

    `actor` is the administrator whose command made the change.
    """
    before = published(home)
    try:
        after = _with_next_version(home, before)
    except Refused:  # A file is broken. Followers keep what they have until it is mended.
        return
    if publication := after.publication:
        was_waiting = before.publication if before.publication and before.publication.waiting else None
        # A command must not sign, unseen, what someone else has left waiting.
        may_sign = after is not before and (was_waiting is None or actor in was_waiting.signers_of_waiting())
        after = replace(after, publication=_signed(home, publication, actor if may_sign else None))
    if after != before:
        save_record(home.published_file, after)


def unpublished_warning(home: Home) -> str | None:
    """Say which broken file keeps changes from the followers, if any does."""
    try:
        _bundle(home, 0)
    except Refused as refusal:
        return f"changes of trust do not reach followers: {refusal}" if followers_of(home) else None
    return None


def version_to_hand_out(home: Home) -> int:
    """Return the version of the files as they are, for a home that will trust the administrators whom they list."""
    require_nothing_waits(home)
    publication = published(home).publication
    if publication is None or (publication.waiting and _changes_administrators(publication)):
        start_over(home)
    return published(home).version


def needs_signature_of(home: Home, name: str) -> bool:
    publication = published(home).publication
    return bool(publication and publication.current and name in publication.missing_signers())


def next_change_waits(home: Home) -> bool:
    """Return whether followers will take the next change only after a `trust sign`."""
    publication = published(home).publication
    if not (publication and followers_of(home)):
        return False
    return bool(publication.waiting) or publication.administrators.threshold > 1


def require_nothing_waits(home: Home) -> None:
    """Refuse a step that needs followers to have the files as they are."""
    state = published(home)
    if state.publication and state.publication.waiting and followers_of(home):
        raise Refused(
            Reason.NOT_PERMITTED,
            f"version {state.version} of the trust still waits for signatures; run `bondgate trust sign` first",
        )


def start_over(home: Home, at_least: int = 0) -> None:
    """Publish under the present administrators, with no handover. A follower that trusts none of them joins again."""
    state = published(home)
    bundle = _bundle(home, max(state.version + bool(state.publication), at_least))
    fresh = _signed(home, Publication(bundle.release.release.administrators, [], None, bundle), home.actor)
    save_record(home.published_file, replace(state, version=bundle.version, publication=fresh))


def skip_versions(home: Home, until: int) -> None:
    """After a restore, go on above any version that was handed out since the backup."""
    state = published(home)
    save_record(home.published_file, replace(state, version=max(state.version, until), content=""))


def add_signatures(home: Home, release_digest: str, signatures: list[Signature]) -> bool:
    """Return False if that change no longer waits."""
    publication = (state := published(home)).publication
    if not (publication and publication.waiting and publication.waiting.release.digest == release_digest):
        return False
    save_record(home.published_file, replace(state, publication=publication.with_signatures(signatures)))
    return True


def set_followers(home: Home, versions: dict[str, int]) -> None:
    if versions != (state := published(home)).followers:
        save_record(home.published_file, replace(state, followers=versions))


def signatures_by(home: Home, name: str, release: SignedRelease) -> list[Signature]:
    """Sign with an administrator's key, and with a staged one, since a handover needs both the old and the new."""
    identities = [home.identity(name)]
    if (staged := staged_key_file(home, name)).exists():
        with suppress(Refused):  # It has another passphrase, and signs once it is in use.
            identities.append(load_key(staged, name, home.passphrase))
    return [release.signature_of(each) for each in identities]


def local_administrators(home: Home) -> list[str]:
    return [each.name for each in home.trust().having_right(Right.ADMINISTER) if home.key_file(each.name).exists()]


def has_passphrase(home: Home, name: str) -> bool:
    return is_protected(home.key_file(name).read_bytes())


def _with_next_version(home: Home, state: Published) -> Published:
    bundle = _bundle(home, state.version + 1)
    if (content := digest(replace(bundle.release.release, version=0))) == state.content:
        return state
    publication = state.publication and replace(state.publication, waiting=bundle)
    return Published(bundle.version, content, publication, state.followers)


def _bundle(home: Home, version: int) -> Bundle:
    settings, policies = current_settings(home), list(home.policies().values())
    return Bundle.unsigned(
        settings.tenant, version, settings.trust_threshold, home.listed(), home.policy_changes(), policies
    )


def _changes_administrators(publication: Publication) -> bool:
    present, *named = publication.needed_signers()
    return named != [present]


def _signed(home: Home, publication: Publication, actor: str | None) -> Publication:
    """Sign as `actor`, and where one signature is enough, with any key here that has no passphrase."""
    groups = publication.needed_signers()
    names = sorted({name for each in groups for name in each.keys}, key=lambda name: (name != actor, name))
    is_one_enough = all(each.threshold == 1 for each in groups)
    for name in (each for each in names if home.key_file(each).exists()):
        with suppress(BondgateError):  # The change then waits, which the command and `health` say.
            may_sign = name == actor or (is_one_enough and not has_passphrase(home, name))
            if may_sign and publication.waiting and name in publication.missing_signers():
                publication = publication.with_signatures(signatures_by(home, name, publication.waiting.release))
    return publication
