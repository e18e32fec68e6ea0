"""Find what a change of trust or policies would end or make impossible, before it is made."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Final

from bondgate.calls.actions import list_grants
from bondgate.calls.caller import Caller, versioned_rows
from bondgate.home import Home
from bondgate_contracts.actions.queries import ListActionPolicies
from bondgate_contracts.administration.warnings import approver_warnings, trust_warnings
from bondgate_contracts.audit.queries import ListEnding
from bondgate_contracts.base.encoding import Record
from bondgate_contracts.base.errors import BondgateError, Refused
from bondgate_contracts.bonds.policy import Policy
from bondgate_contracts.bonds.queries import ListStanding
from bondgate_contracts.identity.trust import Role, Trust

LOOKUP_SECONDS: Final = 20


class Impact(Record, frozen=True):
    bonds: list[str]
    """The live bonds that would end."""
    approvals: list[str]
    """The standing approvals and grants that would end. For one of an owner's several keys, all of that owner's."""
    warnings: list[str]
    """What `health` would begin to warn of."""
    unconfirmed: list[str]
    """The workers that did not answer, so that the lists may be incomplete."""
    unchecked: list[str] = []
    """The bonds that may be live and end too. An archive with their records is away."""


class ImpactCalls(Caller):
    async def impact(
        self,
        *,
        remove: str | None = None,
        keys: Sequence[str] = (),
        overlap: float | None = None,
        timeout: float = LOOKUP_SECONDS,
    ) -> Impact:
        """Return what removing a participant, or revoking keys, would end. This changes nothing.

        With `overlap`, the keys are rotated out instead: they end after that many seconds, and have successors.
        """
        self._require_role(Role.OPERATOR)
        before, at = self.home.trust(), int(time.time() + (overlap or 0))
        after = trust_after(self.home, remove, keys)
        ending = {key: owner.name for key, (owner, _) in before.keys.items() if key not in after.keys}
        owners, unconfirmed = set(ending.values()), list[str]()
        unchecked: list[str] = []

        async def bonds() -> list[str]:
            rows = [each async for each in self._rows(Role.AUDITOR, lambda n: ListEnding(list(ending), remove, at, n))]
            unchecked.extend(each.bond_id for each in rows if not each.is_checked)
            return [each.bond_id for each in rows if each.is_checked]

        async def standing() -> list[str]:
            listed = await versioned_rows(self, Role.REVIEWER, ListStanding)
            return [each.id for each in listed if owners & {each.operator, each.service} and each.not_after > at]

        async def grants() -> list[str]:
            return [each.id for each in await list_grants(self) if each.operator in owners and each.not_after > at]

        async def stranded_actions() -> list[str]:
            policies = [each async for each in self._rows(Role.AUTHORIZER, ListActionPolicies)]
            return _added(approver_warnings(before, policies), approver_warnings(after, policies))

        async def ask(worker: str, lookup: Callable[[], Awaitable[list[str]]]) -> list[str]:
            try:
                async with asyncio.timeout(timeout):
                    return await lookup()
            except (BondgateError, TimeoutError):
                unconfirmed.append(str(worker))
                return []

        ended, approvals, granted, stranded = await asyncio.gather(
            ask(Role.AUDITOR, bonds),
            ask(Role.REVIEWER, standing),
            ask(Role.AUTHORIZER, grants),
            ask(Role.AUTHORIZER, stranded_actions),
        )
        warnings = [*new_warnings(self.home, after), *stranded] if overlap is None else []
        return Impact(ended, [*approvals, *granted], warnings, sorted(set(unconfirmed)), unchecked)


def trust_after(home: Home, remove: str | None, keys: Sequence[str]) -> Trust:
    trust, leaving = home.trust(), remove and home.participant(remove)
    return Trust((each for each in trust.participants.values() if each != leaving), trust.ended.union(keys))


def new_warnings(home: Home, trust: Trust, changed: Iterable[Policy] = ()) -> list[str]:
    """Return what `health` would begin to warn of under this trust and these policies. This needs no bus."""
    try:
        before = home.policies()
    except Refused:  # A broken policy file must not hold up a removal or the revocation of a key.
        before = {}
    after, threshold = before | {each.policy_id: each for each in changed}, home.settings.trust_threshold
    return _added(
        trust_warnings(home.trust(), before.values(), threshold), trust_warnings(trust, after.values(), threshold)
    )


def _added(before: list[str], after: list[str]) -> list[str]:
    return [each for each in after if each not in before]
