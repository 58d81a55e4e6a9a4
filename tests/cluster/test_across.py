"""One node hears, and another runs the turn."""

import asyncio

import aiohttp
import pytest

from laneway.domain.conversation import Attachment
from tests.runtime.rig import until
from tests.runtime.team import attached, do, send
from tests.support.repositories import git, make_repository


@pytest.fixture
def apart(nodes):
    """Node a holds the accounts and runs `helper`. Node b runs `coder`."""

    async def start(**coder):
        nodes.agents = {"coder": coder, "helper": {}}
        await nodes.add("a", node={"agents": ["helper"]})
        await nodes.add("b", node={"agents": ["coder"]})
        assert nodes.holders() == ["a"]

    return start


async def api(node, method, path, **body):
    token = (node.folder / "state" / "token").read_text().strip()
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as client,
        client.request(method, node.url + path, json=body or None) as response,
    ):
        assert response.ok, await response.text()
        return await response.json() if response.status == 200 else None


async def test_approvals_by_button_and_by_word(nodes, apart):
    await apart()
    pressed, typed = [await nodes.say(f"do: ask execute {what}") for what in ("make", "rm")]
    await nodes.press(await nodes.told(pressed, "asks for permission"), "Allow")
    await nodes.told(typed, "asks for permission")
    await nodes.say("no", typed)
    await nodes.calm()
    assert nodes.texts(pressed, "answer") + nodes.texts(typed, "answer") == ["allowed", "refused"]
    assert nodes.ran_on(pressed) == ["b"]


async def test_progress_and_stop(nodes, apart):
    await apart()
    running = await nodes.say("do: say half ; sleep 60")
    await nodes.say("do: say behind", running)
    await nodes.told(running, "half", "progress")
    await nodes.say("!stop", running)
    await nodes.calm()
    assert nodes.states() == ["cancelled", "cancelled"]
    assert [request["node"] for request in nodes.requests("session/cancel")] == ["b"]
    assert all("Stopped" in text for text in nodes.texts(running, "progress"))


async def test_attachments_and_diff_are_on_the_node_of_the_lane(nodes, apart):
    make_repository(nodes.folder / "repository")
    await apart(cwd=nodes.folder / "repository")
    nodes.room.files["f1"] = b"a log"
    file = Attachment(name="build.log", media_type="text/plain", size=5, ref="f1")
    root = await nodes.say("do: write new.txt kingfisher ; say done", attachments=(file,))
    await nodes.told(root, "done", "answer")
    (path,) = attached(nodes.prompts()[0])
    assert path.read_bytes() == b"a log"
    assert path.is_relative_to(nodes.folder / "b")
    await nodes.say("!diff", root)
    await nodes.told(root, "new.txt", "notice")


async def test_a_pick_and_done_reach_the_node_of_the_lane(nodes, apart):
    git(app := make_repository(nodes.folder / "app"), "branch", "fix")
    nodes.settings = {"projects": {"app": {"url": str(app), "setup": "touch ready.log"}}}
    await apart()
    root = await nodes.say("!project app fix")
    await nodes.told(root, "from fix at", "notice")
    await nodes.say("do: write draft mine ; sh ls *.log", root)
    await nodes.told(root, "ready.log", "answer")
    await nodes.calm()
    await nodes.say("!done", root)
    await nodes.told(root, "uncommitted changes to 1 path.", "notice")
    await nodes.say("do: read draft", root)
    await nodes.told(root, "mine", "answer")
    assert not [*nodes.folder.glob("a/**/worktrees/[0-9a-f]*")]


async def test_a_command_runs_once_though_its_node_was_not_listening(nodes, apart):
    make_repository(nodes.folder / "repository")
    await apart(cwd=nodes.folder / "repository")
    root = await nodes.answered("ready")
    listeners = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%'"
    await until(lambda: len(nodes.sql(f"SELECT 1 {listeners}")) == 2)
    nodes.sql(f"SELECT pg_terminate_backend(pid) {listeners}")
    await nodes.say("!done", root)
    await nodes.told(root, "I released the checkout", "notice")
    await nodes.calm()
    assert len(nodes.texts(root, "notice", "failure")) == 1


async def test_sending_to_an_agent_on_another_node(nodes, apart):
    nodes.settings = {"turns": {"max_concurrent": 1}}
    await apart()
    asking = send("helper", "say plover", wait=True, files=["note.txt"])
    waited = await nodes.say(do("write note.txt curlew", "say heard:", asking))
    await nodes.told(waited, "heard:plover", "answer")
    assert [prompt["node"] for prompt in nodes.requests("session/prompt")] == ["b", "a"]
    (path,) = attached(nodes.prompts()[1])
    assert path.is_relative_to(nodes.folder / "a")
    assert path.read_text() == "curlew\n"

    told = await nodes.say(do(send("helper", "say dunlin", wait=False)))
    await nodes.told(told, "dunlin", "answer")
    await nodes.calm()
    assert [len(nodes.texts(message, "answer")) for message in (waited, told)] == [1, 2]


async def test_a_caller_learns_that_the_other_node_died(nodes, apart):
    await apart()
    root = await nodes.say(do(send("helper", "sleep 60", wait=True)))
    await until(lambda: len(nodes.prompts()) == 2)
    await nodes.crash("a")
    await nodes.told(root, "helper didn't finish", "answer")


async def test_each_nodes_api_sees_and_steers_the_whole(nodes, apart):
    await apart()
    a, b = nodes.nodes.values()
    async with a.gateway.changes.subscribe() as changed:
        asking = await nodes.say("do: ask execute make ; sleep 60")
        await nodes.told(asking, "asks for permission")
        (approval,) = await api(a, "GET", "/api/approvals")
        await api(a, "POST", f"/api/approvals/{approval['id']}", choice="once")
        await until(lambda: nodes.states() == ["running"])
        for node in (a, b):
            status = await api(node, "GET", "/api/status")
            assert (status["nodes"], status["load"]["running"]) == (["a", "b"], 1)
            assert not any(account["problem"] for account in status["accounts"])
        await api(a, "POST", f"/api/turns/{approval['turn']}/stop")
        changed.clear()
        await asyncio.wait_for(changed.wait(), 10)
    await nodes.calm()
    assert [turn["state"] for turn in await api(a, "GET", "/api/turns")] == ["cancelled"]


async def test_a_schedule_fires_once_whichever_nodes_are_there(nodes):
    schedule = {"name": "tick", "every": "1h", "prompt": "do: say tock", "to": "discord:work:C1"}
    nodes.settings = {"schedules": [schedule]}
    for name in "abc":
        await nodes.add(name)
    for count, leaving in enumerate("ab", 1):
        nodes.sql("UPDATE schedules SET next_at = extract(epoch FROM now())")
        for node in nodes.nodes.values():
            if node.gateway:
                node.gateway.schedules.wake()
        await until(lambda count=count: len(nodes.states()) >= count)
        await nodes.calm()
        await nodes.crash(leaving)
        await until(lambda leaving=leaving: (leaving,) not in nodes.sql("SELECT name FROM nodes"))
        assert nodes.states() == ["answered"] * count


async def test_a_question_outlives_its_node_and_takes_a_reply_meanwhile(nodes, apart):
    await apart()
    await nodes.add("c", node={"agents": ["coder"]})
    asking = await nodes.say("do: ask execute make")
    card = await nodes.told(asking, "asks for permission")
    await until(
        lambda: nodes.sql("SELECT 1 FROM outbox WHERE kind = 'question' AND posted_as > ''")
    )
    (first,) = nodes.ran_on(asking)
    await nodes.crash(first, expire=False)
    assert await nodes.press(card, "Allow") is None
    nodes.expire(first)
    await nodes.calm()
    assert nodes.texts(asking, "answer") == ["allowed"]
    assert sorted(nodes.ran_on(asking)) == ["b", "c"]
    assert card.text == "`make` · Allowed by ann."


async def test_background_work_is_listed_and_ended_from_another_node(nodes, apart):
    await apart()
    message = await nodes.say("do: tool serve ; quietly child ; say started")
    await nodes.calm()
    await nodes.say("!status", message)
    await nodes.told(message, "In the background")
    (work,) = nodes.nodes["b"].gateway._watch._watched.values()
    await nodes.say("!stop", message)
    await nodes.told(message, "Ended `")
    await until(lambda: not work.commands)
