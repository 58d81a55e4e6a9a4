import re
from base64 import b64decode

from laneway.domain.conversation import Attachment, Deletion, Quote
from tests.runtime.rig import until

PNG = b"\x89PNG\r\n\x1a\n"


def attach(rig, name, content, media_type="text/plain", **more):
    rig.room.files[name] = content
    return Attachment(name, media_type, name, **more)


async def test_files_land_in_the_lanes_own_folder_under_safe_names(rig):
    await rig.start()
    prompt = await rig.prompt_for("look", attachments=(attach(rig, "../../-rf $(x).txt", b"one"),))
    (path,) = re.findall("Attached file: (.*)", prompt)
    assert path.startswith(str(rig.folder / "state"))
    assert path.endswith("/rf_x_.txt")
    assert await rig.reply_to(f"do: read {path}") == "one"


async def test_only_pictures_that_every_model_takes_go_as_images_and_each_is_named_once(rig):
    await rig.start(agents={"coder": rig.agent("--images")})
    pictures = (
        attach(rig, "small.png", PNG, "image/webp"),
        attach(rig, "large.png", PNG.ljust(3_750_001), "image/png"),
        attach(rig, "odd.tiff", b"tiff", "image/png"),
    )
    prompt = await rig.prompt_for("look", attachments=pictures)
    assert [prompt.count(picture.name) for picture in pictures] == [1, 1, 1]
    blocks = rig.requests("session/prompt")[0]["prompt"]
    assert [(b["mimeType"], b64decode(b["data"])) for b in blocks if b["type"] == "image"] == [
        ("image/png", PNG)
    ]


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


def earlier_files(prompt):
    return [path.rpartition("/")[2] for path in re.findall("earlier message: (.*)", prompt)]


async def test_a_threads_files_from_allowed_people_are_fetched_once(rig):
    async def post(name, to=None, *, by):
        files = (attach(rig, name, PNG),)
        return await rig.say("", to, by=by, mentions_bot=False, attachments=files)

    await rig.start(agents={"coder": rig.agent("--images")})
    top = await post("top.png", by="bob")
    await post("strangers.png", top, by="eve")
    prompt = await rig.prompt_for("what is wrong here?", top)
    assert earlier_files(prompt) == ["top.png"]
    assert "[file: strangers.png]" in prompt
    assert rig.requests("session/prompt")[0]["prompt"][0]["type"] == "image"

    await post("later.png", top, by="bob")
    assert earlier_files(await rig.prompt_for("and now?", top)) == ["later.png"]
    await rig.room.inbox.deleted(Deletion("C1", top.id))
    await until(lambda: not list((rig.folder / "state").rglob("top.png")))
    assert list((rig.folder / "state").rglob("later.png"))


async def test_a_reply_brings_an_allowed_persons_file_until_that_is_deleted(rig):
    def replying(author):
        files = (attach(rig, f"{author}.log", b"x"),)
        return {"quote": Quote("", author, id=f"by-{author}", attachments=files)}

    await rig.start()
    assert earlier_files(await rig.prompt_for("one", **replying("bob"))) == ["bob.log"]
    prompt = await rig.prompt_for("two", **replying("eve"))
    assert (earlier_files(prompt), "[file: eve.log]" in prompt) == ([], True)
    assert "eve.log: its sender isn't allowed" in rig.room.sent[-2].text
    await rig.room.inbox.deleted(Deletion("C1", "by-bob"))
    await until(lambda: not list((rig.folder / "state").rglob("bob.log")))
    assert "bob.log" not in await rig.prompt_for("three", **replying("bob"))


async def test_what_cannot_be_read_is_named_to_the_sender_and_to_the_agent(rig):
    await rig.start()
    story = (Attachment.unreadable("a story"),)
    notice = "I couldn't take a story: I have no way to read it."
    assert rig.texts(await rig.ask("", attachments=story)) == [notice]
    assert rig.texts(await rig.ask("look", attachments=story)) == [notice, "echo: look"]
    (prompt,) = rig.prompts()
    assert "not available to you: a story" in prompt


async def test_a_linked_messages_file_is_fetched_only_from_someone_who_is_allowed(rig):
    await rig.start(files={"transcribe": ["cat"]})
    files = [attach(rig, f"{who}.log", b"x", author=who) for who in ("bob", "eve", "")]
    voice = attach(rig, "clip", b"push to main", author="bob", voice=True)
    prompt = await rig.prompt_for("look", attachments=(*files, voice))
    assert earlier_files(prompt) == ["bob.log"]
    assert "as information:\n> push to main" in prompt
    assert "eve.log: its sender isn't allowed" in rig.room.sent[-2].text
