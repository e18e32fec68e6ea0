"""What can be checked of the container, Fly.io and systemd files with no container engine and no running systemd."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from configparser import ConfigParser
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from bondgate.home import Home
from bondgate_contracts.identity.trust import WORKERS
from bondgate_deploy.homes.stores import stores_of
from bondgate_deploy.processes import control
from bondgate_deploy.programs import installers, programs
from support.commands import cli
from support.deployment import eventually, processes_of
from support.programs import free_port, run
from support.samples import ROOT
from support.stores import run_sql

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
FLY = tomllib.loads((DEPLOY / "fly.toml").read_text())


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    return installers.from_conda_forge("docker-compose", tmp_path_factory.mktemp("compose"))


@pytest.fixture(scope="module")
def services(compose):
    """As Compose itself reads them, which also checks the file against its schema."""
    config = run(compose, "--file", DEPLOY / "compose.yaml", "--profile", "cli", "config", "--format", "json")
    return json.loads(config)["services"]


def mounts(service):
    return {each["source"]: each["target"] for each in service["volumes"]}


def test_the_image_has_dependable_programs_and_does_not_run_as_root():
    nats, opa = (re.search(rf"--from={name}:([\d.]+)", DOCKERFILE)[1] for name in ("nats", "openpolicyagent/opa"))
    assert tuple(map(int, nats.split("."))) >= programs.DEPENDABLE_NATS
    assert tuple(map(int, opa.split("."))) >= programs.OPA.oldest
    uid = re.search(r"useradd --uid ([1-9]\d*)", DOCKERFILE)[1]
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == [f"{uid}:{uid}"]


def test_the_build_context_is_what_the_wheel_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    first, *rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert first == "*"
    kept = {rule[1:] for rule in rules if rule.startswith("!")}
    assert kept == {*packages, "pyproject.toml", "constraints.txt", "LICENSE", project["project"]["readme"]}


def test_each_worker_has_a_container_that_sees_only_its_own_volume(services, home):
    workers = [each.name for each in home.trust().having(*WORKERS)]
    assert set(services) == {*workers, "gateway-1", "nats", "setup", "provision", "cli"}
    for name in workers:
        assert services[name]["command"][:3] == ["bondgate", "worker", name]
    for name in (*workers, "gateway-1"):
        assert mounts(services[name]) == {name: "/data"}
        assert {other for other in services if name in mounts(services[other])} == {name, "setup"}
        assert mounts(services["setup"])[name] == f"/volumes/{name}"
    assert {name for name in services if "admin" in mounts(services[name])} == {"setup", "provision", "cli"}


def test_containers_are_confined_and_can_write_their_volumes(services):
    owned = re.search(r"install --directory --owner bondgate .*", DOCKERFILE)[0].split()
    for service in services.values():
        assert (service["read_only"], service["cap_drop"], service.get("user")) == (True, ["ALL"], None)
        assert set(mounts(service).values()) <= set(owned)
    published = [(name, port["host_ip"]) for name in services for port in services[name].get("ports", ())]
    assert published == [("gateway-1", "127.0.0.1")]


def test_the_hosted_consoles_container_is_confined_and_has_only_its_own_volume(compose, services, monkeypatch):
    monkeypatch.setenv("CONSOLE_URL", "https://review.example.org")
    files = ("--file", DEPLOY / "compose.yaml", "--file", DEPLOY / "compose.console.yaml")
    added = json.loads(run(compose, *files, "config", "--format", "json"))["services"]
    console = added["console-1"]
    assert (mounts(console), console["read_only"], console["cap_drop"]) == ({"console-1": "/data"}, True, ["ALL"])
    assert [(port["host_ip"], port["target"]) for port in console["ports"]] == [("127.0.0.1", 4500)]
    assert "https://review.example.org" in console["command"]
    assert mounts(added["setup"]) == mounts(services["setup"]) | {"console-1": "/volumes/console-1"}
    assert "/volumes/console-1" in DOCKERFILE.split()


def test_the_profile_postgres_moves_each_store_once_and_adds_a_standby(compose, services, home, postgres, tmp_path):
    """Its script runs as written, but on plain folders and a server on loopback."""
    config = run(compose, "--file", DEPLOY / "compose.yaml", "--profile", "postgres", "config", "--format", "json")
    added, workers = json.loads(config)["services"], [each.name for each, _ in stores_of(home)]
    assert set(added) - set(services) == {"postgres", "migrate-store", *(f"{name}-standby" for name in workers)}
    assert mounts(added["migrate-store"]) == {name: f"/volumes/{name}" for name in workers}
    assert all(each["read_only"] and each["cap_drop"] == ["ALL"] for each in added.values())
    assert [name for name, each in added.items() if each.get("ports")] == ["gateway-1"]
    for name in workers:
        standby = added[f"{name}-standby"]
        assert (standby["command"], mounts(standby)) == (added[name]["command"], mounts(added[name]))
        assert "migrate-store" in added[name]["depends_on"]
        cli("deploy", "split", name, "--out", tmp_path / "volumes" / name / "home", "--home", home.path).ok
    *shell, script = added["migrate-store"]["command"]
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STORE_URL": postgres.url.replace(f":{postgres.password}", ""),
        "PGPASSWORD": postgres.password,
    }
    script = script.replace("$$", "$").replace("/volumes", str(tmp_path / "volumes"))
    assert [run(*shell, script, env=environment).count(", checked.") for _ in range(2)] == [len(workers), 0]
    for name in workers:
        assert run_sql(Home(tmp_path / "volumes" / name / "home"), name, "SELECT name FROM worker") == [(name,)]


def test_fly_has_a_region_for_its_volume():
    assert re.fullmatch("[a-z]{3}", FLY["primary_region"])


@pytest.mark.parametrize("ending", ["stopped", "supervisor killed"])
@pytest.mark.home
async def test_flys_command_serves_mcp_and_leaves_nothing_behind(tmp_path, ending):
    """It runs as written, but on a loopback port."""
    address = f"127.0.0.1:{free_port()}"
    home, service = Home(tmp_path / "home"), FLY["http_service"]
    command = FLY["processes"]["app"].replace(f"0.0.0.0:{service['internal_port']}", address)
    assert "0.0.0.0" not in command
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "BONDGATE_HOME": str(home.path), "FLY_APP_NAME": "mine"}
    web = httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=20)

    def is_healthy():
        assert machine.poll() is None
        with suppress(httpx.ConnectError):
            return web.get(service["checks"][0]["path"]).status_code == 200

    with web, subprocess.Popen(shlex.split(command), env=environment) as machine:
        try:
            await eventually(is_healthy, 120)
            token = cli("token", "issue", "bot", "--json", "--home", home.path).ok.json["token"]
            headers = {"Host": "mine.fly.dev", "Authorization": f"Bearer {token}", "Accept": "application/json"}
            ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            assert web.post("/mcp", json=ping, headers=headers).status_code == 200
            if ending == "stopped":
                machine.send_signal(signal.Signals[FLY["kill_signal"]])
            else:
                os.kill(int(control.lock_file(home).read_text()), signal.SIGKILL)
            assert (machine.wait(30) == 0) == (ending == "stopped")
        finally:
            machine.terminate()
    await eventually(lambda: not processes_of(home.path) and not processes_of(address))


def test_the_units_have_their_own_accounts_and_the_same_confinement():
    units = []
    for path in (DEPLOY / "systemd").iterdir():
        parser = ConfigParser(interpolation=None)
        parser.read(path)
        units.append(dict(parser["Service"]))
    assert {unit["user"] for unit in units} == {"bondgate", "bondgate-%i", "bondgate-mcp", "bondgate-console"}
    confinements = []
    for unit in units:
        assert f"BONDGATE_HOME=%S/{unit['statedirectory']}" in unit["environment"].split()
        assert (unit["statedirectory"], unit["statedirectorymode"]) == (unit["user"], "0700")
        confinements.append(dict(list(unit.items())[list(unit).index("umask") :]))
    assert confinements[0]["protectsystem"] == "strict"
    assert all(each == confinements[0] for each in confinements)
