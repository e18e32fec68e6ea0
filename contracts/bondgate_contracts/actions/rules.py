"""The rules of an action policy: which calls they match, and what happens to those calls and their results."""

import math
from fnmatch import fnmatchcase
from typing import Annotated, Final, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from bondgate_contracts.actions.patterns import require_pattern
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Record, digest, matching
from bondgate_contracts.identity.trust import Label

Effect = Literal["allow", "ask", "deny"]
ResultMode = Literal["trusted", "unreviewed", "review"]
Detector = Literal["secrets", "personal_data", "hidden_text", "instructions"]
Scalar = str | bool | int | float
Folder = Annotated[str, matching(r"(?:file://)?/[^\x00-\x1f]{0,4095}")]
HostPattern = Annotated[
    str, matching(r"(?:\*|(?:\*\.)?[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?")
]
_SOME = Meta(min_length=1, max_length=limits.ACTIONS_PER_POLICY_MAX)
_SECONDS_IN: Final = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class Constraint(Record, frozen=True):
    """What one argument must be. If several fields are set, all of them must hold."""

    under: Folder | Annotated[list[Folder], _SOME] | UnsetType = UNSET
    hosts: HostPattern | Annotated[list[HostPattern], _SOME] | UnsetType = UNSET
    matches: Annotated[str, Meta(max_length=limits.PATTERN_CHARS_MAX)] | UnsetType = UNSET
    equals: Scalar | UnsetType = UNSET
    one_of: Annotated[list[Scalar], _SOME] | UnsetType = UNSET
    min: int | float | UnsetType = UNSET
    max: int | float | UnsetType = UNSET

    def __post_init__(self) -> None:
        if all(value is UNSET for value in msgspec.structs.astuple(self)):
            raise ValueError(f"a constraint needs one of: {', '.join(self.__struct_fields__)}")
        if any(isinstance(each, float) and not math.isfinite(each) for each in (self.min, self.max, self.equals)):
            raise ValueError("a constraint takes finite numbers only")
        if self.matches is not UNSET:
            require_pattern(self.matches)


class Limit(Record, frozen=True):
    """At most `calls` for each agent in any period of length `per`, such as `1h` or a number of seconds."""

    calls: Annotated[int, Meta(ge=1, le=100_000)]
    per: Annotated[int, Meta(ge=1, le=10**8)] | Annotated[str, matching("[1-9][0-9]{0,5} ?[smhd]")]

    @property
    def seconds(self) -> int:
        return self.per if isinstance(self.per, int) else int(self.per[:-1]) * _SECONDS_IN[self.per[-1]]


class Rule(Record, frozen=True, omit_defaults=True):
    """`action` is a glob or a list of them. `when` has a constraint for each argument; `a.b` reaches inside `a`."""

    action: Label | Annotated[list[Label], _SOME]
    when: Annotated[dict[Label, Constraint], Meta(max_length=limits.NESTING_MAX)] = {}
    effect: Effect = "allow"
    after_unreviewed: Effect = "allow"
    result: ResultMode = "unreviewed"
    redact: list[Detector] = []
    limit: Limit | None = None
    max_grant_seconds: Annotated[int, Meta(ge=0, le=limits.GRANT_SECONDS_MAX)] = 0
    log: Annotated[list[Label], Meta(max_length=limits.LOGGED_ARGUMENTS_MAX)] = []

    @property
    def globs(self) -> list[str]:
        return as_list(self.action)

    def names(self, action: str) -> bool:
        return any(fnmatchcase(action, glob) for glob in self.globs)

    @property
    def scope(self) -> str:
        """Identifies the calls that the rule matches, wherever it stands in the policy and whatever it does to them."""
        return digest([self.globs, self.when])


def as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
