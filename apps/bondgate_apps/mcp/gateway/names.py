"""The names under which a host sees the servers' tools and prompts."""

from collections.abc import Iterable


def public_name(prefix: str, name: str) -> str:
    """The one server of `-- COMMAND` has no prefix."""
    return f"{prefix}__{name}" if prefix else name


def owner_of(public: str, prefixes: Iterable[str]) -> str | None:
    """No prefix has `__` in it or ends with `_`, so one fits at most."""
    return next((each for each in prefixes if public.startswith(public_name(each, ""))), None)
