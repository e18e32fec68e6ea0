"""What a home takes from the main home, by a signed update or an invitation, with no bus."""

import json
import shutil
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from bondgate.home import Home, trust_versions
from bondgate.home.edits import change_settings, count_policy_changes, editing_trust, entry_of, note_edits
from bondgate.home.trust_updates import take_update
from bondgate_contracts.administration.bundles import Bundle, Update
from bondgate_contracts.administration.changes import Change, Topic
from bondgate_contracts.base.errors import Reason, Refused
from bondgate_contracts.identity.trust import Role, TrustFile
from bondgate_deploy.config.home_policies import add_policy, replace_policy
from bondgate_deploy.homes.participants import add_participant, remove_participant
from support.file_faults import failing_at
from support.homes import at, configuration, enrol, invitation
from support.samples import fails, write_policy


@pytest.fixture
def far(home, tmp_path):
    add_policy(home, write_policy(tmp_path, audience="vendor"))
    add_participant(home, Role.OPERATOR, "operator-2")
    return enrol(home, tmp_path / "far", "receiver", "v-1", "--audience", "vendor")


def newest(home, audience="vendor"):
    return trust_versions.published(home).publication.update_for(audience, 0)


def signed_by(bundle, *identities):
    signatures = [bundle.release.signature_of(each) for each in identities]
    return Update([], replace(bundle, release=replace(bundle.release, signatures=signatures)))


def require_refused(far, update, code, message):
    before = configuration(far)
    with fails(code, message):
        take_update(far, update, "vendor")
    assert configuration(far) == before


def test_g13_a_rolled_back_bundle_changes_nothing(home, far):
    old = newest(home)
    remove_participant(home, "operator-2")
    take_update(far, newest(home), "vendor")
    require_refused(far, old, "replayed", "older than")
    assert "operator-2" not in far.trust().participants


def test_g13_another_audiences_bundle_changes_nothing(home, far):
    require_refused(far, newest(home, "agents"), "audience_mismatch", "not those signed for the audience vendor")
    require_refused(far, newest(home, None), "audience_mismatch", "not those signed")
    take_update(far, newest(home), "vendor")
    assert list(far.policies()) == ["ferries"]


def test_g13_an_edited_bundle_or_another_pipelines_changes_nothing(home, far):
    bundle = newest(home).bundle
    fewer = TrustFile([each for each in bundle.trust.participants if each.name != "service-1"])
    require_refused(far, Update([], replace(bundle, trust=fewer)), "bad_signature", "not what was signed")
    for policies in ([], [replace(bundle.policies[0], lease_seconds=3600)]):
        require_refused(far, Update([], replace(bundle, policies=policies)), "audience_mismatch", "not those signed")
    other = Bundle.unsigned("other", bundle.version, 1, bundle.trust, {}, bundle.policies)
    require_refused(far, signed_by(other, home.identity("operator-1")), "audience_mismatch", "another pipeline")


def test_g13_an_under_signed_bundle_changes_nothing(home, far):
    one, two, signer = map(home.identity, ("operator-1", "operator-2", "signer"))
    require_refused(far, signed_by(newest(home).bundle, signer), "bad_signature", "signed by 0")

    def bundle(ahead, threshold):
        version = far.membership().newest + ahead
        return Bundle.unsigned(home.settings.tenant, version, threshold, home.listed(), {}, [home.policy("ferries")])

    require_refused(far, signed_by(bundle(1, 2), one), "bad_signature", "that it names, and needs 2")
    take_update(far, signed_by(bundle(1, 2), one, two), "vendor")
    for signers in ([one], [one, one], [one, signer]):
        require_refused(far, signed_by(bundle(1, 1), *signers), "bad_signature", "this home trusts, and needs 2")
    take_update(far, signed_by(bundle(1, 1), one, two), "vendor")
    assert far.membership().administrators.threshold == 1


def test_g13_new_administrators_count_only_through_a_signed_handover(home, far):
    stolen = home.identity("operator-1")
    remove_participant(home, "operator-2")
    for _ in range(2):
        for _step in ("stage", "activate"):
            at(home.path)("key", "rotate", "operator-1").ok
    update = newest(home)
    require_refused(far, replace(update, handovers=[]), "bad_signature", "signed by 0")
    take_update(far, update, "vendor")
    later = Bundle.unsigned(home.settings.tenant, 99, 1, far.membership().offered, {}, update.bundle.policies)
    require_refused(far, signed_by(later, stolen), "bad_signature", "signed by 0")


def test_a_follower_keeps_its_own_participants_rules_and_revoked_keys(home, far):
    own, distrusted = far.participant("v-1"), home.identity("service-1").key_id
    add_participant(far, Role.GATEWAY, "local", receiver="v-1")
    (rules := far.rules_folder / "v-1" / "own.rego").parent.mkdir(parents=True)
    rules.write_text("package own\n")
    with editing_trust(far) as document:
        document["ended_keys"] = {distrusted: 0}
    with editing_trust(home) as document:
        entry_of(document, "v-1")["audience"] = "agents"
    add_participant(home, Role.SERVICE, "service-2")
    take_update(far, newest(home), "vendor")
    assert {"local", "service-2"} <= far.trust().participants.keys()
    assert (far.participant("v-1"), distrusted in far.trust().keys, rules.exists()) == (own, False, True)


def test_a_follower_counts_the_policy_changes_that_it_missed_and_no_others(home, tmp_path):
    def change_and_revert():
        replace_policy(home, write_policy(tmp_path, audience="vendor", lease_seconds=300))
        replace_policy(home, write_policy(tmp_path, audience="vendor"))

    policy = add_policy(home, write_policy(tmp_path, audience="vendor"))
    change_and_revert()
    far = enrol(home, tmp_path / "far", "receiver", "v-1", "--audience", "vendor")
    assert (far.policy_changes()[policy.digest], far.listed().ended_keys) == (1, {})
    change_and_revert()
    take_update(far, newest(home), "vendor")
    assert far.policy_changes()[policy.digest] == 2


def test_a_follower_that_has_counted_edits_by_hand_still_counts_a_change_that_it_missed(home, far, tmp_path):
    policy = next(each for each in home.policies().values() if each.audience == "vendor")
    count_policy_changes(far, {policy.digest})
    replace_policy(home, write_policy(tmp_path, audience="vendor", lease_seconds=300))
    replace_policy(home, write_policy(tmp_path, audience="vendor"))
    take_update(far, newest(home), "vendor")
    assert far.policy_changes()[policy.digest] == 2
    add_participant(home, Role.OPERATOR, "operator-3")
    take_update(far, newest(home), "vendor")
    assert far.policy_changes()[policy.digest] == 2


def test_a_home_that_does_not_follow_takes_no_update(home, far):
    at(far.path)("join", invitation(home, "receiver", "v-1"), "--no-follow", "--yes").ok
    remove_participant(home, "operator-2")
    require_refused(far, newest(home), "not_permitted", "does not follow")


@pytest.mark.parametrize("change", ["a removal", "a policy"])
def test_g13_join_refuses_an_older_invitation(home, far, tmp_path, change):
    old = invitation(home, "receiver", "v-1")
    if change == "a removal":
        remove_participant(home, "operator-2")
    else:
        replace_policy(home, write_policy(tmp_path, audience="vendor", lease_seconds=300))
    for _ in range(2):
        at(far.path)("join", invitation(home, "receiver", "v-1"), "--yes").ok
    before, refused = configuration(far), at(far.path)("join", old, "--yes")
    assert (refused.failure, "ask for a new invitation" in refused.out) == ((1, "replayed"), True)
    assert (configuration(far), far.membership().follows) == (before, True)


def test_g13_an_invitation_without_a_version_brings_nobody_back(home, tmp_path):
    def unversioned():
        file = invitation(home, "service", "far")
        fields = json.loads(file.read_text())
        fields["trust"]["ended_keys"] = {}
        file.write_text(json.dumps(fields))
        return file

    theirs, old = at(tmp_path / "far"), unversioned()
    assert "older release" in theirs("join", old, "--follow").json["message"]
    remove_participant(home, "executor-1")
    theirs("join", unversioned()).ok
    assert "would bring back executor-1" in theirs("join", old, "--yes").json["message"]


def test_a_command_does_not_sign_an_edit_that_its_administrator_has_not_seen(home, far):
    run = at(home.path)
    change_settings(home, trust_threshold=2)
    for name in ("operator-1", "operator-2"):
        run("trust", "sign", "--yes", "--as", name).ok
    with editing_trust(home) as document:
        entry_of(document, "executor-1")["removed"] = True
    run("add", "service", "service-2", "--as", "operator-1").ok
    waiting = run("trust", "show").ok.json["waiting"]
    assert (waiting["signed_by"], [each["name"] for each in waiting["changes"]][:2]) == (
        [],
        ["executor-1", "service-2"],
    )
    run("add", "service", "service-3").ok
    assert run("trust", "sign", "--digest", waiting["digest"], "--as", "operator-1").failure == (1, "review_changed")


def test_a_waiting_change_asks_for_as_many_signatures_as_it_needs_and_spares_a_removed_operator(home, far):
    def awaited():
        return trust_versions.published(home).publication.awaited()

    run = at(home.path)
    for name in ("operator-3", "operator-4"):
        add_participant(home, Role.OPERATOR, name)
    change_settings(home, trust_threshold=2)
    note_edits(home)
    assert awaited() == "2 of operator-1, operator-2, operator-3, operator-4"
    assert run("trust", "sign", "--as", "operator-1").failure == (1, "not_confirmed")
    for name in ("operator-1", "operator-2"):
        run("trust", "sign", "--yes", "--as", name).ok
    run("remove", "operator-4", "--as", "operator-1").ok
    assert awaited() == "one of operator-2, operator-3"
    run("remove", "operator-3", "--as", "operator-1").ok
    assert awaited() == "operator-2"
    run("remove", "operator-2", "--as", "operator-1").ok
    assert awaited() == "1 more administrator with a key file"


@pytest.mark.parametrize(
    ("before", "after", "sentence"),
    [
        (None, "of signer, login UAB", "added the key a8 of signer"),
        ("of signer", "of signer, ends at 1801423005", "set the key a8 of signer to end at 2027-01-31 19:16:45 UTC"),
        ("of signer, login UAB, ends at 5", "of signer, login UAB, revoked", "revoked the key a8 of signer"),
        ("of signer, revoked", "of signer", "put the key a8 of signer back in force, with no end"),
    ],
)
def test_a_change_of_a_key_is_a_plain_sentence(before, after, sentence):
    assert str(Change(Topic.KEY, "a8", before, after)) == sentence


def test_after_the_last_administrator_is_lost_a_reset_lets_followers_join_again(home, far):
    run = at(home.path)
    for name in ("operator-2", "operator-1"):
        remove_participant(home, name)
    add_participant(home, Role.OPERATOR, "successor")
    assert run("trust", "show").ok.json["waiting"]["needs"] == ["operator-1"]
    assert run("trust", "reset").failure == (1, "not_confirmed")
    run("trust", "reset", "--yes").ok
    require_refused(far, newest(home), "bad_signature", "signed by 0")
    at(far.path)("join", invitation(home, "receiver", "v-1"), "--yes").ok
    add_participant(home, Role.SERVICE, "service-2")
    take_update(far, newest(home), "vendor")
    assert "service-2" in far.trust().participants


def test_g13_versions_move_forward_through_a_restore_of_either_home(home, far, tmp_path):
    at(home.path)("backup", "--out", tmp_path / "main.tar.gz").ok
    at(far.path)("backup", "--out", tmp_path / "far.tar.gz").ok
    for name in ("service-2", "service-3"):
        add_participant(home, Role.SERVICE, name)
    take_update(far, update := newest(home), "vendor")

    far.trust_file.write_text("[")
    at(far.path)("restore", tmp_path / "far.tar.gz").ok
    assert far.membership().newest < update.bundle.version
    take_update(far, update, "vendor")
    assert "service-3" in far.trust().participants

    shutil.rmtree(home.path)
    at(home.path)("restore", tmp_path / "main.tar.gz").ok
    note_edits(restored := Home(home.path))
    take_update(far, newest(restored), "vendor")
    assert far.membership().newest > update.bundle.version
    assert far.trust().participants == restored.trust().participants


@pytest.mark.parametrize("restores", [1, 2])
def test_g13_a_restored_follower_takes_its_newest_version_again_and_none_before_it(home, far, tmp_path, restores):
    at(far.path)("backup", "--out", tmp_path / "backup").ok
    add_participant(home, Role.SERVICE, "removed")
    take_update(far, older := newest(home), "vendor")
    remove_participant(home, "removed")
    take_update(far, update := newest(home), "vendor")
    for _ in range(restores):
        shutil.rmtree(far.policies_folder)
        at(far.path)("restore", tmp_path / "backup").ok
    with fails("replayed"):
        take_update(far, older, "vendor")
    assert far.membership().newest == update.bundle.version - 1
    take_update(far, update, "vendor")
    assert far.membership().newest == update.bundle.version


def test_g13_a_follower_does_not_take_a_backups_older_trust_for_its_own_edits(home, far, tmp_path):
    add_participant(far, Role.OPERATOR, "own")
    at(far.path)("backup", "--out", tmp_path / "backup").ok
    with editing_trust(home) as document:
        document["participants"].remove(entry_of(document, "operator-2"))
    note_edits(home)
    take_update(far, update := newest(home), "vendor")
    current = far.trust().participants
    far.trust_file.write_text("[")
    at(far.path)("restore", tmp_path / "backup").ok
    assert "operator-2" in far.trust().participants
    take_update(far, update, "vendor")
    assert far.trust().participants == current
    assert {"own", "operator-2"} & current.keys() == {"own"}


def test_a_namesake_in_the_main_home_does_not_change_a_followers_own_participant(home, far):
    add_participant(far, Role.OPERATOR, "steward")
    own = far.participant("steward")
    add_participant(home, Role.OPERATOR, "steward", may=["read"])
    take_update(far, newest(home), "vendor")
    assert far.participant("steward") == own
    remove_participant(home, "steward")
    take_update(far, newest(home), "vendor")
    assert far.participant("steward") == own


def test_g13_an_unsigned_version_far_ahead_holds_back_no_signed_one(home, far):
    real = trust_versions.published(home).publication
    stuck = replace(real, waiting=Bundle.unsigned(home.settings.tenant, 2**53 - 1, 1, home.listed(), {}, []))
    remove_participant(home, "operator-2")
    assert stuck.updated_by(later := trust_versions.published(home).publication) == later


def cut_short(far, update, at_file):
    with failing_at("replace", at_file), fails("unavailable", "No space"):
        take_update(far, update, "vendor")


def test_g13_what_a_half_taken_update_brought_does_not_pass_for_the_homes_own(home, far):
    add_participant(home, Role.OPERATOR, "operator-3")
    cut_short(far, newest(home), far.membership_file.name)
    with editing_trust(home) as document:
        document["participants"].remove(entry_of(document, "operator-3"))
    note_edits(home)
    no_room = Refused(Reason.INVALID_INPUT, "no room")
    with patch("bondgate.home.trust_updates._write_trust", side_effect=[no_room, None]), fails("invalid_input"):
        take_update(far, newest(home), "vendor")
    take_update(far, newest(home), "vendor")
    assert "operator-3" not in far.trust().participants


def test_g13_a_half_taken_update_is_not_rolled_back(home, far):
    add_participant(home, Role.SERVICE, "service-2")
    older = newest(home)
    remove_participant(home, "operator-2")
    cut_short(far, newest(home), far.membership_file.name)
    with fails("replayed", "older than"):
        take_update(far, older, "vendor")
    assert "operator-2" not in far.trust().participants


def test_an_update_that_stops_between_two_policies_can_be_finished(home, far, tmp_path):
    add_policy(home, write_policy(tmp_path, "zed", audience="vendor", purpose="second"))
    take_update(far, newest(home), "vendor")
    replace_policy(home, write_policy(tmp_path, "zed", audience="vendor", purpose="third"))
    replace_policy(home, write_policy(tmp_path, audience="vendor", purpose="second"))
    cut_short(far, newest(home), "zed.yaml")
    assert list(far.policies()) == ["ferries"]
    take_update(far, newest(home), "vendor")
    assert [each.purpose for each in far.policies().values()] == ["second", "third"]


def test_an_update_replaces_a_policy_that_an_edit_has_broken(home, far):
    (far.policies_folder / "ferries.yaml").write_text("[")
    add_participant(home, Role.SERVICE, "service-2")
    take_update(far, newest(home), "vendor")
    assert far.policy("ferries") == home.policy("ferries")
