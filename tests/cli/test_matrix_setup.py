"""`init`, `doctor` and `why` with a real Synapse."""

import asyncio
import json
import re
import tomllib
from functools import partial
from urllib.parse import quote

import pytest

from tests.cli.bots import run, table
from tests.cli.harness import Tty, eventually, read_until
from tests.standins.matrix import MatrixStandIn
from tests.support.synapse import PASSWORD


@pytest.fixture
async def chat(synapse):
    """Its rooms are encrypted, as clients make direct chats."""
    async with MatrixStandIn(synapse, encrypted=True) as matrix:
        matrix.bot = matrix.add_bot("home")
        yield matrix
        assert not matrix.violations


def devices(chat):
    return chat.as_bot(chat.bot, "GET", "devices")["devices"]


def holds_password(home):
    files = (path for path in home.path.rglob("*") if path.is_file())
    return any(PASSWORD.encode() in path.read_bytes() for path in files)


async def test_a_newcomer_signs_in_with_a_password_and_gets_an_answer(fresh, chat, synapse):
    user = chat.user(1)
    person = chat.person(user)
    person.client()
    with Tty(fresh, "init", "--platform", "matrix") as tty:

        async def answer(question, text):
            shown = await asyncio.to_thread(tty.expect, question)
            tty.type(f"{text}\n")
            return shown

        await answer("MATRIX_HOMESERVER: ", "chat.test")
        assert "starts with https://" in await answer("[chat.test]: ", synapse.url)
        await answer("not shown: ", "")
        await answer("MATRIX_USER_ID: ", chat.bot.user_id)
        await answer("not shown: ", "a typo")
        assert "Invalid username or password" in await answer(f"[{synapse.url}]: ", "")
        await answer("not shown: ", "")
        await answer(f"[{chat.bot.user_id}]: ", "")
        await answer("not shown: ", PASSWORD)
        (code,) = re.findall(r"message: (\d{8})", await asyncio.to_thread(tty.expect, "skips this"))
        room = chat.create_room(user, is_direct=True, invite=[chat.bot.user_id])
        members = partial(person.call, "GET", "rooms", room, "joined_members")
        await asyncio.to_thread(eventually, lambda: chat.bot.user_id in members()["joined"])
        await chat.say(chat.bot, room, user, code)
        await asyncio.to_thread(tty.expect, "starts the bot")
        assert await asyncio.to_thread(tty.process.wait, 30) == 0

    assert tomllib.loads(fresh.config.read_text())["accounts"]["matrix"]["admins"] == [user]
    assert PASSWORD not in tty.raw
    assert not holds_password(fresh)
    assert [device["display_name"] for device in devices(chat)].count("laneway") == 1

    # The gateway goes on with the device and the keys that pairing used, and from where it ended.
    await run(fresh, "config", "set", "server.listen", "127.0.0.1:0")
    await chat.say(chat.bot, room, user, "first words")
    await asyncio.to_thread(read_until, fresh.start("serve").stderr, "account matrix is connected")
    read = {}
    async with asyncio.timeout(60):
        while not any("first words" in text for text in read.values()):
            await asyncio.sleep(0.05)
            for event in person.call("GET", "rooms", room, "messages", dir="b")["chunk"]:
                if (event["sender"], event["type"]) == (chat.bot.user_id, "m.room.encrypted"):
                    content = (await person.read(room, event["event_id"]))["content"]
                    read[event["event_id"]] = content.get("body", "")
    assert not any(code in text for text in read.values())


async def test_init_needs_no_prompts_and_writes_nothing_after_a_failure(fresh, chat):
    init = ("init", "--platform", "matrix")
    needs = (await run(fresh, *init, code=2)).stderr
    assert re.search("HOMESERVER and .*TOKEN .*USER_ID and .*PASSWORD", needs)
    assert "--api-url must be" in (await run(fresh, *init, "--api-url", "chat.test", code=2)).stderr
    good = {"MATRIX_HOMESERVER": chat.url, "MATRIX_USER_ID": chat.bot.user_id}
    good["MATRIX_PASSWORD"] = PASSWORD
    usual = fresh.env
    for wrong, fix in [
        ({"MATRIX_HOMESERVER": f"{chat.url}/element"}, "does not answer as a Matrix homeserver"),
        ({"MATRIX_PASSWORD": "wrong"}, "Check the bot's user name and password"),
        ({"MATRIX_ACCESS_TOKEN": "syt_wrong"}, "Log the bot in again"),
    ]:
        fresh.env = usual | good | wrong
        assert fix in " ".join((await run(fresh, *init, code=1)).stdout.split())
        assert not fresh.config.parent.exists()

    fresh.env = usual | {"MATRIX_ACCESS_TOKEN": chat.bot.config["token"]}
    await run(fresh, *init, "--api-url", chat.url)
    assert tomllib.loads(fresh.config.read_text())["accounts"]["matrix"]["api_url"] == chat.url
    assert len(devices(chat)) == 1


async def test_the_live_check_names_the_fix_where_the_bot_may_not_post(home, chat):
    user, room = chat.user(1), chat.channel()
    home.configure(table(chat, allow=[user]))
    owner, levels = chat.person(user), ("rooms", room, "state", "m.room.power_levels")
    owner.call("PUT", *levels, body=owner.call("GET", *levels) | {"events_default": 50})
    shown = (await run(home, "doctor", "--live", f"matrix:home:{room}", code=1)).stdout
    assert f"may not post in {room}" in shown and "its power level" in shown


async def test_a_direct_chat_is_resolved_with_its_ids_as_they_are_typed(home, chat):
    user = chat.user(1)
    home.configure(table(chat, allow=[user]))
    found = await run(home, "sessions", "resolve", "--ref", f"matrix:home:{user}", "--json")
    assert json.loads(found.stdout)["address"] == f"matrix:home:{user}"


async def test_the_live_check_leaves_a_running_gateway_its_messages_and_its_keys(home, chat):
    user, room = chat.user(1), chat.channel()
    chat.member(room, user)
    home.configure(table(chat, allow=[user]))
    gateway = await asyncio.to_thread(home.serve)
    await chat.until(lambda: chat.is_connected(chat.bot))
    await chat.say(chat.bot, room, user, "do: say before")
    await chat.post_with("before")

    doctor = asyncio.create_task(run(home, "doctor", "--live", f"matrix:home:{room}", "--json"))
    await chat.post_with("laneway doctor")
    said = await chat.say(chat.bot, room, user, "do: say meanwhile")
    findings = json.loads((await doctor).stdout)["findings"]
    assert [finding["level"] for finding in findings] == ["ok"] * 9
    assert sum(post.deleted for post in chat.posts) == 3
    await chat.post_with("meanwhile")
    await chat.say(chat.bot, room, user, "do: say afterwards")
    await chat.post_with("afterwards")
    assert len(home.prompts()) == 3

    link = f"https://matrix.to/#/{quote(room)}/{quote(said.id)}?via=chat.test"
    assert f"matrix:home:{room}:{said.id}" in (await run(home, "why", link)).stdout
    await chat.say(chat.bot, room, user, f"!why {link}", thread=said.id)
    await chat.post_with("2: answered")
    await chat.say(chat.bot, room, user, "!whoami", thread=said.id)
    await chat.post_with(f"known as matrix:{user}")
    gateway.terminate()
    assert "ERROR" not in (await asyncio.to_thread(gateway.communicate))[1]
