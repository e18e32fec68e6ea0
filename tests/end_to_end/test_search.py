"""Searching and paging, through the library, the command and a real MCP client."""

import json

import pytest

from support.samples import fails, item, made_up_token, refusal, word


async def found(people, query, **options):
    return [each.id for each in await people.gateway.search(query, session=word(), **options)]


async def test_a_hit_is_a_read_of_the_items_that_it_gave(library, people, live, act):
    bond = await library.live(hit := item("hit", f"Restarting {library.tag}x queues"), item("other"), title=word())
    hits = live.json("search", f"{library.tag}x", "--session", session := word()).ok.json["hits"]
    assert [list(each) for each in hits] == [["bond_id", "title", "id", "kind", "topic", "text"]]
    assert (hits[0]["bond_id"], hits[0]["text"]) == (bond, hit.text)
    await people.operator.exposure(bond)
    reads = [each.event.fact for each in await people.operator.audit_log(bond) if each.event.fact.kind == "read"]
    assert [(each.session, each.items) for each in reads] == [(session, ["hit"])]
    assert (await people.service.status(await people.submit(session=session))).sources == [bond]
    await people.operator.revoke(bond)
    with fails("session_tainted"):
        await people.gateway.search("anything", session=session)


async def test_nothing_is_found_that_is_dropped_superseded_retired_or_revoked(library, people, live):
    tag = word()
    first = await library.submit(
        item("kept", tag), item("declined", f"{tag} no"), item("secret", f"{tag} {made_up_token()}")
    )
    await people.operator.approve(first, ["kept", "secret"])
    await people.reaches(first, "live")
    assert await found(people, tag) == ["kept"]
    second, plain = await library.live(item("newer", f"{tag} now")), await people.live(item("plain", f"{tag} too"))
    async with live.stopped("receiver-1"):
        pass
    assert sorted(await found(people, tag)) == ["newer", "plain"]
    await people.operator.retire(second)
    assert await found(people, tag) == ["plain"]
    await people.operator.revoke(plain)
    assert await found(people, tag) == []


async def test_a_policy_that_bars_reading_bars_finding(library_under, people):
    library = library_under(tools=[{"name": "context_read", "allow": False}])
    await library.live(item("a", library.tag))
    assert await found(people, library.tag) == []


@pytest.mark.parametrize("is_titled", [True, False])
async def test_a_bond_for_some_agents_is_listed_found_and_read_by_no_other(library, people, live, is_titled):
    title, text = library.title if is_titled else None, item("theirs", f"{library.tag} {library.tag}")
    bond = await people.live(text, policy_id=library.policy_id, title=title, to=["planner"])
    await people.live(item("everyones", f"Much more text, and {library.tag} only once."))
    assert "planner" in live.cli("show", bond).ok.out
    assert await found(people, library.tag, agent="planner", limit=1) == ["theirs"]
    assert await found(people, library.tag, agent="other", limit=1) == ["everyones"]
    listed = [[each.bond_id for each in await people.gateway.bonds(agent=name)] for name in ("planner", "other")]
    assert [bond in each for each in listed] == [True, False]
    assert (await people.gateway.read(bond, agent="planner")).title == title
    for place in ({"bond": bond}, {"cursor": f"{bond}:0"}):
        with fails("not_permitted"):
            await people.gateway.read(**place, agent="other")
    with fails("unknown_bond"):
        await library.texts(agent="other")
    with fails("unknown_bond") as caught:
        await people.gateway.read(bond[:7] + "0f"[bond[7] == "0"], agent="other")
    assert bond not in str(caught.value)


async def test_a_model_searches_and_pages_within_a_hosts_limit(library, people, live):
    items = [item(f"p{number}", f"{library.tag} " + "The pier is open. " * 500) for number in range(8)]
    bond = await library.live(*items)
    async with live.mcp() as model:

        async def call(tool, **arguments):
            result = await model.call_tool(tool, arguments)
            assert (result.is_error, len(result.content[0].text) < 50_000) == (False, True), result.content
            return result.structured_content

        async def pages(tool, **arguments):
            found = [await call(tool, **arguments)]
            while cursor := found[-1]["next_cursor"]:
                found.append(await call(tool, **arguments, cursor=cursor))
                await people.service.wait(await library.submit(*items))  # A renewal between two pages.
            return found

        assert (await model.list_tools()).tools[0].name == "context_search"
        assert len((await call("context_search", query=f'"{library.tag}" NEAR(* -title:', limit=50))["hits"]) > 1
        for arguments in ({"title": library.title}, {"bond_id": bond, "max_chars": 20_000}):
            read = await pages("context_read", **arguments)
            assert [each["id"] for page in read for each in page["state"]] == [each.id for each in items]
            assert max(len(json.dumps(page, separators=",:")) for page in read) <= arguments.get("max_chars", 24_000)
        whole = (await model.call_tool("context_read", {"bond_id": bond})).structured_content
        assert (len(whole["state"]), "next_cursor" in whole) == (8, False)

        await people.live(), await people.live()
        limit = min(200, len(await people.gateway.bonds()) // 3)
        listed = [each["title"] for page in await pages("context_list", limit=limit) for each in page["bonds"]]
        assert (listed.count(library.title), listed[-1]) == (1, None)

        cursor = (await call("context_read", title=library.title))["next_cursor"]
        await library.live(*items[1:])
        for tool, arguments, code in (
            ("context_read", {"title": library.title, "cursor": cursor}, "retired"),
            ("context_read", {"cursor": "3"}, "invalid_input"),
            ("context_read", {"title": word()}, "unknown_bond"),
            ("context_list", {"cursor": "x"}, "invalid_input"),
            ("context_search", {"query": " "}, "invalid_input"),
            ("context_search", {"query": "x" * 1001}, "too_large"),
        ):
            assert refusal(await model.call_tool(tool, arguments)) == code


async def test_two_services_documents_with_one_title_are_both_served_and_not_confused(library, people):
    ours = await library.live(item())
    theirs = await people["service-2"].submit([item()], policy_id=library.policy_id, title=library.title)
    await people.operator.approve(theirs, "all")
    await people.reaches(theirs, "live")
    with fails("ambiguous_id", ours):
        await library.texts()
