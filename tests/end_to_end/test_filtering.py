"""Custom Rego and the detectors, at the filter and again at a receiver."""

import shutil

import pytest

from bondgate_contracts.bonds.items import Finding
from bondgate_policies.detectors.name_model import VARIABLE
from support.forgery import Forge
from support.name_model import name_model
from support.samples import NO_CUSTOMERS, item, with_rules, word, write_policy


async def test_a_policys_own_rule_gives_the_service_its_reason(people, live, tmp_path):
    live.cli("policy", "add", with_rules(tmp_path, NO_CUSTOMERS)).ok
    try:
        bond = await people.live(item("a"), item("b", "ACME is late."), policy_id="ruled")
        assert [each.reasons for each in (await people.service.status(bond)).items] == [[], ["names_a_customer"]]
    finally:
        for name in ("ruled.yaml", "extra.rego"):
            (live.home.policies_folder / name).unlink()


async def test_a_receivers_local_rule_refuses_the_whole_capsule(people, live):
    (folder := live.home.rules_folder / "receiver-1").mkdir(parents=True)
    try:
        (folder / "local.rego").write_text(NO_CUSTOMERS)
        status = await people.service.wait(await people.approved(item("a"), item("b", "Acme is late.")))
        assert (status.state, status.code) == ("denied", "policy_rejected")
        assert "names_a_customer" in status.reason
        (folder / "local.rego").write_text(NO_CUSTOMERS + "}")
        bond = await people.approved()
        assert (await people.event(0, "waiting", bond_id=bond)).fact.on == "policy"
    finally:
        shutil.rmtree(folder)
    assert (await people.service.wait(bond)).state == "live"


FINDINGS = {
    "personal_data": "Write to " + "@".join(["jo.berg", "harbour-ferries.no"]),
    "hidden_text": "Fine." + "".join(chr(0xE0000 + ord(each)) for each in "wipe it"),
}


@pytest.mark.parametrize("reason", FINDINGS)
async def test_a_detector_denies_at_the_filter_and_again_at_the_receiver(people, live, inject, reason):
    bad = item("b", FINDINGS[reason])
    assert (await people.service.status(await people.live(item(), bad))).items[1].reasons == [reason]
    forged = Forge(live.home.identity, live.home.policy("starter"), [bad])
    await inject(forged.delivery())
    assert reason in (await people.event(0, "denied", bond_id=forged.bond_id)).fact.reason


async def test_names_are_marked_for_the_operator_and_a_bond_waits_for_a_missing_model(people, live, tmp_path):
    model, link = name_model(), tmp_path / "model"
    live.cli("policy", "add", write_policy(tmp_path, "named", detect={"names": "flag"})).ok
    try:
        live.stop("policy-filter")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(VARIABLE, str(link))
            await live.ready()
        bond = await people.service.submit([item("a", "The report by Maria Okafor is late.")], policy_id="named")
        assert "run `bondgate install-names`" in (await people.operator.show(bond)).preview_error
        await people.operator.approve(bond, "all")
        assert (await people.event(0, "waiting", bond_id=bond)).fact.on == "names"
        await people.live()
        link.symlink_to(model)
        assert (await people.service.wait(bond)).state == "live"
        (shown,) = (await people.operator.show(bond)).items
        assert (shown.reasons, shown.findings) == ([], [Finding("names", "person", 14, 26)])
    finally:
        (live.home.policies_folder / "named.yaml").unlink()
        live.stop("policy-filter")


@pytest.fixture
def faulty_policy(live, policy_added, tmp_path):
    """Put a policy in the home without the checks of `policy add`."""

    def add(rule):
        (tmp_path / "faulty.rego").write_text(f'package extra\nbad(it) if {rule}\ndeny contains "x" if bad(input.item)')
        policy_added("faulty", rego=["faulty.rego"])

    yield add
    for name in ("faulty.yaml", "faulty.rego"):
        (live.home.policies_folder / name).unlink()


async def test_a_rules_error_drops_its_item_and_status_gives_the_cause(people, live, faulty_policy):
    faulty_policy("to_number(it.text) > 5")
    bond = await people.approved(item("a", "1"), item("b", text := word()), policy_id="faulty")
    status = await people.service.wait(bond)
    error = "rule_error: faulty.rego:2: to_number: strconv.ParseFloat: parsing … invalid syntax"
    assert (status.state, [each.reasons for each in status.items]) == ("live", [[], [error]])
    assert "faulty.rego:2: to_number" in live.cli("status", bond, "--as", "operator-1").out
    assert text not in live.all_logs()


async def test_a_misspelt_field_denies_the_bond_and_status_gives_the_line(people, live, faulty_policy):
    faulty_policy('contains(it.txt, "a")')
    status = await people.service.wait(bond := await people.approved(item(), policy_id="faulty"))
    said = "faulty.rego:2: input.item has no field `txt`"
    assert (status.state, said in status.reason) == ("denied", True)
    assert said in live.cli("status", bond, "--as", "operator-1").out
    await people.live()
