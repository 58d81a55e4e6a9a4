"""A binding's watch starts a turn on messages that don't address the bot."""

from tests.runtime.rig import until
from tests.runtime.team import do, gate, send, start

QUIET = {"mentions_bot": False}


def watching(**watch):
    return [{"chat": "C1", "watch": watch}]


async def test_a_mention_of_the_watched_person_starts_a_turn_in_that_thread(rig):
    bindings = watching(mentions=["alice"], agent="deputy", prompt="Answer for Alice.")
    await start(rig, "a", "deputy", bindings=bindings, people={"alice": ["discord:U1"]})
    await rig.ask("no mention", **QUIET)
    await rig.ask("someone else", mentioned=("U2",), **QUIET)
    await rig.ask("another chat", mentioned=("U1",), chat="C2", **QUIET)
    await rig.ask("a stranger", mentioned=("U1",), by="eve", **QUIET)
    assert rig.prompts() == []

    message = await rig.ask(do("say she is away"), mentioned=("U1",), **QUIET)
    assert rig.texts(message) == ["she is away"]
    (prompt,) = rig.prompts()
    assert prompt.endswith("Answer for Alice.\n\nThe message, from ann:\n> do: say she is away")
    assert "deputy" in rig.requests("session/new")[0]["cwd"]


async def test_a_pattern_starts_one_turn_which_may_stay_silent(rig):
    await start(rig, "a", bindings=watching(pattern=r"(?i)\boutage\b"))
    await rig.ask("outages are rare", **QUIET)
    message = await rig.ask("OUTAGE " + do("sleep 0.8", "say NO_REPLY"), **QUIET)
    await rig.room.inbox.receive(message)
    await rig.settle(message)
    assert (len(rig.prompts()), rig.room.sent, rig.room.acknowledged) == (1, [], [])


async def test_a_message_to_the_bot_is_answered_once(rig):
    await start(rig, "a", bindings=watching(pattern="outage"))
    assert rig.texts(await rig.ask("outage?")) == ["echo: outage?"]


async def test_a_watch_neither_waits_for_nor_steers_the_people_there(rig):
    settings = {"turns": {"mid_run": "interrupt"}, "bindings": watching(mentions=["U1"])}
    await start(rig, "a", **settings)
    message = await rig.hold("slow")
    await rig.say(do("say watched"), message, mentioned=("U1",), **QUIET)
    assert await until(lambda: rig.texts(message)) == ["watched"]
    rig.release("slow")
    await rig.settle(message)
    assert rig.texts(message) == ["watched", "slow"]


async def test_the_people_there_dont_wait_for_a_watch_and_learn_what_it_said(rig):
    await start(rig, "a", bindings=watching(pattern="outage"), sessions={"threads": "separate"})
    message = await rig.say("outage " + do(gate(rig, "go"), "say see the runbook"), **QUIET)
    await until(rig.prompts)
    await rig.say(do("say hello"), message)
    assert await until(lambda: rig.texts(message)) == ["hello"]
    rig.release("go")
    await rig.settle(message)
    assert "> see the runbook" in await rig.prompt_for("which one?", message)


async def test_a_watch_reads_the_thread_that_it_comes_into(rig):
    await start(rig, "a", bindings=watching(pattern="outage"))
    root = await rig.ask("the database is slow", **QUIET)
    await rig.ask("so is it an outage?", root, by="bob", **QUIET)
    assert "> the database is slow" in rig.prompts()[0]


async def test_a_watch_has_no_more_rights_than_the_messages_sender(rig):
    bindings = [*watching(pattern="outage"), {"chat": "OPS", "agents": "ops", "allow": "ann"}]
    await start(rig, "a", "ops", bindings=bindings)
    script = "outage " + do(send("ops", "say paged"))
    assert await rig.reply_to(script, **QUIET) == "paged"
    assert "You can't send to 'ops'" in await rig.reply_to(script, by="bob", **QUIET)


async def test_a_pattern_that_backtracks_still_decides_a_long_line(rig):
    await start(rig, "a", bindings=watching(pattern="(?i).*error.*prod.*"))
    await rig.ask("error " * 400, **QUIET)
    assert rig.prompts() == []
    await rig.ask("error " * 400 + "in PROD", **QUIET)
    assert len(rig.prompts()) == 1


async def test_a_pattern_that_takes_too_long_is_given_up_and_the_admins_are_told_once(rig, caplog):
    await start(rig, "a", bindings=watching(pattern="(a|aa)+$", mentions=["U1"]))
    for _ in range(2):
        await rig.ask("a" * 11_000 + "!", **QUIET)
    (told,) = await until(lambda: rig.room.sent)
    assert told.post.address.chat == "dm-root"
    assert "The watch pattern" in told.text
    assert "took more than 0.1 s on a message of 11,001 characters in discord:work:C1" in told.text
    assert caplog.text.count("(a|aa)+$") == 2
    assert rig.prompts() == []

    await rig.ask("a" * 11_000 + "!", mentioned=("U1",), **QUIET)
    await rig.ask("aaa", **QUIET)
    assert len(rig.prompts()) == 2
