"""Agents passing work to each other, through the real MCP server."""

import asyncio

import pytest

from laneway.web import tools
from tests.runtime.rig import address, until
from tests.runtime.team import (
    call,
    do,
    events,
    gate,
    mcp,
    phases,
    posted,
    reach,
    result_of,
    send,
    start,
    tokens,
)

ONE_SLOT = {"max_concurrent": 1}


def waiting_send(agent, *steps):
    arguments = {"agent": agent, "message": do(*steps)}
    return {"name": "sessions_send", "arguments": arguments, "_meta": {"progressToken": "p"}}


async def test_a_waiting_send_hands_the_answer_to_the_caller_alone(rig):
    await start(rig, "a", "b")
    message = await rig.ask(do("say got:", send("b", "say 42")))
    assert rig.texts(message) == ["**a** asks **b**: do: say 42", "got:42"]
    assert rig.prompts("\ndo: say 42") == ["Request from agent a, for ann:\ndo: say 42"]
    # Nor does it come a second time, as news, on the caller's next turn.
    assert "42" not in await rig.prompt_for("next", message)


async def test_a_send_without_waiting_answers_the_thread_and_the_caller_hears_later(rig):
    await start(rig, "a", "b")
    message = await rig.say(do(send("b", gate(rig, "go"), "say 42", wait=False)))
    await until(lambda: rig.texts(message, "answer"))
    rig.release("go")
    await rig.settle(message)
    assert rig.texts(message, "answer")[1:] == ["**b** (for a)\n\n42"]
    assert "- Agent b:\n> 42" in await rig.prompt_for("next", message)


async def test_the_target_keeps_one_context_for_each_thread(rig):
    await start(rig, "a", "b", sessions={"threads": "separate"})
    first = await rig.ask(do(send("b", "say plum")))
    assert "plum" in await rig.reply_to(do(send("b", "recall")), first)
    assert "plum" not in await rig.reply_to(do(send("b", "recall")))


async def test_a_cap_of_one_runs_a_chain_of_waits(rig):
    await start(rig, "a", "b", "c", turns=ONE_SLOT)
    message = await rig.say(do(send("b", send("c", gate(rig, "go"), "say deep"))))
    await reach(rig, a="waiting", b="waiting", c="running")
    assert rig.gateway.lifecycle.queue.running == 1
    await until(lambda: any("Waiting for b" in text for text in rig.texts(message, "progress")))
    rig.release("go")
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["deep"]


async def test_waiting_stops_the_callers_clock(rig):
    await start(rig, "a", "b", turns={"timeout": 3})
    # The first call loads the tool server, which would count against the limit.
    await rig.ask(do("mcp sessions_list {}"))
    message = await rig.ask(do(send("b", "sleep 1.6", "say 1"), send("b", "sleep 1.6", "say 2")))
    assert rig.texts(message, "answer", "failure") == ["12"]


async def test_a_wait_that_would_close_a_cycle_is_refused_at_once(rig):
    await start(rig, "a", "b", "c")
    answer = await rig.reply_to(do(send("b", send("c", send("a", "say never")))))
    assert answer.startswith("mcp error: Waiting for a would never end")
    assert "can't wait for yourself" in await rig.reply_to(do(send("a", "say never")))
    assert not rig.prompts("\ndo: say never")


async def test_a_cycle_across_two_chains_is_refused_too(rig):
    await start(rig, "a", "b", bindings=[{"on_call": ["b"]}])
    message = await rig.say("b: " + do(gate(rig, "go"), send("a", "say never")), by="bob")
    await reach(rig, b="running")
    await rig.say("a: " + do(send("b", "say at last")), message)
    await until(lambda: phases(rig) == [("a", "waiting"), ("b", "queued"), ("b", "running")])
    rig.release("go")
    await rig.settle(message)
    refusal, answer = rig.texts(message, "answer")
    assert "would never end" in refusal
    assert answer == "at last"


async def test_waits_in_different_threads_make_no_cycle(rig):
    await start(rig, "a", "b", bindings=[{"on_call": ["b"]}])
    await rig.say(do(send("b", gate(rig, "go"))))
    await reach(rig, a="waiting", b="running")
    assert await rig.reply_to("b: " + do(send("a", "say fine"))) == "fine"


async def test_a_send_without_waiting_may_return_to_an_earlier_agent(rig):
    await start(rig, "a", "b")
    message = await rig.ask(do(send("b", send("a", "say again", wait=False))))
    assert rig.texts(message, "answer")[-1] == "**a** (for b)\n\nagain"


async def test_a_loop_of_three_agents_runs_out_of_hops(rig):
    await start(rig, "a", "b", "c", chains={"max_hops": 4})
    step = "say never"
    for agent in reversed("bcabca"):
        step = send(agent, step, wait=False)
    message = await rig.ask(do(step))
    assert len(rig.prompts()) == 5
    assert sum("used up its hops" in text for text in rig.texts(message, "answer")) == 1


async def test_sends_and_spawns_share_one_budget_which_the_next_request_renews(rig):
    await start(rig, "a", "b", "c", chains={"max_turns": 3})
    spawn = mcp("sessions_spawn", task=do("say NO_REPLY"))
    script = do(spawn, send("b", send("c", "say -one-")), send("b", "say -two-"))
    message = await rig.ask(script)
    assert "-one-mcp error: This chain has used up its turns" in rig.texts(message, "answer")[0]
    assert await rig.reply_to(do(send("b", "say anew")), message) == "anew"


async def test_a_chain_has_one_owner(rig):
    await start(rig, "a", "b")
    message = await rig.say(do(send("b", "ask execute make")))
    (card,) = await until(lambda: rig.posts(message, "question"))
    assert "Only the person" in await rig.press(card, "Allow", by="bob")
    await rig.press(card, "Allow")
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["allowed"]


async def test_stop_ends_the_whole_chain_and_no_other(rig):
    await start(rig, "a", "b", "c", "d", "e", turns={"max_concurrent": 9})
    never = (gate(rig, "never"), "say survived")
    script = do(
        send("d", *never, wait=False),
        mcp("sessions_spawn", agent="e", task=do(*never)),
        send("b", send("c", *never)),
    )
    message = await rig.say(script)
    await reach(rig, a="waiting", b="waiting", c="running", d="running", e="running")
    other = await rig.hold("other")

    await rig.say("!stop", message, by="bob")
    await until(lambda: "Only a turn's owner" in rig.texts(message)[-1])
    await rig.ask("!stop", message)
    assert phases(rig) == [("a", "running")]
    assert rig.gateway.lifecycle.queue.running == 1
    assert not rig.texts(message, "answer")
    assert sum("Stopped by" in text for text in rig.texts(message)) == 1
    rig.release("other")
    await rig.settle(other)
    assert rig.texts(other, "answer") == ["other"]


async def test_an_interrupted_caller_takes_its_callee_with_it(rig):
    await start(rig, "a", "b", turns={"mid_run": "interrupt"})
    message = await rig.say(do(send("b", gate(rig, "never"))))
    await reach(rig, a="waiting", b="running")
    await rig.ask(do("say instead"), message)
    assert rig.texts(message, "answer") == ["instead"]


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("error out of cheese", "mcp error: b didn't finish."),
        ("exit", "mcp error: b didn't finish."),
        ("say NO_REPLY", "b finished, and had nothing to say."),
    ],
)
async def test_the_caller_learns_how_the_callee_ended(rig, step, result):
    await start(rig, "a", "b")
    message = await rig.ask(do(send("b", step)))
    (only,) = rig.texts(message, "answer", "failure")
    assert only.startswith(result)


async def test_a_long_wait_streams_progress(rig, monkeypatch):
    monkeypatch.setattr(tools, "PROGRESS_EVERY", 0.05)
    await start(rig, "a", "b")
    await rig.hold("caller")
    params = waiting_send("b", gate(rig, "go"), "say 42")
    async with posted(rig, tokens(rig)[0], "tools/call", params, id=7) as response:
        stream = events(response)
        beats = [(await anext(stream))["params"] for _ in range(3)]
        rig.release("go")
        assert (await result_of(response))["content"][0]["text"] == "42"
    assert [(b["progressToken"], b["progress"]) for b in beats] == [("p", 1), ("p", 2), ("p", 3)]


@pytest.mark.parametrize("how", ["hangs up", "cancels", "ends its turn"])
async def test_an_answer_that_the_caller_gave_up_on_goes_to_the_thread_once(rig, how):
    await start(rig, "a", "b")
    message = await rig.hold("caller")
    (token,) = tokens(rig)
    params = waiting_send("b", gate(rig, "go"), "say 42")
    async with posted(rig, token, "tools/call", params, id=7) as response:
        await reach(rig, a="waiting", b="running")
        if how == "cancels":
            async with posted(rig, token, "notifications/cancelled", {"requestId": 7}):
                assert (await result_of(response))["isError"]
        elif how == "ends its turn":
            rig.release("caller")
            assert (await result_of(response))["isError"]
    await until(lambda: ("a", "waiting") not in phases(rig))
    rig.release("go")
    rig.release("caller")
    await rig.settle(message)
    assert sorted(rig.texts(message, "answer")) == ["**b** (for a)\n\n42", "caller"]
    assert rig.gateway.lifecycle.queue.running == 0


async def test_an_answer_is_kept_if_the_caller_hangs_up_while_it_waits_for_a_slot(rig):
    await start(rig, "a", "b")
    message = await rig.hold("caller")
    params = waiting_send("b", gate(rig, "go"), "say 42")
    async with posted(rig, tokens(rig)[0], "tools/call", params, id=7):
        await reach(rig, a="waiting", b="running")
        rig.gateway.lifecycle.queue.slots = 0
        rig.release("go")
        await reach(rig, a="resuming")
    assert await until(lambda: rig.texts(message, "answer")) == ["**b** (for a)\n\n42"]


async def test_one_lane_cant_cancel_anothers_call(rig):
    await start(rig, "a", "b")
    await rig.hold("caller")
    await rig.hold("other", by="bob")
    token, others = tokens(rig)
    params = waiting_send("b", gate(rig, "go"), "say 42")
    async with posted(rig, token, "tools/call", params, id=7) as response:
        await until(lambda: ("a", "waiting") in phases(rig))
        async with posted(rig, others, "notifications/cancelled", {"requestId": 7}):
            await call(rig, others, "sessions_list")
        rig.release("go")
        assert (await result_of(response))["content"][0]["text"] == "42"


async def test_a_crash_during_a_wait_is_told_once_and_retry_continues_the_caller(rig):
    await start(rig, "a", "b")
    message = await rig.say(do(send("b", gate(rig, "go"), "say 42")))
    await reach(rig, a="waiting", b="running")
    await rig.restart(crash=True)
    await rig.settle(message)
    (notice,) = rig.texts(message, "answer", "failure")
    assert "restarted" in notice

    rig.release("go")
    await rig.ask("!retry", message)
    assert rig.texts(message, "answer") == ["42"]


async def test_a_callee_that_was_queued_at_a_crash_runs_and_answers_the_thread_once(rig):
    await start(rig, "a", "b")
    message = await rig.hold("caller")
    rig.gateway.lifecycle.queue.slots = 0
    async with posted(rig, tokens(rig)[0], "tools/call", waiting_send("b", "say 42"), id=7):
        await reach(rig, a="waiting", b="queued")
        await rig.restart(crash=True)
    await rig.settle(message)
    await rig.restart(crash=True)
    await rig.settle(message)
    assert rig.texts(message, "answer") == ["**b** (for a)\n\n42"]


async def test_a_result_that_was_handed_over_before_a_crash_is_not_posted_but_a_retry_has_it(rig):
    await start(rig, "a", "b")
    message = await rig.say(do(send("b", "say 42"), gate(rig, "go")))
    await until(lambda: len(rig.prompts()) == 2)
    await reach(rig, a="running")
    await rig.restart(crash=True)
    await rig.settle(message)
    assert not rig.texts(message, "answer")
    rig.release("go")
    await rig.ask("!retry", message)
    assert "- Agent b:\n> 42" in rig.prompts(message.text)[-1]


async def test_a_drain_lets_a_waiting_caller_get_its_answer(rig):
    await start(rig, "a", "b", turns={"drain_timeout": 15})
    message = await rig.say(do(gate(rig, "go"), send("b", "say 42")))
    await reach(rig, a="running")
    scheduler, stopping = rig.gateway.lifecycle.queue, asyncio.create_task(rig.stop())
    await until(lambda: scheduler.paused)
    rig.release("go")
    await stopping
    assert rig.texts(message, "answer") == ["42"]


async def test_a_spawned_task_has_its_own_lane_and_reports_to_the_thread(rig):
    await start(rig, "a")
    message = await rig.say(do(mcp("sessions_spawn", task=do(gate(rig, "go"), "say built"))))
    await until(lambda: rig.texts(message, "answer"))
    await rig.say(do("say meanwhile"), message)
    await until(lambda: "meanwhile" in rig.texts(message, "answer"))
    rig.release("go")
    await rig.settle(message)
    assert rig.texts(message, "notice")[0].startswith("**a** starts a background task")
    assert rig.texts(message, "answer")[-1] == "**a** (in the background)\n\nbuilt"
    assert {sent.post.address for sent in rig.room.sent} == {address(message)}
    assert (await rig.prompt_for("and?", message)).count("> built") == 1


async def test_an_agent_reaches_only_those_that_its_owner_may_use_and_send_to_names(rig):
    bindings = [{"chat": "OPS", "agents": ["ops"], "allow": ["ann"]}]
    await start(rig, "a", "b", "ops", b={"send_to": []}, bindings=bindings)
    assert await rig.reply_to(do(send("ops", "say deployed"))) == "deployed"
    refusal = "mcp error: You can't send to {!r}. You can send to: {}.".format
    assert await rig.reply_to(do(send("ops", "say x")), by="bob") == refusal("ops", "b")
    assert await rig.reply_to(do(send("nope", "say x")), by="bob") == refusal("nope", "b")
    spawn = mcp("sessions_spawn", agent="ops", task="x")
    assert await rig.reply_to(do(spawn), by="bob") == refusal("ops", "b")
    assert await rig.reply_to(do(send("b", send("a", "say x")))) == refusal("a", "nobody")


@pytest.mark.parametrize(("how", "told"), [("stop", "Stopped by"), ("crash", "restarted")])
async def test_a_callee_that_nobody_waits_for_any_more_tells_its_own_end(rig, how, told):
    await start(rig, "a", "b")
    message = await rig.hold("caller")
    params = waiting_send("b", gate(rig, "go"), "say 42")
    async with posted(rig, tokens(rig)[0], "tools/call", params, id=7):
        await reach(rig, a="waiting", b="running")
    rig.release("caller")
    await reach(rig, b="running")
    await until(lambda: rig.texts(message, "answer"))
    await (rig.say("!stop", message) if how == "stop" else rig.restart(crash=True))
    await rig.settle(message)
    (notice,) = rig.texts(message, "failure")
    assert notice.startswith("**b** (for a)") and told in notice
    rig.release("go")
    assert await rig.reply_to("!retry", message) == "**b** (for a)\n\n42"


async def test_a_caller_that_is_stopped_speaks_for_its_callee(rig):
    await start(rig, "a", "b")
    message = await rig.say(do(send("b", gate(rig, "never"))))
    await reach(rig, a="waiting", b="running")
    await rig.ask("!stop", message)
    assert rig.texts(message, "failure") == ["Stopped by ann."]
