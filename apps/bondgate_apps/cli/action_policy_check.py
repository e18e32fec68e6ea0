"""Warn about a mistyped action policy id. It is not refused, since the policy may be put later."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Final

from bondgate.gate import Gate
from bondgate.home import Home
from bondgate.text.suggestions import did_you_mean
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.errors import BondgateError
from bondgate_contracts.identity.trust import Role

_LOOKUP_SECONDS: Final = 3


async def warn_of_unknown_action_policies(home: Home, policy_ids: Sequence[str]) -> None:
    if not policy_ids:
        return
    try:
        async with asyncio.timeout(_LOOKUP_SECONDS), aclosing(Gate(home, home.local(Role.OPERATOR)[0])) as gate:
            known = [each.policy_id for each in await gate.list_policies()]
    except (BondgateError, TimeoutError):
        echo_err("Warning: the authorizer could not be asked whether these action policies exist.")
        return
    for policy_id in policy_ids:
        if policy_id not in known:
            echo_err(f"Warning: there is no action policy {policy_id} yet; {did_you_mean(policy_id, known)}")
