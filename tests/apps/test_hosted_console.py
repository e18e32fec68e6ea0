"""The hosted console: Chromium with its virtual authenticator, and plain HTTP with a software passkey and a clock."""

import asyncio
import html
import json
import re
import shutil
import ssl
import time
from contextlib import aclosing
from functools import partial

import httpx
import pytest
from playwright.async_api import expect
from webauthn.helpers import base64url_to_bytes, bytes_to_base64url

from bondgate import Gate, Right
from bondgate_apps.console.access import SESSION_SECONDS, Session
from bondgate_apps.console.hosted.app import hosted_app
from bondgate_apps.console.hosted.decisions import Decision
from bondgate_apps.console.hosted.enrolments import Enrolments
from bondgate_apps.console.hosted.sessions import Sessions
from bondgate_apps.console.renderer import render
from bondgate_contracts.base import limits
from bondgate_contracts.base.errors import Unavailable
from bondgate_contracts.bonds.approvals import Rejection
from bondgate_contracts.identity.trust import Role
from bondgate_deploy.config import certificates
from bondgate_deploy.homes.participants import add_participant
from support import browser
from support.accessibility import Inspector
from support.commands import cli
from support.console_tabs import button, notice, select_text
from support.deployment import Deployment
from support.passkeys import PRESENT, Authenticator
from support.programs import free_port
from support.samples import fails, item, unwrapped, word
from support.team import Team


@pytest.fixture(scope="module")
def _deployment(tmp_path_factory, opa_program):
    team = Team(tmp_path_factory.mktemp("team"))
    add_participant(team.home, Role.OPERATOR, "reviewer-only", may=[Right.REVIEW])
    team.update_console()
    with team:
        asyncio.run(team.ready())
        with team.hosted_console() as announced:
            assert announced["url"] == team.origin
            yield team
    assert not re.search('"internal error"|Traceback|also holds', team.all_logs())


def invite(live, name, *options):
    return live.json("invite", "operator", name, "--link", *options).ok.json["url"]


def confirm(live, name, code):
    added = live.json("add", "operator", name, "--passkey", code)
    live.update_console()
    return added


# In a browser


@pytest.fixture
async def new_browser(live):
    """Open a page in a browser of its own, with its own cookies and authenticator."""
    async with browser.launched(browser.chromium()) as chromium:
        faults = []

        async def open_page():
            page = await chromium.new_page(base_url=live.origin)
            page.on("pageerror", lambda fault: faults.append(fault))
            page.device = await browser.add_authenticator(page)
            return page

        yield open_page
    assert not faults


@pytest.fixture
def steward(live, new_browser):
    """Enrol someone who has only a browser, and return their signed-in page."""

    async def enrol(*options, name=None):
        page = await new_browser()
        page.name = name or word()
        await page.goto(invite(live, page.name, *options))
        await button(page, "Create a passkey").click()
        page.key_id = confirm(live, page.name, await page.locator("#code").inner_text()).ok.json["key_id"]
        await page.get_by_role("link", name="Then sign in").click()
        await button(page, "Sign in with your passkey").click()
        await expect(button(page, "Sign out")).to_be_visible()
        return page

    return enrol


async def touches(page):
    return (await page.device("getCredentials"))["credentials"][0]["signCount"]


async def approve(page, bond):
    await page.goto(f"/bonds/{bond}")
    await button(page, "Tick all clean").click()
    await button(page, "Approve ticked").click()


async def recorded(page):
    await expect(notice(page)).to_contain_text("is recorded")


async def test_an_owner_with_only_a_passkey_suspends_an_organization(people, steward):
    page, slug = await steward("--may", "read"), word()
    await people.operator.create_org(slug)
    await people.operator.add_org_member(slug, page.name, "owner")
    await page.goto(f"/orgs/{slug}")
    before = await touches(page)
    await button(page, "Suspend").click()
    await button(page, "Sign this change").click()
    await expect(notice(page)).to_contain_text(f"suspend the organization {slug}")
    assert ((await people.operator.org(slug)).status, await touches(page)) == ("suspended", before + 1)


async def test_g1_two_stewards_with_only_a_browser_go_from_enrolment_through_a_redaction_to_a_read(
    live, people, steward, tmp_path
):
    first, second, name = await steward("--may", "review"), await steward("--may", "review"), word().title()
    original = await people.submit(item("note", f"Ask {name} about the north pier."), policy_id="pair")
    await first.get_by_role("link", name=original[:8]).click()
    await select_text(first.locator("#item-note .text"), name)
    await button(first, "Black out the selection").click()
    before = await touches(first)
    await button(first, "Submit the amended version").click()
    await expect(notice(first)).to_contain_text("It is not approved yet")
    assert await touches(first) == before + 1
    bond = (await people.service.status(original)).amended_by
    await second.get_by_role("link", name=bond[:8]).click()
    for page in (first, second):
        assert (await people.operator.show(bond)).pending
        await page.locator("[name=item]").check()
        await button(page, "Approve ticked").click()
        await recorded(page)

    await people.reaches(bond, "live")
    async with live.mcp() as model:
        read = await model.call_tool("context_read", {"bond_id": bond})
    assert not read.is_error, read.structured_content
    served = read.structured_content["state"]
    assert [each["text"] for each in served] == ["Ask [redacted] about the north pier."]
    evidence, trust, released = tmp_path / "evidence.json", tmp_path / "trust.yaml", tmp_path / "items.json"
    live.cli("audit", "export", bond, "--out", evidence).ok
    shutil.copy(live.home.trust_file, trust)
    released.write_text(json.dumps([served[0] | {"labels": ["technical"]}]))
    offline = ("--trust", trust, "--item-file", released, "--home", tmp_path / "no-home", "--json")
    verdict = cli("audit", "verify", evidence, *offline).ok.json
    assert verdict["verified"] and verdict["items"][0]["approved_by"] == sorted([first.name, second.name])
    assert name.encode() not in unwrapped(evidence.read_bytes())
    assert not live.store_holds("receiver-1", name) and not live.store_holds("auditor", name)


async def test_a_collection_is_approved_and_renewed_with_one_touch_each(people, steward, collection):
    page = await steward()
    bonds = await collection.sync(**{f"{number}.md": f"Pier {word()}." for number in range(5)})
    await page.goto(f"/collection?name={collection.name}")
    await button(page, "Tick all clean").click()
    before = await touches(page)
    await button(page, "Approve ticked").click()
    await expect(notice(page)).to_have_text("You approved 5 documents.")
    for each in bonds.values():
        await people.reaches(each.bond_id, "live")
    await page.goto("/standing")
    await button(page.get_by_role("row").filter(has_text=collection.name), "Renew for").click()
    await expect(notice(page)).to_have_text("You renewed 5 approvals.")
    assert await touches(page) == before + 2


async def test_a_link_from_elsewhere_leads_through_sign_in_to_its_page(live, people, steward):
    page, bond = await steward(), await people.submit(policy_id="solo")

    async def click_in_a_chat():
        await page.goto("about:blank")
        await page.set_content(f'<a href="{live.origin}/bonds/{bond}">Open</a>')
        await page.get_by_role("link").click()

    await click_in_a_chat()
    await button(page, "Sign out").click()
    await expect(page.get_by_role("heading")).to_have_text("Sign in")
    await click_in_a_chat()
    await expect(button(page, "Sign in with your passkey")).to_be_focused()
    assert bond[:8] not in await page.locator("body").inner_text()
    await page.keyboard.press("Enter")
    await expect(button(page, "Approve ticked")).to_be_visible()
    assert page.url == f"{live.origin}/bonds/{bond}"


async def test_each_decision_on_a_page_takes_one_touch(people, steward, action_policy):
    page, text, words = await steward(), item(), f"{word()} {word()}"
    first, rejected = await people.submit(text, policy_id="solo"), await people.submit(policy_id="solo")
    recalled = await people.live(item(text=words), policy_id="solo")

    async def once(name, then, within=page):
        before = await touches(page)
        await button(within, name).click()
        await expect(page.locator("main")).to_contain_text(then)
        assert await touches(page) == before + 1

    await page.goto(f"/bonds/{first}")
    await button(page, "Tick all clean").click()
    await page.locator("[name=stand_for]").select_option(index=1)
    await once("Approve ticked", "Your standing approval")
    await people.reaches(renewal := await people.submit(text, policy_id="solo"), "live")
    await page.goto("/standing")
    await once("Withdraw", "The standing approval is withdrawn", page.get_by_role("row").filter(has_text=first[:8]))
    await page.locator("[name=reason]").fill("Out of date.")
    await once("Retire ticked", "receiver-1")
    await page.goto(f"/bonds/{rejected}")
    await page.locator("[name=reason]").fill("No.")
    await once("Reject", "You rejected")
    await page.goto("/recall")
    await page.locator("#text").fill(words)
    await button(page, "Find").click()
    await button(page, "Recall this phrase").click()
    await page.locator("[name=reason]").fill("Wrong.")
    await once("Recall now", "receiver-1")
    for bond, state in ((first, "retired"), (renewal, "retired"), (rejected, "rejected"), (recalled, "revoked")):
        await people.reaches(bond, state)

    policy_id = await action_policy(allow_actions=[], rules=[{"action": "wipe", "effect": "ask"}])
    ask = partial(people.gateway.authorize, "wipe", policy_id=policy_id, approved_by="x", session=word())
    with fails("approval_pending"):
        await ask()
    await page.goto(f"/actions/{(await people.operator.pending_actions())[-1].request_id}")
    await once("Approve once", "You approved")
    assert await ask()


async def test_its_own_pages_work_by_keyboard_on_a_phone_and_under_axe(live, people, new_browser, tmp_path):
    page, name, bond = await new_browser(), word(), await people.submit(policy_id="solo")
    page.base, pages, link = live.origin, Inspector(page, tmp_path), invite(live, name)
    await page.goto(link)
    await pages.check("enrol", "Create your passkey")
    await button(page, "Create a passkey").press("Enter")
    await pages.check("enrolled", "this code")
    confirm(live, name, await page.locator("#code").inner_text()).ok
    await page.goto(link)
    await pages.check("refused", "That did not work")
    await page.goto("/")
    await pages.check("sign-in", "Sign in")
    await button(page, "Sign in").press("Enter")
    await expect(button(page, "Sign out")).to_be_visible()
    await page.device("setUserVerified", isUserVerified=False)
    await approve(page, bond)
    await expect(page.get_by_role("alert")).to_contain_text("Your passkey was not used")
    await pages.check("confirm", "Confirm with your passkey")


async def test_without_user_verification_nothing_is_signed_and_cancelling_keeps_the_ticks(people, steward):
    page, bond = await steward(), await people.submit(item("a"), policy_id="solo")
    await page.device("setUserVerified", isUserVerified=False)
    await approve(page, bond)
    await expect(page.get_by_role("alert")).to_contain_text("Your passkey was not used")
    await expect(page.locator("#signs")).to_have_text(f"Approve 1 item of bond {bond[:8]}, and decline none")
    await button(page, "Cancel").click()
    await expect(page.get_by_role("alert").filter(has_text="you cancelled")).to_be_visible()
    await expect(page.locator("[name=item]")).to_be_checked()
    assert (await people.operator.show(bond)).approved_by == []
    await page.device("setUserVerified", isUserVerified=True)
    await button(page, "Approve ticked").click()
    await recorded(page)
    await people.reaches(bond, "live")


async def test_a_lost_passkey_ends_its_session_and_a_new_link_replaces_it(live, people, steward):
    lost = await steward("--may", "review")
    live.cli("revoke", "--key", lost.key_id, "--as", "operator-1").ok
    bond = await people.submit(text := item(), policy_id="solo")
    await lost.goto(f"/bonds/{bond}")  # The console's own trust file still lists the passkey.
    assert text.text not in await lost.content()
    await button(lost, "Sign out").click()
    await button(lost, "Sign in with your passkey").click()
    await expect(lost.get_by_role("alert")).to_contain_text("You cannot sign in")
    new = await steward(name=lost.name)
    await approve(new, bond)
    await recorded(new)
    listed = [each for each in live.json("key", "list").json if each["name"] == new.name]
    assert [(each["state"], each["may"], each["passkey_origin"]) for each in listed] == [
        (state, ["read", "review"], live.origin) for state in ("revoked", "active")
    ]


async def test_a_passkey_and_a_locked_key_on_a_separate_home_make_a_quorum(
    live, people, steward, tmp_path, monkeypatch
):
    monkeypatch.setenv("BONDGATE_PASSPHRASE", word())
    own, name = Deployment(tmp_path / "own"), word()
    live.cli("invite", "operator", name, "--may", "review", "--out", tmp_path / "invitation").ok
    own.cli("join", tmp_path / "invitation", "--passphrase", "--out", tmp_path / "card").ok
    live.cli("add", "operator", name, "--public-key", tmp_path / "card").ok
    hosted, bond = await steward(), await people.submit(policy_id="pair")
    assert b"OPENSSH" in own.home.key_file(name).read_bytes()
    await approve(hosted, bond)
    await recorded(hosted)
    with browser.console(own, name) as local:
        page = await hosted.context.browser.new_page()
        await page.goto(local.link())
        await page.get_by_role("link", name=bond[:8]).click()
        await button(page, "Tick all clean").click()
        await button(page, "Approve ticked").click()
        await recorded(page)
    await people.reaches(bond, "live")


# Over HTTP


class Visitor(httpx.AsyncClient):
    """Does what a browser and `passkey.js` do, with a software passkey. `clock.ahead` moves the console's time on."""

    def __init__(self, app, origin, clock):
        transport = httpx.ASGITransport(app)
        super().__init__(transport=transport, base_url=origin, headers={"Origin": origin}, follow_redirects=True)
        self.key, self.clock = Authenticator(origin), clock

    def creation(self, page, **wrong):
        attestation, client_data = self.key.registration(_challenge(page), **wrong)
        return _fields(page) | _encoded(
            id=self.key.passkey.credential_id, attestationObject=attestation, clientDataJSON=client_data
        )

    def answer(self, page, key=None, **wrong):
        return _answer(page, key or self.key, **wrong)

    async def sign_in(self, **wrong):
        return await self.post("/sign-in", data=self.answer(await self.get("/"), **wrong))

    async def start(self, path, **form):
        return await self.post(path, data={"csrf": _fields(await self.get("/"))["csrf"], **form})

    async def start_rejection(self, bond):
        return await self.start("/reject", bond=bond, reason="No.")


def _answer(page, key, **wrong):
    signature, signed = key.assertion(_challenge(page), **wrong)
    covered = {"authenticatorData": signed.authenticator_data, "clientDataJSON": signed.client_data}
    return _fields(page) | _encoded(id=key.passkey.credential_id, signature=signature, **covered)


def _challenge(page):
    return base64url_to_bytes(json.loads(html.unescape(re.search('data-options="(.+?)"', page.text)[1]))["challenge"])


def _fields(page):
    return {
        name: html.unescape(value) for name, value in re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text)
    }


def _encoded(**fields):
    return {name: bytes_to_base64url(value) for name, value in fields.items()}


def says(response, status, phrase):
    text = " ".join(html.unescape(re.sub("<[^>]+>", "", response.text)).split())
    assert (response.status_code, phrase in text) == (status, True), text


class Clock:
    ahead = 0

    def __call__(self):
        return time.time() + self.ahead


@pytest.fixture
async def new_visitor(live):
    """Visitors of a second copy of the console's app, which shares the first one's files but runs in this process."""
    async with aclosing(Gate(live.console_home, "console-1")) as gate:
        clock = Clock()
        app = hosted_app(gate, live.origin, Enrolments(live.console_home, "console-1"), clock)
        yield lambda: Visitor(app, live.origin, clock)


@pytest.fixture
async def member(live, new_visitor):
    visitor = new_visitor()
    live.list_passkey(visitor.key, word())
    says(await visitor.sign_in(), 200, "Sign out")
    return visitor


async def test_the_confirmation_counts_declines_and_explains_a_standing_approval(people, member):
    bond = await people.submit(item("a"), item("b"), item("c"), policy_id="solo")
    page = await member.start("/approve", bond=bond, item=["a", "b"], stand_for="3600")
    says(page, 200, f"Approve 2 items of bond {bond[:8]}, and decline 1. Until")
    says(page, 200, "this answer stands: you are not asked about the same items again")


async def test_the_confirmation_of_a_grant_says_that_it_covers_other_arguments(people, member, action_policy):
    policy_id = await action_policy(
        allow_actions=[], rules=[{"action": "wipe", "effect": "ask", "max_grant_seconds": 600}]
    )
    with fails("approval_pending"):
        await people.gateway.authorize("wipe", policy_id=policy_id, approved_by="x", session=word())
    request = (await people.operator.pending_actions())[-1].request_id
    says(await member.start("/approve-action", request=request, grant_for="600"), 200, "with any arguments")
    await people.operator.reject_action(request, "The test is over")


async def test_the_confirmation_names_an_edition_and_sets_its_settled_items_apart(live, people, member, collection):
    text = f"# North\n\nPier {word()}.\n\n# South\n\nPier {word()}.\n"
    (first,) = (await collection.sync(**{"piers.md": text})).values()
    live.update_console()
    page = await member.start("/approve", bond=first.bond_id, item=await _item_ids(people, first.bond_id))
    says(page, 200, "approve 2 items and decline none")
    says(await member.post(page.url, data=member.answer(page)), 200, "is recorded")
    await people.reaches(first.bond_id, "live")
    name = f"“{first.title}” (bond {first.bond_id[:8]})"
    says(await member.start("/retire", bond=first.bond_id), 200, f"Retire {name}")
    page = await member.start("/renew", collection=collection.name)
    says(page, 200, f"Renew your approval of {name}: 2 items approved, 0 declined")
    (second,) = (await collection.sync(**{"piers.md": f"{text}\n# West\n\nPier {word()}.\n"})).values()
    name = f"“{second.title}” (bond {second.bond_id[:8]})"
    decision = "approve 0 items and decline 1. No change to 2 items settled earlier"
    says(await member.start("/approve", bond=second.bond_id), 200, f"Approve this edition of {name}: {decision}")
    says(await member.start_rejection(second.bond_id), 200, f"Reject {name}")


async def _item_ids(people, bond):
    return [each.id for each in (await people.operator.show(bond)).items]


async def test_the_confirmation_of_a_recall_quotes_its_text_and_counts_its_bonds(people, member):
    words = f"{word()} {word()}"
    bond = await people.live(item(text=f"See {words}."), policy_id="solo")
    chosen = (await people.operator.show(bond)).items[0].digest
    for target, quoted in (({"text": words}, f"phrase “{words}”"), ({"digest": chosen}, f"text “See {words}.”")):
        page = await member.start("/revoke", reason="Wrong.", **target)
        says(page, 200, f"holds the {quoted}, and what derives from it. That reaches 1 bond")


async def test_a_revoked_passkey_is_told_so_and_its_bonds_name_its_owner(live, people, member, new_visitor):
    lost, name, bond = new_visitor(), word(), await people.submit(item("a"), policy_id="solo")
    live.list_passkey(lost.key, name)
    await lost.sign_in()
    page = await lost.start("/approve", bond=bond, item="a")
    says(await lost.post(page.url, data=lost.answer(page)), 200, "is recorded")
    await people.reaches(bond, "live")
    live.cli("revoke", "--key", lost.key.key_id, "--as", "operator-1").ok
    live.update_console()
    says(await lost.sign_in(), 401, "That passkey has been revoked")
    await people.reaches(bond, "revoked")
    for path in (f"/bonds/{bond}", f"/bonds/{bond}/timeline"):
        says(await member.get(path), 200, f"the key of {name} (key-{lost.key.key_id}), which is revoked")


def test_a_page_points_to_the_health_page_and_not_to_a_command():
    error = Unavailable("reviewer", "reviewer does not answer; see `bondgate health`")
    shared = {"base": "", "csrf": "", "operator": "steward", "notice": None, "may": {}, "is_posted": False}
    page = render("failure.html", error=error, bond_id=None, **shared)
    assert "reviewer does not answer; the Health page shows" in page and "bondgate health" not in page


async def test_a_link_works_once_and_its_passkey_counts_only_when_an_administrator_confirms_its_code(live, new_visitor):
    visitor, thief, name = new_visitor(), new_visitor(), word()
    link = invite(live, name, "--may", "recall")
    assert link.rpartition("=")[2] not in "".join(
        each.read_text() for each in live.console_home.state_folder.rglob("*.json")
    )
    assert confirm(live, name, "0" * 16).failure == (1, "not_found")
    page, seen_by_thief = await visitor.get(link), await thief.get(link)
    says(page, 200, f"operator-1 has invited you as {name}, with the right to recall")
    for wrong in ({"origin": "http://localhost:1"}, {"party": "example.org"}, {"flags": PRESENT}):
        says(await visitor.post("/enrol", data=visitor.creation(page, **wrong)), 400, "That passkey cannot be used")
    form = visitor.creation(page)
    for _ in range(2):  # A reload shows the code again.
        says(await visitor.post("/enrol", data=form), 200, visitor.key.key_id[:4] + "-")
    says(await thief.post("/enrol", data=thief.creation(seen_by_thief)), 401, "link_not_valid")
    says(await thief.get(link), 401, "link_not_valid")
    says(await visitor.sign_in(), 401, "has yet to confirm it")

    wrong_code = confirm(live, name, thief.key.key_id)
    assert wrong_code.json["error"] == "unknown_key" and visitor.key.key_id not in wrong_code.out
    by_reviewer = live.json("add", "operator", name, "--passkey", visitor.key.key_id, "--as", "reviewer-only")
    assert "right administer" in by_reviewer.json["message"]
    assert name not in live.home.trust().participants
    assert confirm(live, name, visitor.key.key_id.upper()).ok.json == {
        "name": name,
        "role": "operator",
        "key_id": visitor.key.key_id,
    }
    assert live.home.participant(name).may == [Right.RECALL]
    assert confirm(live, name, visitor.key.key_id).json["error"] == "already_exists"
    says(await visitor.sign_in(), 200, name)


async def test_a_link_ends_after_a_day_or_when_it_is_replaced(live, new_visitor):
    visitor, name = new_visitor(), word()
    replaced, made = invite(live, name), live.json("invite", "operator", name, "--link").json
    assert set(made) == {"url", "expires_at"} and 0 < made["expires_at"] - time.time() <= limits.ENROLMENT_LINK_SECONDS
    says(await visitor.get(replaced), 401, "link_not_valid")
    says(page := await visitor.get(made["url"]), 200, "Create your passkey")
    visitor.clock.ahead = limits.ENROLMENT_LINK_SECONDS
    says(await visitor.get(made["url"]), 401, "link_not_valid")
    says(await visitor.post("/enrol", data=visitor.creation(page)), 401, "link_not_valid")


async def test_whoever_writes_the_consoles_disk_cannot_widen_an_invitation_or_swap_its_passkey(live, new_visitor):
    visitor, modest, mighty = new_visitor(), word(), word()
    await visitor.post("/enrol", data=visitor.creation(await visitor.get(invite(live, modest, "--may", "read"))))
    invite(live, mighty)
    file, other = (
        live.console_home.state_folder / "enrolments/console-1" / f"{each}.json" for each in (modest, mighty)
    )
    stored, widest = json.loads(file.read_text()), json.loads(other.read_text())["invitation"]
    resigned = stored["invitation"] | {"payload": widest["payload"]}
    swapped = stored["passkey"] | {"public_key": "A" * 104}
    for change, code in (
        ({"invitation": widest}, "invalid_message"),
        ({"invitation": resigned}, "bad_signature"),
        ({"passkey": swapped}, "unknown_key"),
    ):
        file.write_text(json.dumps(stored | change))
        assert confirm(live, modest, visitor.key.key_id).json["error"] == code
    assert modest not in live.home.trust().participants


async def test_a_sign_in_needs_a_fresh_verified_assertion_for_this_origin(live, new_visitor):
    visitor, other = new_visitor(), new_visitor()
    live.list_passkey(visitor.key, word())
    elsewhere = live.list_passkey(Authenticator("http://localhost:1"), word())
    for wrong in ({"flags": PRESENT}, {"origin": "http://localhost:1"}, {"key": elsewhere}):
        says(await visitor.sign_in(**wrong), 401, "does not count here")
    for junk in ({}, {"nonce": "\N{SHIP}", "id": "=", "signature": "a", "clientDataJSON": "A" * 5000}):
        says(await visitor.post("/sign-in", data=junk), 401, "does not count here")
    late, form = [visitor.answer(await visitor.get("/")) for _ in range(2)]
    assert (await visitor.post("/sign-in", data=form, headers={"Origin": "http://localhost:1"})).status_code == 403
    entered = await visitor.post("/sign-in", data=form | {"target": "//example.org"}, follow_redirects=False)
    assert entered.headers["location"].startswith(live.origin + "/")
    assert {"httponly", "samesite=strict"} <= set(entered.headers["set-cookie"].lower().split("; "))
    says(await other.post("/sign-in", data=form), 401, "too old, or used already")
    visitor.clock.ahead = limits.SIGN_IN_SECONDS
    says(await other.post("/sign-in", data=late), 401, "too old, or used already")
    assert not other.cookies


async def test_someone_who_may_only_read_is_offered_no_decision_and_cannot_post_one(live, people, new_visitor):
    visitor, bond = new_visitor(), await people.submit(text := item(), policy_id="solo")
    live.list_passkey(visitor.key, word(), [Right.READ])
    await visitor.sign_in()
    says(page := await visitor.get(f"/bonds/{bond}"), 200, text.text)
    assert re.findall(r'action="/(approve|reject|amend)"', page.text) == []
    says(await visitor.start_rejection(bond), 400, "this takes the right review")


async def test_a_session_ends_after_twelve_hours_and_takes_its_open_decision_with_it(people, member):
    bond = await people.submit(policy_id="solo")
    asked = await member.start_rejection(bond)
    member.clock.ahead = SESSION_SECONDS
    says(await member.get("/"), 401, "Sign in")
    says(await member.post(asked.url, data=member.answer(asked)), 401, "Your session has ended")
    await member.sign_in()
    says(await member.get(asked.url), 404, "no_such_decision")
    assert (await people.operator.show(bond)).pending


def test_a_passkey_has_a_limited_number_of_sessions():
    sessions = Sessions()
    other = sessions.start("other", now=0)
    first, *rest = (sessions.start("key", now=0) for _ in range(limits.SESSIONS_PER_PASSKEY_MAX + 1))
    assert sessions.find(first.cookie, now=0) is None
    assert all(sessions.find(each.cookie, now=0).session is each for each in [other, *rest])


async def test_a_decision_takes_only_its_own_assertion_and_a_replay_changes_nothing(live, people, member, new_visitor):
    bond, other = await people.submit(policy_id="solo"), await people.submit(policy_id="solo")
    asked, asked_other, stranger = (
        await member.start_rejection(bond),
        await member.start_rejection(other),
        new_visitor(),
    )
    says(asked, 200, f"Reject bond {bond[:8]}")
    live.list_passkey(stranger.key, word())
    for form in (
        member.answer(asked_other),
        member.answer(await stranger.get("/")),  # A sign-in.
        member.answer(asked, flags=PRESENT),
        member.answer(asked, origin="http://localhost:1"),
        member.answer(asked, key=stranger.key),
    ):
        says(await member.post(asked.url, data=form | _fields(asked)), 400, "nothing is signed")
    form = member.answer(asked)
    says(await member.post(asked.url, data=form | {"csrf": "x"}), 403, "csrf_mismatch")
    says(
        await stranger.post(asked.url, data=form | {"csrf": _fields(await stranger.sign_in())["csrf"]}),
        404,
        "no_such_decision",
    )
    assert (await people.operator.show(bond)).pending
    answers = await asyncio.gather(*(member.post(asked.url, data=form, follow_redirects=False) for _ in range(3)))
    assert [each.status_code for each in answers] == [303] * 3
    assert [each.event.fact.kind for each in await people.operator.audit_log(bond)].count("rejected") == 1
    assert (await people.operator.show(other)).pending


async def test_a_page_that_waits_too_long_for_a_touch_is_told_that_nothing_is_signed(monkeypatch):
    monkeypatch.setattr(limits, "TOUCH_SECONDS", 0)
    decision = Decision(Session(0), lambda touch: touch([Rejection("steward", "0" * 64, 0, "No.")]))
    with fails("not_confirmed", "not used in time"):
        while await decision.outcome():
            await asyncio.sleep(0)


# The commands


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--listen 4500", "both --listen and --url"),
        ("--url https://review.example.org", "both --listen and --url"),
        ("--listen 4500 --url http://review.example.org", "passkeys cannot work"),
        ("--listen 4500 --url https://review.example.org/console", "passkeys cannot work"),
        ("--listen 4500 --url https://127.0.0.1 --behind-tls-proxy", "not an IP address"),
        ("--listen 4500 --url https://review.example.org", "--behind-tls-proxy"),
        ("--listen 0.0.0.0:4500 --url http://localhost:4500", "need TLS"),
        ("--listen 4500 --url http://localhost:4500", "add console"),
    ],
)
def test_a_console_that_could_not_work_safely_does_not_start(home, options, advice):
    refused = cli("console", *options.split(), "--home", home.path, "--json")
    assert refused.failure == (2, "invalid_input") and advice in refused.json["message"]


def test_a_link_is_only_for_an_operator_and_from_an_administrator(live, home):
    for arguments, code, advice in (
        (("service", "new"), "invalid_input", "--link is for an operator"),
        (("operator", "service-1"), "already_exists", "role service"),
        (("operator", "reviewer-only", "--may", "recall"), "invalid_input", "other rights"),
        (("operator", "new", "--as", "reviewer-only"), "not_permitted", "right administer"),
        (("operator", "new", "--console", "other"), "invalid_input", "--console: console-1"),
    ):
        refused = live.json("invite", *arguments, "--link").json
        assert refused["error"] == code and advice in refused["message"]
    assert "add console" in cli("invite", "operator", "new", "--link", "--home", home.path).err


def test_under_tls_the_cookie_is_bound_to_the_host_and_other_names_are_refused(live, tmp_path):
    certificates.make_authority(tmp_path)
    certificates.make_server(tmp_path, ["localhost"])
    tls = ("--tls-cert", tmp_path / certificates.SERVER_CERT, "--tls-key", tmp_path / certificates.SERVER_KEY)
    port, trusted = free_port(), ssl.create_default_context(cafile=tmp_path / certificates.CA_CERT)
    origin = f"https://localhost:{port}"
    key = live.list_passkey(Authenticator(origin), word())
    with (
        live.hosted_console(*tls, port=port, url=origin.upper() + "/"),
        httpx.Client(base_url=origin, verify=trusted, trust_env=False, headers={"Origin": origin}, timeout=30) as web,
    ):
        page = web.get("/")
        assert "max-age" in page.headers["strict-transport-security"] and page.headers["cache-control"] == "no-store"
        cookie = web.post("/sign-in", data=_answer(page, key)).headers["set-cookie"]
        assert cookie.startswith("__Host-") and "; Secure" in cookie
        assert web.get("/", headers={"Host": "review.example.org"}).status_code == 421
