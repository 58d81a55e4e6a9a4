import asyncio

import pytest
from sqlalchemy import select

from laneway.app import workspaces_of
from laneway.domain.errors import LanewayError, RateLimitedError, RefusedError
from laneway.domain.keys import parse_session_key
from laneway.runtime import upkeep
from laneway.store import tables
from laneway.store.database import Database
from laneway.store.talk import search_index, sessions, transcripts
from laneway.store.talk.search import search
from laneway.store.upkeep import maintenance
from laneway.store.upkeep.forgetting import delete_session
from tests.runtime.rig import until
from tests.store.samples import converse
from tests.support.projects import in_lanes
from tests.support.repositories import Project

DAY = 86400
CHANNEL = "agent:coder:discord:work:chat:C1"


async def delete(rig, key):
    """As the command does it: with a connection and workspaces of its own."""
    config = rig.gateway.config
    with Database(config.state_dir, config.database_url) as db:
        workspaces = workspaces_of(config, parse_session_key(key)[0])
        return await delete_session(db, key, config.rules, workspaces)


async def everything(rig):
    def dump(tx):
        return repr([tx.run(select(table)).all() for table in tables.metadata.sorted_tables])

    return await rig.db.read(dump)


async def listed(rig):
    return {s.key: (s.lanes, s.turns) for s in await rig.db.read(sessions.listing)}


def homes(rig):
    return sorted((rig.folder / "state" / "sessions").iterdir())


async def test_a_deleted_session_leaves_nothing_and_its_agent_starts_afresh(rig):
    await rig.start(turns={"mid_run": "collect", "progress": "quiet"})
    await rig.ask("untouched", chat="C2")
    others = homes(rig)
    thread = await rig.hold("zebra")
    await rig.say("zebra one", thread)
    await rig.say("zebra merged", thread)
    await rig.say("zebra aside", thread, by="bob", mentions_bot=False)
    rig.release("zebra")
    await rig.settle(thread)
    rig.room.faults.append(RefusedError("gone"))
    await rig.ask("zebra refused")
    await rig.ask("do: say zebra ; error oops")

    assert (await delete(rig, CHANNEL)).entries == 5
    assert "zebra" not in await everything(rig)
    assert await listed(rig) == {"agent:coder:discord:work:chat:C2": (1, 1)}
    assert homes(rig) == others

    opened = len(rig.requests("session/new"))
    assert "zebra" not in await rig.prompt_for("again", thread)
    assert len(rig.requests("session/new")) == opened + 1
    assert (await listed(rig))[CHANNEL] == (1, 1)
    assert await rig.reply_to("do: write note kept ; read note", thread) == "kept"
    await delete(rig, CHANNEL)
    assert homes(rig) == others


async def test_a_session_with_an_open_turn_is_refused(rig):
    await rig.start()
    await rig.ask("kept")
    await rig.hold("busy")
    with pytest.raises(LanewayError, match="Turn 2 is still open"):
        await delete(rig, CHANNEL)
    assert await rig.db.read(search, "kept", None, 5)


async def test_background_stays_until_the_last_agents_session_goes(rig):
    agents = {"coder": rig.agent(), "reviewer": rig.agent()}
    await rig.start(agents=agents, bindings=[{"chat": "C1", "agents": list(agents)}])
    thread = await rig.ask("hello")
    await rig.say("aside", thread, by="bob", mentions_bot=False)
    other = CHANNEL.replace("coder", "reviewer")
    await delete(rig, CHANNEL)
    left = await rig.db.read(transcripts.page, other, None, 10)
    assert [(entry.agent, entry.text) for entry in left] == [("reviewer", "hello"), (None, "aside")]
    await delete(rig, other)
    assert "aside" not in await everything(rig)


async def test_a_lane_that_went_on_in_another_session_keeps_its_folder_but_not_its_context(rig):
    await rig.start(sessions={"threads": "separate"})
    thread = await rig.ask("zebra")
    await rig.ask("do: say mine", thread)
    await rig.say("zebra aside", await rig.ask("never continued"), by="bob", mentions_bot=False)

    deleted = await delete(rig, CHANNEL)
    assert deleted.kept_lanes == [f"lane:coder:discord:work:chat:C1:thread:{thread.id}"]
    assert "zebra" not in await everything(rig)
    assert "say mine" in await rig.prompt_for("again", thread)
    await delete(rig, f"{CHANNEL}:thread:{thread.id}")
    assert homes(rig) == []


async def test_only_a_clone_with_unsaved_work_stays(rig):
    project = Project(rig.folder)
    await rig.start(agents={"coder": rig.agent(cwd=project.repository)})
    await rig.ask("clean")
    worktrees = homes(rig)[0].parents[1] / "worktrees"
    (clean,) = in_lanes(worktrees.parent, ".git")
    await rig.ask("dirty")
    (dirty,) = {*in_lanes(worktrees.parent, ".git")} - {clean}
    (dirty.parent / "draft.txt").write_text("unsaved")
    (homes(rig)[0] / "lanes" / dirty.parents[1].name / "files").mkdir(exist_ok=True)

    assert (await delete(rig, CHANNEL)).kept_clones == [dirty.parent]
    assert sorted(worktrees.glob("*/*/*/*")) == [dirty.parent, dirty.parent.with_suffix(".git")]
    assert not list(homes(rig)[0].glob("lanes/*/*"))
    assert (dirty.parent / "draft.txt").read_text() == "unsaved"


async def test_bookkeeping_expires_and_the_conversation_stays(rig):
    await rig.start(turns={"progress": "quiet"})
    thread = await rig.say("do: ask execute make ; usage 10 20 0.5 ; say done")
    (question,) = await until(lambda: rig.posts(thread, "question"))
    await rig.press(question, question.post.buttons[1].label)
    await rig.settle(thread)
    rig.room.faults.append(RefusedError("gone"))
    await rig.ask("refused")
    bounded = ("messages", "turns", "outbox", "grants", "followers", "addresses", "usage")

    async def filled_after(days):
        rig.skip(days * DAY)
        await rig.gateway.upkeep.sweep()
        counts = await rig.db.read(maintenance.row_counts)
        return [name for name in bounded if counts[name]]

    assert await filled_after(29) == list(bounded)
    assert await filled_after(2) == ["grants", "followers", "addresses", "usage"]
    assert await filled_after(60) == ["followers", "addresses", "usage"]
    assert await filled_after(90) == ["usage"]
    assert await filled_after(221) == []
    assert await listed(rig) == {CHANNEL: (2, 2)}
    assert "say done" in await rig.prompt_for("again", thread)


async def test_choices_and_open_turns_never_expire(rig):
    await rig.start()
    thread = await rig.ask("hello")
    await rig.ask("!progress verbose", thread)
    held = await rig.hold("long")
    rig.skip(500 * DAY)
    await rig.gateway.upkeep.sweep()
    assert "verbose" in await everything(rig)
    rig.release("long")
    await rig.settle(held)
    assert rig.texts(held) == ["long"]


@pytest.mark.parametrize("has_lasted", [False, True])
async def test_a_clock_that_jumps_ahead_expires_nothing_until_that_has_lasted(
    rig, caplog, monkeypatch, has_lasted
):
    for pause in ("_EVERY", "_SWEEP_EVERY", *["_WAIT_AFTER_STEP"] * has_lasted):
        monkeypatch.setattr(upkeep, pause, 0.05)
    caplog.set_level("INFO", "laneway")
    await rig.start(sessions={"keep_for": "10d"})
    await rig.ask("do: say zebra")
    rig.skip(365 * DAY)
    await until(lambda: "the clock has jumped" in caplog.text)
    if has_lasted:
        await until(lambda: "expired: 1 history item" in caplog.text)
    else:
        await asyncio.sleep(0.2)
        assert "zebra" in await everything(rig)


async def test_keep_for_deletes_old_text_and_then_the_session(rig, caplog):
    caplog.set_level("INFO", "laneway")
    await rig.start(sessions={"keep_for": "10d"})
    await rig.ask("do: say zebra ; error oops")
    rig.skip(6 * DAY)
    await rig.ask("do: say recent", chat="C2")
    rig.skip(6 * DAY)
    await rig.gateway.upkeep.sweep()
    assert "zebra" not in await everything(rig) and "recent" in await everything(rig)
    assert list(await listed(rig)) == ["agent:coder:discord:work:chat:C2"]
    assert len(homes(rig)) == 1
    assert "deleting what has expired: 1 history item" in caplog.messages
    assert "deleting lane:coder:discord:work:chat:C1:thread:m1 " in caplog.text


@pytest.mark.parametrize("database_url", [None], ids=["sqlite"])
async def test_a_week_of_scheduled_runs_keeps_its_text_and_gives_the_rest_back(rig):
    # Escaped, so that the output's word is not also in the prompt, which is kept.
    output = r'{"type": "content", "content": {"type": "text", "text": "\u007aebra"}}'
    call = f'{{"sessionUpdate": "tool_call", "toolCallId": "1", "content": [{output}]}}'
    prompt = f"do: update {call} ; tool build ; say all green"
    hourly = {"name": "ci", "every": "1h", "prompt": prompt, "to": "discord:work:C1"}
    await rig.start(schedules=[hourly])
    gateway, state = rig.gateway, rig.folder / "state"
    await gateway.upkeep.sweep()
    empty = maintenance.size(state, None).total
    for run in range(1, 151):
        rig.skip(3600)
        gateway.schedules.wake()
        await until(lambda run=run: len(rig.room.sent) == run)
    await gateway.tasks.all_settled()
    assert "build" in await everything(rig) and "zebra" not in await everything(rig)

    await gateway.upkeep.sweep()
    week = maintenance.size(state, None)
    assert week.log == 0 and week.total - empty < 150 * 2000
    await rig.restart(schedules=[])
    rig.skip(40 * DAY)
    await rig.gateway.upkeep.sweep()
    later = maintenance.size(state, None)
    assert (later.log, later.free) == (0, 0) and later.total < week.total
    assert len(await rig.db.read(search, "all green", None, 500)) == 150


async def test_the_index_follows_the_history_and_then_rests(rig, monkeypatch):
    monkeypatch.setattr(search_index, "BLOCK_ENTRIES", 8)
    await rig.start()
    await rig.db.write(lambda tx: [converse(tx, "words") for _ in range(30)])
    async with asyncio.timeout(10):
        while await rig.db.read(search_index.backlog) >= 8:
            await asyncio.sleep(0.05)
    assert len(await rig.db.read(search, "words", None, 50)) == 30


async def test_posts_that_wait_to_be_sent_go_with_their_session(rig):
    await rig.start(turns={"progress": "quiet"})
    rig.room.faults.extend([RateLimitedError(0.1)] * 1000)
    message = await rig.say("zebra")
    await rig.say("zebra again", message)
    await until(lambda: len(rig.prompts()) == 2 and not rig.gateway.lifecycle.queue.open_turns())
    await delete(rig, CHANNEL)
    await rig.settle(message)
    rig.room.faults.clear()
    assert rig.texts(await rig.ask("next", message)) == ["echo: next"]
