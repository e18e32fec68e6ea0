"""Find the rows whose policy has changed, in a table with the columns `policy_digest` and `policy_version`."""

from collections.abc import Mapping
from typing import Final

from bondgate_workers.storage.database import ValueList
from bondgate_workers.storage.transaction import LISTED

IS_OUTDATED: Final = f"NOT (policy_digest || ':' || policy_version IN {LISTED})"
"""A condition whose first parameter comes from `versions_in_force`."""


def versions_in_force(policy_versions: Mapping[str, int]) -> ValueList:
    return ValueList(f"{digest}:{version}" for digest, version in policy_versions.items())
