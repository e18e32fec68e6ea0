"""Proposals as A2A tasks: `bondgate a2a` as a process, with the official client and with plain JSON-RPC."""

import asyncio
import base64
import json
from contextlib import ExitStack, asynccontextmanager
from types import SimpleNamespace

import httpx
import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.types import TaskState
from a2a.utils.errors import TaskNotCancelableError
from google.protobuf.json_format import MessageToDict

from bondgate import Unavailable
from bondgate.calls import tasks
from bondgate_contracts.audit.status import status_of
from bondgate_contracts.audit.tasks import changed_at, task_state
from bondgate_contracts.bonds.candidate import Origin
from support.deployment import eventually
from support.programs import free_port, serving
from support.samples import fails, item, made_up_token, word


def a2a(live, *options, port=0):
    return serving(
        "a2a", "--home", live.home.path, "--as=service-1", "--policy-id=starter", f"--listen=:{port}", *options
    )


@pytest.fixture(scope="module")
def url(_deployment):
    with a2a(_deployment, "--wait=20") as address:
        yield address


class Agent:
    """A caller that speaks plain JSON-RPC, by default in protocol 1.0."""

    def __init__(self, live, url, name=None, issuer="service-1"):
        self.url, self.name = url, name or word()
        self.token = SimpleNamespace(**live.json("token", "issue", self.name, "--as", issuer).ok.json)

    def http(self, **headers):
        headers = {"Authorization": f"Bearer {self.token.token}"} | headers
        return httpx.AsyncClient(trust_env=False, timeout=60, headers=headers)

    async def call(self, method, **params):
        async with self.http(**{} if "/" in method else {"A2A-Version": "1.0"}) as http:
            reply = (
                await http.post(self.url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            ).json()
        return reply["result"] if "result" in reply else reply["error"]

    async def send(self, *parts, wait=False, **fields):
        message = {"messageId": word(), "role": "ROLE_USER", "parts": parts or [{"text": item().text}]} | fields
        reply = await self.call("SendMessage", message=message, configuration={"returnImmediately": not wait})
        return reply.get("task", reply)

    async def state(self, task):
        return state_of(await self.call("GetTask", id=task["id"]))

    async def reaches(self, task, state):
        async def look():
            now = await self.call("GetTask", id=task["id"])
            return now if "status" in now and state_of(now) == state else None

        return await eventually(look)

    async def listed(self, **params):
        return [each["id"] for each in (await self.call("ListTasks", **params))["tasks"]]

    @asynccontextmanager
    async def official_client(self, version):
        async with self.http() as http:
            card = await A2ACardResolver(http, self.url).get_agent_card()
            [other] = [each for each in card.supported_interfaces if not each.protocol_version.startswith(version)]
            card.supported_interfaces.remove(other)
            yield ClientFactory(ClientConfig(httpx_client=http)).create(card)


def state_of(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def bond_of(task):
    return task["metadata"]["bondId"]


def details(task):
    return task["status"]["message"]["parts"][1]["data"]


@pytest.fixture
def agent(live, url):
    return Agent(live, url)


async def give_back(people, bond):
    first = (await people.operator.show(bond)).items[0].id
    await people.operator.reject(bond, "Too vague", comments={first: "Name the pier."})


def request(text, **fields):
    message = types.Message(message_id=word(), role=types.Role.ROLE_USER, parts=[types.Part(text=text)], **fields)
    return types.SendMessageRequest(message=message)


@pytest.mark.parametrize("version", ["0.3", "1.0"])
async def test_g7_the_official_client_follows_a_return_an_approval_and_a_recall_across_a_restart(live, people, version):
    port, first, second = free_port(), f"The ferry {word()} is late.", f"The ferry {word()} is late at the north pier."
    with a2a(live, port=port) as url:
        agent = Agent(live, url)
        async with agent.official_client(version) as client:
            stream = client.send_message(request(first))
            task = (await anext(stream)).task
            assert task.status.state == TaskState.TASK_STATE_WORKING
            await give_back(people, task.metadata["bondId"])
            returned = [each async for each in stream][-1].status_update.status
            assert returned.state == TaskState.TASK_STATE_INPUT_REQUIRED
            assert "Name the pier." in returned.message.parts[0].text
            stream = client.send_message(request(second, task_id=task.id, context_id=task.context_id))
            revised = (await anext(stream)).task
            assert (revised.id, revised.status.state) == (task.id, TaskState.TASK_STATE_WORKING)
            await stream.aclose()
    async with live.stopped("auditor"):
        pass
    with a2a(live, port=port):
        async with agent.official_client(version) as client:
            stream = client.subscribe(types.SubscribeToTaskRequest(id=task.id))
            bond = (await anext(stream)).task.metadata["bondId"]
            await people.operator.approve(bond, "all")
            *_, receipt, done = [each async for each in stream]
            assert done.status_update.status.state == TaskState.TASK_STATE_COMPLETED
            assert MessageToDict(receipt.artifact_update.artifact)["parts"][0]["data"]["bondId"] == bond
            assert [each.text for each in (await people.gateway.read(bond, session=word())).items] == [second]
            with pytest.raises(TaskNotCancelableError):
                await client.cancel_task(types.CancelTaskRequest(id=task.id))
    await people.operator.revoke_text(second, reason="It was on time", purge=True)
    with a2a(live, port=port):
        async with agent.official_client(version) as client:
            recalled = await client.get_task(types.GetTaskRequest(id=task.id))
        assert (recalled.status.state, recalled.metadata["bondState"]) == (TaskState.TASK_STATE_CANCELED, "revoked")
        assert "It was on time" in recalled.status.message.parts[0].text
        assert await agent.listed(status="TASK_STATE_CANCELED") == [task.id]
        old = await agent.call("tasks/list", status="canceled")
        assert [(each["id"], each["kind"], each["status"]["state"]) for each in old["tasks"]] == [
            (task.id, "task", "canceled")
        ]
    assert not recalled.history
    assert not any(live.store_holds("auditor", each) for each in (first, second))


async def test_a_message_counts_once_whatever_it_holds_and_however_fast_it_comes(people, agent):
    same, text = word(), {"text": item().text}
    sent = await asyncio.gather(
        *(agent.send(text if n % 2 else {"text": item().text}, messageId=same) for n in range(6))
    )
    assert len({(each["id"], each["contextId"], bond_of(each)) for each in sent}) == 1
    await give_back(people, bond_of(sent[0]))
    await agent.reaches(sent[0], "input_required")
    assert state_of(await agent.send(text, messageId=same)) == "input_required"
    answers = await asyncio.gather(*(agent.send(taskId=sent[0]["id"], messageId=f"{same}-{n}") for n in range(3)))
    assert sorted(each.get("code", 0) for each in answers) == [-32004, -32004, 0]
    winner = next(n for n, each in enumerate(answers) if "id" in each)
    assert bond_of(await agent.send(messageId=f"{same}-{winner}")) == bond_of(answers[winner])
    assert await agent.listed() == [sent[0]["id"]]
    waiting = [each.bond.bond_id for each in await people.operator.queue() if agent.name in each.note]
    assert waiting == [bond_of(answers[winner])]


async def test_a_caller_sees_only_its_own_tasks_also_with_a_new_token(live, url, agent):
    task, other = await agent.send(messageId="one"), Agent(live, url)
    assert (await other.send(messageId="one"))["id"] != task["id"]
    for method in ("GetTask", "CancelTask", "SubscribeToTask", "tasks/get"):
        assert (await other.call(method, id=task["id"]))["code"] == -32001
    assert (await other.send(taskId=task["id"]))["code"] == -32001
    assert await other.listed(contextId=task["contextId"]) == []
    assert await Agent(live, url, agent.name).listed() == [task["id"]]


async def test_a_request_needs_a_token_of_this_service_and_a_revoked_one_ends_its_stream(live, url, agent):
    for caller in (Agent(live, url, issuer="service-2"), Agent(live, url, issuer="gateway-1")):
        async with caller.http() as http:
            assert (await http.post(url, json={})).status_code == 401
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.post(url, json={})).headers["www-authenticate"] == "Bearer"
    body = {"jsonrpc": "2.0", "id": 1, "method": "tasks/resubscribe", "params": {"id": (await agent.send())["id"]}}
    async with agent.http() as http, http.stream("POST", url, json=body) as response:
        events = (json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:"))
        assert (await anext(events))["result"]["kind"] == "task"
        live.json("token", "revoke", agent.token.id, "--as", "operator-1").ok
        assert ["revoked" in each["error"]["message"] async for each in events] == [True]


async def test_each_end_of_a_bond_has_its_state(people, agent):
    rejected, dropped, amended, retired = [
        await agent.send(),
        await agent.send({"text": f"The key is {made_up_token()}."}),
        await agent.send({"data": {"items": [{"id": "a", "text": f"Ask {word()} about it."}]}}),
        await agent.send(),
    ]
    await people.operator.reject(bond_of(rejected), "Off topic")
    await people.operator.approve(bond_of(dropped), "all")
    amendment = (await people.operator.amend(bond_of(amended), redact={"a": [(4, 16)]})).bond_id
    assert await agent.state(amended) == "working"
    for bond in (amendment, bond_of(retired)):
        await people.operator.approve(bond, "all")
    await agent.reaches(retired, "completed")
    await people.operator.retire(bond_of(retired))
    assert "Off topic" in json.dumps(await agent.reaches(rejected, "rejected"))
    assert details(await agent.reaches(dropped, "rejected"))["items"][0]["reasons"] == ["secret"]
    assert details(done := await agent.reaches(amended, "completed"))["amends"] == bond_of(amended) != bond_of(done)
    assert details(await agent.reaches(retired, "completed"))["state"] == "retired"
    assert (await agent.send(taskId=rejected["id"]))["code"] == -32004
    assert (await agent.call("SubscribeToTask", id=rejected["id"]))["code"] == -32004


async def test_a_review_that_never_comes_fails_the_task(live, people, policy_added):
    policy_added(name := word(), review={"window_seconds": 60})
    policy, own = live.home.policy(name), tasks.Tasks(people.service, word())
    view = await own.propose("m", [item()], policy, "", task=None, context=None)
    await people.operator.show(view.status.bond_id)
    steps = [each.event for each in await people.operator.audit_log(view.status.bond_id)]
    later = steps[-1].fact.review_by + 1
    status = status_of(
        Origin(view.status.bond_id, "service-1", name, steps[0].fact.manifest), steps, live.home.trust(), now=later
    )
    assert task_state(status, steps, is_canceled=False) == "failed"
    assert changed_at(status, steps, now=later) == later - 1


async def test_canceling_retires_the_bond_or_its_amendment_and_closes_a_returned_task(people, agent):
    waiting, returned = await agent.send({"data": [{"id": "a", "text": item().text}]}), await agent.send()
    amendment = (await people.operator.amend(bond_of(waiting), redact={"a": [(0, 3)]})).bond_id
    await give_back(people, bond_of(returned))
    await agent.reaches(returned, "input_required")
    for task in (waiting, returned, waiting):
        assert state_of(await agent.call("CancelTask", id=task["id"])) == "canceled"
    await people.reaches(amendment, "retired")
    assert (await agent.send(taskId=returned["id"]))["code"] == -32004
    assert [each.event.fact.kind for each in await people.operator.audit_log(bond_of(returned))][-1] == "task_canceled"


async def test_a_blocking_call_returns_once_operators_have_answered(people, agent):
    call = asyncio.create_task(agent.send(wait=True, metadata={"note": "From the logs."}))

    async def waiting():
        return [each for each in await people.operator.queue() if agent.name in each.note]

    [entry] = await eventually(waiting)
    assert entry.note == f"Proposed over A2A by {agent.name}. Its note: From the logs."
    await people.operator.approve(entry.bond.bond_id, "all")
    assert state_of(await call) == "completed"


async def test_a_new_task_waits_for_review_and_has_its_items(agent):
    task = await agent.send()
    assert task["status"]["message"]["parts"][0]["text"] == "It waits for operators' review."
    assert len(details(task)["items"]) == 1


async def test_a_server_that_stops_gives_a_blocking_call_its_task(live):
    with ExitStack() as server:
        agent = Agent(live, server.enter_context(a2a(live)))
        call = asyncio.create_task(agent.send(wait=True))
        [task_id] = await eventually(agent.listed)
        await asyncio.to_thread(server.close)
        assert ((task := await call)["id"], state_of(task)) == (task_id, "working")


async def test_tasks_are_listed_by_their_last_change_in_pages(people, agent):
    sent = [await agent.send(contextId="even" if n % 2 == 0 else "odd") for n in range(5)]
    for each in sent:
        await people.operator.show(bond_of(each))
    await asyncio.sleep(1.1)
    await people.operator.approve(bond_of(sent[1]), "all")
    done, ids = await agent.reaches(sent[1], "completed"), [each["id"] for each in sent]
    first = await agent.call("ListTasks", pageSize=3)
    rest = await agent.call("ListTasks", pageSize=3, pageToken=first["nextPageToken"])
    assert [each["id"] for each in first["tasks"] + rest["tasks"]] == [ids[n] for n in (1, 4, 3, 2, 0)]
    assert (first["totalSize"], rest["nextPageToken"], "artifacts" in first["tasks"][0]) == (5, "", False)
    assert await agent.listed(contextId="odd") == [ids[1], ids[3]]
    assert await agent.listed(statusTimestampAfter=done["status"]["timestamp"]) == [ids[1]]
    assert (await agent.call("ListTasks", pageSize=1, includeArtifacts=True))["tasks"][0]["artifacts"]
    for bad in ({"pageSize": 0}, {"pageSize": 101}, {"pageToken": "x"}, {"historyLength": -1}, {"status": "done"}):
        assert (
            (await agent.call("ListTasks", **bad))["code"] == (await agent.call("tasks/list", **bad))["code"] == -32602
        )


async def test_text_data_and_files_become_items(people, agent):
    markdown = base64.b64encode("\N{BOM}# Piers\r\n\r\nNorth is open.\r\n\r\nSouth is shut.\r\n".encode()).decode()
    parts = {"text": "One.\n\nTwo."}, {"data": ["Three.", {"text": "Four.", "kind": "task"}]}
    task = await agent.send(*parts, {"raw": markdown, "mediaType": "text/markdown"})
    items = (await people.operator.show(bond_of(task))).items
    assert [each.text for each in items[:3]] == ["One.\n\nTwo.", "Three.", "Four."]
    assert (items[2].kind, items[-1].text.endswith("South is shut.")) == ("task", True)


@pytest.mark.parametrize(
    ("parts", "fields", "code"),
    [
        ([{"url": "http://127.0.0.1:1/a.md"}], {}, -32005),
        ([{"raw": "AAAA", "mediaType": "image/png"}], {}, -32005),
        ([{"text": ""}], {}, -32602),
        ([{"text": "secret " * 2000}], {}, -32602),
        ([{"text": "secret"}] * 501, {}, -32602),
        ([{"data": {"secret": 1}}], {}, -32602),
        ([{"text": "secret " * 200_000}], {}, -32600),
        ([], {"parts": []}, -32602),
        ([], {"messageId": ""}, -32602),
        ([], {"contextId": "a secret in words"}, -32602),
        ([], {"metadata": {"note": 1}}, -32602),
        ([], {"taskId": "secret"}, -32001),
    ],
)
async def test_bad_input_is_refused_without_quoting_it_and_makes_no_task(agent, parts, fields, code):
    reply = await agent.send(*parts, **fields)
    assert (reply["code"], "secret" in json.dumps(reply)) == (code, False)
    assert await agent.listed() == []


@pytest.mark.parametrize(
    "part",
    [
        {"kind": "file", "file": {"bytes": "secret?"}},
        {"kind": "other", "text": "secret"},
        {"kind": "data", "data": {"secret": 10**400}},
    ],
)
async def test_a_malformed_part_in_protocol_0_3_is_refused_without_quoting_it(agent, part):
    reply = await agent.call("message/send", message={"messageId": word(), "role": "user", "parts": [part]})
    assert (reply["code"], "secret" in json.dumps(reply)) == (-32602, False)


async def test_g6_an_outage_is_an_error_and_never_a_shorter_list(live, agent):
    task = await agent.send()
    async with live.stopped("auditor"):
        errors = await asyncio.gather(agent.call("ListTasks"), agent.send(messageId="later"))
        assert [(each["code"], "[unavailable]" in each["message"]) for each in errors] == [(-32603, True)] * 2
    later = await agent.send(messageId="later")
    assert await agent.listed() == [later["id"], task["id"]]


async def test_g7_a_task_whose_text_was_not_sent_is_listed_and_goes_on_when_it_is_sent_again(live, people, monkeypatch):
    async def lost(*_):
        raise Unavailable("nats", "the bus is away")

    own, proposal = tasks.Tasks(people.service, word()), ("m", [item()], live.home.policy("starter"), "")
    with monkeypatch.context() as patched, fails("unavailable"):
        patched.setattr(tasks, "send_candidate", lost)
        await own.propose(*proposal, task=None, context=None)
    [summary] = await own.summaries(None)
    assert (await own.get(summary.id)).status.waiting_on == "reviewer"
    view = await own.propose(*proposal, task=None, context=None)
    assert (view.summary.id, (await people.operator.show(view.status.bond_id)).pending) == (summary.id, True)


async def test_g10_with_a_gateways_token_a_proposal_derives_from_what_its_session_has_read(live, people):
    with a2a(live, "--gateway=gateway-1") as url:
        agent, fact = Agent(live, url, issuer="gateway-1"), await people.live()
        await people.gateway.read(fact, agent=agent.name, session=agent.token.session)
        task = await agent.send()
        await people.operator.approve(bond_of(task), "all")
        await agent.reaches(task, "completed")
        await people.operator.revoke(fact)
        assert details(await agent.reaches(task, "canceled"))["revokedWith"] == fact
        assert "[session_tainted]" in (await agent.send())["message"]
        assert await agent.listed() == [task["id"]]


async def test_a_removed_gateways_tokens_end(live):
    live.json("add", "gateway", gateway := word(), "--receiver", "receiver-1").ok
    with a2a(live, "--gateway", gateway) as url:
        agent = Agent(live, url, issuer=gateway)
        assert await agent.listed() == []
        live.json("remove", gateway, "--as", "operator-1").ok
        async with agent.http() as http:
            assert (await http.post(url, json={})).status_code == 401


async def test_in_0_3_the_update_that_ends_a_stream_is_final(people, url, agent):
    task = await agent.send()
    body = {"jsonrpc": "2.0", "id": 1, "method": "tasks/resubscribe", "params": {"id": task["id"]}}
    async with agent.http() as http, http.stream("POST", url, json=body) as response:
        events = (json.loads(line[5:])["result"] async for line in response.aiter_lines() if line.startswith("data:"))
        await anext(events)
        await give_back(people, bond_of(task))
        assert [(each["status"]["state"], each["final"]) async for each in events] == [("input-required", True)]
