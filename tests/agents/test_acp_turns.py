import asyncio
import base64
import json
import subprocess
import sys

import pytest
from acp import schema

from laneway.agents import process
from laneway.agents.acp import instance, session
from laneway.domain.errors import AgentError
from laneway.domain.work import Image, Plan, Prompt, Text, Thought, ToolServer, Usage
from tests.agents.rig import Ears, Lane, alive, gone, stop, until


def update(kind, **fields):
    return f"update {json.dumps({'sessionUpdate': kind, **fields})}"


def chunk(text, **fields):
    return update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def codex_status(status):
    return update("session_info_update", _meta={"codex": {"threadStatus": {"type": status}}})


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(session, "CANCEL_TIMEOUT", 0.2)
    monkeypatch.setattr(instance, "CLOSE_TIMEOUT", 0.2)


async def test_every_update_arrives_in_order_before_the_prompt_returns(rig):
    assert await Lane(rig.agent()).run("chunks 5000") == "".join(f"{n} " for n in range(5000))


async def test_thoughts_plans_and_tools_are_no_part_of_the_answer(rig):
    lane = Lane(rig.agent())
    notice = update("notice", severity="warning", title="Slow", description="retrying")
    assert await lane.run(f"think hm ; {notice} ; plan a,b ; tool grep") == ""
    thought, warning, plan, started, finished = lane.ears.updates
    assert (thought, warning) == (Thought("hm"), Thought("Slow: retrying"))
    assert plan == Plan((("a", "in_progress"), ("b", "pending")))
    assert (finished.id, finished.title, finished.status) == (started.id, "grep", "completed")


@pytest.mark.parametrize(
    ("script", "answer"),
    [
        ("say a ; say b", "ab"),
        ("say a ; tool t ; say b", "a\n\nb"),
        ("say a\\n ; tool t ; say b", "a\n\nb"),
        ("say a\\n ; tool t ; say \\nb", "a\n\nb"),
        ("tool t ; say b", "b"),
        (" ; ".join(chunk(t, messageId=m) for t, m in ("a1", "b1", "c2")), "ab\n\nc"),
    ],
)
async def test_separate_messages_are_joined_by_one_blank_line(rig, script, answer):
    assert await Lane(rig.agent()).run(script) == answer


async def test_noise_on_the_wire_is_skipped(rig):
    noise = [
        "raw Welcome!",
        "raw [1, 2]",
        "raw " + "[" * 100_000,
        'raw {"id": 999, "result": {}}',
        'raw {"id": [], "result": {}}',
        'raw {"method": "session/update", "params": {}}',
        'raw {"method": "auth/status_update", "params": {}}',
        update("from_the_future"),
        update("plan", entries=7),
        update("usage_update", cost={"amount": "lots", "currency": "USD"}),
        update("agent_message_chunk", content=None),
    ]
    lane = Lane(rig.agent())
    assert await lane.run(" ; ".join([*noise, "say fine", "stop from_the_future"])) == "fine"
    assert lane.ending.reason == "done"


async def test_half_a_character_can_still_be_stored(rig):
    assert await Lane(rig.agent()).run(chunk("한\ud83d")) == "한?"


async def test_a_long_line_passes(rig):
    assert len(await Lane(rig.agent()).run("big 3000000")) == 3_000_000


async def test_a_line_past_the_limit_ends_the_agent(rig, monkeypatch):
    monkeypatch.setattr(process, "LONGEST_LINE", 2**16)
    lane = Lane(rig.agent())
    with pytest.raises(AgentError, match="sent a message of over"):
        await lane.run("big 3000000")
    assert await lane.run("say back") == "back"


@pytest.mark.parametrize(
    ("reason", "ending"),
    [("max_tokens", "limit"), ("max_turn_requests", "limit"), ("refusal", "refusal")],
)
async def test_stop_reasons(rig, reason, ending):
    lane = Lane(rig.agent())
    await lane.run(f"stop {reason}")
    assert lane.ending.reason == ending


async def test_late_output_goes_to_the_turn_that_caused_it(rig):
    lane, first = Lane(rig.agent()), Ears()
    await lane.run(f"say now ; later {rig.root / 'ended'} say later", first)
    (rig.root / "ended").touch()
    await until(lambda: first.text == "now\n\nlater")
    assert await lane.run("say next") == "next"
    assert first.text == "now\n\nlater"


async def test_a_model_error_fails_the_turn_and_not_the_session(rig):
    lane = Lane(rig.agent(env={"KEY": "sk-0123456789"}))
    body = json.dumps({"error": {"message": "too long for sk-0123456789"}})
    with pytest.raises(AgentError) as failure:
        await lane.run(f"error Internal error: {body}")
    assert str(failure.value) == "Agent coder failed: too long for ***"
    assert await lane.run("say fine") == "fine"
    assert len(rig.started()) == 1


@pytest.mark.parametrize("step", ["fail -32000 No", "fail 401 No", "error Invalid API key"])
async def test_an_auth_error_says_how_to_log_in(rig, step):
    with pytest.raises(AgentError, match="opencode auth login"):
        await Lane(rig.agent(preset="opencode")).run(step)


async def test_an_error_that_codex_passes_off_as_an_answer_is_a_failure(rig):
    lane = Lane(rig.agent())
    with pytest.raises(AgentError, match="failed: quota exceeded"):
        await lane.run(f"say Looking. ; {codex_status('systemError')} ; say quota exceeded")
    assert lane.ears.text == "Looking."
    recovered = f"{codex_status('systemError')} ; {codex_status('active')} ; say fine"
    assert await lane.run(recovered) == "fine"


async def test_an_agent_that_dies_fails_its_turn_and_the_next_one_respawns_it(rig):
    tools = ToolServer("laneway", "http://127.0.0.1:1/mcp", "lane-token")
    agent = rig.agent(env={"KEY": "sk-0123456789"})
    lane, other = Lane(agent, tools=tools), Lane(agent, "b")
    working = await other.begin("wait go ; say unharmed")
    with pytest.raises(AgentError) as failure:
        await lane.run(f"stderr {'x' * 100_000} ; stderr sk-0123456789 lane-token ; exit")
    assert str(failure.value).startswith("Agent coder exited with status 3.")
    assert str(failure.value).endswith("*** ***\nscripted exit\n```")
    assert len(str(failure.value)) < 1000

    assert "exit" in await lane.run("recall")
    (rig.root / "work/b/go").touch()
    assert await working == "unharmed"


async def test_stderr_that_several_sessions_share_is_shown_to_none(rig):
    agent = rig.agent(lanes_per_process=2)
    await Lane(agent, "a", "alice").run("stderr private words")
    with pytest.raises(AgentError, match=r"status 3\.$"):
        await Lane(agent, "b", "bob").run("exit")


async def test_a_cancelled_turn_is_drained_and_the_process_kept(rig):
    lane = Lane(rig.agent())
    await stop(await lane.begin("sleep 60 ; say old"))
    assert await lane.run("say new") == "new"
    assert (len(rig.seen("session/cancel")), len(rig.started())) == (1, 1)


async def test_an_agent_that_ignores_a_cancel_is_gone_before_it_goes_on(rig, impatient):
    lane = Lane(rig.agent())
    await stop(await lane.begin("hang"))
    assert not alive(rig.started()[0])
    assert "hang" in await lane.run("recall")
    assert lane.origin == "kept"


async def test_a_second_cancel_still_keeps_the_old_prompt_out_of_the_next_turn(rig):
    lane = Lane(rig.agent())
    task = await lane.begin("hang")
    task.cancel()
    await until(lambda: rig.seen("session/cancel"))
    await stop(task)
    assert await lane.run("say new") == "new"
    assert not alive(rig.started()[0])


async def test_a_stuck_lane_does_not_cost_its_neighbour_a_turn(rig, impatient):
    agent = rig.agent(lanes_per_process=4)
    stuck, neighbour, resting = Lane(agent), Lane(agent, "b"), Lane(agent, "c")
    shared = await resting.pid()
    working = await neighbour.begin("wait go ; say finished")
    await stop(await stuck.begin("hang"))

    assert await stuck.pid() != shared
    assert stuck.origin == "lost"
    (rig.root / "work/b/go").touch()
    assert await working == "finished"
    await gone(shared)
    for lane in (neighbour, resting):
        await lane.run("nothing")
        assert lane.origin == "kept"


async def test_a_stuck_lane_keeps_its_context_once_the_process_is_gone(rig, impatient):
    agent = rig.agent(lanes_per_process=4)
    stuck = Lane(agent)
    shared = await Lane(agent, "b").pid()
    await stop(await stuck.begin("hang"))
    assert not alive(shared)
    assert "hang" in await stuck.run("recall")


async def test_codex_has_its_session_closed_so_that_a_cancel_ends_its_command(rig):
    agent = rig.agent(preset="codex")
    lane, shared = Lane(agent), await Lane(agent, "b").pid()
    await stop(await lane.begin("sleep 60"))
    assert len(rig.seen("session/close")) == 1
    assert (await lane.pid(), lane.origin) == (shared, "kept")


async def test_steering_joins_the_running_prompt_only(rig):
    lane = Lane(rig.agent("--steering"))
    task = await lane.begin("wait go")
    assert await lane.context.steer(Prompt("do: say steered ; write go now"))
    assert await task == "steered"
    assert not await lane.context.steer(Prompt("too late"))
    assert len(rig.seen("_session/steering")) == 1


async def test_steering_is_not_tried_where_it_is_not_offered(rig):
    lane = Lane(rig.agent())
    task = await lane.begin("sleep 60")
    assert not await lane.context.steer(Prompt("more"))
    await stop(task)
    assert not rig.seen("_session/steering")


async def test_usage_is_for_one_turn(rig):
    lane = Lane(rig.agent())
    await lane.run("usage 100 10 0.5")
    await lane.run("usage 7 3 0.25")
    assert lane.ears.usage == Usage(7, 3, 0.25)
    await lane.run("nothing")
    assert lane.ears.usage == Usage()


@pytest.mark.parametrize(
    ("lives", "costs"),
    [
        pytest.param([[1, 3], [3.5]], [1, 2, 0.5], id="the total goes on"),
        pytest.param([[1, 3], [0.5, 2]], [1, 2, 0.5, 1.5], id="it starts afresh"),
        pytest.param([[5], [6, 9], [5.5]], [5, 1, 3, 0.5], id="a kill loses the last stretch"),
    ],
)
async def test_cost_across_resumes(rig, lives, costs):
    lane, billed = Lane(rig.agent()), []
    for totals in lives:
        for total in totals:
            await lane.run(update("usage_update", cost={"amount": total, "currency": "USD"}))
            billed.append(lane.ears.usage.cost)
        await lane.agent.release(lane.seat)
    assert billed == costs


async def test_images_go_inline_to_an_agent_that_takes_them(rig):
    (rig.root / "a.png").write_bytes(b"png")
    images = tuple(Image(rig.root / name, "image/png") for name in ("a.png", "deleted.png"))
    await Lane(rig.agent("--images")).run("nothing", images=images)
    await Lane(rig.agent()).run("nothing", images=images)

    (picture, text), (only,) = (entry["prompt"] for entry in rig.seen("session/prompt"))
    assert base64.b64decode(picture["data"]) == b"png"
    assert text["text"] == only["text"] == "do: nothing"


async def test_a_listener_that_raises_harms_no_other_lane(rig):
    class Deaf(Ears):
        def update(self, update):
            if update == Text("boom"):
                raise RuntimeError
            super().update(update)

    assert await Lane(rig.agent()).run("say boom ; say after", Deaf()) == "after"


async def test_all_that_is_sent_fits_the_protocols_schema(rig):
    models = {
        "initialize": schema.InitializeRequest,
        "session/new": schema.NewSessionRequest,
        "session/load": schema.LoadSessionRequest,
        "session/resume": schema.ResumeSessionRequest,
        "session/set_mode": schema.SetSessionModeRequest,
        "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
        "session/prompt": schema.PromptRequest,
        "session/cancel": schema.CancelNotification,
        "session/close": schema.CloseSessionRequest,
    }
    picture = rig.root / "a.png"
    picture.write_bytes(b"png")
    tools = ToolServer("laneway", "http://127.0.0.1:1/mcp", "token")
    for restore in ((), ("--no-resume",)):
        flags = ("--images", "--modes", "a,b", "--models", "x,y", *restore)
        agent = rig.agent(*flags, lanes_per_process=2, permissions="allow")
        lane = Lane(agent, tools=tools)
        await Lane(agent, "b").run("nothing")
        await lane.run("nothing", images=(Image(picture, "image/png"),), model="y", mode="b")
        await agent.release(lane.seat)
        await stop(await lane.begin("sleep 60"))

    assert {entry["method"] for entry in rig.seen()} == set(models)
    for entry in rig.seen():
        sent = entry["params"]
        if entry["method"] == "session/new":
            del sent["sessionId"]  # The scripted agent adds it.
        # The models drop what they don't know, so a clean round trip is the real check.
        parsed = models[entry["method"]].model_validate(sent)
        assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == sent


async def test_the_sdk_stays_out_of_the_gateway():
    check = "import sys, laneway.agents.build; sys.exit('acp' in sys.modules)"
    await asyncio.to_thread(subprocess.run, [sys.executable, "-c", check], check=True)
