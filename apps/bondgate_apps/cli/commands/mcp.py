"""`bondgate mcp`: serve a model over MCP, on stdio or HTTP."""

import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final

import typer

from bondgate.calls.caller import new_session
from bondgate.gate import Gate
from bondgate.home import Home
from bondgate.home.keys import load_public_key
from bondgate.parabiont.envelope_store import EnvelopeReader, EnvelopeStore
from bondgate_apps.cli.async_commands import async_command
from bondgate_apps.cli.gates import named_session, open_gate
from bondgate_apps.cli.options import (
    AgentOption,
    AllowHostOption,
    AsOption,
    BehindProxyOption,
    HomeOption,
    JsonOption,
    TlsCertOption,
    TlsKeyOption,
    duration_option,
)
from bondgate_apps.cli.output import print_json
from bondgate_apps.cli.parabiont import Dialect, DialectOption, load_policy_in_dialect
from bondgate_apps.hosts.servers_file import ServerConfig
from bondgate_apps.mcp.guarded_servers import executor_for, servers_to_guard
from bondgate_apps.mcp.host_entry import entry_name, host_entry
from bondgate_apps.mcp.sessions import session_of_entry
from bondgate_apps.shared.terminal import echo_err
from bondgate_apps.wrapping.folder import WrapFolder, wrapped_agents
from bondgate_contracts.base.encoding import validated
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.bonds.queries import ModelSession
from bondgate_contracts.identity.trust import Role

if TYPE_CHECKING:
    from bondgate_apps.mcp.gateway.guard import Guard

_WAIT_SECONDS: Final = 50  # Hosts commonly give a call 60 s.


@async_command
async def mcp(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="With --guard: the server to guard.")
    ] = None,
    agent: AgentOption = None,
    session: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The model session. Default: BONDGATE_SESSION, else that of the agent's other entries."
        ),
    ] = None,
    propose_as: Annotated[
        str | None, typer.Option(metavar="SERVICE", help="Also propose, with what the session has read as sources.")
    ] = None,
    print_config: Annotated[bool, typer.Option("--print-config", help="Print the entry for an MCP host.")] = False,
    guard: Annotated[
        str | None, typer.Option(metavar="POLICY_ID", help="Offer other servers, each call under this action policy.")
    ] = None,
    servers: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --guard: a host's JSON file that lists the servers.")
    ] = None,
    wait: Annotated[
        float | None,
        duration_option(
            "--wait", "How long a call waits for an operator. Default: 50s, or 0 with COMMAND.", "DURATION"
        ),
    ] = None,
    executor: Annotated[str | None, typer.Option(metavar="NAME", help="With --guard: who redeems.")] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve over HTTP. Alone, it means 127.0.0.1:4400.")
    ] = None,
    tls_cert: TlsCertOption = None,
    tls_key: TlsKeyOption = None,
    behind_tls_proxy: BehindProxyOption = False,
    allow_host: AllowHostOption = None,
    store: Annotated[Path | None, typer.Option(metavar="FILE", help="Serve what `serve` stored, with no home.")] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="With --store: the policy.")] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --store: trust only this issuer.")
    ] = None,
    dialect: DialectOption = None,
    _opa: Annotated[Path | None, typer.Option("--opa", hidden=True)] = None,  # Accepted for old scripts; unused.
    home_path: HomeOption = None,
    name: AsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a model over MCP. As a gateway it reads and asks to act; as a service it proposes.

    Example: bondgate mcp --agent planner --print-config
    """
    named = named_session(session)
    if store or policy or public_key or dialect:
        if not (store and policy) or guard or listen or command or servers or propose_as or wait is not None:
            raise Refused(Reason.INVALID_INPUT, "--store goes together with --policy, on stdio, and only reads")
        if print_config:
            files = {"--store": store, "--policy": policy, "--public-key": public_key}
            options = files | {"--dialect": dialect, "--agent": agent, "--session": session}
            print_json(host_entry("bondgate", options), indent=2)
        else:
            await _serve_envelope_store(store, policy, dialect, public_key, agent, named)
        return
    if bool(guard) != bool(command or servers) or (command and servers):
        raise Refused(Reason.INVALID_INPUT, "--guard POLICY_ID goes together with --servers FILE or `-- COMMAND...`")
    if wait is not None and not guard:
        raise Refused(Reason.INVALID_INPUT, "--wait goes together with --guard")
    if listen and (agent or session or print_config):
        raise Refused(
            Reason.INVALID_INPUT, "over HTTP each token names its agent and its session; see `bondgate token issue`"
        )
    name = name or _gateway_for(Home(home_path), agent)
    async with open_gate(home_path, name, Role.GATEWAY) as gate, _open_proposer(gate, propose_as) as proposer:
        if agent and gate.role is Role.GATEWAY:
            gate.home.participant(gate.name).require_speaks_for(agent)
        if guard and gate.role is not Role.GATEWAY:
            raise Refused(Reason.INVALID_INPUT, f"this is served as a gateway; {gate.name} has the role {gate.role}")
        configs = servers_to_guard(servers, command or []) if guard else []
        if print_config:
            who = {"--home": gate.home.path, "--as": gate.name, "--agent": agent, "--session": session}
            what = {"--propose-as": propose_as, "--guard": guard, "--servers": servers, "--executor": executor}
            how = {"--wait": None if wait is None else f"{wait:f}".rstrip("0").rstrip(".") + "s"}
            entry = entry_name(gate.role, gate.name, guard, servers, command or [])
            print_json(host_entry(entry, who | what | how, command or []), indent=2)
            _warn_of_wrapped_hosts(gate.home, agent)
            return
        patience = wait if wait is not None else _WAIT_SECONDS if servers else 0
        guarding = _open_guard(gate, proposer, guard, executor, configs, patience)
        if listen:
            from bondgate_apps.mcp import http
            from bondgate_apps.shared.web import Listener

            listener = Listener.of(listen, http.PORT, tls_cert, tls_key, behind_tls_proxy, allow_host or [])
            async with guarding as guarded:
                if guarded:
                    await http.serve_guarded(guarded, listener, announce=echo_err)
                else:
                    await http.serve_http(gate, listener, proposer, announce=echo_err)
            return
        # Join before the slow imports, so that entries join in the order in which the host starts them.
        is_wrapped = bool(guard and WrapFolder.of_policy(gate.home, guard))
        with session_of_entry(gate, agent, named, sys.argv[1:], is_wrapped=is_wrapped) as (model, may_have_read):
            from bondgate_apps.mcp import stdio
            from bondgate_apps.mcp.server import Handlers

            async with guarding as guarded:
                if guarded:
                    from bondgate_apps.mcp.gateway.serve_stdio import serve_stdio

                    await serve_stdio(guarded.start_relay(model, may_have_read=may_have_read))
                else:
                    await stdio.serve_stdio(Handlers.of(gate, lambda: model, proposer, may_have_read=may_have_read))


def _warn_of_wrapped_hosts(home: Home, agent: str | None) -> None:
    if (agents := wrapped_agents(home)) and agent not in agents:
        echo_err(
            "A wrapped host can read and search already. If you add this entry to one, give it that host's --agent"
            f" ({', '.join(sorted(agents))}), so that a recall is sure to stop the host's other tools too."
        )


def _gateway_for(home: Home, agent: str | None) -> str | None:
    """Return the first local gateway that speaks for the agent."""
    if agent is None:
        return None
    for name in home.local(Role.GATEWAY):
        if (agents := home.participant(name).agents) is None or agent in agents:
            return name
    raise Refused(Reason.NOT_PERMITTED, f"no gateway here speaks for {agent}; see `bondgate add gateway --help`")


@asynccontextmanager
async def _open_guard(
    gate: Gate,
    proposer: Gate | None,
    policy_id: str | None,
    executor: str | None,
    servers: list[ServerConfig],
    wait: float,
) -> AsyncIterator["Guard | None"]:
    if policy_id is None:
        yield None
        return
    from bondgate_apps.mcp.gateway.guard import Guard

    async with aclosing(Gate(gate.home, executor or executor_for(gate.home, policy_id))) as redeemer:
        yield Guard(gate, redeemer, proposer, policy_id, servers, wait)


def _open_proposer(gate: Gate, service: str | None) -> AbstractAsyncContextManager[Gate | None]:
    if service is None:
        return nullcontext()
    if gate.role is not Role.GATEWAY:
        raise Refused(Reason.INVALID_INPUT, f"--propose-as is for a gateway; {gate.name} has the role {gate.role}")
    if (role := gate.home.participant(service).role) is not Role.SERVICE:
        raise Refused(Reason.INVALID_INPUT, f"--propose-as takes a service; {service} has the role {role}")
    return aclosing(Gate(gate.home, service))


async def _serve_envelope_store(
    store: Path, policy: Path, dialect: Dialect | None, public_key: Path | None, agent: str | None, named: str | None
) -> None:
    """Serve an envelope store on stdio. Like Parabiont's gateway, it reloads the policy for each call."""
    load_policy_in_dialect(policy, dialect)
    reader = EnvelopeReader(
        EnvelopeStore(store),
        lambda: load_policy_in_dialect(policy, dialect),
        load_public_key(public_key) if public_key else None,
    )
    session = validated(ModelSession(agent or "agent", named or new_session()), ModelSession)
    from bondgate_apps.mcp import context_tools, server, stdio, tools

    await stdio.serve_stdio(
        server.Handlers(context_tools.ENVELOPE_STORE_TOOLS, lambda: tools.ToolContext(reader, session))
    )
