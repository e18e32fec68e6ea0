"""An edit that gets its quorum hours after its own approvals were given."""

from bondgate.calls.editions import renew_edition
from bondgate.calls.sync_plan import next_renewal
from support.aging import DAY, started
from support.commands import cli
from support.samples import item, write_policy


async def test_an_edit_whose_approvals_are_too_old_to_be_signed_is_renewed_at_once(home, opa, monkeypatch):
    for name in ("operator-2", "operator-3"):
        cli("add", "operator", name, "--home", home.path).ok
    write_policy(home.policies_folder, "pairs", review={"quorum": 2, "max_standing_seconds": DAY})
    async with started(home, opa, monkeypatch) as site:
        one, two, three = (site.gate(f"operator-{number}") for number in (1, 2, 3))
        a, b, about = item("a"), item("b"), {"policy_id": "pairs", "title": "Ferries"}
        await one.approve(first := await site.service.submit([a], **about), "all")
        await two.approve(first, "all", stand_for=60)
        await three.approve(edit := await site.service.submit([a, b], **about), "all")
        await site.advance(60)
        assert (await one.approve(edit, "all")).pending
        await site.advance(2 * 3600)
        await two.approve((await renew_edition(site.service, first)).bond_id, "all")

        assert (await one.status(edit)).code == "review_expired"
        (document,) = await one.documents()
        assert next_renewal(document, home.policy("pairs").lease_seconds) <= site.now
        await renew_edition(site.service, edit)
        assert [each.text for each in (await site.gateway.read(title="Ferries")).items] == [a.text, b.text]
