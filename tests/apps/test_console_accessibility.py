"""Every page of the console by keyboard, on a phone and a desktop, in light and dark, and under axe-core.

Each view is saved as a screenshot in the test's temporary folder, for a person to look at.
"""

from playwright.async_api import expect

from bondgate_apps.console.app import PAGES
from support.accessibility import Inspector
from support.console_tabs import button
from support.samples import fails, item, made_up_token, word


async def test_every_page(people, action_policy, collection, tab, tmp_path):
    pages, pier = Inspector(tab, tmp_path), word(6)
    fact = await people.submit(item("pier", f"The {pier} pier is closed until Monday."), item("fares"))
    standing = (await people.operator.approve(fact, ["pier"], stand_for=900)).standing_approval
    await people.service.wait(fact)
    plan = await people.live(derived_from=[fact])
    await people.gateway.read(plan)
    items = [
        item("timetable", "Ferries leave the north pier every half hour, from six until midnight."),
        item("contact", f"Write to ada@example.org about {'lost-property-' * 12} <!-- and refunds -->"),
        item("key", f"The booking key is {made_up_token()}.\N{ZERO WIDTH SPACE}"),
        item("long-" * 12, labels=["technical", word(40)]),
    ]
    await people.operator.reject(await people.submit(items[3], policy_id="vendor"), "Off topic")
    bond = await people.submit(*items, policy_id="vendor", note="The winter timetable.", derived_from=[fact])
    await people["operator-2"].approve(bond, ["timetable", "key"])
    policy_id = await action_policy(require_approval_by=["operator-1"])
    with fails("approval_pending"):
        await people.gateway.authorize("restart", policy_id=policy_id, approved_by="x", arguments={"host": word(90)})
    [request] = [each.request_id for each in await people.operator.pending_actions() if each.policy_id == policy_id]

    await collection.sync(**{"piers.md": "# Piers\n\nNorth opens at six.\n\nSouth is shut.", "fares.md": "Two coins."})
    await people.operator.approve_collection(collection.name)
    await collection.sync(**{"piers.md": "# Piers\n\nNorth opens at seven.", "dogs.md": "Dogs <b>ride</b> free."})

    await pages.visit("", "queue", "Queue")
    await pages.visit(f"bonds/{bond}", "bond", "Bond")
    await pages.visit(f"bonds/{bond}/comment?item=contact", "comment", "Comment on item #2")
    await tab.get_by_label("Your comment").fill("Is this address still in use?")
    await button(tab, "Keep this comment").click()
    await tab.wait_for_url("**#item-contact")
    await pages.visit(f"bonds/{bond}/edit?item=key", "edit", "Change item #3")
    await tab.get_by_role("link", name="Cancel").click()
    await button(tab.locator("#item-key"), "Black out sk-").click()
    await expect(tab.locator(".amended")).to_be_attached()
    await pages.check("draft", "Bond")
    await pages.visit(f"collection?name={collection.name}", "collection", "Collection")
    await pages.visit(f"bonds/{fact}", "finished", "Bond")
    await pages.visit(f"bonds/{plan}/timeline", "timeline", "Bond")
    await pages.visit(f"actions/{request}", "action", "Action")
    await pages.visit("bonds", "bonds", "Bonds")
    await people.operator.create_org(slug := word(), name="Ferries", metadata={"harbour": word(60)})
    await people.operator.create_org(word(60), parent=slug)
    await people.operator.attach(slug, "goal", word(60), tags=["winter"])
    await pages.visit("orgs", "orgs", "Organizations")
    await pages.visit(f"orgs/{slug}", "org", "Ferries")
    await button(tab, "Suspend").click()
    await pages.check("org-preview", "Before you sign")
    await pages.visit("health", "health", "Health")
    await pages.visit("bonds/0000", "failure", "That cannot be done")
    await pages.visit("standing", "standing", "Standing approvals")
    await tab.locator(f"button[value={standing}]").click()
    await pages.check("withdrawn", "withdrawn")
    await tab.visit("recall")
    await tab.locator("#text").fill(f"{pier} pier")
    await button(tab, "Find").click()
    await tab.wait_for_url("**/recall?*")
    await pages.check("recall", "Recall")
    await button(tab, "Recall this phrase").click()
    await pages.check("exposure", "Recall a phrase")
    await tab.get_by_label("Reason").fill("It is open")
    await button(tab, "Recall now").click()
    await pages.check("revoked", "Revoked")

    seen = {"/" + path for path in pages.paths}
    unseen = [
        path
        for method, path in PAGES
        if method == "GET"
        and seen.isdisjoint(path.format(bond=each, request=request, slug=slug) for each in (bond, plan))
    ]
    assert unseen == []
