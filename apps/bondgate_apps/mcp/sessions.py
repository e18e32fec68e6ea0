"""Let the stdio entries that an MCP host runs for one agent share one model session.

Each process holds a lock on one file in the home's run folder, and the file's name says which session it is in. The OS
releases the lock however the process ends, so a session lasts exactly as long as one of its processes does.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Final, NamedTuple

from bondgate.calls.caller import new_session
from bondgate.gate import Gate
from bondgate.home import Home
from bondgate.home.locks import exclusive, holder
from bondgate.home.session_marks import SessionMarks
from bondgate_apps.shared.terminal import echo_err
from bondgate_contracts.base.encoding import sha256
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.identity.trust import Participant, Role

_JOIN_SECONDS: Final = 30
_PLAIN: Final = "plain"
_WRAPPED: Final = "wrapped"


class _Member(NamedTuple):
    """A running process. `agent` and `entry` are hashes, and `parent` is a process id."""

    agent: str
    session: str
    entry: str
    parent: str
    kind: str = _PLAIN


@contextmanager
def session_of_entry(
    gate: Gate, agent: str | None, named: str | None, command_line: Sequence[str], *, is_wrapped: bool = False
) -> Iterator[tuple[ModelSession, bool]]:
    """Yield a stdio entry's model session, and whether a gateway can serve that session."""
    home = gate.home
    gateways = [each for each in home.trust().having(Role.GATEWAY) if home.key_file(each.name).exists()]
    default_agent = _default_agent(gate, gateways)
    own = gate.model_session(agent or default_agent, named)
    if named or not gateways or gate.role not in (Role.GATEWAY, Role.SERVICE):
        yield own, bool(named)
        return
    with shared_session(home, own.agent, command_line, default_agent, is_wrapped=is_wrapped) as session:
        SessionMarks(home, session).add_start()
        yield ModelSession(own.agent, session), True


@contextmanager
def shared_session(
    home: Home, agent: str, command_line: Sequence[str], default_agent: str = "", *, is_wrapped: bool = False
) -> Iterator[str]:
    """Join the agent's running session, or start one, and yield its id. `is_wrapped` marks the entry of `wrap`."""
    me = _Member(_hash(agent), "", _hash(*command_line), str(os.getppid()), _WRAPPED if is_wrapped else _PLAIN)
    folder = home.run_folder / "mcp"
    with ExitStack() as membership:
        try:
            with exclusive(home.run_folder / "mcp-sessions.join", "another start of `mcp`", _JOIN_SECONDS):
                running = _running(folder)
                me = me._replace(session=_session_for(me, running))
                for warning in _pairing_warnings(me, running, _hash(default_agent)):
                    echo_err(f"Warning: {warning}")
                path = folder / ".".join(me)
                membership.enter_context(exclusive(path, "this entry"))
                membership.callback(_remove, path)
        except OSError as error:
            me = me._replace(session=new_session())
            echo_err(
                f"Warning: {home.run_folder} cannot be written ({error.strerror}), so this entry has a model session of"
                " its own. To have a recall stop all of a host's entries, give them the same --session."
            )
        yield me.session


def _default_agent(gate: Gate, gateways: Sequence[Participant]) -> str:
    """A service takes the agent of a plain `bondgate mcp`, so that two entries without --agent share a session."""
    if gate.role is Role.SERVICE and gateways:
        return (gateways[0].agents or [gateways[0].name])[0]
    return gate.model_session().agent


def _session_for(me: _Member, running: Sequence[_Member]) -> str:
    """Choose the agent's newest session that lacks this entry, preferring the same parent. Ids sort by time."""
    return max(_open_sessions(me, running), default=None) or new_session()


def _open_sessions(me: _Member, running: Sequence[_Member]) -> set[str]:
    peers = [each for each in running if _serve_one_model(me, each)]
    taken = {each.session for each in peers if each.entry == me.entry}
    free = [each for each in peers if each.session not in taken]
    own_agent = [each for each in free if each.agent == me.agent]
    same_parent = [each for each in own_agent if each.parent == me.parent]
    return {each.session for each in same_parent or own_agent or free}


def _serve_one_model(one: _Member, other: _Member) -> bool:
    """A framework may run several agents apart, but a host that was wrapped gives all its entries to one model."""
    return one.agent == other.agent or (one.parent == other.parent and _WRAPPED in (one.kind, other.kind))


def _pairing_warnings(me: _Member, running: Sequence[_Member], default_agent: str) -> Iterator[str]:
    """Name the cases in which a host's entries may be paired wrongly, so that a recall would miss one."""
    if len(_open_sessions(me, running)) > 1:
        yield (
            "this agent has several conversations that this entry could belong to, and it joins the newest. If that"
            " is wrong, a recall stops the wrong one. Give each conversation's entries a --session of their own."
        )
    apart = [each for each in running if each.parent == me.parent and each.session != me.session]
    if any(
        _WRAPPED in (me.kind, each.kind) or (me.agent == default_agent) != (each.agent == default_agent)
        for each in apart
    ):
        yield (
            "this host runs entries that share no model session, so recalling what one has read does not stop the"
            " other. If one model uses both, give them the same --agent, and use that agent in no other host."
        )


def _running(folder: Path) -> list[_Member]:
    """List the running processes, and remove the files of those that were killed."""
    running = []
    for path in folder.glob("*.*.*.*"):
        if holder(path) is None:
            _remove(path)
        else:
            running.append(_Member(*path.name.split(".")[: len(_Member._fields)]))
    return running


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _hash(*words: str) -> str:
    return sha256(b"\0".join(map(os.fsencode, words)))[:32]
