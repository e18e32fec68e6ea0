"""Which homes seal, and which keys a worker keeps in order to open what waits for it."""

import time

import msgspec
import pytest

from bondgate.bus.sealer import Sealer
from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate.home.key_ring import earlier_key_files, keep_outgoing_key
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.invitations import invite
from bondgate_deploy.homes.join import changes_by, join_home
from bondgate_deploy.homes.participants import add_participant, remove_participant
from bondgate_deploy.homes.rotation import rotate_key
from bondgate_deploy.homes.split import split
from support.file_faults import unreadable
from support.samples import fails

SUBJECT = "bondgate.cleared"


async def rotate(home, name):
    await rotate_key(home, name, new_passphrase=None, on_staged=lambda card: None, overlap=0, immediately=True)


def sealed_to(home, name):
    return Sealer(home, lambda: None).seal(SUBJECT, b"signed", (home.identity(name).public_key,))


def test_a_new_home_seals_and_one_without_the_setting_does_not(home):
    assert home.settings.sealed_bus == "on"
    change_settings(home, sealed_bus=None)
    assert Home(home.path).settings.sealed_bus == "off"
    assert b"sealed_bus" not in msgspec.json.encode(invite(home, Role.SERVICE, "far", None, None, []))


@pytest.mark.parametrize(
    ("own", "offered", "after"), [("off", "on", "on"), ("on", "required", "required"), ("required", "off", "required")]
)
def test_g12_an_invitation_can_turn_sealing_on_but_not_off(home, tmp_path, own, offered, after):
    change_settings(home, sealed_bus=own)
    join_home(other := Home(tmp_path / "other"), invite(home, Role.SERVICE, "far", None, None, []))
    assert other.settings.sealed_bus == own
    change_settings(home, sealed_bus=offered)
    invitation = invite(home, Role.SERVICE, "far", None, None, [])
    assert (f"+sealed_bus {after}" in changes_by(other, invitation)) == (own != after)
    join_home(other, invitation)
    assert Home(other.path).settings.sealed_bus == after


async def test_a_split_home_seals_and_takes_the_earlier_keys_along(home, tmp_path):
    waiting = sealed_to(home, "signer")
    await rotate(home, "signer")
    split(home, ["signer"], other := Home(tmp_path / "other"))
    assert (other.settings.sealed_bus, earlier_key_files(home, "signer")) == ("on", [])
    assert Sealer(other, lambda: other.identity("signer")).open(SUBJECT, waiting) == b"signed"


async def test_a_message_for_a_key_that_has_yet_to_arrive_waits_and_is_not_refused(home):
    old, old_file = home.identity("signer"), home.key_file("signer").read_bytes()
    await rotate(home, "signer")
    waiting, replica = sealed_to(home, "signer"), Sealer(home, lambda: old)
    new_file = home.key_file("signer").read_bytes()
    home.key_file("signer").write_bytes(old_file)
    with fails("unavailable", "which signer has yet to get"):
        replica.open(SUBJECT, waiting)
    home.key_file("signer").write_bytes(new_file)
    assert replica.open(SUBJECT, waiting) == b"signed"


async def test_an_earlier_key_goes_a_month_after_its_end_or_with_its_owner(home):
    add_participant(home, Role.RECEIVER, "spare", audience="agents")
    for name in ("spare", "service-1"):
        await rotate(home, name)
    (first,) = earlier_key_files(home, "spare")
    assert earlier_key_files(home, "service-1") == []
    keep_outgoing_key(home, "spare", now=time.time() + 29 * 86_400)
    assert first.exists()
    keep_outgoing_key(home, "spare", now=time.time() + 31 * 86_400)
    assert (first.exists(), len(earlier_key_files(home, "spare"))) == (False, 1)
    remove_participant(home, "spare")
    assert earlier_key_files(home, "spare") == []


def test_a_split_neither_lowers_the_setting_nor_writes_one_that_the_first_release_refuses(home, tmp_path):
    change_settings(home, sealed_bus=None)
    split(home, ["signer"], other := Home(tmp_path / "other"))
    assert "sealed_bus" not in other.settings_file.read_text()
    change_settings(other, sealed_bus="required")
    split(home, ["signer"], other)
    assert Home(other.path).settings.sealed_bus == "required"


async def test_no_private_key_of_a_moved_worker_stays_behind(home, tmp_path):
    await rotate(home, "signer")
    split(home, ["auditor"], Home(tmp_path / "first"))
    await rotate_key(home, "signer", new_passphrase=None, on_staged=lambda card: None)  # Only stages a key.
    split(home, ["signer"], other := Home(tmp_path / "other"))
    assert [path.name for path in home.keys_folder.glob("signer.*")] == ["signer.moved"]
    assert {path.suffix for path in other.keys_folder.glob("signer.*")} == {".pem", ".next", ".old"}


async def test_g7_an_earlier_key_that_cannot_be_read_just_now_loses_no_message(home):
    sealed = sealed_to(home, "signer")
    await rotate(home, "signer")
    sealer = Sealer(home, lambda: home.identity("signer"))
    with unreadable("signer.*.old"), fails("unavailable", "Too many open files"):
        sealer.open(SUBJECT, sealed)
    assert sealer.open(SUBJECT, sealed) == b"signed"
