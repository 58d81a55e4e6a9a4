"""Several agents in one conversation: side by side, by name, listening, and in a row."""

import sys
from pathlib import Path

import pytest

from laneway.config.load import parse_config
from laneway.config.problems import ConfigError
from laneway.domain.conversation import Attachment
from tests.runtime.rig import address, until
from tests.runtime.team import attached, calm, do, gate, mcp, phases, reach, send, start

BOTH = [{"chat": "C1", "agents": ["a", "b"]}]


def listening(agent):
    return [{"chat": "C1", "agents": [agent], "listen": "all"}]


def then(step):
    """A step whose answer is the next stage's script."""
    return f"say do: {step}"


async def test_agents_side_by_side_dont_wait_for_each_other(rig):
    await start(rig, "a", "b", bindings=BOTH)
    message = await rig.say("a: " + do(gate(rig, "go"), "say slow"))
    await reach(rig, a="running")
    await rig.say("!agent default", message)
    await rig.say(do("say quick"), message)
    assert await until(lambda: rig.texts(message, "answer")) == ["**b**\n\nquick"]
    rig.release("go")
    await rig.settle(message)
    assert rig.texts(message, "answer")[1:] == ["**a**\n\nslow", "**a**\n\nquick"]


async def test_a_name_picks_one_agent_and_plain_replies_stay_with_it(rig):
    await start(rig, "a", "b", "c", bindings=BOTH)
    message = await rig.ask("@B " + do("say one"))
    await rig.ask(do("say two"), message, mentions_bot=False)
    assert rig.texts(message) == ["**b**\n\none", "two"]
    # An agent that isn't bound here can't be had by name.
    other = await rig.ask("c: " + do("say three"))
    assert sorted(rig.texts(other)) == ["**a**\n\nthree", "**b**\n\nthree"]


async def test_a_collector_listens_in_silence_and_its_find_is_answered_where_it_came_from(rig):
    await start(rig, "collector", "synth", bindings=listening("collector"))
    await rig.ask(do("say NO_", "sleep 0.8", "say REPLY"), mentions_bot=False)
    assert (rig.room.sent, rig.room.acknowledged) == ([], [])

    step = send("synth", "say summary", wait=False)
    found = await rig.ask(do(f"quietly {step}", "say NO_REPLY"), mentions_bot=False, by="bob")
    posts = [(sent.post.address, sent.text) for sent in rig.room.sent]
    assert posts == [(address(found), "**synth** (for collector)\n\nsummary")]


async def test_a_pipeline_posts_only_its_last_stage_and_keeps_each_messages_address(rig):
    stages = {"a": {"forward_to": "b"}, "b": {"forward_to": "c"}}
    await start(rig, "a", "b", "c", **stages, bindings=listening("a"), chains={"max_hops": 1})
    messages = [
        await rig.say(do(then(then(f"say report {n}"))), mentions_bot=False) for n in range(3)
    ]
    await calm(rig)
    assert [rig.texts(message) for message in messages] == [[f"report {n}"] for n in range(3)]
    assert len(rig.room.sent) == 3
    assert "Request from agent b, for ann:" in rig.prompts("\ndo: say report 0")[0]


async def test_each_agent_is_told_its_part(rig):
    first = {"forward_to": "b", "instructions": "Collect faults."}
    await start(rig, "a", "b", a=first, bindings=listening("a"))
    await rig.ask("hello", mentions_bot=False)
    collecting, answering = rig.prompts()
    for note in ("operator:\nCollect faults.", "wasn't addressed to you", "goes to agent b"):
        assert note in collecting
        assert note not in answering


async def test_no_reply_ends_a_pipeline(rig):
    await start(rig, "a", "b", "c", a={"forward_to": "b"}, b={"forward_to": "c"})
    message = await rig.ask(do(then("say NO_REPLY")))
    assert (rig.texts(message), len(rig.prompts())) == ([], 2)


async def test_an_early_stages_words_never_show_even_as_progress(rig):
    await start(rig, "a", "b", a={"forward_to": "b"})
    message = await rig.say(do("say draft do: say final", gate(rig, "go")))
    await until(lambda: rig.posts(message, "progress"))
    rig.release("go")
    await rig.settle(message)
    assert rig.texts(message) == ["final"]
    assert not any("draft" in text for sent in rig.room.sent for text in sent.versions)


async def test_a_stage_needs_no_tools(rig):
    last_line = "import sys; print(sys.stdin.read().splitlines()[-1].upper())"
    plain = {"protocol": "plain", "command": [sys.executable, "-c", last_line], "forward_to": "b"}
    await rig.start(agents={"shout": plain, "b": rig.agent()})
    assert await rig.reply_to("quietly") == "echo: QUIETLY"


async def test_files_travel_down_a_pipeline(rig):
    await start(rig, "a", "b", "c", a={"forward_to": "b"}, b={"forward_to": "c"})
    rig.room.files["f"] = b"raw"
    script = do("write clean.txt clean", mcp("send_file", path="clean.txt"))
    await rig.ask(script, attachments=(Attachment("raw.txt", "text/plain", "f"),))
    assert [path.read_text() for path in attached(rig.prompts()[2])] == ["raw", "clean\n"]
    assert rig.room.uploads == []


async def test_an_awaited_stage_answers_its_caller_and_forwards_nothing(rig):
    await start(rig, "a", "b", "c", b={"forward_to": "c"})
    assert await rig.reply_to(do(send("b", "say 42"))) == "42"
    assert len(rig.prompts()) == 2


async def test_a_failed_stage_is_told_and_retry_goes_on_from_there(rig):
    await start(rig, "a", "b", "c", a={"forward_to": "b"}, b={"forward_to": "c"})
    late = rig.folder / "late.txt"
    message = await rig.ask(do(then(f"read {late}")))
    assert len(rig.texts(message, "failure")) == 1
    late.write_text("do: say done")
    await rig.ask("!retry", message)
    assert rig.texts(message, "answer") == ["done"]
    assert len(rig.prompts(message.text)) == 1


async def test_a_stage_that_was_queued_at_a_crash_runs_once(rig):
    await start(rig, "a", "b", a={"forward_to": "b"})
    message = await rig.say(do(gate(rig, "go"), then("say done")))
    await reach(rig, a="running")
    rig.gateway.lifecycle.queue.slots = 0
    rig.release("go")
    await until(lambda: phases(rig) == [("b", "queued")])
    await rig.restart(crash=True)
    await rig.settle(message)
    assert (rig.texts(message), len(rig.prompts())) == (["done"], 2)


async def test_stop_ends_a_pipeline(rig):
    await start(rig, "a", "b", "c", a={"forward_to": "b"}, b={"forward_to": "c"})
    message = await rig.say(do(then(gate(rig, "never"))))
    await reach(rig, b="running")
    await rig.ask("!stop", message)
    assert (rig.texts(message), len(rig.prompts())) == (["Stopped by ann."], 2)


@pytest.mark.parametrize(
    ("links", "problem"),
    [
        ({"a": "a"}, "makes a cycle, a → a"),
        ({"a": "b", "b": "c", "c": "b"}, "agents.c.forward_to: makes a cycle, b → c → b"),
        ({"a": "bb"}, "agents.a.forward_to"),
    ],
)
def test_forward_to_must_lead_somewhere(links, problem):
    agents = {name: {"preset": "demo"} for name in "abc"}
    for name, target in links.items():
        agents[name]["forward_to"] = target
    with pytest.raises(ConfigError, match=problem):
        parse_config({"agents": agents}, Path("/laneway.toml"))


async def test_a_reply_to_what_a_listening_pipeline_posted_is_understood(rig):
    listening = [{"account": "work", "agents": ["a"], "listen": "all"}]
    await start(rig, "a", "b", a={"forward_to": "b"}, bindings=listening)
    message = await rig.ask(do(then("chunks 3")), mentions_bot=False)
    prompt = await rig.prompt_for(do("say NO_REPLY"), message)
    assert "for ann:\n> 0 1 2" in prompt
    assert "another thread" not in prompt and prompt.count(message.text) == 1
