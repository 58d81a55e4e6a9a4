import re

from msgspec.structs import replace

from laneway.store.chats import pairing


async def test_nobody_is_allowed_by_default(rig):
    await rig.start(accounts={n: {"platform": "discord", "token": n} for n in rig.rooms})
    assert rig.texts(await rig.ask("hi")) == rig.texts(await rig.ask("!help")) == []
    assert rig.prompts() == []


async def test_a_stranger_gets_one_code_and_is_heard_once_paired(rig):
    await rig.start()
    message = await rig.ask("let me in", chat="dm", by="eve")
    await rig.ask("please", chat="dm", by="eve")
    (offer,) = rig.texts(message)
    assert await rig.db.write(pairing.accept, re.search(r"laneway pair (\w+)", offer)[1])
    assert await rig.prompt_for("hello", chat="dm", by="eve") == "Request from eve:\nhello"
    assert "laneway pair" in await rig.reply_to("hello", chat="dm", by="eve", account="home")


async def test_bots_and_anonymous_senders_are_ignored_even_when_all_are_allowed(rig):
    everyone = {"platform": "discord", "allow": ["*"]}
    await rig.start(accounts={name: {**everyone, "token": name} for name in rig.rooms})
    assert rig.texts(await rig.ask("hi", by="b0t", from_bot=True)) == []
    assert rig.texts(await rig.ask("hi", by="placeholder", anonymous=True)) == []
    assert await rig.reply_to("hi", by="eve") == "echo: hi"


async def test_a_bindings_list_replaces_the_accounts(rig):
    await rig.start(bindings=[{"chat": "C2", "allow": ["eve"]}])
    assert rig.texts(await rig.ask("hi", chat="C2")) == []
    assert rig.texts(await rig.ask("hi", by="eve")) == []
    assert await rig.reply_to("hi", chat="C2", by="eve") == "echo: hi"


async def test_a_moved_chat_keeps_its_history_and_bindings(rig):
    await rig.start(bindings=[{"chat": "old", "allow": ["eve"]}])
    await rig.ask("before the move", chat="old", by="eve")
    await rig.room.inbox.chat_moved("old", "new")
    assert "> before the move" in await rig.prompt_for("after", chat="new", by="eve")
    assert rig.room.sent[-1].post.address.chat == "new"


async def test_an_unreadable_message_gets_one_notice_and_runs_once_it_can_be_read(rig):
    await rig.start()
    locked = await rig.say("", unreadable="I can't decrypt that.", mentions_bot=False)
    await rig.room.inbox.receive(locked)
    for _ in range(2):
        await rig.room.inbox.receive(replace(locked, text="hi", unreadable=None, mentions_bot=True))
    await rig.settle(locked)
    assert rig.texts(locked) == ["I can't decrypt that.", "echo: hi"]
    assert rig.texts(await rig.ask("", unreadable="No key.", by="eve")) == []
    assert "laneway pair" in await rig.reply_to("", unreadable="No key.", by="eve", chat="dm")
