"""Choose the agent, the session and the gateway that a wrapped host acts as."""

from collections.abc import Collection, Iterable
from typing import Any

from bondgate.calls.caller import SESSION_VARIABLE
from bondgate.home import Home
from bondgate_apps.hosts.kinds import host_of
from bondgate_apps.hosts.servers_file import is_bondgate
from bondgate_apps.hosts.settings_file import Keys, server_lists, value_at
from bondgate_apps.wrapping.host_file import HostFile, label, option_of
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Participant, Role


def default_agent(home: Home, host: HostFile) -> str:
    """Prefer the agent of Bondgate's other entries in the file, since one agent's entries share a model session."""
    own = _own_entries(host, host.lists())
    if named := next(filter(None, (option_of(entry, "--agent") for entry in own)), None):
        return named
    if not home.exists():
        return host_of(host.path)
    first = _gateway_of(home, own)
    return first.agents[0] if first.agents else first.name if own else host_of(host.path)


def entries_of_other_agents(home: Home, host: HostFile, agent: str) -> list[str]:
    """Return Bondgate's entries that name no session and act as another agent."""
    return [
        label(keys, name)
        for keys, entries in host.lists().items()
        for name, entry in entries.items()
        if is_bondgate(entry) and not _session_of(entry) and _agent_of(home, entry) not in (agent, None)
    ]


def _agent_of(home: Home, entry: dict[str, Any]) -> str | None:
    if (named := option_of(entry, "--agent")) or not home.exists():
        return named
    gateway = _gateway_of(home, [entry])
    return gateway.agents[0] if gateway.agents else gateway.name


def named_sessions(host: HostFile, wrapped: Collection[Keys]) -> dict[Keys, str | None]:
    """Return the session for each list's gateway: that of the entries beside it, or a recall would miss the gateway.

    A project's entries run beside the file's own, and so a gateway among those runs beside every project's.
    """
    own_lists = server_lists(host.document)
    if any(keys in own_lists for keys in wrapped):
        return dict.fromkeys(wrapped, _common_session(host, host.lists()))
    return {keys: _common_session(host, [*own_lists, keys]) for keys in wrapped}


def _common_session(host: HostFile, lists: Collection[Keys]) -> str | None:
    named = set(map(_session_of, _own_entries(host, lists)))
    if len(named) > 1:
        problem = f"Bondgate's entries in {host.path} do not all name the same session"
        advice = "give each the same --session, or none, since a recall stops only the session that read the text"
        raise Refused(Reason.INVALID_INPUT, f"{problem}; {advice}")
    return next(iter(named), None) or None


def _session_of(entry: dict[str, Any]) -> str:
    return option_of(entry, "--session") or str(value_at(entry, ["env", SESSION_VARIABLE]) or "")


def _gateway_of(home: Home, entries: Iterable[dict[str, Any]]) -> Participant:
    """Return the first gateway that the entries name, or else the home's first."""
    gateways = home.local(Role.GATEWAY)
    in_use = (name for entry in entries if (name := option_of(entry, "--as")) and name in gateways)
    return home.participant(next(in_use, gateways[0]))


def _own_entries(host: HostFile, lists: Collection[Keys]) -> list[dict[str, Any]]:
    chosen = (entries for keys, entries in host.lists().items() if keys in lists)
    return [entry for entries in chosen for entry in entries.values() if is_bondgate(entry)]


def gateway_for(home: Home, agent: str) -> str:
    for name in home.local(Role.GATEWAY):
        if agent in (home.participant(name).agents or [agent]):
            return name
    raise Refused(Reason.INVALID_INPUT, f"no gateway here speaks for the agent {agent}; see `bondgate add`")


def require_executor(home: Home, policy_id: str) -> None:
    if not any(
        policy_id in (home.participant(each).action_policies or [policy_id]) for each in home.local(Role.EXECUTOR)
    ):
        raise Refused(Reason.INVALID_INPUT, f"no executor here takes the action policy {policy_id}; see `bondgate add`")
