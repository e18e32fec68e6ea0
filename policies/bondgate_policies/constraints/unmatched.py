"""A rule that names a call's action and does not match its arguments."""

import math
from typing import Final, NamedTuple

from bondgate_contracts.actions.rules import Effect, Limit, Rule
from bondgate_policies.constraints.arguments import describe
from bondgate_policies.constraints.outcome import Fit

_LOOSEST_FIRST: Final = ("trusted", "unreviewed", "review")
_EFFECTS: Final = ("allow", "ask", "deny")


class Unmatched(NamedTuple):
    number: int
    rule: Rule
    failed: dict[str, Fit]

    @property
    def demand(self) -> str:
        return " and ".join(f"`{name}` must be {describe(self.rule.when[name])}" for name in self.failed)

    def is_evaded(self, deciding: Rule | None, effect: Effect, *, unreviewed: bool) -> bool:
        """Return whether the rule may be meant for the call, and is stricter than what gives it `effect` instead."""
        rule, other = self.rule, deciding or Rule("*")
        own_effect = max(rule.effect, rule.after_unreviewed if unreviewed else "allow", key=_EFFECTS.index)
        return set(self.failed.values()) == {"unclear"} and (
            _EFFECTS.index(own_effect) > _EFFECTS.index(effect)
            or (own_effect == "ask" and rule.max_grant_seconds < other.max_grant_seconds)
            or _LOOSEST_FIRST.index(rule.result) > _LOOSEST_FIRST.index(other.result)
            or not set(rule.redact).issubset(other.redact)
            or (rule.limit is not None and _allows_more(other.limit, rule.limit))
        )


def _allows_more(limit: Limit | None, than: Limit) -> bool:
    """Return whether more calls fit into the other limit's period."""
    return limit is None or limit.calls * math.ceil(than.seconds / limit.seconds) > than.calls
