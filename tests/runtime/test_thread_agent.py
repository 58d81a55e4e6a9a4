"""A thread keeps the agent that was named in it."""

from tests.runtime import team


async def start(rig):
    agents = {"coder": rig.agent("--models", "small"), "web": rig.agent("--models", "big")}
    await rig.start(agents=agents, bindings=[{"on_call": ["web"]}])


def who(rig):
    return {agent: t.outcomes.total() for agent, t in rig.gateway.lifecycle.tally.by_agent.items()}


async def test_it_holds_for_everyone_and_for_commands(rig):
    await start(rig)
    thread = await rig.ask("web: fix the page")
    await rig.ask("and the footer", thread, by="bob")
    await rig.ask("thanks", thread, mentions_bot=False)
    assert who(rig) == {"web": 3}
    assert "Agent: web" in await rig.reply_to("!status", thread, by="bob")
    assert "big" in await rig.reply_to("!model", thread, by="bob")

    await rig.ask("another thread")
    assert who(rig) == {"web": 3, "coder": 1}


async def test_naming_another_hands_the_thread_over_with_its_turns_alone(rig):
    await start(rig)
    await rig.ask("said elsewhere")
    thread = await rig.ask("said here")
    await rig.ask("web: take a look", thread, by="bob")
    await rig.ask("go on", thread, mentions_bot=False)
    await team.calm(rig)
    assert who(rig) == {"coder": 2, "web": 2}
    told = "".join(rig.prompts()[2:])
    assert "said here" in told
    assert "said elsewhere" not in told

    await rig.ask("!agent default", thread)
    await rig.ask("back again", thread, by="bob", mentions_bot=False)
    assert who(rig) == {"coder": 3, "web": 2}


async def test_outside_a_thread_a_name_holds_for_one_message(rig):
    await start(rig)
    await rig.ask("web: fix the page", chat="dm")
    await rig.ask("hello", chat="dm")
    assert who(rig) == {"web": 1, "coder": 1}
