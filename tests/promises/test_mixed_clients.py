"""The command line of one release on a running home of the other: release 0.1.0 on today's, and today's on 0.1.0."""

from contextlib import aclosing
from functools import partial

import pytest

from bondgate.home import Home
from promises.release import TODAY
from support.commands import cli
from support.deployment import People
from support.samples import fails, item, word

pytestmark = pytest.mark.home


@pytest.fixture(scope="module")
def todays_home(old, tmp_path_factory):
    """The old release made it, and today's workers run it."""
    old.cli(home := tmp_path_factory.mktemp("today") / "home", "init").ok
    with TODAY.running(home) as parts:
        assert TODAY.runs(parts["auditor"]["pid"])
        yield home


@pytest.fixture
async def people(todays_home):
    async with aclosing(People(Home(todays_home))) as everyone:
        yield everyone


@pytest.fixture
def old_command(old, todays_home):
    return partial(old.cli, todays_home)


@pytest.fixture(scope="module")
def old_home(old, tmp_path_factory):
    with old.running(home := tmp_path_factory.mktemp("old") / "home") as parts:
        assert old.runs(parts["revocation"]["pid"])
        yield home


@pytest.fixture
def command(old_home):
    """Today's command line, on a home whose workers are all old."""
    return lambda *arguments, **options: cli(*arguments, "--home", old_home, "--json", **options)


# The old command line, and today's workers


@pytest.mark.parametrize("name", ["service-1", "operator-1"])
async def test_the_old_command_line_shows_derived_retired_and_revoked_bonds(old, old_command, people, name):
    source, retired, revoked = [await people.live() for _ in range(3)]
    derived, cascaded = await people.live(derived_from=[source]), await people.live(derived_from=[revoked])
    await people.operator.retire(retired)
    await people.operator.revoke(revoked)

    # Release 0.1.0 has no state `retired`.
    expected = {source: "live", derived: "live", revoked: "revoked", cascaded: "revoked"}
    expected[retired] = "retired" if old is TODAY else "expired"
    assert {bond: old_command("status", bond, "--as", name).ok.json["state"] for bond in expected} == expected
    listed = {each["bond_id"]: each["state"] for each in old_command("list", "--as", name).ok.json}
    assert expected.items() <= listed.items()


async def test_the_old_command_line_lists_and_reads_beside_documents(old_command, people):
    document, waiting = await people.live(text := item(), title=word()), await people.submit(title=word())
    assert waiting in [each["bond_id"] for each in old_command("pending").ok.json]
    assert document in [each["bond_id"] for each in old_command("approvals", "list").ok.json]
    assert old_command("status", document).ok.json["state"] == "live"
    assert old_command("read", document).ok.json["items"][0]["text"] == text.text


@pytest.mark.parametrize("holder", ["plain", "derived", "retired"])
async def test_g10_the_old_command_line_recalls_and_erases_an_item(old_command, people, holder):
    source, wrong = await people.live(), item()
    bond = await people.live(wrong, derived_from=[source] if holder == "derived" else [])
    descendant = await people.live(derived_from=[bond])
    if holder == "retired":
        await people.operator.retire(bond)

    (found,) = old_command("find", wrong.text).ok.json
    done = old_command("revoke", "--item", found["digest"], "--purge").ok.json
    assert (done["bonds"][0], done["confirmed"]) == (bond, ["receiver-1"])
    for each in (bond, descendant):
        with fails("revoked"):
            await people.gateway.read(each)
    with fails("text_erased"):
        await people.operator.show(bond)
    assert (await people.gateway.read(source)).bond_id == source


async def test_g10_the_old_command_line_revokes_a_services_own_bond_with_its_descendants(old_command, people):
    descendant = await people.live(derived_from=[bond := await people.live()])
    assert old_command("revoke", bond, "--as", "service-1").ok.json["confirmed"] == ["receiver-1"]
    with fails("revoked"):
        await people.gateway.read(descendant)


# Today's command line, and the old workers


def submit(command, text):
    return command("submit", "-", stdin=text.encode()).ok.json["bond_id"]


def test_todays_command_line_releases_and_revokes_a_bond_in_an_old_home(command):
    bond = submit(command, text := f"The ferry {word()} is late.")
    assert command("status", bond).ok.json["state"] == "pending"
    shown = command("show", bond).ok.json
    assert ([each["text"] for each in shown["items"]], shown["sources"], shown["sources_error"]) == ([text], [], None)
    command("approve", bond, "--all").ok
    assert command("status", bond, "--wait", "30").ok.json["receivers"] == {"receiver-1": "live"}
    command("read", bond, "--session", "chat").ok

    done = command("revoke", bond).ok.json
    assert (done["bonds"], done["confirmed"]) == ([bond], ["receiver-1"])
    assert command("read", bond).failure == (1, "revoked")
    exposure = command("exposure", bond).ok.json
    assert ([each["session"] for each in exposure["reads"]], exposure["unconfirmed"]) == (["chat"], [])
    assert command("status", bond).ok.json["state"] == "revoked"


def test_todays_command_line_rejects_a_bond_in_an_old_home(command):
    command("reject", bond := submit(command, f"The ferry {word()} is early."), "--reason", "Not this one.").ok
    assert command("status", bond, "--wait", "30").json["state"] == "rejected"
    assert command("approve", bond, "--all").failure == (1, "already_decided")


@pytest.mark.parametrize("reader", ["today", "old"])
def test_g10_a_session_in_an_old_home_never_proposes_without_its_sources(old, old_home, command, reader):
    """An old gateway leaves nothing in the home to show where the session has read."""
    bond, session = submit(command, f"The ferry {word()} is full."), ("--agent", "planner", "--session", word())
    command("approve", bond, "--all").ok
    command("status", bond, "--wait", "30").ok
    (old if reader == "old" else TODAY).cli(old_home, "read", bond, *session).ok

    proposed = command("submit", "-", *session, stdin=b"Take the next ferry.")
    if old is TODAY:
        assert command("status", proposed.ok.json["bond_id"]).ok.json["sources"] == [bond]
    else:
        assert (proposed.code, proposed.json.get("error")) == (3, "upgrade_required")
        assert "receiver-1" in proposed.out


def test_documents_name_the_old_worker_that_must_be_upgraded(command, tmp_path):
    (tmp_path / "a.md").write_text("The pier is open.")
    for arguments, worker in (
        (("sync", tmp_path), "reviewer"),
        (("submit", tmp_path / "a.md", "--title", "Piers"), "reviewer"),
        (("submit", tmp_path / "a.md", "--to", "planner"), "reviewer"),
        (("search", "pier"), "receiver-1"),
    ):
        ran = command(*arguments)
        assert (ran.failure, worker in ran.json["message"]) == ((3, "upgrade_required"), True)
