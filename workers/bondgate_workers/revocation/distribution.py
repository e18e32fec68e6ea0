"""Hand the main home's signed bundles to following homes, and gather signatures for the one that waits (G13)."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec import UNSET, UnsetType

from bondgate.home import Home, trust_versions
from bondgate.home.edits import file_errors, locked_for_notes
from bondgate.home.trust_updates import following, take_update
from bondgate_contracts.administration.bundles import Update, audience_of
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.administration.queries import (
    Distribution,
    GetDistribution,
    GetUpdate,
    Publish,
    SignRelease,
    StopFollowing,
)
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.signatures import is_signed_by
from bondgate_contracts.identity.trust import WORKERS, Participant
from bondgate_workers.revocation.tables import bundles
from bondgate_workers.runtime.worker import Handlers, Worker


class Distributor:
    """`announce` broadcasts the revocation status, from which followers learn of a new version."""

    def __init__(self, worker: Worker, announce: Callable[[], Awaitable[None]]) -> None:
        self._worker, self._announce = worker, announce
        self._publication: Publication | None = None
        self._followers: dict[str, tuple[str, int]] = {}
        self._lock = asyncio.Lock()
        self._in_home = trust_versions.watched_publication(worker.home)

    def handlers(self) -> Handlers:
        return {
            GetUpdate: self.get_update,
            StopFollowing: self.stop_following,
            Publish: self.publish,
            SignRelease: self.sign,
            GetDistribution: self.get,
        }

    async def load(self) -> None:
        async with self._worker.store.transaction() as transaction:
            self._publication, self._followers = (
                await bundles.publication(transaction),
                await bundles.followers(transaction),
            )
        await self._catch_up()

    async def _catch_up(self) -> None:
        """The last leader may have had a newer version than this copy's home, with keys that waiting messages need."""
        home = self._worker.home
        with suppress(Refused), file_errors(home):  # The follower reports an update that it refuses.
            held = following(home)
            if held and self._publication and (update := self._publication.update_for(None, held.version_for(None))):
                await asyncio.to_thread(take_update, Home(home.path), update, None)

    def announced_version(self) -> int | UnsetType:
        """Unset while no worker follows, so that the status keeps the bytes that release 0.1.0 reads."""
        if not (self._publication and self._followers):
            return UNSET
        workers = self._worker.trust().having(*WORKERS)
        return self._publication.version if any(each.name in self._followers for each in workers) else UNSET

    async def stop_following(self, _query: StopFollowing, asker: Participant) -> None:
        if held := self._followers.get(asker.name):
            async with self._worker.store.transaction() as transaction:
                await bundles.drop_followers(transaction, held[0])
                self._followers = await bundles.followers(transaction)

    async def get_update(self, query: GetUpdate, asker: Participant) -> Update | None:
        if (known := self._followers.get(asker.name)) != (held := (query.home_id, query.version)):
            async with self._worker.store.transaction() as transaction:
                await bundles.set_follower(transaction, asker.name, *held)
            self._followers[asker.name] = held
            if known is None:
                await self._announce()
        audience = audience_of(asker, self._worker.home.listed())
        return self._publication.update_for(audience, query.version) if self._publication else None

    async def publish(self, query: Publish, asker: Participant) -> Distribution:
        offered = query.publication
        if not is_signed_by(self._publisher_key(), query.signature, offered.signing_input):
            raise Refused(Reason.BAD_SIGNATURE, "only the main home publishes trust and policies")
        await (self.take_from_home() if trust_versions.is_main(self._worker.home) else self._take(offered))
        return await self.get(GetDistribution(), asker)

    async def take_from_home(self) -> None:
        """In the main home, go by its own file, which the bus can neither withhold nor replace."""
        if trust_versions.is_main(self._worker.home) and (publication := self._in_home.get()):
            await self._take(publication)

    async def _take(self, offered: Publication) -> None:
        async with self._lock:
            await self._save(self._publication.updated_by(offered) if self._publication else offered)

    async def sign(self, query: SignRelease, asker: Participant) -> Distribution:
        is_main = trust_versions.is_main(self._worker.home)
        if not await (self._sign_in_home(query) if is_main else self._sign_in_store(query)):
            raise Refused(Reason.REVIEW_CHANGED, "that change no longer waits; see `bondgate trust show`")
        return await self.get(GetDistribution(), asker)

    async def _sign_in_home(self, query: SignRelease) -> bool:
        """The home's file comes first, since its next change must be signed by whomever this one names."""

        def add() -> bool:
            with locked_for_notes(home := Home(self._worker.home.path)):
                return trust_versions.add_signatures(home, query.release_digest, query.signatures)

        was_waiting = await asyncio.to_thread(add)
        await self.take_from_home()
        return was_waiting

    async def _sign_in_store(self, query: SignRelease) -> bool:
        async with self._lock:
            publication = self._publication
            if not (publication and publication.waiting and publication.waiting.release.digest == query.release_digest):
                return False
            await self._save(publication.with_signatures(query.signatures))
        return True

    async def get(self, _query: GetDistribution, asker: Participant) -> Distribution:
        """A participant that serves one audience is shown no other's policies."""
        sees_all = audience_of(asker, self._worker.home.listed()) is None
        return Distribution(self._publication if sees_all else None, self._versions())

    def _versions(self) -> dict[str, int]:
        """Participants of one home share its files, so one that is not running has what the others have fetched."""
        present, newest = self._worker.trust().participants, dict[str, int]()
        for home_id, version in self._followers.values():
            newest[home_id] = max(version, newest.get(home_id, 0))
        return {name: newest[home_id] for name, (home_id, _) in self._followers.items() if name in present}

    def _publisher_key(self) -> bytes:
        home = self._worker.home
        if trust_versions.is_main(home):
            return trust_versions.publisher(home).public_key
        if (membership := home.membership()) and membership.publisher_key:
            return membership.publisher_key
        raise Refused(Reason.INVALID_HOME, "revocation lacks the main home's key; run `deploy split` for it again")

    async def _save(self, publication: Publication) -> None:
        if publication != self._publication:
            async with self._worker.store.transaction() as transaction:
                await bundles.set_publication(transaction, publication)
            self._publication = publication
            await self._announce()
