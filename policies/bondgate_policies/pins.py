"""Pins: the digest of a tool's whole definition, so that a server cannot change a tool after it was approved."""

import json
from collections.abc import Mapping

from bondgate_contracts.actions.policy import ActionPolicy
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.base.errors import Reason, Refused


def tool_digest(definition: Mapping[str, object]) -> str:
    """Key order and spacing do not count, and nor does `1.0` against `1`, which depends on the server's language.

    `execution` is left out, since a server lists it under some versions of MCP only. No model reads it.
    """
    pinned = {key: value for key, value in definition.items() if key != "execution"}
    plain = json.loads(json.dumps(pinned), parse_float=_whole_if_possible)
    return sha256(json.dumps(plain, sort_keys=True, separators=(",", ":")).encode())


def is_as_pinned(policy: ActionPolicy, name: str, digest: str | None) -> bool:
    return (policy.pins or {}).get(name, digest) == digest


def require_as_pinned(policy: ActionPolicy, name: str, digest: str | None) -> None:
    if not is_as_pinned(policy, name, digest):
        advice = (
            f"tell the user, who can check it with `bondgate action-policy pin {policy.policy_id} --servers HOST_FILE`"
        )
        raise Refused(Reason.TOOL_CHANGED, f"the server has changed {name} since it was pinned; {advice}")


def _whole_if_possible(written: str) -> float:
    return int(value) if (value := float(written)).is_integer() else value
