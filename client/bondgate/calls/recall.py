"""Recall calls: find a text, revoke a bond, a text or a key, and retire a bond."""

import asyncio
import math
import re
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Final, Literal

import msgspec

from bondgate.bus.connection import UntrustedReply
from bondgate.bus.courier import deliver_changes
from bondgate.bus.retry import Deadline, poll, with_fallback
from bondgate.calls.actions import list_grants
from bondgate.calls.caller import Caller, bond_prefix, digest_prefix
from bondgate.calls.health import is_outdated
from bondgate.calls.status import get_status
from bondgate.home.edits import end_key
from bondgate.text.suggestions import did_you_mean
from bondgate_contracts.audit.status import BondStatus, State
from bondgate_contracts.base.encoding import Record, validated
from bondgate_contracts.base.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.base.ids import BOND_ID_LENGTH
from bondgate_contracts.base.limits import ITEM_CHARS_MAX
from bondgate_contracts.bonds.candidate import Origin, bond_id_of, edition_id_of
from bondgate_contracts.bonds.lineage import GetDescendants
from bondgate_contracts.bonds.orders import AwaitOrder, Order, Recall, verify_order
from bondgate_contracts.bonds.phrases import Phrase
from bondgate_contracts.bonds.queries import AwaitRevocation, ConfirmRevocations, GetOrigin, ListStanding
from bondgate_contracts.bonds.recall import FindText, GetSiblings, TextMatch
from bondgate_contracts.bonds.revocation import KEY_PREFIX, STANDING_ID, Revocation, is_bond, require_may_revoke
from bondgate_contracts.bonds.text_match import normalize
from bondgate_contracts.identity.signatures import Signed
from bondgate_contracts.identity.trust import Role

CONFIRM_SECONDS: Final = 3
_ORDER_SECONDS: Final = 30
_NOT_YET_FOUND: Final = "nothing is revoked yet (`bondgate revoke BOND` needs no reviewer), but the order is stored"


class Confirmation(Record, frozen=True):
    """A receiver that did not confirm still stops serving by `stopped_by`, plus the difference between clocks."""

    bonds: list[str]
    confirmed: list[str]
    unconfirmed: list[str]
    stopped_by: int
    outdated: list[str] = []
    """Workers of an older release, which cannot read a retirement. They serve nothing until they are upgraded."""


class FoundItem(Record, frozen=True):
    """`state` is None if the auditor is unavailable."""

    bond_id: str
    id: str
    digest: str
    state: State | None
    reasons: list[str] = []
    """Why the item was dropped. Its state is then `denied`, even while the rest of its bond is live."""


class RecallCalls(Caller):
    async def find(self, text: str) -> list[FoundItem]:
        """The items that hold this text, without regard to letter case or spacing."""
        if not normalize(text):
            raise Refused(Reason.INVALID_INPUT, "give some text to look for")
        if len(text) > ITEM_CHARS_MAX:
            raise Refused(Reason.TOO_LARGE, f"no item is longer than {ITEM_CHARS_MAX:,} characters; search for a part")
        found = await self._ask(Role.REVIEWER, FindText(text))
        statuses = await self._statuses([each.bond_id for each in found])
        return [_found_item(each, statuses.get(each.bond_id)) for each in found]

    async def revoke(self, bond: str, *, reason: str = "", force: bool = False, purge: bool = False) -> Confirmation:
        """Revoke a bond and its descendants. With `force`, an operator may name a whole id that no worker knows."""
        self._require_role(Role.OPERATOR, Role.SERVICE)
        bond_id, manifest = bond_prefix(bond), None
        if not (force and len(bond_id) == BOND_ID_LENGTH and self.role is Role.OPERATOR):
            origin = await self._first_of_edition(bond_id)
            bond_id, manifest = origin.bond_id, origin.manifest
        if purge:
            return await self._order("revoke", reason, bond_id=bond_id, manifest=manifest, purge=True)
        return await self._revoke(Revocation(self.name, bond_id, reason, manifest))

    async def revoke_item(self, digest: str, *, reason: str = "", purge: bool = False) -> Confirmation:
        """Bar an item's text from later candidates, and revoke each bond that holds it. Safe to repeat."""
        self._require_role(Role.OPERATOR)
        return await self._order("revoke", reason, item=digest_prefix(digest), purge=purge)

    async def revoke_text(self, text: str, *, reason: str = "", purge: bool = False) -> Confirmation:
        """Like `revoke_item`, for every item that holds these words in this order, whatever the case or punctuation."""
        self._require_role(Role.OPERATOR)
        phrase = Phrase.of(text)
        if purge and phrase.is_in(reason):
            raise Refused(
                Reason.INVALID_INPUT, "the reason quotes the text to erase, and would keep it in the trail for good"
            )
        return await self._order("revoke", reason, phrase=phrase, purge=purge)

    async def retire(self, bond: str, *, reason: str = "") -> Confirmation:
        """Stop serving an outdated bond. Nobody is tainted, and its descendants and standing approvals stay."""
        self._require_role(Role.OPERATOR, Role.SERVICE)
        origin = await self._first_of_edition(bond_prefix(bond))
        if not origin.policy_id:  # Its archive is away, so its edition is unknown. The status names the file.
            await get_status(self, origin.bond_id)
        done = await self._order("retire", reason, bond_id=origin.bond_id, manifest=origin.manifest)
        names = [*done.unconfirmed, Role.AUTHORIZER.value]
        answers = await asyncio.gather(*(is_outdated(self, name) for name in names))
        return msgspec.structs.replace(done, outdated=list(compress(names, answers)))

    async def revoke_key(self, key_id: str, *, reason: str = "") -> Confirmation:
        """Revoke a key at every worker, which ends the bonds that need it, and mark it as ended in `trust.yaml`.

        A service's key file also holds an earlier key, to keep its ids, so its earlier keys that still count go too.
        """
        self._require_role(Role.OPERATOR)
        known = self.home.listed().history.keys
        if key_id not in known:
            raise Refused(Reason.UNKNOWN_KEY, f"no key has that id; {did_you_mean(key_id, known)}")
        owner = known[key_id][0]
        earlier = owner.key_ids[: owner.key_ids.index(key_id)] if owner.role is Role.SERVICE else []
        done = await self._revoke_one_key(key_id, reason)
        for each in earlier:
            if each in self.home.trust().keys:
                done = await self._revoke_one_key(each, reason)
        return done

    async def _revoke_one_key(self, key_id: str, reason: str) -> Confirmation:
        done = await self._revoke(Revocation(self.name, KEY_PREFIX + key_id, reason))
        try:
            await asyncio.to_thread(end_key, self.home, key_id, self.name)
        except BondgateError as error:
            raise Unavailable("home", f"the key is revoked, but trust.yaml does not say so yet: {error}") from None
        await deliver_changes(self.home)
        return done

    async def withdraw(self, approval_id: str, *, reason: str = "") -> Confirmation:
        """End a grant, or a standing approval for later deliveries. The bonds that are live under it stay so."""
        self._require_role(Role.OPERATOR)
        known = [approval_id]  # A whole id needs no look-up, so an outage of the reviewer or authorizer delays nothing.
        standing, grants = await asyncio.gather(self._standing_ids(), self._grant_ids())
        if not re.fullmatch(STANDING_ID, approval_id) or None not in (standing, grants):
            known = [*(standing or ()), *(grants or ())]
        matching = [each for each in known if each.startswith(approval_id.strip().lower() or "?")]
        if not matching and None in (standing, grants):
            away = Role.REVIEWER if standing is None else Role.AUTHORIZER
            raise Unavailable(away, f"{away} does not answer; give the approval's whole id")
        if len(matching) != 1:
            code = Reason.AMBIGUOUS_ID if matching else Reason.NOT_FOUND
            raise Refused(
                code, f"that does not name one standing approval or grant; {did_you_mean(approval_id, known)}"
            )
        also = [Role.AUTHORIZER.value] if matching[0] in (grants or ()) else []
        return await self._revoke(Revocation(self.name, matching[0], reason), also_confirm=also)

    async def confirm_again(self, done: Confirmation) -> Confirmation:
        """Ask again the receivers that had not confirmed a revocation, a retirement or a withdrawal."""
        length = await self._ask(Role.REVOCATION, AwaitRevocation([]))
        late = await self._confirming(done.unconfirmed, length)
        unconfirmed = [name for name in done.unconfirmed if name not in late]
        outdated = [name for name in done.outdated if await is_outdated(self, name)]
        return Confirmation(done.bonds, [*done.confirmed, *late], unconfirmed, done.stopped_by, outdated)

    async def live_siblings(self, bond_id: str) -> list[str]:
        """The other bonds that hold a text of this one, and are live or cannot be looked up."""
        return list(await sibling_states(self, bond_id))

    async def _standing_ids(self) -> list[str] | None:
        with suppress(Unavailable):
            return [row.id async for row in self._rows(Role.REVIEWER, ListStanding)]
        return None

    async def _grant_ids(self) -> list[str] | None:
        with suppress(Unavailable):
            return [grant.id for grant in await list_grants(self)]
        return None

    async def _revoke(self, revocation: Revocation, also_confirm: Sequence[str] = ()) -> Confirmation:
        """A plain revocation is one step, so it needs no order, and a revocation worker of any release takes it."""
        require_may_revoke(validated(revocation, Revocation), self.home.trust())
        await self._send_revocation(revocation)
        try:
            length = await self._ask(Role.REVOCATION, AwaitRevocation([revocation.target]))
            if not is_bond(revocation.target):
                return await self._confirm([], length, also_confirm)
            query = GetDescendants(revocation.target, revocation.manifest)
            descendants, done = await asyncio.gather(
                with_fallback(self._ask(Role.REVOCATION, query), _none), self._confirm([], length)
            )
        except UntrustedReply as error:
            raise _maybe_lost("the revocation", error) from None
        except Unavailable as error:
            raise Unavailable(
                error.waiting_on, f"the revocation is queued, but not acknowledged: {error}", error.reason
            ) from None
        return msgspec.structs.replace(done, bonds=[revocation.target, *descendants])

    async def _order(
        self,
        action: Literal["revoke", "retire"],
        reason: str,
        *,
        bond_id: str | None = None,
        manifest: Signed | None = None,
        item: str | None = None,
        phrase: Phrase | None = None,
        purge: bool = False,
    ) -> Confirmation:
        """Store one signed order, and then only wait and report. It completes whether or not this client stays."""
        order = validated(Order(self.name, secrets.token_hex(16), action, bond_id, purge, reason), Order)
        recall = await self._recall_for(order, manifest, item, phrase)
        verify_order(recall, self.home.trust())
        await self._bus.send(recall)
        try:
            ask = partial(self._ask, Role.REVOCATION, AwaitOrder(recall.order.digest))
            progress = await poll(ask, Deadline(_ORDER_SECONDS).pauses(0), lambda now: now.is_done or bool(now.failure))
        except UntrustedReply as error:
            raise _maybe_lost("the order", error) from None
        except Unavailable as error:
            if error.reason is Reason.UPGRADE_REQUIRED:
                raise Unavailable(error.waiting_on, f"nothing was done: {error}", error.reason) from None
            raise _not_finished("the order is queued", error) from None
        obstacle = progress.failure.error() if progress.failure else Unavailable(Role.REVIEWER, "it takes long")
        if progress.bonds is None:
            raise obstacle if progress.is_done else _not_finished(_NOT_YET_FOUND, obstacle)
        done = await self._confirm(progress.bonds, progress.log_length)
        if not progress.is_done:
            raise _not_finished("it is revoked, and its erasure is queued", obstacle)
        return done

    async def _recall_for(
        self, order: Order, manifest: Signed | None, item: str | None, phrase: Phrase | None
    ) -> Recall:
        return Recall(self.name, await self._sign(order), manifest, item, phrase)

    async def _statuses(self, bonds: Sequence[str]) -> dict[str, BondStatus]:
        statuses = {}
        with suppress(Unavailable):
            for bond_id in dict.fromkeys(bonds):
                with suppress(Refused):  # Its archive may have been moved away.
                    statuses[bond_id] = await get_status(self, bond_id)
        return statuses

    async def _first_of_edition(self, prefix: str) -> Origin:
        """For a renewal, return its edition's first bond. Ending that ends every renewal, even one still on its way."""
        origin = await self._origin_of(prefix)
        edition = origin.manifest and edition_id_of(origin.manifest)
        return await self._origin_of(edition) if edition and edition != origin.bond_id else origin

    async def _origin_of(self, prefix: str) -> Origin:
        """Look the bond up at the reviewer, else at the auditor, so that one outage does not delay a revocation."""
        try:
            origin = await self._ask(Role.REVIEWER, GetOrigin(prefix), CONFIRM_SECONDS)
        except BondgateError as first:
            if isinstance(first, Refused) and first.reason is not Reason.UNKNOWN_BOND:
                raise
            try:
                origin = await self._ask(Role.AUDITOR, GetOrigin(prefix))
            except Unavailable as error:
                advice = f"the bond cannot be looked up ({error}); an operator can revoke its whole id with --force"
                raise Unavailable(error.waiting_on, advice) from None
        if not origin.bond_id.startswith(prefix) or (origin.manifest and bond_id_of(origin.manifest) != origin.bond_id):
            raise Refused(Reason.INVALID_CANDIDATE, "the look-up was answered with another bond")
        return origin

    async def _confirm(self, bonds: list[str], length: int, also: Sequence[str] = ()) -> Confirmation:
        stopped_by = math.ceil(time.time() + self.home.settings.revocation_max_age)
        names = [*(each.name for each in self.home.trust().having(Role.RECEIVER)), *also]
        # The reviewer is waited for too, so that the caller's next bond rests on nothing that has just been revoked.
        answered = await self._confirming(list(dict.fromkeys([*names, Role.REVIEWER])), length)
        confirmed = [name for name in names if name in answered]
        return Confirmation(bonds, confirmed, [name for name in names if name not in confirmed], stopped_by)

    async def _confirming(self, names: Sequence[str], length: int) -> list[str]:
        """Return those of these workers that have applied the first `length` entries of the revocation log."""

        async def confirms(receiver: str) -> bool:
            try:
                await self._ask(receiver, ConfirmRevocations(length), CONFIRM_SECONDS)
            except BondgateError:
                return False
            return True

        return list(compress(names, await asyncio.gather(*map(confirms, names))))


async def sibling_states(caller: RecallCalls, bond_id: str) -> dict[str, State | None]:
    """Like `live_siblings`, with each bond's state. It is None if the auditor or the bond's archive is away."""
    siblings = await caller._ask(Role.REVIEWER, GetSiblings(bond_id), CONFIRM_SECONDS)
    statuses = await caller._statuses(siblings)
    states = {each: statuses[each].state if each in statuses else None for each in siblings}
    return {each: state for each, state in states.items() if state in (None, State.LIVE, State.RELEASING)}


def _found_item(match: TextMatch, status: BondStatus | None) -> FoundItem:
    if status is None:
        return FoundItem(match.bond_id, match.id, match.digest, None)
    reasons = next((item.reasons for item in status.items if item.id == match.id), [])
    state = State.DENIED if reasons and status.state is not State.REVOKED else status.state
    return FoundItem(match.bond_id, match.id, match.digest, state, reasons)


def _maybe_lost(what: str, error: UntrustedReply) -> Unavailable:
    advice = "bring this home's trust up to date, and run this again"
    return Unavailable(error.waiting_on, f"{what} is queued, but may have no effect: {error}; {advice}")


def _not_finished(progress: str, obstacle: BondgateError) -> Unavailable:
    message = f"{progress}, and will complete by itself; for now, {obstacle}"
    if isinstance(obstacle, Unavailable):
        return Unavailable(obstacle.waiting_on, message, obstacle.reason)
    return Unavailable(Role.REVOCATION, message)


async def _none() -> list[str]:
    return []
