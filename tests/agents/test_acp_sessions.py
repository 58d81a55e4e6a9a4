import asyncio

import pytest

from laneway.agents.acp import connection
from laneway.agents.acp.settings import Setting
from laneway.domain.errors import AgentError
from laneway.domain.work import Choices, ToolServer
from tests.agents.rig import Lane, alive, gone, stop, until

CLAUDE_MODES = ("--modes", "auto,default,plan,acceptEdits,bypassPermissions")


def tools(token):
    return ToolServer("laneway", "http://127.0.0.1:1/mcp", token)


async def saved_by_an_earlier_run(rig, *flags, **fields):
    lane = Lane(rig.agent(*flags))
    await lane.run("say old answer", **fields)
    await lane.agent.close()
    return lane.saved


@pytest.mark.parametrize(
    ("flags", "method"),
    [
        ((), "session/resume"),
        (("--replay-on-resume",), "session/resume"),
        (("--no-resume",), "session/load"),
        (("--no-resume", "--null-load"), "session/load"),
    ],
)
async def test_a_restart_keeps_the_context_and_reposts_nothing(rig, flags, method):
    lane = Lane(rig.agent(*flags), saved=await saved_by_an_earlier_run(rig), tools=tools("new"))
    assert await lane.run("recall") == "do: say old answer\ndo: recall"
    assert lane.origin == "kept"
    ((server,),) = (entry["mcp_servers"] for entry in rig.seen(method))
    assert server["headers"] == [{"name": "Authorization", "value": "Bearer new"}]


async def test_a_live_session_is_never_reloaded(rig):
    lane, origins = Lane(rig.agent()), []
    for _ in range(3):
        await lane.run("usage 1 1 1")
        origins.append(lane.origin)
    assert origins == ["new", "kept", "kept"]
    opening = [entry["method"] for entry in rig.seen() if entry["method"] != "session/prompt"]
    assert opening == ["initialize", "session/new"]


async def test_a_session_that_cannot_be_closed_is_not_loaded_into_its_process_again(rig):
    agent = rig.agent("--no-close", lanes_per_process=8)
    lane, shared = Lane(agent), await Lane(agent, "b").pid()
    assert await lane.pid() == shared
    await agent.release(lane.seat)
    assert await lane.pid() != shared


@pytest.mark.parametrize("flags", [("--refuse-load",), ("--no-load", "--no-resume")])
async def test_a_refusal_starts_afresh_and_says_so(rig, flags):
    old = await saved_by_an_earlier_run(rig)
    lane = Lane(rig.agent(*flags), saved=old)
    assert await lane.run("recall") == "do: recall"
    assert lane.origin == "lost"
    assert lane.saved != old


async def test_a_context_from_another_folder_or_agent_is_lost(rig):
    for saved in (await saved_by_an_earlier_run(rig), "not ours"):
        lane = Lane(rig.agent(shared_folder=True), saved=saved)
        assert (await lane.run("recall"), lane.origin) == ("do: recall", "lost")


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--slow-load", 60), "did not answer"), (("--load-error", -32000), "Log in")],
)
async def test_a_load_that_may_work_later_keeps_the_saved_id(rig, monkeypatch, flags, message):
    saved = await saved_by_an_earlier_run(rig)
    with monkeypatch.context() as patch, pytest.raises(AgentError, match=message):
        patch.setattr(connection, "CALL_TIMEOUT", 0.5)
        await Lane(rig.agent(*flags), saved=saved).run("nothing")
    assert len(rig.seen("session/new")) == 1
    await gone(*rig.started())
    assert "old answer" in await Lane(rig.agent(), saved=saved).run("recall")


async def test_the_old_tree_is_gone_before_its_session_is_loaded_elsewhere(rig):
    rig.new_pool(size=0)
    lane = Lane(rig.agent("--linger"))
    old = await lane.pid()
    async with lane.agent.open(lane.seat, lane.saved):
        assert not alive(old)


async def test_nothing_saved_means_an_empty_context_and_the_old_one_can_return(rig):
    lane = Lane(rig.agent())
    await lane.run("say one")
    first, lane.saved = lane.saved, None
    assert (await lane.run("recall"), lane.origin) == ("do: recall", "new")
    lane.saved = first
    assert await lane.run("recall") == "do: say one\ndo: recall"


async def test_a_new_token_reaches_the_agent(rig):
    lane = Lane(rig.agent(), tools=tools("one"))
    await lane.run("nothing")
    await Lane(lane.agent, tools=tools("two"), saved=lane.saved).run("nothing")
    used = [entry["mcp_servers"][0]["headers"][0]["value"] for entry in rig.seen("session/prompt")]
    assert used == ["Bearer one", "Bearer two"]


async def test_cancelling_one_open_spares_the_lane_that_starts_with_it(rig):
    agent = rig.agent("--slow-start", 0.3, lanes_per_process=2)
    first, second = (asyncio.create_task(Lane(agent, name).run("say hi")) for name in "ab")
    await until(rig.started)
    await stop(first)
    assert await second == "hi"
    assert len(rig.started()) == 1


async def test_an_agent_that_never_greets_is_ended(rig, monkeypatch):
    monkeypatch.setattr(connection, "START_TIMEOUT", 0.3)
    with pytest.raises(AgentError, match="did not answer `initialize`"):
        await Lane(rig.agent("--slow-start", 60)).run("nothing")
    await gone(*rig.started())


async def test_model_and_mode_last_one_turn(rig):
    lane = Lane(rig.agent("--modes", "a,b", "--models", "x,y", permissions="allow"))
    assert await lane.run("settings", model="y", mode="b") == "mode=b model=y"
    assert await lane.run("settings", model="y", mode="b") == "mode=b model=y"
    assert await lane.run("settings") == "mode=a model=x"
    assert len(rig.seen("session/set_mode")) == len(rig.seen("session/set_config_option")) == 2


async def test_the_default_model_returns_after_a_resume_that_kept_the_choice(rig):
    saved = await saved_by_an_earlier_run(rig, "--models", "x,y", model="y")
    assert "model=x" in await Lane(rig.agent("--models", "y,x"), saved=saved).run("settings")
    assert "model=z" in await Lane(rig.agent("--models", "z"), saved=saved).run("settings")


async def test_an_unknown_model_fails_before_the_prompt(rig):
    with pytest.raises(AgentError, match=r"has no model nope\. On offer: x"):
        await Lane(rig.agent("--models", "x")).run("nothing", model="nope")
    assert not rig.seen("session/prompt")


@pytest.mark.parametrize("resume", [(), ("--null-load",)])
async def test_a_preset_is_made_to_ask_also_after_a_resume(rig, resume):
    lane = Lane(rig.agent(*CLAUDE_MODES, *resume, preset="claude"))
    assert "mode=default" in await lane.run("settings")
    await lane.agent.release(lane.seat)
    assert "mode=default" in await lane.run("settings")


async def test_a_mode_that_the_agent_took_by_itself_is_undone(rig):
    lane = Lane(rig.agent(*CLAUDE_MODES, preset="claude"))
    await lane.run('update {"sessionUpdate": "current_mode_update", "currentModeId": "auto"}')
    await lane.run("nothing")
    assert [entry["params"]["modeId"] for entry in rig.seen("session/set_mode")] == ["default"] * 2


async def test_a_preset_that_cannot_be_made_to_ask_gets_no_prompt(rig):
    with pytest.raises(AgentError, match="Unknown mode"):
        await Lane(rig.agent("--modes", "auto", preset="claude")).run("nothing")
    assert not rig.seen("session/prompt")


@pytest.mark.parametrize(
    ("preset", "permissions", "count"),
    [("claude", "ask", 2), ("claude", "deny", 2), ("claude", "allow", 5), (None, "ask", 0)],
)
async def test_no_mode_on_offer_loosens_permissions(rig, preset, permissions, count):
    agent = rig.agent(*CLAUDE_MODES, "--models", "x,y", preset=preset, permissions=permissions)
    lane = Lane(agent)
    choices = await agent.choices(lane.seat)
    assert (choices.models, len(choices.modes)) == (("x", "y"), count)
    if permissions != "allow":
        assert set(choices.modes) <= {"default", "plan"}
        with pytest.raises(AgentError, match="no mode `bypassPermissions`"):
            await lane.run("nothing", mode="bypassPermissions")


async def test_choices_and_release_leave_a_running_turn_alone(rig):
    lane = Lane(rig.agent("--models", "x,y"))
    task = await lane.begin("wait go ; say done")
    assert await lane.agent.choices(lane.seat) == Choices(("x", "y"))
    await lane.agent.release(lane.seat)
    (rig.root / "work/a/go").touch()
    assert await task == "done"
    assert len(rig.seen("session/new")) == 1


def test_models_may_come_in_groups_or_in_the_older_form():
    grouped, older = Setting("model"), Setting("model")
    groups = [{"group": name, "options": [{"value": f"{name}/m"}]} for name in "ab"]
    option = {"id": "llm", "category": "model", "currentValue": "b/m", "options": groups}
    grouped.learn({"configOptions": [option]})
    older.learn({"models": {"currentModelId": "m", "availableModels": [{"modelId": "m"}]}})

    assert (grouped.offered, grouped.current) == (("a/m", "b/m"), "b/m")
    assert grouped.change_to("a/m")[1] == {"configId": "llm", "value": "a/m"}
    assert (older.offered, older.current) == (("m",), "m")
    assert older.change_to("m") == ("session/set_model", {"modelId": "m"})
