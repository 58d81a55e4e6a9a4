import pytest

from tests.runtime.rig import until


async def test_collect_joins_one_persons_messages_and_never_jumps_anothers(rig):
    await rig.start(turns={"mid_run": "collect"})
    root = await rig.hold("first")
    for by, text in [("ann", "a1"), ("ann", "a2"), ("bob", "b1"), ("ann", "a3")]:
        await rig.say(text, root, by=by)
    rig.release("first")
    await rig.settle(root)
    requests = [prompt.rpartition("Request from ")[2] for prompt in rig.prompts()[1:]]
    assert requests == ["ann:\na1\n\na2", "bob:\nb1", "ann:\na3"]
    assert len(rig.texts(root, "notice")) == 1


async def test_steering_reaches_the_running_turn_and_its_history(rig):
    await rig.start(agents={"coder": rig.agent("--steering")}, turns={"mid_run": "steer"})
    root = await rig.hold("first")
    await rig.say("do: say use tabs", root)
    await until(lambda: rig.texts(root) == ["I passed that to the running turn."])
    rig.release("first")
    await rig.settle(root)
    assert len(rig.prompts()) == 1
    assert "> do: say use tabs" in await rig.prompt_for("elsewhere")


async def test_steering_an_agent_that_cannot_is_a_follow_up(rig):
    await rig.start(turns={"mid_run": "steer"})
    root = await rig.hold("first")
    await rig.say("second", root)
    rig.release("first")
    await rig.settle(root)
    assert rig.texts(root) == ["first", "echo: second"]


async def test_interrupt_stops_the_senders_own_turn(rig):
    await rig.start()
    root = await rig.hold("first")
    await rig.say("!queue interrupt", root)
    await rig.ask("instead", root)
    assert "I stopped that" in rig.texts(root)[1]
    assert rig.texts(root, "answer") == ["echo: instead"]


@pytest.mark.parametrize("mode", ["collect", "steer", "interrupt"])
@pytest.mark.parametrize("differs", ["sender", "address", "someone in between"])
async def test_no_mode_acts_across_people_or_addresses(rig, mode, differs):
    await rig.start(
        agents={"coder": rig.agent("--steering")},
        turns={"mid_run": mode},
        sessions={"threads": "serial"},
    )
    root = await rig.hold("first")
    later = [await rig.say("a") if differs == "address" else await rig.say("a", root, by="bob")]
    if differs != "sender":
        later.append(await rig.say("b", None if differs == "address" else root))
    rig.release("first")
    await rig.settle(root, *later)
    answers = [sent.text for sent in rig.room.sent if sent.post.kind != "progress"]
    assert answers == ["first", *(f"echo: {message.text}" for message in later)]
