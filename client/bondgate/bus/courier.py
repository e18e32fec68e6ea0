"""Carry a home's administration over the bus: updates in, and bundles and records of changes out.

Every process that stays running does this each second, and a command does it once.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from itertools import cycle
from typing import Final

from bondgate.bus.connection import Bus
from bondgate.bus.login import LoginDropped
from bondgate.bus.retry import Deadline
from bondgate.home import Home, journal, trust_versions
from bondgate.home.edits import locked_for_notes, note_edits
from bondgate.home.records import DamagedRecord, load_record
from bondgate.home.trust_updates import audience_here, following, take_update
from bondgate.home.watched_file import WatchedFile
from bondgate_contracts.administration.changes import ChangeSet
from bondgate_contracts.administration.publication import Publication
from bondgate_contracts.administration.queries import Distribution, GetUpdate, Publish, ReportChanges, StopFollowing
from bondgate_contracts.base.errors import BondgateError, Reason, Refused
from bondgate_contracts.identity.trust import WORKERS, Role

ROUND_SECONDS: Final = 1
_ASK_SECONDS: Final = 3
_DELIVERY_SECONDS: Final = 5
# A publication is sent again this often, in case the revocation worker's store was restored.
_REPUBLISH_SECONDS: Final = 10
# A worker that refuses records each attempt in the trail.
_AFTER_REFUSAL_SECONDS: Final = 3600


class Courier:
    def __init__(self, home: Home, name: str, bus: Bus) -> None:
        self._home, self._name, self._bus = home, name, bus
        self._for_thread = Home(home.path)
        self._files = WatchedFile(lambda: journal.watched_paths(home), object)
        self._last_files: object = None
        self._noted_files: object = None
        self._published = trust_versions.watched_publication(home)
        self._sent: Publication | None = None
        self._fetched_again = 0
        self._next_publish, self._next_report = Deadline(0), Deadline(0)

    def steps(self) -> list[Callable[[], Awaitable[None]]]:
        """Return what to repeat each round besides `follow`. The failure of one step must stop no other."""
        return [self.note_settled_edits, self.publish_if_due, self.report]

    async def follow(self) -> None:
        """In a following home, take the newest version, and say that the home has it."""
        await self._learn_signed_policies()
        while held := following(self._home):
            audience = audience_here(self._home, self._name)
            query = GetUpdate(held.home_id, held.version_for(audience))
            update = await self._bus.ask(Role.REVOCATION, query, _ASK_SECONDS)
            if update is None or update.bundle.version == query.version:
                return
            await asyncio.to_thread(take_update, self._for_thread, update, audience)

    async def _learn_signed_policies(self) -> None:
        """A home that has its version from an invitation fetches it once, so that it can tell an edit of a policy."""
        if not (held := following(self._home)):
            return
        version = held.version_for(audience := audience_here(self._home, self._name))
        if max(held.signed_version, self._fetched_again) < version:
            update = await self._bus.ask(Role.REVOCATION, GetUpdate(held.home_id, version - 1), _ASK_SECONDS)
            if update and update.bundle.version == version:
                self._fetched_again = version
                with suppress(Refused):  # The home already has that version, and goes on with it.
                    await asyncio.to_thread(take_update, self._for_thread, update, audience)

    async def stop_following(self) -> None:
        await self._bus.ask(Role.REVOCATION, StopFollowing(), _ASK_SECONDS)

    async def note_settled_edits(self) -> None:
        """Look at files that have stayed the same for a round, since an editor may save in several steps."""
        files, last = self._files.get(), self._last_files
        self._last_files = files
        if files is last and files is not self._noted_files:
            await asyncio.to_thread(note_edits, self._for_thread)
            self._noted_files = files

    async def publish(self) -> Distribution | None:
        """In the main home, hand the bundles to the revocation worker, and keep the signatures that it has gathered."""
        if (publication := self._published.get()) is None:
            return None
        query = Publish(publication, trust_versions.publisher(self._home).signature(publication.signing_input))
        answer = await self._bus.ask(Role.REVOCATION, query, _ASK_SECONDS)
        is_news = publication.waiting or answer.followers != trust_versions.published(self._home).followers
        if is_news:
            await asyncio.to_thread(self._keep, answer)
        return answer

    async def publish_if_due(self) -> None:
        if (publication := self._published.get()) == self._sent and self._next_publish.left:
            return
        try:
            await self.publish()
        except BondgateError as error:
            if error.reason is Reason.UPGRADE_REQUIRED:
                self._sent, self._next_publish = publication, Deadline(_AFTER_REFUSAL_SECONDS)
            raise
        self._sent, self._next_publish = publication, Deadline(_REPUBLISH_SECONDS)

    async def report(self) -> None:
        """Send the journal to the auditor, and delete what it has recorded."""
        unreadable = []
        for path in () if self._next_report.left else journal.queued_files(self._home):
            try:
                change_set = load_record(path, ChangeSet)
            except DamagedRecord:
                path.rename(path.with_suffix(".damaged"))
                raise
            except Refused as refusal:  # It waits until it can be read, and holds no other back.
                unreadable.append(refusal)
                continue
            try:
                if change_set:
                    await self._bus.ask(Role.AUDITOR, ReportChanges(change_set), _ASK_SECONDS)
            except BondgateError as error:
                if error.reason is Reason.UPGRADE_REQUIRED:
                    self._next_report = Deadline(_AFTER_REFUSAL_SECONDS)
                raise
            path.unlink(missing_ok=True)
        if unreadable:
            raise unreadable[0]

    def _keep(self, answer: Distribution) -> None:
        home, theirs = self._for_thread, answer.publication and answer.publication.newest
        with locked_for_notes(home):
            if theirs:
                trust_versions.add_signatures(home, theirs.release.digest, theirs.release.signatures)
            trust_versions.set_followers(home, answer.followers)


async def deliver_changes(home: Home) -> None:
    """After a command's change, publish and report it now if the bus is there. Otherwise it stays queued."""
    await _try_each_sender(home, lambda courier: courier.publish())
    await _try_each_sender(home, lambda courier: courier.report())


async def announce_leaving(home: Home) -> None:
    """Tell the revocation worker that this home no longer follows, if the bus is there."""
    await _try_each_sender(home, lambda courier: courier.stop_following(), everyone=True)


async def _try_each_sender(home: Home, step: Callable[[Courier], Awaitable[object]], *, everyone: bool = False) -> None:
    """Each key is tried in turn, since the bus or a worker in another home may not know the newest ones yet."""
    with suppress(TimeoutError, OSError):
        async with asyncio.timeout(_DELIVERY_SECONDS):
            for name in _senders(home):
                try:
                    async with aclosing(Bus(home, partial(home.identity, name), home.trust)) as bus:
                        await step(Courier(home, name, bus))
                    if not everyone:
                        return
                except BondgateError as error:
                    if not isinstance(error, LoginDropped) and error.reason is not Reason.BAD_SIGNATURE:
                        return


def _senders(home: Home) -> list[str]:
    """Return the participants whose keys can be used here with no prompt, operators first."""
    owners = {owner.name: owner.role for owner, _ in home.trust().keys.values() if home.key_file(owner.name).exists()}
    usable = [name for name in owners if name == home.actor or not trust_versions.has_passphrase(home, name)]
    return sorted(usable, key=lambda name: (name != home.actor, owners[name] is not Role.OPERATOR))


@asynccontextmanager
async def kept_in_step(home: Home, name: str, bus: Bus) -> AsyncIterator[None]:
    """Do a courier's work while a gate is open, unless the home has workers to do it and follows nobody.

    A failure is left to the gate's own calls, which meet it too, and to `health`.
    """
    has_workers = any(home.key_file(each.name).exists() for each in home.trust().having(*WORKERS))
    if has_workers and not following(home):
        yield
        return
    courier = Courier(home, name, bus)

    async def keep_going() -> None:
        steps: list[Callable[[], Awaitable[None]]] = [partial(asyncio.sleep, ROUND_SECONDS), courier.follow]
        for step in cycle([*steps, *courier.steps()]):
            if background.cancelling():  # nats-py can swallow a cancellation.
                return
            with suppress(BondgateError, OSError):
                await step()

    with suppress(BondgateError):
        await courier.follow()
    background: asyncio.Task[None] = asyncio.create_task(keep_going())
    try:
        yield
    finally:
        background.cancel()
        await asyncio.wait([background])
    if bus.is_connected:
        with suppress(BondgateError, OSError):
            await courier.report()
