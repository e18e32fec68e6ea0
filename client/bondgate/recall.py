"""Revoking a bond, and learning which receivers have stopped serving it."""

import asyncio
import math
import time
from typing import Final

from bondgate.client import Client, bond_prefix
from bondgate_contracts.candidate import bond_id_of
from bondgate_contracts.encoding import Record, validated
from bondgate_contracts.errors import BondgateError, Reason, Refused, Unavailable
from bondgate_contracts.queries import AwaitRevocation, ConfirmRevocations, GetManifest
from bondgate_contracts.revocation import Revocation, require_may_revoke
from bondgate_contracts.signing import Signed
from bondgate_contracts.trust import Role

CONFIRM_SECONDS: Final = 3
_BOND_ID_LENGTH: Final = 36


class Confirmation(Record, frozen=True):
    """An unconfirmed receiver stops by `stopped_by` all the same, give or take the difference between clocks."""

    bonds: list[str]
    confirmed: list[str]
    unconfirmed: list[str]
    stopped_by: int


class RecallCalls(Client):
    async def revoke(self, bond: str, *, reason: str = "", force: bool = False) -> Confirmation:
        """With `force`, an operator revokes a whole id without asking whether any worker knows it."""
        self._require_role(Role.OPERATOR, Role.SERVICE)
        prefix = bond_prefix(bond)
        if force and len(prefix) == _BOND_ID_LENGTH and self.role is Role.OPERATOR:
            revocation = Revocation(self.name, prefix, reason)
        else:
            manifest = await self._manifest_of(prefix)
            revocation = Revocation(self.name, bond_id_of(manifest), reason, manifest)
        require_may_revoke(validated(revocation, Revocation), self.home.trust())
        await self._bus.send(revocation)
        try:
            length = await self._ask(Role.REVOCATION, AwaitRevocation(revocation.target))
        except Unavailable as error:
            queued = f"the revocation is queued, and takes effect when it is acknowledged, but {error}"
            raise Unavailable(error.waiting_on, queued, error.reason) from None
        return await self._confirm([revocation.target], length)

    async def _manifest_of(self, prefix: str) -> Signed:
        """Either the reviewer or the auditor can name a bond, so that one of them away delays no revocation."""
        try:
            manifest = await self._ask(Role.REVIEWER, GetManifest(prefix), CONFIRM_SECONDS)
        except Unavailable:
            try:
                manifest = await self._ask(Role.AUDITOR, GetManifest(prefix))
            except Unavailable as error:
                advice = f"the bond cannot be looked up ({error}); an operator can revoke its whole id with --force"
                raise Unavailable(error.waiting_on, advice) from None
        if not bond_id_of(manifest).startswith(prefix):
            raise Refused(Reason.INVALID_CANDIDATE, "the look-up was answered with another bond")
        return manifest

    async def _confirm(self, bonds: list[str], length: int) -> Confirmation:
        stopped_by = math.ceil(time.time() + self.home.settings.revocation_max_age)

        async def confirms(receiver: str) -> bool:
            try:
                await self._ask(receiver, ConfirmRevocations(length), CONFIRM_SECONDS)
            except BondgateError:
                return False
            return True

        names = [each.name for each in self.home.trust().having(Role.RECEIVER)]
        answers = await asyncio.gather(*map(confirms, names))
        confirmed = [name for name, answer in zip(names, answers, strict=True) if answer]
        return Confirmation(bonds, confirmed, [name for name in names if name not in confirmed], stopped_by)
