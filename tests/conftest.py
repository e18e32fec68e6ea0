import asyncio
import os
from contextlib import aclosing
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.bus.topology import admin_bus
from bondgate_deploy.config.home_policies import add_policy
from bondgate_deploy.homes.participants import add_participant
from bondgate_deploy.homes.setup import init_home
from bondgate_deploy.programs import programs
from bondgate_policies import detectors
from bondgate_policies.opa.server import Opa
from support.deployment import Deployment, People
from support.forgery import Keyring
from support.programs import free_port
from support.samples import word, write_policy
from support.stores import shared_postgres

pytest_plugins = ["support.selection", "support.console_tabs", "support.documents"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

MAX_AGE = 4


def pytest_sessionstart(session):
    """Install nats-server and OPA if they are missing: once, and outside any test's time limit."""
    if not hasattr(session.config, "workerinput") and not session.config.option.collectonly:
        for program in (programs.NATS_SERVER, programs.OPA):
            programs.find(program, print)


@pytest.fixture(scope="session", autouse=True)
def _isolation(tmp_path_factory):
    """No test touches the user's own home, child processes share compiled code, and new homes get reserved ports."""
    os.environ["BONDGATE_HOME"] = str(tmp_path_factory.mktemp("unused") / "home")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with patch(f"{init_home.__module__}._free_port", free_port):
        yield


@pytest.fixture(scope="session")
def opa_program():
    return programs.find(programs.OPA, print).path


@pytest.fixture
async def opa(opa_program):
    async with Opa(opa_program) as engine:
        yield engine


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share, and so leave running."""
    return shared_postgres()


@pytest.fixture(scope="session")
def keys():
    return Keyring()


@pytest.fixture
def home(tmp_path):
    """A new home that is not running."""
    made = Home(tmp_path / "home")
    init_home(made)
    return made


@pytest.fixture(scope="session")
def _deployment(tmp_path_factory, opa_program):
    folder = tmp_path_factory.mktemp("shared")
    detectors.warm()
    home = Home(folder / "home")
    init_home(home)
    change_settings(home, revocation_max_age=MAX_AGE)
    quorum = {"quorum": 2, "operators": ["operator-1", "operator-2"], "max_standing_seconds": 3600}
    add_policy(home, write_policy(folder, "vendor", audience="vendor", review=quorum))
    add_participant(home, Role.RECEIVER, "receiver-2", audience="vendor")
    add_participant(home, Role.GATEWAY, "gateway-2", receiver="receiver-2", agents=["vendor-bot"])
    add_participant(home, Role.SERVICE, "service-2")
    for name in ("operator-2", "operator-3"):
        add_participant(home, Role.OPERATOR, name)
    with Deployment(home.path) as deployment:
        asyncio.run(deployment.ready())
        yield deployment
    assert '"internal error"' not in deployment.all_logs()


@pytest.fixture
async def live(_deployment):
    """The running home that most tests share. `starter` goes to receiver-1; `vendor` needs two, and to receiver-2."""
    if set(_deployment.workers) - set(_deployment.processes):
        await _deployment.ready()
    await _deployment.settled()
    return _deployment


@pytest.fixture
async def people(live):
    async with aclosing(People(live.home)) as everyone:
        yield everyone


@pytest.fixture
async def wire(live):
    """A connection to the bus as its administrator, who can read and write every stream."""
    async with aclosing(admin_bus(live.home)) as bus:
        yield bus


@pytest.fixture
def inject(live, wire):
    """Put a message in its stream, signed with the real key of the sender that it names."""

    async def send(message, signer=None):
        await wire.store(message.subject, (signer or live.home.identity(message.by)).sign(message).encode())

    return send


@pytest.fixture
def policy_added(live, tmp_path):
    """Add a policy to the running home for one test."""
    added = []

    def add(policy_id, **changes):
        added.append(live.home.policies_folder / f"{policy_id}.yaml")
        return add_policy(live.home, write_policy(tmp_path, policy_id, **changes))

    yield add
    for path in added:
        path.unlink(missing_ok=True)


@pytest.fixture
def action_policy(people):
    """Put a new action policy in force, and return its id."""

    async def put(**fields):
        policy = {"policy_id": f"delegatic://test/{word()}", "allow_actions": ["restart", "wipe"]} | fields
        return (await people.operator.put_policy(policy)).policy_id

    return put


@pytest.fixture
async def act(people, action_policy):
    """Get a block in a model session, and by default redeem it."""
    policy_id = await action_policy()

    async def run(session, action="restart", redeem=True, gateway="gateway-1"):
        agent = "vendor-bot" if gateway == "gateway-2" else "bot"
        block = await people[gateway].authorize(
            action, policy_id=policy_id, approved_by="x", agent_id=agent, session=session
        )
        if redeem:
            await people.executor.redeem(block, action, agent_id=agent)
        return block

    return run
