"""The console's pages for organizations, in a real browser."""

from playwright.async_api import expect

from support.console_tabs import alert, button, notice
from support.samples import word


async def test_an_owner_sees_where_each_value_comes_from_and_what_an_edit_changes_below(people, tab):
    root, team = word(), word()
    await tab.visit("orgs")
    await tab.get_by_label("Slug of a new root").fill(root)
    await tab.get_by_label("Name").fill("<b>Acme</b>")
    await button(tab, "Create").click()
    await button(tab, "Sign this change").click()
    await expect(tab.locator("h1")).to_contain_text("<b>Acme</b>")
    await people.operator.create_org(team, parent=root)

    await tab.get_by_label("Own policy").fill("denied_tools: [wipe]\nmax_ttl_seconds: 60")
    await button(tab, "See what this changes").click()
    await expect(tab.get_by_role("row").filter(has_text="denied_tools gains wipe")).to_contain_text(f"{root}, {team}")
    assert (await people.operator.effective_policy(team)).sources == {}
    await people.operator.create_org(late := word(), parent=team)
    await button(tab, "Sign this change").click()
    await expect(alert(tab, "have changed since you looked")).to_be_visible()
    await expect(tab.locator("#effects")).to_contain_text(late)
    await button(tab, "Sign this change").click()
    await expect(notice(tab)).to_contain_text("You signed the change")

    await tab.get_by_role("link", name="Organizations").click()
    await tab.get_by_role("link", name=team).click()
    await expect(tab.locator("#max_ttl_seconds td")).to_have_text(["max_ttl_seconds", "60", root])
    await tab.get_by_label("Own policy").fill("max_ttl_seconds: 90 # longer")
    await button(tab, "See what this changes").click()
    await expect(alert(tab, "90 allows more than the parent's 60")).to_be_visible()
    await expect(tab.get_by_label("Own policy")).to_have_value("max_ttl_seconds: 90 # longer")


async def test_each_form_makes_its_change_and_a_viewer_is_offered_none(people, tab_of):
    root, team = word(), word()
    for slug in (root, team):
        await people.operator.create_org(slug)
    tab = await tab_of("operator-1")
    await tab.visit(f"orgs/{team}")

    async def sign(name):
        await tab.get_by_role("button", name=name, exact=True).click()
        await button(tab, "Sign this change").click()
        await expect(notice(tab)).to_be_visible()

    await tab.get_by_label("Participant").fill("operator-2")
    await sign("Set role")
    await tab.get_by_label("Kind").select_option("goal")
    await tab.get_by_label("Id", exact=True).fill("close the books")
    await sign("Attach")
    await sign("Detach close the books")
    await tab.get_by_label("Slug of a new parent").fill(root)
    await sign("Move")
    await sign("Suspend")
    org = await people.operator.org(team)
    assert (org.parent, org.status, org.members["operator-2"]) == (root, "suspended", "viewer")
    assert [each.revoked for each in await people.operator.org_attachments(team)] == [True]

    viewer = await tab_of("operator-2")
    await viewer.visit(f"orgs/{team}")
    await expect(viewer.locator("#effective")).to_be_visible()
    await expect(viewer.locator("main form")).to_have_count(0)
    await viewer.visit(f"orgs/{root}")
    await expect(alert(viewer, "is not a member")).to_be_visible()
