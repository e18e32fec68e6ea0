import json
from contextlib import aclosing, contextmanager

import httpx
import pytest

from bondgate.home.disk import file_system
from bondgate.home.edits import change_settings
from bondgate_contracts.wire.usage import FileSystem, disk_warnings
from bondgate_deploy.homes.setup import bus_storage_for
from support.commands import cli
from support.deployment import People, eventually
from support.programs import free_port
from support.samples import fails, item

GIB = 2**30


@contextmanager
def up_with_auditor(home):
    others = ("reviewer", "policy-filter", "signer", "receiver-1", "authorizer")
    try:
        cli("up", "--detach", *(f"--without={name}" for name in others), "--home", home.path).ok
        yield
    finally:
        cli("down", "--home", home.path).ok


@pytest.mark.parametrize(
    ("free", "total", "warns"), [(11, 100, False), (9, 100, True), (11, 4000, False), (9, 4000, True), (1, 3, False)]
)
def test_a_disk_is_low_under_a_tenth_and_under_ten_gib(free, total, warns):
    assert bool(disk_warnings("receiver-1", FileSystem(free * GIB, total * GIB))) is warns


def test_a_new_home_bounds_its_streams(home):
    assert GIB // 2 <= home.settings.bus_storage_bytes <= 8 * GIB
    assert [bus_storage_for(each * GIB) / GIB for each in (0, 8, 1000)] == [0.5, 2, 8]


def test_rendering_again_keeps_the_servers_limit_which_a_reload_cannot_change(home, tmp_path):
    def has_limit(folder):
        cli("deploy", "render", "--out", tmp_path / folder, "--home", home.path).ok
        return "max_file_store" in json.loads((tmp_path / folder / "nats-1.conf").read_text())["jetstream"]

    assert has_limit("new")
    change_settings(home, bus_storage_bytes=None)
    assert (has_limit("new"), has_limit("old")) == (True, False)
    change_settings(home, bus_storage_bytes=GIB)
    assert not has_limit("old")


@pytest.mark.home
def test_the_bus_starts_although_the_disk_has_less_room_than_the_bound(home):
    (home.state_folder / "nats").mkdir()
    change_settings(home, bus_storage_bytes=file_system(home).total_bytes)
    with up_with_auditor(home):
        report = cli("health", "--json", "--home", home.path).json
    assert report["parts"]["auditor"]["ready"]
    assert report["disk"]["used_bytes"] > home.store_file("auditor").stat().st_size
    assert report["disk"]["free_bytes"] > 0


@pytest.mark.home
async def test_health_and_the_metrics_warn_of_a_full_stream(home):
    address = f"127.0.0.1:{free_port()}"
    change_settings(home, bus_storage_bytes=2**20, metrics={"auditor": address})
    with up_with_auditor(home):
        async with aclosing(People(home)) as people, httpx.AsyncClient(trust_env=False, timeout=30) as http:

            async def stream_warnings():
                return [each for each in (await people.operator.health_report()).warnings if "% full" in each]

            async def scraped():
                lines = (await http.get(f"http://{address}/metrics")).text.splitlines()
                values = dict(line.rsplit(" ", 1) for line in lines if line.startswith("bondgate_"))
                return 'bondgate_stream_fill_ratio{stream="CANDIDATES"}' in values and values

            assert await stream_warnings() == []
            with fails("stream_full"):
                for _ in range(100):
                    await people.submit(item(text="The ferry is late. " * 500))
            (warning,) = await eventually(stream_warnings)
            values = await eventually(scraped)
    assert "the stream CANDIDATES is" in warning
    assert float(values['bondgate_stream_fill_ratio{stream="CANDIDATES"}']) > 0.8
    assert float(values['bondgate_disk_used_bytes{worker="auditor"}']) > 2**18
