import re

from laneway.domain.conversation import Attachment
from laneway.store import pairing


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


def attach(rig, name, content, media_type="text/plain", **more):
    rig.room.files[name] = content
    return Attachment(name, media_type, name, **more)


async def test_files_land_in_the_lanes_own_folder_under_safe_names(rig):
    await rig.start(agents={"coder": rig.agent("--images")})
    files = attach(rig, "../../-rf $(x).txt", b"one"), attach(rig, "a.png", b"png", "image/png")
    prompt = await rig.prompt_for("look", attachments=files)
    path, _ = re.findall("Attached file: (.*)", prompt)
    assert path.startswith(str(rig.folder / "state"))
    assert path.endswith("/rf_x_.txt")
    assert await rig.reply_to(f"do: read {path}") == "one"
    blocks = rig.requests("session/prompt")[0]["prompt"]
    assert [block["data"] for block in blocks if block["type"] == "image"] == ["cG5n"]


async def test_a_file_past_the_limit_is_refused_whatever_size_it_claims(rig):
    await rig.start(files={"max_megabytes": 1})
    message = await rig.ask("look", attachments=(attach(rig, "big", b"x" * 1_000_001, size=5),))
    assert rig.texts(message) == [
        "I couldn't take big: it is larger than the limit of 1 MB.",
        "echo: look",
    ]
    assert not list((rig.folder / "state").rglob("big"))


async def test_a_voice_note_is_transcribed_or_its_sender_is_told(rig):
    await rig.start()
    voice = (attach(rig, "note.ogg", "안녕 agent".encode(), "audio/ogg", voice=True),)
    assert "files.transcribe" in await rig.reply_to("", attachments=voice)
    assert rig.prompts() == []
    await rig.restart(files={"transcribe": ["cat"]})
    assert await rig.reply_to("", attachments=voice) == "echo: 안녕 agent"
    await rig.restart(files={"transcribe": ["false"]})
    assert "failed with code 1" in await rig.reply_to("", attachments=voice)
