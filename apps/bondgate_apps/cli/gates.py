"""Choose the participant that a command acts as and its model session, and open its `Gate`."""

import os
from contextlib import AbstractAsyncContextManager
from functools import cache
from pathlib import Path
from typing import Any, Final, cast

from bondgate.calls.caller import SESSION_VARIABLE
from bondgate.gate import Gate, opened
from bondgate.home import Home
from bondgate_apps.cli import prompts
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Label, Right, Role

OBSERVER_ROLES: Final = (Role.OPERATOR, Role.SERVICE)


def open_gate(
    home_path: Path | None, name: str | None, *roles: Role, signs_decision: bool = False
) -> AbstractAsyncContextManager[Gate]:
    """Open a gate as `name`, or as the first local participant with one of `roles`.

    With `signs_decision`, require --as when several identities could sign.
    """
    home = Home(home_path, cache(prompts.existing_passphrase))
    names = [name] if name else home.local(*roles)
    if signs_decision and len(names) > 1:
        raise Refused(Reason.INVALID_INPUT, f"say who signs this with --as: {', '.join(names)}")
    return opened(Gate(home, names[0]))


def open_admin_gate(home_path: Path | None, name: str | None) -> AbstractAsyncContextManager[Gate]:
    """Open a gate as `name`, or as the first local operator who may administer."""
    home = Home(home_path)
    names = [name] if name else home.local(Role.OPERATOR)
    admin = home.participant(max(names, key=lambda each: home.participant(each).has_right(Right.ADMINISTER)))
    admin.require_right(Right.ADMINISTER)
    return open_gate(home_path, admin.name)


def named_session(given: str | None) -> str | None:
    """Return the session that --session or BONDGATE_SESSION names. An empty --session is refused, not ignored."""
    session = (os.environ.get(SESSION_VARIABLE) or None) if given is None else given
    try:
        return None if session is None else cast(str, validated(session, cast(Any, Label)))
    except Refused:
        raise Refused(Reason.INVALID_INPUT, "a session's id has 1 to 256 characters, and no control codes") from None
