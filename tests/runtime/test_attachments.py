import re

from laneway.domain.conversation import Attachment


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
        attach(rig, "small.png", b"png", "image/png"),
        attach(rig, "large.png", bytes(3_750_001), "image/png"),
        attach(rig, "odd.tiff", b"tiff", "image/tiff"),
    )
    prompt = await rig.prompt_for("look", attachments=pictures)
    assert [prompt.count(picture.name) for picture in pictures] == [1, 1, 1]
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
