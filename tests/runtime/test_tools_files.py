"""Files leave a lane only from its own workspace."""

import asyncio
import os
from pathlib import Path

import psutil
import pytest

from laneway.domain.conversation import Attachment
from laneway.domain.errors import RefusedError
from laneway.runtime.tools import files
from tests.runtime.rig import address, until
from tests.runtime.team import attached, call, do, mcp, send, start, tokens


async def held_workspace(rig, **more):
    """A running turn's message, its working folder, and a function that sends a file as it."""
    message = await rig.hold("caller", **more)
    cwd, token = Path(rig.requests("session/new")[-1]["cwd"]), tokens(rig)[-1]
    return message, cwd, lambda path: call(rig, token, "send_file", path=str(path))


async def finish(rig, message):
    rig.release("caller")
    await rig.settle(message)
    return [(name, content) for _, name, content in rig.room.uploads]


async def test_send_file_posts_to_the_turns_own_thread(rig):
    await rig.start()
    message = await rig.ask(do("write 보고서.txt done", mcp("send_file", path="보고서.txt")))
    assert rig.room.uploads == [(address(message), "보고서.txt", b"done\n")]


async def test_links_are_followed_only_inside_the_workspace(rig):
    await rig.start()
    message, cwd, send_file = await held_workspace(rig)
    secret = rig.folder / "secret.txt"
    secret.write_text("secret")
    (cwd / "real.txt").write_text("mine")
    (cwd / "inner").symlink_to("real.txt")
    (cwd / "outer").symlink_to(secret)
    (cwd / "hop").symlink_to("outer")
    (cwd / "up").symlink_to(rig.folder)
    (cwd / "dangling").symlink_to(rig.folder / "missing")

    outside = [secret, os.path.relpath(secret, cwd), "outer", "hop", "up/secret.txt", "dangling"]
    for path in [*outside, rig.folder / "missing", rig.folder / "state/token", f"{cwd}-twin/x"]:
        assert (await send_file(path)).endswith("is outside your workspace."), path
    await send_file("inner")
    assert await finish(rig, message) == [("real.txt", b"mine")]


async def test_a_link_put_in_after_the_check_leads_nowhere(rig, monkeypatch):
    await rig.start()
    message, cwd, send_file = await held_workspace(rig)
    for folder in (cwd / "out", rig.folder / "vault"):
        folder.mkdir()
        (folder / "a.txt").write_text(folder.name)
    really_open = files._open_without_links

    def swap_and_open(*arguments):
        (cwd / "out").rename(cwd / "old")
        (cwd / "out").symlink_to(rig.folder / "vault")
        return really_open(*arguments)

    monkeypatch.setattr(files, "_open_without_links", swap_and_open)
    assert "Can't read 'out/a.txt'" in await send_file("out/a.txt")
    assert await finish(rig, message) == []


async def test_another_sessions_workspace_is_outside(rig):
    await rig.start()
    others = await rig.reply_to(do("write diary.txt dear diary", "cwd"), chat="dm", by="bob")
    _, _, send_file = await held_workspace(rig, chat="dm")
    assert "outside your workspace" in await send_file(f"{others}/diary.txt")


async def test_a_workspace_that_holds_the_state_folder_gives_only_the_lanes_own_files(rig):
    await start(rig, "coder", coder={"cwd": rig.folder})
    rig.room.files["f"] = b"from ann"
    message, _, send_file = await held_workspace(
        rig, attachments=(Attachment("in.txt", "text/plain", "f"),)
    )
    assert "outside your workspace" in await send_file("state/token")
    await send_file(*attached(rig.prompts()[0]))
    assert await finish(rig, message) == [("in.txt", b"from ann")]


async def test_a_config_that_is_a_link_into_the_workspace_is_not_sent(rig):
    await start(rig, "coder", coder={"cwd": rig.folder})
    (rig.folder / "real.toml").write_text("secret")
    (link := rig.folder / "laneway.toml").symlink_to("real.toml")
    rig.gateway.config._source = link
    _, _, send_file = await held_workspace(rig)
    assert "outside your workspace" in await send_file("real.toml")


async def test_what_is_no_file_or_too_large_is_refused_and_nothing_is_left_open(rig):
    await rig.start(files={"max_megabytes": 1})
    message, cwd, send_file = await held_workspace(rig)
    os.mkfifo(cwd / "pipe")
    (cwd / "folder").mkdir()
    (cwd / "loop").symlink_to("loop")
    (cwd / "large").write_bytes(bytes(1_000_001))
    (cwd / "largest").write_bytes(bytes(1_000_000))
    await send_file("largest")
    causes = {
        "pipe": "Not a regular file",
        "folder": "Is a directory",
        "loop": "symbolic links",
        "missing": "No such file",
        "a\0b": "Not a path",
        "x" * 5000: "too long",
        "large": "more than the limit of 1 MB",
    }
    for path, cause in causes.items():
        assert cause in await send_file(path)
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(cwd))]
    assert [name for name, _ in await finish(rig, message)] == ["largest"]


async def test_a_file_is_sent_as_it_was_even_after_a_crash(rig):
    await rig.start()
    rig.room.faults.append("hang")
    message, cwd, send_file = await held_workspace(rig)
    await call(rig, tokens(rig)[0], "schedule", prompt="a notice that hangs", every="1d")
    (cwd / "a.txt").write_text("first")
    await send_file("a.txt")
    (cwd / "a.txt").write_text("second")
    await rig.restart(crash=True)
    assert await finish(rig, message) == [("a.txt", b"first")]


async def test_an_upload_keeps_its_key_through_a_crash(rig, monkeypatch):
    attempts = []

    async def hang_at_first(address, path, name, key):
        attempts.append(key)
        if len(attempts) == 1:
            await asyncio.Future()

    monkeypatch.setattr(rig.room, "upload", hang_at_first)
    await rig.start()
    await rig.say(do("write a.txt x", mcp("send_file", path="a.txt")))
    await until(lambda: attempts)
    await rig.restart(crash=True)
    await until(lambda: len(attempts) == 2)
    assert attempts[0] == attempts[1]


async def test_the_thread_is_told_of_a_file_that_the_platform_refuses(rig, monkeypatch):
    async def refuse(*_):
        raise RefusedError("too large")

    monkeypatch.setattr(rig.room, "upload", refuse)
    await rig.start()
    message = await rig.ask(do("write a.txt x", mcp("send_file", path="a.txt")))
    assert rig.texts(message, "failure") == ["I couldn't send a.txt: too large"]


@pytest.mark.parametrize("wait", [True, False])
async def test_files_are_copied_into_the_target_lanes_folder(rig, wait):
    await start(rig, "a", "b")
    writing = ("write a.csv 1,2", "write b.csv 3,4")
    await rig.ask(do(*writing, send("b", "say ok", files=["a.csv", "b.csv"], wait=wait)))
    copies = attached(rig.prompts("\ndo: say ok")[0])
    assert [(path.name, path.read_text()) for path in copies] == [
        ("a.csv", "1,2\n"),
        ("b.csv", "3,4\n"),
    ]
    targets_home = Path(rig.requests("session/new")[-1]["cwd"]).parent
    assert all(path.is_relative_to(targets_home / "lanes") for path in copies)


async def test_one_bad_file_stops_the_whole_send(rig):
    await start(rig, "a", "b")
    step = send("b", "say never", files=["a.csv", str(rig.folder / "agent.log")])
    assert "outside your workspace" in await rig.reply_to(do("write a.csv 1", step))
    assert "at most 20 files" in await rig.reply_to(do(send("b", "say x", files=["a.csv"] * 21)))
    assert len(rig.prompts()) == 2
