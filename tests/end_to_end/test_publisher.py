"""`sync --keep` and `--keep-live` on the shortest lease, while parts come and go."""

import asyncio
import os
import signal
from contextlib import aclosing

import pytest

from bondgate.home import Home
from support.commands import cli, process
from support.deployment import People, eventually, processes_of
from support.samples import item


@pytest.mark.home
async def test_from_a_new_home_a_model_always_finds_one_edition_through_renewals_an_edit_and_restarts(tmp_path):
    """`make bench-documents` does this through ten renewals."""
    home, folder = Home(tmp_path / "home"), tmp_path / "runbooks"

    def run(*arguments, **options):
        return cli(*arguments, "--home", home.path, **options).ok

    def part(name):
        return cli("health", "--json", "--home", home.path).json["parts"].get(name)

    def publisher():
        return part("publisher:runbooks")

    folder.mkdir()
    (folder / "queue.md").write_text("# Queue\n\nRestart the ingest queue at nine.\n")
    run("init")
    policy = home.policies_folder / "starter.yaml"
    policy.write_text(policy.read_text().replace("lease_seconds: 3600", "lease_seconds: 30"))
    process("up", "--detach", "--home", home.path).ok
    try:
        async with aclosing(People(home)) as people:
            run("sync", folder, "--keep")
            assert "Approved 1 bond" in run("review", stdin=b"approve\n").out
            seen = []

            async def search():
                return await people.gateway.search("restarting queues")

            async def has_renewed(times):
                (hit,) = await search()
                seen.append(hit)
                return len({each.bond_id for each in seen}) > times

            await eventually(search)
            (folder / "queue.md").write_text("# Queue\n\nRestart the ingest queue at ten.\n")
            await eventually(people.operator.pending_bonds)
            os.kill((await eventually(lambda: (now := publisher())["ready"] and now))["pid"], signal.SIGKILL)
            await eventually(lambda: has_renewed(1), 40)
            assert {each.text[-5:] for each in seen} == {"nine."}

            run("approve", "--collection", "runbooks", "--all", "--yes")
            await eventually(lambda: has_renewed(2))
            assert seen[-1].text.endswith("ten.")

            folder.rename(tmp_path / "away")
            await eventually(lambda: publisher()["waiting_on"] == "folder")
            os.kill(part("reviewer")["pid"], signal.SIGKILL)
            await eventually(lambda: has_renewed(3), 40)

            assert run("sync", "--list", "--json").json[0]["documents"] == 1
            run("sync", "--stop", "runbooks")
            assert publisher() is None
            await eventually(
                lambda: not any("publisher:" in " ".join(each.info["cmdline"]) for each in processes_of(home.path))
            )
    finally:
        process("down", "--home", home.path)
    assert "queue.md" not in (home.state_folder / "up.log").read_text()


@pytest.mark.parametrize("title", [None, "kept"])
async def test_keep_live_waits_out_an_outage(library_under, people, live, title):
    library = library_under(lease_seconds=30)
    bond = await people.submit(item(), policy_id=library.policy_id, title=title and library.title)
    await people.operator.approve(bond, "all", stand_for=600)
    async with aclosing(people.service.keep_live(bond, 300, lead=30)) as statuses:
        assert (await anext(statuses)).bond_id == bond
        async with live.stopped("reviewer"):
            renewal = asyncio.create_task(anext(statuses))
            await asyncio.wait([renewal], timeout=1.5)
            assert not renewal.done()
        assert ((await renewal).state, renewal.result().bond_id != bond) == ("live", True)
