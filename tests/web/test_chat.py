import asyncio

from laneway.domain.errors import StoreError
from laneway.platforms.local.folder import Folder, ThreadInUseError
from laneway.store.talk import terminal_threads
from laneway.web import open_threads
from tests.runtime.rig import until
from tests.runtime.team import do, gate, reach, send, start
from tests.web.client import sqlite_only


def said(update):
    return [(message["kind"], message["text"]) for message in update["messages"]]


async def first_where(next_event, condition):
    while not condition(update := await next_event()):
        pass
    return update


async def test_threads_share_a_session_and_are_there_after_a_restart(rig, api):
    await rig.start()
    one = await api.post("/api/chat", text="first", wait=True)
    assert said(one) == [("request", "first"), ("answer", "echo: first")]
    reply = await api.post("/api/chat", text="more", thread=one["thread"], wait=True)
    assert said(reply) == [("request", "more"), ("answer", "echo: more")]
    await api.post("/api/chat", text="second", wait=True)
    assert "echo: more" in rig.prompts("second")[0]
    assert [thread["title"] for thread in await api.get("/api/chat/threads")] == ["second", "first"]

    await rig.restart()
    async with api.events(f"/api/chat/threads/{one['thread']}/events") as next_event:
        assert said(await next_event()) == said(one) + said(reply)


async def test_a_mention_in_a_chat_does_not_draw_the_consoles_answer(rig, api):
    await rig.start()
    script = f"do: wait {rig.folder / 'go'} ; say for the console"
    asking = asyncio.create_task(api.post("/api/chat", text=script, wait=True))
    await until(rig.prompts)
    await rig.ask("meanwhile")
    rig.release("go")
    assert said(await asking)[-1] == ("answer", "for the console")
    assert not any("console" in sent.text for sent in rig.room.sent)


@sqlite_only
async def test_an_answer_that_nobody_saw_is_shown_once(rig, api):
    await rig.start(turns={"max_concurrent": 1, "drain_timeout": 0})
    await rig.hold("gate")
    await api.post("/api/chat", text="queued", thread="t")
    await api.until("/api/status", lambda status: status["load"]["queued"])
    await rig.restart()
    await api.until("/api/turns", lambda turns: turns[-1]["state"] == "answered")

    async with api.events("/api/chat/threads/t/events") as next_event:
        seen = said(update := await next_event())
        while update["busy"]:
            seen += said(update := await next_event())
    assert seen == [("request", "queued"), ("answer", "echo: queued")]


@sqlite_only
async def test_every_follower_sees_progress_and_then_the_answer(rig, api):
    await rig.start()
    path = "/api/chat/threads/a%2Fb/events"
    async with api.events(path) as one, api.events(path) as other:
        script = f"do: say so far ; wait {rig.folder / 'gate'} ; say !"
        await api.post("/api/chat", text=script, thread="a/b")
        for follower in (one, other):
            await first_where(follower, lambda update: "so far" in "".join(update["progress"]))
        rig.release("gate")
        for follower in (one, other):
            await first_where(follower, lambda update: ("answer", "so far!") in said(update))


async def test_a_thread_is_read_on_from_where_it_was_left(rig, api, monkeypatch):
    await rig.start()
    await api.post("/api/chat", text="do: say first", thread="t", wait=True)
    monkeypatch.delattr(terminal_threads, "page")
    numbers = []
    for text, kind in [("do: say 1", "answer"), ("/help", "notice"), ("do: say 2", "answer")]:
        update = await api.post("/api/chat", text=text, thread="t", wait=True)
        request, (replied, _) = said(update)
        assert (request, replied) == (("request", text), kind)
        numbers += [message["number"] for message in update["messages"]]
    assert numbers == [3, 4, 5, 6, 7, 8]


@sqlite_only
async def test_what_was_erased_reaches_no_waiting_sender_and_no_new_follower(rig, api):
    await rig.start()
    script = do(gate(rig, "go"), "say done")
    waiting = asyncio.create_task(api.post("/api/chat", text=script, thread="t", wait=True))
    await until(rig.prompts)
    for text in ("/remember the password is swordfish", "/forget 1"):
        await api.post("/api/chat", text=text, thread="t")
    rig.release("go")
    left = [script, "/forget 1", "Note 1 is removed.", "done"]
    assert [text for _, text in said(await waiting)] == left
    async with api.events("/api/chat/threads/t/events") as next_event:
        assert [text for _, text in said(await next_event())] == left


@sqlite_only
async def test_an_answer_that_is_posted_long_after_its_turn_ended_is_news(rig, api):
    await start(rig, "coder", "critic", turns={"max_concurrent": 1})
    script = do(send("critic", gate(rig, "critic"), "say verdict"))
    await api.post("/api/chat", text=script, thread="t", agent="coder")
    await reach(rig, coder="waiting", critic="running")
    await rig.say(do(gate(rig, "hog")))
    await api.until("/api/turns", lambda turns: len(turns) == 3)
    rig.release("critic")
    await api.until("/api/turns", lambda turns: "answered" in [turn["state"] for turn in turns])
    await api.post("/api/chat", text="/whoami", thread="t")
    update = await api.post("/api/chat", text="/stop", thread="t", wait=True)
    assert ("answer", "verdict") in said(update)
    rig.release("hog")


@sqlite_only
async def test_each_message_is_refused_while_the_database_is_away(rig, api, monkeypatch):
    def away(**_):
        raise StoreError("it is away")

    await rig.start()
    await api.post("/api/chat", text="hi", thread="t", wait=True)
    with monkeypatch.context() as outage:
        outage.setattr(rig.gateway.db, "_connect", away)
        for text in ("one", "two"):
            await api.post("/api/chat", 503, text=text, thread="t")
    assert len(await api.get("/api/turns")) == 1


@sqlite_only
async def test_only_the_sender_whose_message_was_not_stored_is_told_so(rig, api, monkeypatch):
    async def refuse_one(operation, message):
        if message.text == "unlucky":
            began.set()
            await asyncio.sleep(0.2)
            raise StoreError("the disk is full")
        return await write(operation, message)

    await rig.start()
    began, write = asyncio.Event(), rig.gateway.db.write_in_batch
    monkeypatch.setattr(rig.gateway.db, "write_in_batch", refuse_one)
    unlucky = asyncio.create_task(api.post("/api/chat", 503, text="unlucky", thread="t"))
    await began.wait()
    assert said(await api.post("/api/chat", text="lucky", thread="t"))[0] == ("request", "lucky")
    assert "disk is full" in (await unlucky)["detail"]


@sqlite_only
async def test_commands_and_the_choice_of_agent_work_as_at_a_terminal(rig, api):
    await rig.start(agents={"coder": rig.agent(), "critic": rig.agent()})
    assert "retry" in said(await api.post("/api/chat", text="/help", wait=True))[1][1]
    await api.post("/api/chat", text="hi", agent="critic", wait=True)
    assert [turn["agent"] for turn in await api.get("/api/turns")] == ["critic"]
    assert "critic" in (await api.post("/api/chat", 422, text="hi", agent="critc"))["detail"]


@sqlite_only
async def test_half_a_character_from_an_agent_breaks_nothing(rig, api):
    await rig.start()
    call = '{"sessionUpdate": "tool_call", "toolCallId": "1", "title": "half \\ud83d"}'
    text = (
        '{"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "\\ud83d"}}'
    )
    update = await api.post("/api/chat", text=f"do: update {call} ; update {text}", wait=True)
    assert [kind for kind, _ in said(update)] == ["request", "answer"]
    [turn] = await api.get("/api/turns")
    assert "half" in (await api.get(f"/api/turns/{turn['id']}"))["facts"]["tools"][1]


@sqlite_only
async def test_a_thread_passes_between_the_console_and_a_terminal(rig, api, monkeypatch):
    monkeypatch.setattr(open_threads, "LINGER_SECONDS", 0.05)
    await rig.start()
    folder = Folder(rig.folder / "state")

    def is_free():
        try:
            with folder.holding("main", "t"):
                return True
        except ThreadInUseError:
            return False

    with folder.holding("main", "t"):
        assert (
            "another terminal" in (await api.post("/api/chat", 409, text="x", thread="t"))["detail"]
        )
        await api.get("/api/chat/threads/t/events", 409)
    async with api.events("/api/chat/threads/t/events") as next_event:
        await next_event()
        await api.post("/api/chat", text="do: sleep 0.2 ; say done", thread="t", wait=True)
        assert not is_free()
    await until(is_free)


@sqlite_only
async def test_a_message_that_joins_a_running_turn_is_sent_at_once(rig, api):
    await rig.start(agents={"coder": rig.agent("--steering")}, turns={"mid_run": "steer"})
    await api.post("/api/chat", text=f"do: wait {rig.folder / 'never'}", thread="t")
    await until(rig.prompts)
    async with asyncio.timeout(10):
        assert (await api.post("/api/chat", text="also this", thread="t"))["busy"]
    await api.until("/api/turns", lambda turns: turns[-1]["state"] == "steered")
    [request] = (await api.get("/api/chat/threads/t/messages"))["messages"]
    assert request["text"].endswith("also this")
