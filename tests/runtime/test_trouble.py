"""Faults that can't pass end where people can see them, and slow work holds up no other."""

import asyncio
import threading
from itertools import repeat

import pytest
from sqlalchemy import text

from laneway.domain.errors import BrokenStoreError, UnreachableError
from laneway.runtime.outbound import outlet
from laneway.store.chats import outbox
from laneway.store.talk import history
from laneway.store.work import activity, turns
from tests.runtime import team
from tests.runtime.rig import until
from tests.runtime.team import do, gate, mcp


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(outlet, "backoff", lambda: repeat(0.01))


async def test_a_wait_that_begins_while_another_resumes_costs_the_turn_no_time(rig):
    limits = {"max_concurrent": 1, "timeout": 3}
    await team.start(rig, "coder", "helper", turns=limits)
    await rig.ask("warm up", by="bob")
    await rig.ask(do(team.send("helper", "say warm")), by="bob")
    root = await rig.say(do("ask execute make", gate(rig, "done")))
    (card,) = await until(lambda: rig.posts(root, "question"))
    token = team.tokens(rig)[-1]
    await asyncio.sleep(3)

    await rig.hold("in-the-way", by="bob")
    await rig.press(card, "Allow")
    await until(lambda: not card.post.buttons)
    second = asyncio.create_task(
        team.call(rig, token, "sessions_send", agent="helper", message="x")
    )
    await until(lambda: any("asks" in said for said in rig.texts(root, "notice")))
    rig.release("in-the-way")
    assert await second == "echo: x"
    await asyncio.sleep(0.2)
    rig.release("done")
    await rig.settle(root)
    assert (rig.texts(root, "failure"), rig.texts(root, "answer")) == ([], ["allowed"])


async def test_an_adapters_own_fault_gives_up_the_post_and_frees_the_address(
    rig, no_pauses, monkeypatch, caplog
):
    send = rig.room.send

    async def choke(post):
        return await send(post) if "poison" not in post.part.rich else 1 / 0

    monkeypatch.setattr(rig.room, "send", choke)
    await rig.start(turns={"progress": "quiet"})
    root = await rig.ask("poison")
    assert rig.texts(root) == [
        "I have an answer, but couldn't post it here: a fault inside laneway"
    ]
    assert (await rig.db.read(activity.load)).refused == 1
    assert await rig.reply_to("next", root) == "echo: next"
    caplog.clear()


async def test_an_upload_outlives_its_temporary_file(rig, no_pauses, monkeypatch):
    upload, attempts = rig.room.upload, []

    async def lose_the_file_once(address, path, name, key):
        attempts.append(path)
        if len(attempts) == 1:
            path.unlink()
            raise UnreachableError("timed out")
        await upload(address, path, name, key)

    monkeypatch.setattr(rig.room, "upload", lose_the_file_once)
    await rig.start()
    await rig.ask(do("write a.txt heron", mcp("send_file", path="a.txt")))
    assert [content for _, _, content in rig.room.uploads] == [b"heron\n"]


@pytest.mark.parametrize("table", ["lanes", "history", "turns", "outbox"])
async def test_a_statement_that_can_never_run_fails_the_turn_in_its_thread(rig, table, caplog):
    await rig.start(turns={"progress": "quiet"})
    root = await rig.hold("slow")
    await rig.db.write(lambda tx: tx.run(text(f"ALTER TABLE {table} RENAME TO gone")))
    rig.release("slow")
    await rig.settle(root)
    (told,) = rig.texts(root)
    assert "inside laneway" in told
    await rig.db.write(lambda tx: tx.run(text(f"ALTER TABLE gone RENAME TO {table}")))
    while await rig.db.read(turns.all_open):
        await asyncio.sleep(0.05)
    assert await rig.reply_to("mended", root) == "echo: mended"
    caplog.clear()


async def test_an_answer_that_went_out_is_not_called_unsent(rig, monkeypatch, caplog):
    def broken(*_):
        raise BrokenStoreError("no such column")

    monkeypatch.setattr(outbox, "note_delivered", broken)
    await rig.start(turns={"progress": "quiet"})
    assert rig.texts(await rig.ask("hi")) == ["echo: hi"]
    caplog.clear()


async def test_a_turn_that_cant_get_its_slot_back_fails(rig, monkeypatch, caplog):
    async def broken(*_, **__):
        raise BrokenStoreError("no such table")

    await rig.start(turns={"progress": "quiet"})
    root = await rig.say(do("ask execute make", gate(rig, "never")))
    (card,) = await until(lambda: rig.posts(root, "question"))
    monkeypatch.setattr(rig.gateway.coordination, "take_slot", broken)
    await rig.press(card, "Allow")
    await rig.settle(root)
    assert "inside laneway" in rig.texts(root, "failure")[0]
    caplog.clear()


@pytest.mark.parametrize("command", ["!sessions", "!switch"])
async def test_counting_sessions_holds_up_no_turn(rig, monkeypatch, command):
    counting, may_finish = threading.Event(), threading.Event()
    count = history.summary_of_session

    def count_slowly(*arguments):
        counting.set()
        assert may_finish.wait(10)
        return count(*arguments)

    monkeypatch.setattr(history, "summary_of_session", count_slowly)
    await rig.start()
    asking = asyncio.create_task(rig.reply_to(command, chat="dm"))
    await until(counting.is_set)
    assert await rig.reply_to("meanwhile", by="bob") == "echo: meanwhile"
    may_finish.set()
    assert "**1** (current) · empty" in await asking
