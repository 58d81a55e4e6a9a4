"""What a thread was shown is stored, reads the same everywhere, and can be deleted."""

import asyncio
from urllib.parse import quote

import pytest
from sqlalchemy import select

from laneway.domain.conversation import Deletion
from laneway.store.tables import names, shown
from laneway.store.transaction import Tx
from laneway.store.upkeep import forgetting
from tests.runtime.rig import until
from tests.runtime.team import do, mcp
from tests.runtime.test_forgetting import delete
from tests.web.client import sqlite_only

HALF = "All tests pass. Deployed to"


async def messages(api, thread, **params):
    return (await api.get(f"/api/chat/threads/{thread}/messages", **params))["messages"]


async def transcript(api, **params):
    [session] = (await api.get("/api/sessions"))["sessions"]
    return await api.get(f"/api/sessions/{quote(session['key'], safe='')}/transcript", **params)


def gist(said):
    return [(one["kind"], one["text"]) for one in said]


def stored(rig):
    return rig.db.read(lambda tx: tx.run(select(shown.c.text)).scalars().all())


async def begin_and_hold(rig, api, thread):
    text = f"do: say {HALF} ; wait {rig.folder / 'never'}"
    async with api.events(f"/api/chat/threads/{thread}/events") as next_event:
        await api.post("/api/chat", text=text, thread=thread)
        while HALF not in "".join((await next_event())["progress"]):
            pass
    return text


async def test_stopped_failed_and_interrupted_threads_read_the_same_after_a_restart(rig, api):
    await rig.start()
    request = await begin_and_hold(rig, api, "stopped")
    await api.post("/api/chat", text="/stop", thread="stopped", wait=True)
    await api.post("/api/chat", text="do: error Out of credit", thread="failed", wait=True)
    await begin_and_hold(rig, api, "interrupted")
    await rig.restart(crash=True)
    await rig.restart()

    stopped = await messages(api, "stopped")
    ending = [("request", "/stop"), ("failure", "Stopped by operator.")]
    assert gist(stopped) == [("request", request), *ending]
    assert (stopped[0]["outcome"], stopped[0]["withheld"]) == ("cancelled", HALF)
    for thread, reason in (("failed", "Out of credit"), ("interrupted", "I was restarted")):
        asked, told = await messages(api, thread)
        assert (asked["outcome"], told["kind"], told["retryable"]) == (thread, "failure", True)
        assert reason in told["text"]
        async with api.events(f"/api/chat/threads/{thread}/events") as next_event:
            assert gist((await next_event())["messages"]) == gist([asked, told])

    in_chat = [await messages(api, name) for name in ("stopped", "failed", "interrupted")]
    assert [entry["messages"] for entry in (await transcript(api))["entries"]] == in_chat


async def test_a_chats_verdicts_and_failures_are_in_its_transcript_until_taken_back(rig, api):
    await rig.start()
    message = await rig.say("do: ask execute make deploy ; error No disk")
    [asking] = await api.until("/api/approvals")
    await api.post(f"/api/approvals/{asking['id']}", 204, choice="once")
    await rig.settle(message)
    await rig.ask("!status", message)

    [entry] = (await transcript(api))["entries"]
    verdict, failure = entry["messages"][1], entry["messages"][-1]
    assert (verdict["asked"], verdict["text"]) == (True, "`make deploy` · Allowed by the operator.")
    assert failure["text"] == rig.texts(message, "failure")[0]
    assert len(await stored(rig)) == 2

    await rig.room.inbox.deleted(Deletion("C1", message.id))
    assert await stored(rig) == []


async def test_the_record_goes_with_its_session_and_with_age(rig, api):
    await rig.start()

    async def talk():
        for text in ("do: error secret", "/whoami"):
            await api.post("/api/chat", text=text, thread="t", wait=True)
        assert len(await stored(rig)) == 3

    await talk()
    [session] = (await api.get("/api/sessions"))["sessions"]
    workspaces = rig.gateway.registry.workspaces["coder"]
    await forgetting.delete_session(rig.db, session["key"], rig.gateway.config.rules, workspaces)
    assert await stored(rig) == []

    await talk()
    await forgetting.forget_expired(rig.db, 3600)
    assert len(await stored(rig)) == 3
    rig.skip(3601)
    await forgetting.forget_expired(rig.db, 3600)
    assert await stored(rig) == []


@sqlite_only
async def test_an_ordinary_turn_stores_nothing_more_and_a_forgotten_note_leaves_no_copy(
    rig, api, monkeypatch
):
    await rig.start()
    statements, run = [], Tx.run

    def noting(tx, statement, *values, **more):
        statements.append(str(getattr(statement, "_statement", statement)))
        return run(tx, statement, *values, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Tx, "run", noting)
        await rig.ask("hello")
    assert "INSERT INTO history" in "".join(statements)
    assert "shown" not in "".join(statements)
    await api.post("/api/chat", text="hello", thread="t", wait=True)
    assert await stored(rig) == []
    for text in ("/remember the password is swordfish", "/memory", "/forget 1"):
        await api.post("/api/chat", text=text, thread="t", wait=True)
    assert sorted(await stored(rig)) == ["/forget 1", "Note 1 is removed."]


@sqlite_only
async def test_pages_of_a_thread_and_of_a_transcript_leave_nothing_out(rig, api):
    await rig.start()
    for text in ("/whoami", "one", "/status", "two", "three", "/queue"):
        await api.post("/api/chat", text=text, thread="t", wait=True)
    pages = [await api.get("/api/chat/threads/t/messages", limit=1)]
    while before := pages[0]["earlier"]:
        pages.insert(0, await api.get("/api/chat/threads/t/messages", limit=1, before=before))
    assert len(pages) == 3
    assert [said for page in pages for said in page["messages"]] == await messages(api, "t")

    middle = await transcript(api, after=1, limit=1)
    assert ([e["text"] for e in middle["entries"]], middle["earlier"]) == (["two"], 2)
    assert (await transcript(api, after=middle["later"]))["later"] is None
    assert [hit["id"] for hit in await api.get("/api/search", q="echo", before=3)] == [2, 1]


@sqlite_only
async def test_a_turn_is_retried_once_and_its_secrets_stay_masked(rig, api):
    await rig.start(server={"listen": "127.0.0.1:0", "token": "a-token-of-some-length"})
    message = await rig.ask("do: error Refused a-token-of-some-length")
    [entry] = (await transcript(api))["entries"]
    assert "Refused •••" in entry["messages"][-1]["text"]
    await api.post("/api/turns/1/retry", 204)
    await until(lambda: len(rig.prompts()) == 2)
    await rig.settle(message)
    assert "once" in (await api.post("/api/turns/1/retry", 409))["detail"]
    await api.post("/api/turns/9/retry", 404)


@sqlite_only
async def test_a_retry_takes_the_model_that_has_been_picked_since(rig, api):
    await rig.start(agents={"coder": rig.agent("--models", "big,small")})
    thread = await rig.ask(do("settings", "error You have hit your usage limit"))
    await rig.ask("!model small", thread)
    await api.post("/api/turns/1/retry", 204)
    await until(lambda: len(rig.prompts()) == 2)
    await rig.settle(thread)
    [picked] = rig.requests("session/set_config_option")
    assert picked["params"]["value"] == "small"


@pytest.mark.parametrize("how", ["command", "console"])
async def test_no_copy_of_an_agents_note_outlasts_it(rig, api, how):
    await rig.start()
    await rig.ask(do(mcp("remember", text="swordfish"), "error No disk"))
    assert "Kept as note 1: swordfish" in "".join(await stored(rig))

    if how == "command":
        await rig.ask("!forget 1")
    else:
        await api.delete("/api/notes/1")
    left = "".join(await stored(rig))
    assert "swordfish" not in left
    assert "No disk" in left


@sqlite_only
async def test_a_listing_of_a_note_goes_when_the_note_expires(rig, api):
    await rig.start()
    await api.post("/api/chat", text="/remember swordfish", thread="t", wait=True)
    rig.skip(3000)
    await api.post("/api/chat", text="/memory", thread="t", wait=True)
    rig.skip(601)
    await forgetting.forget_expired(rig.db, 3600)
    assert await stored(rig) == []


async def test_a_direct_chats_name_goes_with_its_session(rig, api, monkeypatch):
    monkeypatch.setattr("laneway.runtime.inbound.naming._BETWEEN_ROUNDS", 0.01)
    await rig.start()
    await rig.ask("hello", by="bob", sender_name="Bob")
    await rig.ask("hello", chat="dm", sender_name="Ann Park")

    def known():
        return rig.db.read(lambda tx: sorted(tx.run(select(names.c.name)).scalars()))

    async with asyncio.timeout(30):
        while await known() != ["@Ann Park", "@Ann Park", "@Bob"]:
            await asyncio.sleep(0.02)
    await delete(rig, "agent:coder:discord:work:direct:ann")
    assert await known() == ["@Bob"]
