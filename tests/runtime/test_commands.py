import asyncio
import subprocess

import pytest

from laneway.domain.commands import COMMANDS
from laneway.domain.turns import Outcome
from laneway.runtime.turns.lifecycle import Lifecycle
from laneway.store.talk import sessions
from tests.runtime.rig import until
from tests.support.repositories import make_repository


async def test_every_command_answers_while_all_slots_are_taken(rig):
    await rig.start(turns={"max_concurrent": 1})
    root = await rig.ask("hello")
    await rig.hold("busy", by="bob")
    for name in COMMANDS:
        before = len(rig.texts(root))
        await rig.ask(f"!{name}", root, mentions_bot=False)
        assert len(rig.texts(root)) == before + 1, name
    assert len(rig.prompts()) == 2


async def test_whoami_shows_the_ids_that_a_binding_takes(rig):
    await rig.start()
    thread = await rig.ask("hello")
    await rig.ask("!whoami", thread)
    assert f"in chat C1 and thread {thread.id}," in rig.texts(thread)[-1]


async def test_a_path_is_no_command(rig):
    await rig.start()
    assert await rig.reply_to("/status/page is broken") == "echo: /status/page is broken"


async def test_stop_ends_the_senders_running_and_queued_turns_and_no_others(rig):
    await rig.start(turns={"max_concurrent": 1})
    root = await rig.hold("mine")
    await rig.say("mine too", root)
    await rig.say("bob's", root, by="bob")
    await rig.ask("/Stop", root)
    assert rig.texts(root) == ["Stopped by ann.", "echo: bob's"]


@pytest.mark.parametrize(("queued", "notice"), [(0, "nothing left to stop"), (2, "Stopped by ann")])
async def test_a_stop_that_finds_the_running_turn_failing_says_what_it_did(
    rig, monkeypatch, queued, notice
):
    may_end, store = asyncio.Event(), Lifecycle._store_end

    async def store_late(lifecycle, live, outcome):
        if outcome.state == "failed":
            await may_end.wait()
        return await store(lifecycle, live, outcome)

    monkeypatch.setattr(Lifecycle, "_store_end", store_late)
    await rig.start()
    root, scheduler = await rig.hold("slow"), rig.gateway.lifecycle.queue
    for _ in range(queued):
        await rig.say("queued", root)
    scheduler.open_turns()[0].stop(Outcome("failed", "It ran too long."))
    await rig.say("!stop", root)
    await until(lambda: len(scheduler.open_turns()) == 1)
    may_end.set()
    await rig.settle(root)
    failure, reply = rig.texts(root)
    assert "It ran too long." in failure
    assert notice in reply


async def test_stop_is_reported_once_in_each_thread(rig):
    await rig.start()
    roots = [await rig.hold("one"), await rig.hold("two")]
    for root in roots * 2:
        await rig.say("queued", root)
    assert await rig.reply_to("!stop") == "Stopped 6 turns."
    await rig.settle(*roots)
    assert [rig.texts(root) for root in roots] == [["Stopped by ann."]] * 2


async def test_only_the_owner_or_an_admin_stops_a_turn(rig):
    await rig.start()
    root, other = await rig.hold("one"), await rig.hold("two", by="bob")
    await rig.say("!stop", root, by="bob")
    await until(lambda: "owner, or an admin" in "".join(rig.texts(root)))
    await rig.ask("!stop", root, by="root")
    assert rig.texts(root)[-1] == "Stopped by root."
    assert "stop all" in await rig.reply_to("!stop", by="root")
    assert await rig.reply_to("!stop all", by="root") == "Stopped 1 turn."
    await rig.settle(other)
    assert rig.texts(other) == ["Stopped by root."]


async def test_retry_takes_turns_that_were_stopped_together_in_order_and_an_older_one_last(rig):
    await rig.start()
    root = await rig.hold("given-up")
    await rig.ask("!stop", root)
    await rig.hold("first", root)
    queued = [f"q{number}" for number in range(25)]
    for word in queued:
        await rig.say(f"do: say {word}", root)
    await rig.ask("!stop", root)
    rig.release("given-up")
    rig.release("first")
    for _ in range(len(queued) + 2):
        await rig.say("!retry", root)
    await rig.settle(root)
    assert rig.texts(root, "answer") == ["first", *queued, "given-up"]


async def test_retry_passes_over_a_turn_that_a_later_message_replaced(rig):
    await rig.start(turns={"mid_run": "interrupt"})
    root = await rig.hold("replaced")
    await rig.hold("wanted", root)
    await rig.ask("!stop", root)
    rig.release("replaced")
    rig.release("wanted")
    assert await rig.reply_to("!retry", root) == "wanted"


async def test_new_starts_afresh_and_switch_goes_back(rig):
    await rig.start()
    dm = await rig.ask("old topic", chat="dm")
    await rig.say("!new", dm)
    assert await rig.prompt_for("new topic", dm) == "Request from ann:\nnew topic"
    listing = await rig.reply_to("!sessions", dm)
    assert "**2** (current)" in listing
    assert "old topic" in listing
    assert "topic" not in await rig.reply_to("!sessions", chat="dm", by="bob")
    assert "from 1 to 1" in await rig.reply_to("!switch 2", chat="dm", by="bob")
    await rig.ask("!switch 1", dm)
    prompt = await rig.prompt_for("back", dm)
    assert "old topic" in prompt
    assert "new topic" not in prompt


async def test_new_in_a_thread_resets_that_lane_and_a_channel_takes_an_admin(rig):
    await rig.start()
    await rig.ask("channel fact")
    root = await rig.ask("thread fact")
    await rig.ask("!new", root)
    prompt = await rig.prompt_for("afresh", root)
    assert "channel fact" in prompt
    assert "thread fact" not in prompt

    assert "Only an admin" in await rig.reply_to("!new")
    assert "channel fact" in await rig.prompt_for("still")
    await rig.ask("!new", by="root")
    assert "fact" not in await rig.prompt_for("clean")


@pytest.mark.parametrize(("split", "skew"), [("daily", 86400 + 3600), ("2h", 7300)])
async def test_a_binding_splits_sessions_by_rule_and_says_so(rig, split, skew):
    await rig.start(bindings=[{"peer": "ann", "split": split}])
    dm = await rig.ask("yesterday", chat="dm")
    rig.skip(skew)
    assert "yesterday" not in await rig.prompt_for("today", dm)
    assert "new session" in rig.texts(dm)[1]
    assert "2 turns" not in await rig.reply_to("!sessions", dm)


async def test_agent_hands_a_thread_over_durably_with_its_context(rig):
    agents = {"coder": rig.agent(), "secret": rig.agent()}
    agents["reviewer"] = {"command": ["cat"], "protocol": "plain"}
    await rig.start(agents=agents, bindings=[{"chat": "C1", "on_call": ["reviewer"]}])
    root = await rig.ask("do: say I wrote parser.py")
    assert "isn't bound" in await rig.reply_to("!agent secret", root)
    assert "Only an admin" in await rig.reply_to("!agent reviewer")
    await rig.ask("!agent reviewer", root)
    await rig.restart()
    seen = await rig.reply_to("review it", root, mentions_bot=False)
    assert "- Agent coder:\n> I wrote parser.py" in seen
    assert await rig.reply_to("another thread") == "echo: another thread"
    await rig.ask("!agent default", root)
    assert "Agent reviewer" in await rig.prompt_for("and back", root, mentions_bot=False)


async def test_model_and_mode_apply_to_later_turns_and_never_loosen_permissions(rig):
    flags = ("--models", "small,large", "--modes", "default,bypassPermissions")
    await rig.start(agents={"coder": rig.agent(*flags)})
    root = await rig.ask("hello")
    assert "small, large" in await rig.reply_to("!model huge", root)
    await rig.ask("!model large", root)
    await rig.ask("!mode bypassPermissions", root)
    assert await rig.reply_to("do: settings", root) == "mode=default model=large"
    assert await rig.reply_to("do: settings") == "mode=default model=small"


async def test_usage_is_shown_and_limited_for_a_person_and_an_agent(rig):
    await rig.start(
        agents={"coder": rig.agent(daily={"cost": 1})}, limits={"person_daily": {"tokens": 1000}}
    )
    await rig.ask("do: usage 900 100 0.5 ; say ok")
    assert "you: 1,000 tokens, $0.50" in await rig.reply_to("!status")
    assert "your daily limit of 1,000 tokens" in await rig.reply_to("more")
    await rig.ask("do: usage 1 1 0.5 ; say ok", by="bob")
    assert "daily limit of $1.00" in await rig.reply_to("more", by="bob")
    rig.skip(2 * 86400)
    assert await rig.reply_to("more") == "echo: more"


async def test_two_threads_change_one_file_and_each_has_its_own_diff(rig):
    repository = rig.folder / "repository"
    repository.mkdir()
    (repository / "app.txt").write_text("original\n")
    for step in ("init -q", "add .", "-c user.name=t -c user.email=t@localhost commit -qm first"):
        subprocess.run(["git", *step.split()], cwd=repository, check=True)
    await rig.start(agents={"coder": rig.agent(cwd=repository)})
    script = "do: write app.txt {} ; wait " + str(rig.folder / "go") + " ; say done"
    threads = {word: await rig.say(script.format(word)) for word in ("left", "right")}
    await until(lambda: len(rig.prompts()) == 2)
    rig.release("go")
    await rig.settle(*threads.values())
    for word, root in threads.items():
        assert f"-original\n+{word}\n" in await rig.reply_to("!diff", root)
    assert (repository / "app.txt").read_text() == "original\n"


async def test_a_turns_cost_is_not_counted_again_after_a_restart(rig):
    await rig.start()
    root = await rig.ask("do: usage 1 1 0.5 ; say ok")
    await rig.restart()
    total = '{"sessionUpdate": "usage_update", "cost": {"amount": 0.75, "currency": "USD"}}'
    await rig.ask(f"do: update {total} ; say ok", root)
    assert "$0.75" in await rig.reply_to("!status", root)


async def test_handing_a_channel_over_takes_plain_replies_in_its_threads_along(rig):
    agents = {"coder": rig.agent(), "reviewer": rig.agent()}
    await rig.start(agents=agents, bindings=[{"chat": "C1", "on_call": ["reviewer"]}])
    root = await rig.ask("hello")
    await rig.ask("!agent reviewer", by="root")
    assert "- Agent coder:" in await rig.prompt_for("and you?", root, mentions_bot=False)


async def test_diff_in_a_terminal_that_continues_a_chat_shows_that_terminals_lane(rig):
    repository = make_repository(rig.folder / "app")
    await rig.start(agents={"coder": rig.agent(cwd=str(repository))})
    await rig.ask("in the chat")
    key = "agent:coder:discord:work:chat:C1"
    visit = await rig.ask("do: write note.txt plum ; say ok", chat="T", session=key)
    assert "+plum" in await rig.reply_to("!diff", visit, session=key)


async def test_a_terminal_that_mistypes_an_agent_gets_the_name_and_makes_no_session(rig):
    await rig.start()
    reply = await rig.reply_to("hello", agent="codr")
    assert "coder" in reply and "retry" not in reply
    assert await rig.db.read(sessions.listing) == []
