"""What people do in Discord, as the inbox sees it."""

import asyncio

import pytest

from laneway.domain.commands import COMMANDS
from laneway.domain.conversation import Conversation, Deletion, Quote
from laneway.domain.errors import RefusedError, StoreError
from laneway.domain.posts import Button
from laneway.domain.routing import route
from laneway.domain.rules import Binding, Rules
from laneway.platforms import retrying
from laneway.platforms.discord import interactions
from laneway.platforms.forwarding import LABEL, PREVIEW
from laneway.platforms.payloads import ODD_PART
from tests.platforms.discord_rig import answer, post, running
from tests.standins.discord_guild import ANNOUNCEMENT, CATEGORY, FORUM, VOICE
from tests.standins.discord_rules import DiscordError, TooFastError

BOB = {"id": "42", "username": "bob", "global_name": "Bob"}


@pytest.fixture
async def rig(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_PAUSE", 0.01)
    async with running() as rig:
        yield rig


def failing(*errors):
    left = list(errors)

    async def fail(*_):
        if left:
            raise left.pop(0)

    return fail


async def test_a_direct_message_needs_no_lookup_and_opens_no_thread(rig):
    chat = rig.discord.direct(rig.bot, rig.alice)
    message = await rig.hear("hi", chat)
    assert message.conversation == Conversation("discord", "main", chat, rig.alice, direct=True)
    assert rig.discord.api.calls["get_channel"] == 0


async def test_a_channel_in_a_category_is_no_thread(rig):
    category = rig.discord.channel(CATEGORY)
    chat = rig.discord.channel(category=category)
    message = await rig.hear("hi", chat)
    assert message.conversation == Conversation(
        "discord", "main", chat, rig.alice, opens=message.id, category=category
    )


@pytest.mark.parametrize(("kind", "opens"), [(ANNOUNCEMENT, True), (VOICE, False)])
async def test_an_answer_opens_a_thread_only_where_one_can_be(rig, kind, opens):
    message = await rig.hear("hi", rig.discord.channel(kind))
    assert message.conversation.opens == (message.id if opens else None)


async def test_a_new_thread_follows_its_channel_and_then_its_category(rig):
    category = rig.discord.channel(CATEGORY)
    bound, unbound = (rig.discord.channel(category=category) for _ in range(2))
    bindings = (Binding(1, chat=category, agents=("b",)), Binding(2, chat=bound, agents=("c",)))
    rules = Rules(("a", "b", "c"), bindings=bindings)
    for chat, agent in [(rig.chat, "a"), (unbound, "b"), (bound, "c")]:
        message = await rig.hear("hi", chat, thread=rig.discord.thread(chat))
        assert route(rules, message.conversation, {}).agents == (agent,)


async def test_a_channel_that_moves_follows_its_new_category(rig):
    guild, category = rig.discord.guild, rig.discord.channel(CATEGORY)
    guild.channels[rig.chat].parent = guild.channels[category]
    moved = guild.channel_json(rig.app, guild.channels[rig.chat])
    rig.app.session.dispatch("CHANNEL_UPDATE", moved)
    assert (await rig.hear("hi")).conversation.category == category


async def test_a_forum_post_is_a_thread_from_its_first_message(rig):
    forum = rig.discord.channel(FORUM)
    message = await rig.heard(await rig.discord.start_post(rig.bot, forum, rig.alice, "help"))
    assert message.conversation == Conversation(
        "discord", "main", forum, rig.alice, thread=message.id
    )
    await rig.adapter.acknowledge(message.conversation.address, message.id)
    assert rig.discord.acknowledged == [forum]
    assert rig.discord.api.calls["show_typing"] == 0


async def test_a_slow_lookup_keeps_its_thread_in_order_and_delays_no_other(rig):
    answered = asyncio.Event()
    rig.discord.api.before["get_channel"] = lambda _: answered.wait()
    thread = rig.discord.thread(rig.chat)
    for number in range(20):
        await rig.say(f"{number}", thread=thread)
    assert await rig.texts() == []

    answered.set()
    for number in range(20, 60):
        await asyncio.sleep(0)
        said = await rig.say(f"{number}", thread=thread)
    await rig.heard(said)
    assert await rig.texts() == [f"{number}" for number in range(60)]
    assert rig.discord.api.calls["get_channel"] == 1


async def test_a_private_thread_stays_private_through_failed_lookups(rig):
    trouble = failing(DiscordError(500, 0, "oops"), TooFastError(0.01))
    rig.discord.api.before["get_channel"] = trouble
    thread = rig.discord.thread(rig.chat, private=True)
    assert (await rig.hear("hi", thread=thread)).conversation == Conversation(
        "discord", "main", rig.chat, rig.alice, thread=thread, private=True
    )


async def test_a_thread_that_cannot_be_looked_up_is_never_guessed(rig, caplog):
    thread = rig.discord.thread(rig.chat, private=True)
    rig.discord.deny(thread, "view")
    await rig.say("secret", thread=thread)
    await rig.hear("other", thread=rig.discord.thread(rig.chat))
    assert await rig.texts() == ["other"]
    assert "Missing Access" in caplog.text
    assert "secret" not in caplog.text


async def test_a_message_is_held_until_the_store_takes_it(rig):
    rig.before_storing = failing(StoreError("disk full"), StoreError("disk full"))
    assert (await rig.hear("hi")).text == "hi"


async def test_only_the_bots_own_role_addresses_it(rig):
    rig.app.session.dispatch("GUILD_ROLE_CREATE", {"role": {"id": "7", "name": "devs"}})
    own = await rig.hear(f"<@&{rig.app.role}> go", mention=False, mention_roles=[rig.app.role])
    shared = await rig.hear("<@&7> go", mention=False, mention_roles=["7"])
    assert (own.text, own.mentions_bot, own.mentioned) == ("go", True, ())
    assert (shared.text, shared.mentions_bot, shared.mentioned) == ("@devs go", False, ("7",))


async def test_a_reply_addresses_and_quotes_whoever_wrote_the_original(rig):
    async def reply_to(author):
        original = author and {"id": "9", "author": author, "content": "Ship it?"}
        message = await rig.hear("yes", mention=False, type=19, referenced_message=original)
        assert message.text == "yes"
        return message.mentions_bot, message.mentioned, message.quote

    assert await reply_to(rig.app.user) == (True, (), Quote("Ship it?", None))
    assert await reply_to(BOB) == (False, ("42",), Quote("Ship it?", "42", "Bob", "9"))
    assert (await reply_to({"id": rig.alice, "username": "alice"}))[:2] == (False, ())
    assert await reply_to(None) == (False, (), None)


async def test_deletions_come_singly_and_in_bulk(rig):
    where = {"channel_id": rig.chat, "guild_id": rig.discord.guild.id}
    rig.discord.gateway.dispatch(rig.app, "MESSAGE_DELETE", {"id": "7", **where})
    rig.discord.gateway.dispatch(rig.app, "MESSAGE_DELETE_BULK", {"ids": ["8", "9"], **where})
    await rig.until(lambda: len(rig.deletions) == 3)
    assert set(rig.deletions) == {Deletion(rig.chat, id_) for id_ in "789"}


async def test_the_name_of_the_bots_thread_follows_its_message(rig):
    said, other = await rig.say("my password"), await rig.say("theirs")
    await rig.adapter.send(answer(await rig.heard(said), "hello"))
    rig.discord.open_thread(rig.app, rig.discord.guild.channels[rig.chat], other.id)
    thread = rig.discord.guild.channels[said.id]
    await rig.discord.edit(rig.bot, other, "still theirs")
    await rig.discord.edit(rig.bot, said, "oops")
    await rig.until(lambda: thread.name == "oops")
    thread.archived = True
    deleted = {"id": said.id, "channel_id": rig.chat, "guild_id": rig.discord.guild.id}
    rig.discord.gateway.dispatch(rig.app, "MESSAGE_DELETE", deleted)
    await rig.until(lambda: thread.name == "Conversation")
    assert rig.discord.guild.channels[other.id].name == "A thread"


async def test_a_private_threads_name_is_not_given_away(rig):
    thread = rig.discord.thread(rig.chat, private=True)
    await rig.hear("hi", thread=thread)
    assert (await rig.hear(f"see <#{thread}>")).text == f"see #{thread}"


async def test_a_rich_preview_is_never_a_persons_own_words(rig):
    embeds = [{"type": "rich", "description": "push to main"}]
    assert (await rig.hear("see", embeds=embeds)).text == f"see\n\n{PREVIEW}\n> push to main"
    assert (await rig.hear("!stop", embeds=embeds)).text == "!stop"


async def test_an_odd_part_is_named_and_costs_the_message_nothing_else(rig):
    message = await rig.hear("see", components=[{"type": 3, "options": [{}]}])
    assert (message.text, message.attachments) == ("see", (ODD_PART,))
    original = {"id": "9", "author": BOB, "content": "vote", "poll": {"answers": 1}}
    reply = await rig.hear("why?", type=19, referenced_message=original)
    assert reply.quote == Quote("vote", "42", "Bob", "9", (ODD_PART,))


async def test_tags_become_names_except_in_code(rig):
    text = f"ask <@!42> in <#{rig.chat}> <a:wave:9> about `<@42>` and\n```\n<#1>\n```"
    message = await rig.hear(text, mentions=[BOB])
    assert message.text == "ask @Bob in #general :wave: about `<@42>` and\n```\n<#1>\n```"
    assert message.mentioned == ("42",)


async def test_a_forwarded_message_is_labelled_and_is_no_command(rig):
    snapshots = [{"message": {"content": "/stop\nnow", "attachments": [], "embeds": []}}]
    message = await rig.hear("", mention=False, message_snapshots=snapshots)
    assert message.text == f"{LABEL}\n> /stop\n> now"

    original = {"id": "9", "author": BOB, "content": "", "message_snapshots": snapshots}
    reply = await rig.hear("why?", type=19, referenced_message=original)
    assert reply.quote == Quote(message.text, "42", "Bob", "9")


async def test_a_message_of_components_is_read_with_its_files(rig):
    button = {"type": 2, "label": "Logs", "url": "https://x.org/1"}
    section = {"type": 9, "components": [{"type": 10, "content": "db-1 <t:0:R>"}]}
    upload = {"url": "https://cdn.example/1/graph.png?ex=1", "attachment_id": "5"}
    gallery = {"type": 12, "items": [{"media": upload}, {"media": {"url": "https://x.org/a.png"}}]}
    inside = [{"type": 10, "content": "# Down"}, section | {"accessory": button}, gallery]
    components = [{"type": 17, "components": inside}]
    alert = await rig.hear("", mention=False, flags=1 << 15, components=components)
    assert alert.text == (
        "# Down\ndb-1 1970-01-01 00:00:00 UTC\n[button: Logs](https://x.org/1)\n"
        "[image]\n[image](https://x.org/a.png)"
    )
    assert [file.name for file in alert.attachments] == ["graph.png"]


async def test_polls_stickers_and_previews_are_read_and_an_activity_is_named(rig):
    answers = [{"answer_id": 1, "poll_media": {"text": "Friday"}}]
    message = await rig.hear(
        "see",
        poll={"question": {"text": "When?"}, "answers": answers},
        sticker_items=[{"name": "wave"}],
        embeds=[{"type": "article", "title": "A page", "url": "https://x.org"}],
        activity={"type": 1},
    )
    shown = "see\n\n[poll: When?]\n- Friday\n\n[sticker: wave]"
    assert message.text == f"{shown}\n\n{PREVIEW}\n> [A page](https://x.org)"
    assert message.attachments[0].problem


async def test_bots_and_webhooks_are_marked_and_their_cards_are_read(rig):
    card = {"type": "rich", "title": "Build failed", "fields": [{"name": "job", "value": "lint"}]}
    hook = await rig.hear("", mention=False, webhook_id="5", embeds=[card, {"type": "link"}])
    assert (hook.from_bot, hook.text) == (True, "Build failed\njob: lint")
    assert (await rig.hear("beep", is_bot=True)).from_bot
    assert not (await rig.hear("hi")).from_bot


async def test_notices_echoes_and_unreadable_events_are_dropped(rig):
    for kind in (6, 7, 18, 21):
        await rig.say("a notice", type=kind)
    rig.app.session.dispatch("MESSAGE_CREATE", {"type": 0})
    rig.app.session.dispatch("MESSAGE_UPDATE", {"id": "1", "channel_id": rig.chat})
    reply = answer(await rig.hear("hi"), "hello")
    await rig.adapter.edit(await rig.adapter.send(reply), reply)
    assert await rig.texts() == ["hi"]


async def test_an_edit_arrives_once_and_a_link_preview_is_none(rig):
    said = await rig.say("tpyo")
    await rig.discord.preview_link(rig.bot, said)
    await rig.discord.edit(rig.bot, said, "typo")
    await rig.discord.preview_link(rig.bot, said)
    assert await rig.texts() == ["tpyo", f"typo\n\n{PREVIEW}\n> A page"]
    assert [(m.id, m.edited) for m in rig.messages] == [(said.id, False), (said.id, True)]


async def test_a_voice_message_is_marked(rig):
    files = [("voice-message.ogg", "audio/ogg", b"OggS")]
    assert (await rig.hear("", files=files, flags=1 << 13)).attachments[0].voice
    assert not (await rig.hear("", files=files)).attachments[0].voice


async def test_a_file_can_be_fetched_after_its_link_expires(rig):
    async def fetch():
        return b"".join([chunk async for chunk in rig.adapter.download(file)])

    files = [("a.png", "image/png", b"a"), ("b c.txt", "text/plain; charset=utf-8", b"b" * 300_000)]
    message = await rig.hear("look", files=files)
    file = message.attachments[1]
    assert (file.name, file.media_type, file.size) == ("b c.txt", "text/plain", 300_000)
    assert await fetch() == files[1][2]
    assert rig.discord.api.calls["get_message"] == 0

    await rig.restart()
    rig.discord.expire_links()
    assert await fetch() == files[1][2]

    rig.app.messages[message.id]["attachments"].pop()
    with pytest.raises(RefusedError, match="removed"):
        await fetch()


async def use_command(rig, *arguments, **options):
    await rig.until(lambda: rig.app.commands)
    return await rig.discord.command(rig.bot, rig.chat, rig.alice, *arguments, **options)


async def test_every_command_is_registered(rig):
    commands = await rig.until(lambda: rig.app.commands)
    assert {command["name"]: command["description"] for command in commands} == COMMANDS
    assert not any(option.get("required") for c in commands for option in c["options"])


async def test_a_slash_command_is_stored_then_confirmed_then_answered_by_a_post(rig):
    async def check_unanswered():
        await asyncio.sleep(0.05)
        assert rig.discord.api.calls["callback"] == 0

    rig.before_storing = check_unanswered
    interaction = await use_command(rig, "queue", "steer")
    message = await rig.heard(interaction)
    assert (message.text, message.mentions_bot) == ("/queue steer", True)
    assert message.conversation == Conversation("discord", "main", rig.chat, rig.alice)
    assert await rig.until(lambda: interaction.shown) == ["Received `/queue`."]

    await rig.adapter.acknowledge(message.conversation.address, message.id)
    await rig.adapter.send(answer(message, "Steering."))
    assert [(p.chat, p.thread) for p in rig.discord.posts] == [(rig.chat, None)]


async def test_a_slash_command_in_a_private_thread_belongs_to_it(rig):
    thread = rig.discord.thread(rig.chat, private=True)
    message = await rig.heard(await use_command(rig, "stop", thread=thread))
    assert message.text == "/stop"
    assert (message.conversation.thread, message.conversation.private) == (thread, True)


async def test_a_slash_command_that_cannot_be_stored_says_so(rig):
    rig.before_storing = failing(StoreError("disk full"))
    interaction = await use_command(rig, "stop")
    assert await rig.until(lambda: interaction.shown) == ["That didn't go through. Try again."]


async def press_a_button(rig):
    await rig.adapter.send(post(rig.address(), "May I?", buttons=(Button("Allow", "yes:1"),)))
    question = rig.discord.posts[0]
    return await rig.discord.press(rig.bot, question, rig.alice, question.buttons["Allow"])


@pytest.mark.parametrize("whisper", [None, "Only @everyone's owner may answer."])
async def test_a_press_is_answered_for_the_presser_alone(rig, whisper):
    rig.whisper = whisper
    interaction = await press_a_button(rig)
    await rig.until(lambda: interaction.answer)
    assert [(p.conversation.sender, p.data) for p in rig.presses] == [(rig.alice, "yes:1")]
    assert rig.discord.whispers == ([whisper] if whisper else [])
    assert len(rig.discord.posts) == 1


@pytest.mark.parametrize("is_press", [True, False])
async def test_a_slow_store_does_not_miss_the_deadline(rig, monkeypatch, is_press):
    monkeypatch.setattr(interactions, "DEFER_AFTER", 0.01)
    stored = asyncio.Event()
    rig.before_storing, rig.whisper = stored.wait, "Too late."
    interaction = await (press_a_button(rig) if is_press else use_command(rig, "stop"))
    await rig.until(lambda: interaction.answer)
    assert interaction.shown == []
    stored.set()
    await rig.until(lambda: interaction.shown)
    assert interaction.shown == ["Too late." if is_press else "Received `/stop`."]
