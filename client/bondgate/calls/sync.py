"""A service's calls on folders: sync one, have `up` keep it, and list what has been synced."""

import asyncio
import os
from pathlib import Path

from msgspec.structs import replace

from bondgate.calls.caller import Caller, checked_collection
from bondgate.calls.folder_sync import FolderSync
from bondgate.calls.sync_plan import SyncReport, with_renewals
from bondgate.home.collections import Collection, find_collection, load_collections, save_collection
from bondgate.text.folders import scan
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role


class SyncCalls(Caller):
    async def sync(
        self,
        folder: str | os.PathLike[str],
        *,
        collection: str | None = None,
        policy_id: str | None = None,
        dry_run: bool = False,
        keep: bool = False,
        allow_empty: bool = False,
    ) -> SyncReport:
        """Submit the folder's new and changed files as documents, retire those that are gone, and renew what is due.

        With `keep`, `up` does so from now on. Retiring all of an empty folder's documents takes `allow_empty`.
        """
        self._require_role(Role.SERVICE)
        wanted = self._collection_for(Path(os.path.expanduser(folder)), collection, policy_id, keep=keep)
        listing, folder_sync = await asyncio.to_thread(scan, Path(wanted.folder)), FolderSync(self, wanted)
        report = await folder_sync.sync(listing, dry_run=dry_run, allow_empty=allow_empty)
        if dry_run:
            return report
        save_collection(self.home, wanted)
        return (
            report if wanted.keep else with_renewals(report, await folder_sync.renew_due(await folder_sync.documents()))
        )

    def collections(self) -> list[Collection]:
        """The collections that have been synced from this home."""
        return load_collections(self.home)

    def stop_sync(self, collection: str) -> Collection:
        """Have `up` stop keeping a collection. Its documents stay readable until their leases end."""
        name, kept = checked_collection(collection), {each.name: each for each in self.collections() if each.keep}
        if name not in kept:
            raise Refused(Reason.NOT_FOUND, f"no collection {name} is being kept; {did_you_mean(name, kept)}")
        save_collection(self.home, stopped := replace(kept[name], keep=False))
        return stopped

    def _collection_for(self, folder: Path, name: str | None, policy_id: str | None, *, keep: bool) -> Collection:
        """Many folders are called `docs`, and syncing one as another would retire the other's documents."""
        path = os.path.abspath(folder)  # noqa: PTH100 - A link in the path, such as `current`, must stay a link.
        known = find_collection(self.home, checked := checked_collection(Path(path).name if name is None else name))
        policy = self.home.policy(policy_id or (known.policy_id if known else None))
        wanted = validated(
            Collection(checked, path, self.name, policy.policy_id, keep or bool(known and known.keep)), Collection
        )
        if known and name is None and os.path.realpath(known.folder) != os.path.realpath(path):
            advice = "give another name with --collection, or the same name if the folder has moved"
            raise Refused(Reason.ALREADY_EXISTS, f"the collection {checked} is the folder {known.folder}; {advice}")
        if (
            known
            and known.keep
            and not keep
            and replace(known, folder=os.path.realpath(known.folder)) != replace(wanted, folder=os.path.realpath(path))
        ):
            advice = "give --keep to change that, or end it with `bondgate sync --stop`"
            raise Refused(
                Reason.ALREADY_EXISTS,
                f"{checked} is kept from {known.folder}, as {known.service} under {known.policy_id}; {advice}",
            )
        if keep and not policy.review_rules.max_standing_seconds:
            cause = f"the policy {policy.policy_id} allows no standing approval, so each renewal would need a review"
            raise Refused(Reason.INVALID_POLICY, f"{cause}; set `review.max_standing_seconds` in it")
        return wanted
