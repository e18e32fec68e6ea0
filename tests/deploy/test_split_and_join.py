"""`split` and `join` lose nothing and leak nothing, even if they stop halfway and are run again."""

from unittest.mock import patch

import pytest

from bondgate.home import Home
from bondgate.home.edits import change_settings
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.homes.invitations import invite
from bondgate_deploy.homes.join import join_home
from bondgate_deploy.homes.split import split
from support.commands import cli
from support.file_faults import NO_SPACE, disk_full_at
from support.samples import fails, word


@pytest.mark.parametrize("function", ["replace", "unlink"])
@pytest.mark.parametrize("number", range(1, 15))
def test_a_second_split_finishes_the_first(home, tmp_path, function, number):
    target = tmp_path / "apart"
    change_settings(home, store_url=f"postgresql://admin:{word()}@127.0.0.1/db")
    for path in (home.store_password_file("authorizer"), home.store_position_file("authorizer")):
        path.write_text("1")
    hmac_key = home.hmac_key()
    with disk_full_at(function, number):
        cli("deploy", "split", "authorizer", "--out", target, "--home", home.path)
    split(Home(home.path), ["authorizer"], Home(target))
    assert (Home(target).settings.store_url, Home(target).hmac_key()) == ("postgresql://127.0.0.1/db", hmac_key)
    assert list(home.keys_folder.glob("authorizer*")) == [home.moved_mark("authorizer")]


@pytest.mark.parametrize(("setting", "moves"), [("../shared.hmac", False), ("{home}/keys/other.hmac", True)])
def test_the_hmac_key_moves_only_if_it_is_in_the_home(home, tmp_path, setting, moves):
    key, path = home.hmac_key(), home.path / (setting := setting.format(home=home.path))
    (home.path / home.settings.hmac_key_file).rename(path)
    change_settings(home, hmac_key_file=setting)
    split(Home(home.path), ["authorizer"], Home(tmp_path / "apart"))
    assert (Home(tmp_path / "apart").hmac_key(), path.exists()) == (key, not moves)


def test_g13_a_split_does_not_take_a_home_back_to_an_older_trust(home, tmp_path):
    middle, far = tmp_path / "middle", tmp_path / "far"
    split(home, ["signer", "policy-filter"], Home(middle))
    split(Home(middle), ["signer"], Home(far))
    cli("add", "service", "later", "--home", home.path).ok
    split(Home(home.path), ["signer"], Home(far), follow=True)
    with fails("replayed", "version 1 of the trust"):
        split(Home(middle), ["signer"], Home(far))
    assert "later" in Home(far).trust().participants


@pytest.mark.parametrize("step", ["save_key", "write_shared_config", "save_membership"])
def test_a_second_join_finishes_the_first(home, tmp_path, step):
    invitation, target = invite(home, Role.RECEIVER, "theirs", home.policy(None).audience, None, []), tmp_path / "far"
    with patch(f"{join_home.__module__}.{step}", side_effect=NO_SPACE), fails("unavailable", "No space"):
        join_home(Home(target), invitation)
    card = join_home(Home(target), invitation)
    assert Home(target).participant("theirs").keys == [card.key]
    assert Home(target).store_file("theirs").exists()


def test_a_join_that_cannot_make_its_store_leaves_none(home, tmp_path):
    invitation, target = invite(home, Role.RECEIVER, "theirs", home.policy(None).audience, None, []), tmp_path / "far"
    with patch("bondgate_workers.storage.sqlite.in_sqlite", return_value="no SQL"), fails("store_invalid"):
        join_home(Home(target), invitation)
    join_home(Home(target), invitation)
    assert cli("backup", "--out", tmp_path / "backup", "--home", target, "--json").ok.json["stores"] == ["theirs"]
