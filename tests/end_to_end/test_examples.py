"""The examples, run as docs/integrations.md says. Each test plays the operator."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from support.programs import environment_with
from support.samples import ROOT

EXAMPLES = ROOT / "docs" / "examples"


def python_with(folder, framework):
    return environment_with(folder / "venv", "--requirements", EXAMPLES / f"requirements-{framework}.txt") / "python"


@pytest.fixture
def example(live):
    """Start an example with the shared home and `bondgate` on PATH, and with no API key."""
    environment = {
        "BONDGATE_HOME": str(live.home.path),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
    }

    @asynccontextmanager
    async def start(name, python=sys.executable):
        child = await asyncio.create_subprocess_exec(python, EXAMPLES / name, env=environment, stdout=PIPE, stderr=PIPE)
        try:
            async with asyncio.timeout(120):
                yield child
        finally:
            if child.returncode is None:
                child.terminate()
                await child.wait()

    return start


async def line_with(child, text):
    while text not in (line := (await child.stdout.readline()).decode()):
        assert line, (await child.stderr.read()).decode()
    return line.strip()


async def rest_of(child):
    """The remaining lines of an example that ends well, with no warning."""
    out, err = await child.communicate()
    assert (child.returncode, err.decode()) == (0, "")
    return out.decode().splitlines()


async def do_as_asked(child, live):
    """Run the next command that the example waits for, as the operator, and return the bond that it names."""
    command = (await line_with(child, "Waiting for:")).partition("bondgate ")[2].split()
    live.cli(*command, "--as", "operator-1").ok
    return command[1]


async def test_a_recall_stops_a_langgraph_agent_two_hops_away(live, people, example, tmp_path):
    live.cli("action-policy", "put", EXAMPLES / "handoff_policy.yaml", "--as", "operator-1").ok
    async with example("langgraph_handoff.py", python_with(tmp_path, "langgraph")) as handoff:
        fact = await do_as_asked(handoff, live)
        assert await line_with(handoff, "The planner read") == (
            "The planner read: Checkout slows down when the connection pool is full."
        )
        plan = await do_as_asked(handoff, live)
        assert await line_with(handoff, "The executor read") == (
            "The executor read: Grow the connection pool in steps until checkout is fast."
        )
        await line_with(handoff, "The executor got a block")
        assert await do_as_asked(handoff, live) == fact
        assert await rest_of(handoff) == ["The executor was refused: session_tainted"]

    read = (await people.event(0, "read", bond_id=fact)).fact
    edge = (await people.event(0, "derived", bond_id=plan)).fact
    assert (edge.sources, edge.agent, edge.session) == ([fact], "planner", read.session)
    assert (await people.event(0, "read", bond_id=plan)).fact.agent == "executor"
    assert [each.id for each in (await people.operator.status(fact)).items if each.kept] == ["cause"]
    await people.event(0, "cascaded", bond_id=plan)
    status = await people.operator.status(plan)
    assert (status.state, status.revoked_with) == ("revoked", fact)


async def test_an_openai_agent_is_allowed_one_call_and_refused_another(live, people, example, tmp_path):
    live.cli("action-policy", "put", EXAMPLES / "ops_policy.yaml", "--as", "operator-1").ok
    async with example("openai_guard.py", python_with(tmp_path, "openai")) as agent:
        tools, allowed, refused = await rest_of(agent)
    assert tools == "Tools: context_list, context_read, context_search, restart_service, service_status"
    assert allowed == "checkout is slow"
    assert json.loads(refused)["error"] == "approval_pending"
    (request,) = [each for each in await people.operator.pending_actions() if each.agent == "responder"]
    assert (request.action, request.arguments) == ("restart_service", {"name": "checkout"})
    await people.operator.reject_action(request.request_id, "The test is over.")


async def test_a_subscriber_gets_what_a_service_proposed_and_stops_at_its_revocation(live, people, example):
    async with example("subscriber.py") as subscriber, example("service.py") as service:
        bond = await do_as_asked(service, live)
        assert await rest_of(service) == ["The bond is live. Kept: ['window']"]
        assert (
            await line_with(subscriber, bond) == f"{bond} window: The database upgrade starts on Saturday at 02:00 UTC."
        )
        await people.operator.revoke(bond)
        out, err = await subscriber.communicate()
    assert bond not in out.decode()
    assert (subscriber.returncode, err.decode().partition(":")[0]) == (1, "session_tainted")
