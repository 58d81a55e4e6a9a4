import pytest

from laneway.config.platforms import parse_link
from laneway.domain.conversation import Conversation, Message
from laneway.domain.errors import RefusedError
from laneway.domain.links import Link
from laneway.runtime.reports.explain import explain_message, explain_turn
from laneway.store.chats import messages
from laneway.store.database import Database
from laneway.store.work import traces
from tests.runtime.rig import until

BINDING = {"account": "work", "chat": "C1", "agents": ["coder"], "allow": ["ann", "carol"]}


async def facts(rig, turn_id):
    return (await rig.db.read(explain_turn, turn_id)).facts


async def test_a_turn_is_explained_by_the_config_of_its_time(rig):
    await rig.start(bindings=[BINDING])
    await rig.ask("elsewhere")
    first = await rig.hold("first")
    await rig.say("second", first)
    assert (await facts(rig, 3))["waited"][1] == "behind turn 2, in its lane"
    rig.release("first")
    await rig.settle(first)
    await rig.restart(bindings=[], sessions={"threads": "separate"})

    held, queued = await facts(rig, 2), await facts(rig, 3)
    assert queued["turn"] == ["3: answered"]
    assert queued["access"] == ["the sender is allowed by binding 1 (account work, chat C1)"]
    assert queued["agent"] == ["coder", "named by binding 1 (account work, chat C1)"]
    assert queued["session"][1] == 'threads = "shared", from [sessions]'
    assert queued["waited"][1] == "behind turn 2, in its lane"
    assert queued["delivery"][0].startswith("sent ")
    assert held["context"][0].startswith("a new agent context, and a prompt of")
    assert held["context"][1:] == ["1 earlier message from other lanes: #1"]
    assert queued["context"][0].startswith("the lane's own agent context")


async def test_tools_approvals_and_a_refused_answer_are_shown(rig):
    await rig.start(turns={"progress": "quiet"})
    message = await rig.say("do: tool build ; ask execute make deploy")
    (question,) = await until(lambda: rig.posts(message, "question"))
    rig.room.faults.append(RefusedError("the bot was removed"))
    await rig.press(question, "Allow")
    await rig.settle(message)
    found = await facts(rig, 1)
    assert found["tools"][1] == "other: build (completed)"
    assert "Allowed by ann" in found["approvals"][0]
    assert found["ran"][1].endswith("of it waiting for approval")
    assert found["delivery"] == ["its answer was refused: the bot was removed"]


async def test_a_link_finds_a_message_that_made_no_turn(rig):
    await rig.start()
    denied = await rig.say("hello", by="mallory")
    aside = await rig.say("lunch?", denied, mentions_bot=False)

    def explain(tx, channel, message):
        (heard,) = traces.linked(tx, Link("discord", message.id, channel, or_in=""))
        return explain_message(tx, heard)[0]

    found = await rig.db.read(explain, "C1", denied)
    assert found.facts["access"] == ["the sender is not allowed by account work"]
    # A link into a Discord thread names the thread in the channel's place.
    assert (await rig.db.read(explain, denied.id, aside)).state == "not_addressed"
    assert not await rig.db.read(traces.linked, Link("slack", denied.id, "C1"))


@pytest.mark.parametrize(
    ("link", "addresses"),
    [
        ("https://a.slack.com/archives/C1/p1700000000123456", ["slack:a:C1", "slack:b:C1"]),
        ("https://t.me/c/77/5", ["telegram:t:-10077"]),
        ("https://t.me/public_group/5", ["telegram:t:-10077", "telegram:t:-10088"]),
        ("https://t.me/c/99/5", []),
    ],
)
def test_a_link_finds_each_account_that_heard_the_message(tmp_path, database_url, link, addresses):
    heard = [("slack", account, "C1", "1700000000.123456") for account in "ab"]
    heard += [("telegram", "t", chat, "5") for chat in ("-10077", "-10088", "42")]
    with Database(tmp_path, database_url) as db, db.transaction() as tx:
        for *where, id_ in heard:
            messages.record(tx, Message(Conversation(*where, "U1"), id_, "", 0), "denied", "")
        assert sorted(found.address for found in traces.linked(tx, parse_link(link))) == addresses


async def test_the_chat_hears_only_of_its_own_address(rig):
    await rig.start()
    private = await rig.ask("a secret", chat="dm")
    thread = await rig.ask("hello", by="root")
    unknown = await rig.reply_to("!why 999", thread)
    assert await rig.reply_to("!why 1", thread) == unknown
    assert "1: answered" in await rig.reply_to("!why 1", private, thread=None)

    told = await rig.reply_to("!why", thread)
    assert "2: answered" in told and "admin" not in told and "bob" not in told
    assert "the sender is an admin" in await rig.reply_to("!why", thread, by="root")
    assert "takes a turn's id" in await rig.reply_to("!why is the sky blue", thread)

    await rig.say("lunch?", thread, by="bob", mentions_bot=False)
    assert "wasn't addressed to the bot" in await rig.reply_to("!why", thread, by="bob")


async def test_a_chat_that_saw_no_progress_is_not_told_what_tools_ran(rig):
    await rig.start(turns={"progress": "quiet"})
    thread = await rig.ask("do: tool cat-the-payroll ; say done")
    told = await rig.reply_to("!why", thread)
    assert "1 call" in told and "payroll" not in told
    assert "payroll" in (await facts(rig, 1))["tools"][1]


@pytest.mark.parametrize(
    ("text", "link"),
    [
        (
            "https://acme.slack.com/archives/C1/p1700000000123456?thread_ts=1.2&cid=C1",
            Link("slack", "1700000000.123456", "C1"),
        ),
        ("<https://t.me/c/1234/55>", Link("telegram", "55", "-1001234")),
        ("t.me/c/1234/7/55?single", Link("telegram", "55", "-1001234")),
        ("https://t.me/some_group/55/", Link("telegram", "55", None, "-100")),
        ("https://ptb.discord.com/channels/1/22/333", Link("discord", "333", "22", "")),
        ("https://discord.com/channels/@me/22/333", Link("discord", "333", "22", "")),
        ("https://discord.com/channels/1/22", None),
        ("https://example.com/archives/C1/p1700000000123456", None),
        ("12", None),
    ],
)
def test_links(text, link):
    assert parse_link(text) == link
