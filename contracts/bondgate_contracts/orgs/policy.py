"""An organization's own policy, and the effective policy that it has once its ancestors' are folded in."""

from typing import Annotated

import msgspec
from msgspec import Meta

from bondgate_contracts.actions.policy import Lifetime, Names
from bondgate_contracts.base import limits
from bondgate_contracts.base.encoding import Count, Record, Slug

Dollars = Annotated[float, Meta(ge=0, le=10**12)]
PolicyValue = bool | int | float | list[str] | None


class OrgPolicy(Record, frozen=True, omit_defaults=True):
    """A field that is None is inherited."""

    allow_telespace_attach: bool | None = None
    allow_external_api: bool | None = None
    allow_agent_deploy: bool | None = None
    allow_workflow_create: bool | None = None
    max_agents: Count | None = None
    max_telespaces: Count | None = None
    max_workflows: Count | None = None
    max_members_per_org: Count | None = None
    max_tokens_per_task: Count | None = None
    max_tokens_per_period: Count | None = None
    max_cost_usd_per_task: Dollars | None = None
    max_cost_usd_per_period: Dollars | None = None
    max_compute_ms_per_task: Count | None = None
    allowed_runtimes: Names | None = None
    allowed_models: Names | None = None
    allowed_model_tiers: Names | None = None
    denied_tools: Names | None = None
    allow_actions: Names | None = None
    agents: Names | None = None
    max_ttl_seconds: Lifetime | None = None

    def __post_init__(self) -> None:
        if not set("*?[").isdisjoint("".join(self.denied_tools or ())):
            raise ValueError("`denied_tools` takes exact names, so a pattern would deny nothing; list each tool")
        if any(each != each.strip() or ", " in each for each in self.denied_tools or ()):
            raise ValueError("`denied_tools` takes one name in each entry, with no space around it")
        if len(msgspec.json.encode(self)) > limits.ORG_POLICY_BYTES_MAX:
            raise ValueError(f"an organization's policy takes {limits.ORG_POLICY_BYTES_MAX:,} bytes at most")

    def values(self) -> dict[str, PolicyValue]:
        """Return the fields that are set."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


class EffectivePolicy(Record, frozen=True):
    policy: dict[str, PolicyValue]
    """Every field of `OrgPolicy`. None means no limit."""
    sources: dict[str, Slug] = msgspec.field(name="from")
    """By field: the lowest organization that tightened it. A field that nobody set is left out."""
    inactive: Slug | None
    """The highest organization, from the root to this one, that is suspended or archived."""
