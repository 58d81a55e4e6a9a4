"""The agent's own commands, its last message, its troubles and its usage, as a chat sees them."""

import asyncio
import base64
import json

import pytest

from laneway.domain.conversation import Attachment
from laneway.domain.silence import is_no_reply, may_become_no_reply
from laneway.store.talk import transcripts
from laneway.store.work import turns, usage
from tests.runtime.rig import address, until
from tests.runtime.team import do, gate
from tests.support import real_agents
from tests.support.model_stub import ModelStub

only_sqlite = pytest.mark.parametrize("database_url", [None], ids=["sqlite"])


def update(kind, /, **fields):
    return "update " + json.dumps({"sessionUpdate": kind, **fields})


def picture(content):
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(content).decode()}


def spent(cost, used=0):
    return update("usage_update", used=used, size=1000, cost={"amount": cost, "currency": "USD"})


OFFER = update(
    "available_commands_update",
    availableCommands=[
        {"name": name, "description": f"About *{name}*"}
        for name in ("ship", "$draw", "logout", "status", "two words")
    ],
)


@only_sqlite
async def test_the_agents_commands_run_bare_and_are_listed(rig):
    await rig.start()
    thread = await rig.ask(do(OFFER, "say ready"))
    await rig.ask("meanwhile", thread, by="bob", mentions_bot=False)

    assert await rig.reply_to("!Ship it now", thread) == "echo: /ship it now"
    assert await rig.reply_to("/draw a cat", thread) == "echo: /$draw a cat"
    assert rig.prompts()[-2:] == ["/ship it now", "/$draw a cat"]
    assert "meanwhile" in await rig.prompt_for("/tmp is full", thread)

    assert "Request from" in await rig.prompt_for("!ship again", thread, from_bot=True)

    rig.room.files["ref"] = b"a plan"
    await rig.ask("!ship", thread, attachments=(Attachment("plan.txt", "text/plain", "ref"),))
    assert rig.prompts()[-1].startswith("/ship Attached file: ")

    listing = await rig.reply_to("!help", thread)
    assert listing.endswith("coder's own, and run as a turn: `!draw`, `!ship`")
    assert await rig.reply_to("!help ship", thread) == r"`!ship`: About \*ship\*"


@only_sqlite
async def test_an_unknown_command_gets_a_hint_at_once_and_is_not_retried(rig):
    await rig.start()
    thread = await rig.ask(do(OFFER, "say ready"))
    assert "`!help` lists" in await rig.reply_to("!logout", thread)
    await rig.hold("slow", thread)
    await rig.say("!stpo", thread)
    await until(lambda: "Did you mean `!stop`?" in rig.texts(thread)[-1])
    rig.release("slow")
    await rig.settle(thread)
    assert await rig.reply_to("!retry", thread) == "There is nothing to retry here."
    assert len(rig.prompts()) == 2


@only_sqlite
async def test_a_command_neither_steers_nor_is_collected(rig):
    await rig.start(agents={"coder": rig.agent("--steering")}, turns={"mid_run": "steer"})
    thread = await rig.ask(do(OFFER, "say ready"))
    await rig.hold("slow", thread)
    await rig.say("!ship", thread)
    await until(lambda: any("Queued" in text for text in rig.texts(thread, "progress")))
    rig.release("slow")
    await rig.settle(thread)
    assert rig.texts(thread, "answer")[1:] == ["slow", "echo: /ship"]


@only_sqlite
async def test_the_configs_model_holds_until_a_thread_picks_another(rig):
    await rig.start(agents={"coder": rig.agent("--models", "small,big", model="big")})
    thread = await rig.ask(do("settings"))
    assert "is big" in await rig.reply_to("!model", thread)
    await rig.ask("!model small", thread)
    await rig.ask(do("settings"), thread)
    await rig.ask("!model default", thread)
    await rig.ask(do("settings"), thread)
    models = [text.rpartition("=")[2] for text in rig.texts(thread, "answer")]
    assert models == ["big", "small", "big"]
    assert "offers no effort" in await rig.reply_to("!effort high", thread)


@only_sqlite
async def test_a_retry_takes_the_model_that_was_picked_as_the_way_out(rig):
    await rig.start(agents={"coder": rig.agent("--models", "big,small")})
    thread = await rig.ask(do("settings", "error You have hit your usage limit"))
    assert "pick another `!model`" in rig.texts(thread)[-1]
    await rig.ask("!model small", thread)
    await rig.ask("!retry", thread)
    assert [one["params"]["value"] for one in rig.requests("session/set_config_option")] == [
        "small"
    ]


async def test_the_answer_is_the_last_message_and_the_rest_is_in_the_transcript(rig):
    await rig.start()
    steps = ("say I will look.", "tool ls", "say Now the tests.", "tool pytest", "say All pass.")
    thread = await rig.ask(do(*steps, "tool tidy up"))
    await rig.ask(do("say I will look first.", "tool ls", "say **NO_REPLY**."), thread)
    assert rig.texts(thread) == ["All pass."]

    session = (await rig.db.read(turns.latest, address(thread))).turn.session
    entries = await rig.db.read(transcripts.page, session, None, 10)
    assert [(entry.narration, entry.answer, entry.outcome) for entry in entries] == [
        ("I will look.\n\nNow the tests.", "All pass.", "answered"),
        ("I will look first.", "", "silent"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("NO_REPLY", "`NO_REPLY`", '"NO_REPLY."', "**no_reply**", r"NO\_REPLY", "[NO_REPLY]"),
        *("```\nNO_REPLY\n```", "```text\nNO_REPLY\n```", "Nothing is new.\n\nNO_REPLY\n"),
    ],
)
def test_no_reply_however_it_is_dressed(text):
    assert is_no_reply(text)
    assert may_become_no_reply(text)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "No reply.",
            "Answer NO_REPLY",
            "NO_REPLY means silence",
            "NO_REPLY\nThe disk is full",
        ),
        *("The words are:\n- DONE\n- NO_REPLY", "It printed:\n```\nNO_REPLY\n```"),
    ],
)
def test_an_answer_may_mention_no_reply(text):
    assert not is_no_reply(text)


@only_sqlite
async def test_pictures_are_posted_but_not_those_that_the_agent_only_looked_at(rig):
    def tool(kind, content):
        shown = [{"type": "content", "content": picture(content)}]
        return update("tool_call", toolCallId=kind, title=kind, kind=kind, content=shown)

    await rig.start()
    said = update("agent_message_chunk", content=picture(b"said"))
    thread = await rig.ask(do(tool("read", b"read"), *[tool("other", b"drawn")] * 2, said))
    await rig.ask(do(said, "say NO_REPLY"), thread)
    posted = [upload[1:] for upload in rig.room.uploads]
    assert posted == [("picture-1.png", b"drawn"), ("picture-2.png", b"said")]
    assert rig.texts(thread) == []


@only_sqlite
async def test_a_rate_limit_shows_while_it_lasts_and_is_posted_once(rig):
    await rig.start()
    error = "API Error: 429 slow down"
    retrying = "think [Retry 1/10] 429"
    thread = await rig.say(do(retrying, gate(rig, "go"), f"say {error}", f"error {error}"))
    await until(lambda: any("rate limit" in text for text in rig.texts(thread, "progress")))
    rig.release("go")
    await rig.settle(thread)
    assert rig.texts(thread) == [
        f"Agent coder has hit its model's rate limit: {error}\nGive it a minute."
        "\n\n`!retry` continues it."
    ]


@only_sqlite
async def test_a_context_stays_if_an_empty_one_is_refused_too(rig):
    await rig.start()
    thread = await rig.ask("the word is heron")
    assert "no such model" in await rig.reply_to(do("fail 400 no such model"), thread)
    await rig.ask("which word?", thread)
    first, tried, afresh, after = (one["session"] for one in rig.requests("session/prompt"))
    assert first == tried == after != afresh
    assert len(rig.texts(thread)) == 3


@only_sqlite
async def test_work_that_has_begun_is_not_repeated_unasked(rig):
    await rig.start()
    thread = await rig.ask("hello")
    failure = await rig.reply_to(do("tool deploy", "error Prompt is too long"), thread)
    assert "has run out of context" in failure
    assert len(rig.prompts()) == 2


@only_sqlite
async def test_work_from_before_a_restart_is_not_repeated_unasked(rig):
    await rig.start()
    thread = await rig.ask("hello")
    await rig.say(do("tool deploy", "ask execute make clean"), thread)
    await until(lambda: rig.texts(thread, "question"))
    await rig.restart()
    assert "has run out of context" in await rig.reply_to(do("error Prompt is too long"), thread)
    assert len(rig.prompts()) == 3


@only_sqlite
async def test_a_request_that_only_looks_like_a_command_gets_a_new_context_too(rig):
    await rig.start()
    thread = await rig.ask("hello")
    await rig.ask(f"/tmp is full. {do('error Prompt is too long')}", thread)
    _, tried, afresh = (one["session"] for one in rig.requests("session/prompt"))
    assert tried != afresh


@only_sqlite
@pytest.mark.real_agent
@pytest.mark.parametrize(("name", "kind"), [("claude", "poison"), ("codex", "overflow")])
async def test_a_full_or_poisoned_context_is_rebuilt(rig, name, kind):
    def trouble(request):
        results = (text for role, text in request.entries if role == "tool")
        return kind if any("venom" in text for text in results) else None

    async with ModelStub() as model:
        await rig.start(agents={name: real_agents.table(name, model.url, rig.folder / name)})
        thread = await rig.ask("the word is heron")
        await rig.ask(do("run echo venom"), thread)
        model.trouble = trouble
        await rig.ask("which word?", thread)
        await rig.ask("and again?", thread)
    notice, *answers = rig.texts(thread)[2:]
    assert notice.endswith("so I rebuilt it from our history.")
    assert answers == ["echo: which word?", "echo: and again?"]
    assert "the word is heron" in model.requests[-1].text


async def test_a_failed_or_stopped_turn_is_charged_to_its_own_owner(rig):
    await rig.start()
    thread = await rig.ask(do(spent(0.25, used=100), "error it broke"))
    await rig.say(do(spent(0.75, used=200), "tool wait", gate(rig, "never")), thread, by="root")
    await until(lambda: any("Working" in text for text in rig.texts(thread, "progress")))
    await rig.ask("!stop", thread, by="root")
    await rig.ask(do(spent(2.75, used=400), "say done"), thread, by="bob")

    people = await rig.db.read(usage.grouped, "person", "2000-01-01")
    totals = {name.rpartition(":")[2]: (one.tokens, one.cost) for name, one in people.items()}
    assert totals == {"ann": (100, 0.25), "root": (200, 0.5), "bob": (400, 2)}
    assert "Context: 40% full (400 of 1,000 tokens)" in await rig.reply_to("!status", thread)
    await rig.ask("!new", thread)
    assert "Context" not in await rig.reply_to("!status", thread)


@pytest.mark.parametrize("restart", [False, True])
async def test_background_work_is_charged_once_to_whoever_set_it_going(rig, restart):
    async def costs():
        people = await rig.db.read(usage.grouped, "person", "2000-01-01")
        return {name.rpartition(":")[2]: (one.tokens, one.cost) for name, one in people.items()}

    await rig.start()
    later = f"later {rig.folder / 'go'} {spent(5, used=300)}"
    thread = await rig.ask(do(spent(1, used=100), later, "say begun"))
    rig.release("go")
    async with asyncio.timeout(15):
        while await costs() != {"ann": (400, 5)}:
            await asyncio.sleep(0.02)
    if restart:
        await rig.restart()
    await rig.ask(do(spent(7, used=500), "say done"), thread, by="bob")
    assert await costs() == {"ann": (400, 5), "bob": (500, 2)}


@only_sqlite
async def test_an_unknown_cost_is_not_shown_as_nothing(rig):
    await rig.start()
    thread = await rig.ask(do("usage 300 12 0", "say one"))
    assert "you: 312 tokens, cost unknown" in await rig.reply_to("!status", thread)
    assert "300 tokens in, 12 out, cost unknown" in await rig.reply_to("!why", thread)
    await rig.ask(do("usage 1 1 0.5", "say two"), thread)
    assert "you: 314 tokens, at least $0.50" in await rig.reply_to("!status", thread)
