"""All that a release left behind when it was killed goes on under this version."""

import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.e2e.released.record import RECORDED_IN, Team
from tests.e2e.rig import answer, answers, checked
from tests.standins.telegram import TelegramStandIn
from tests.support.released_worktrees import digest
from tests.support.repositories import git
from tests.support.sandboxes import needs_sandbox
from tests.support.served import Served

RECORDINGS = Path(__file__).with_name("released")
RELEASES = sorted({path.name.partition("-")[0] for path in RECORDINGS.glob("*.tar.xz")})


def unpack(release, folder, url):
    """As if it had been recorded in this folder. Gives the config."""
    archive = RECORDINGS / f"{release}-{'postgresql' if url else 'sqlite'}.tar.xz"
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    if url:
        subprocess.run(["pg_restore", "--dbname", url, folder / "crashed.dump"], check=True)
    # A checkout's name holds a digest of its repository's path.
    old, new = (f"app-{digest(root / 'app/.git', 6)}" for root in (RECORDED_IN, folder))
    config = folder / "config/laneway.toml"
    for checkout in folder.glob(f"state/worktrees/*/*/*/{old}"):
        checkout.rename(checkout.with_name(new))
    links = (
        *folder.glob("app/.git/worktrees/*/gitdir"),
        *folder.glob("state/worktrees/*/*/*/*/.git"),
    )
    for path in (config, *links):
        path.write_text(path.read_text().replace(old, new).replace(str(RECORDED_IN), str(folder)))
    return tomllib.loads(config.read_text())


def pass_recorded_ids(team):
    """Telegram would never give a message's or an update's id again."""
    team.telegram.updates(team.bot).next_id += 100
    for _ in range(30):
        team.telegram.thread(team.group)


@needs_sandbox
@pytest.mark.parametrize("release", RELEASES)
async def test_a_killed_release_goes_on_whole(tmp_path, database_url, request, release):
    config = unpack(release, tmp_path, database_url)
    async with TelegramStandIn() as telegram:
        team = Team(telegram)
        pass_recorded_ids(team)
        served = Served(tmp_path, config, env=team.variables(database_url))
        async with checked(served, telegram):
            interrupted = "One of my machines stopped" if database_url else "I was restarted"
            owed = {"echo: not yet sent": "code", interrupted: "busy", "echo: still queued": "busy"}
            for text, topic in owed.items():
                assert (await answer(telegram, text)).thread == team.topics[topic]

            assert "half" in await team.ask("busy", "read half.txt")
            seen = await team.ask("code", "sh git status -s && git log -1 && git stash show -p")
            for work in ("A  staged.txt", "?? loose.txt", "Done", "+stashed"):
                assert work in seen
            assert [len(answers(telegram, text)) for text in owed] == [1, 1, 1]
            told = await team.ask("files", "read memo.txt ; recall", agent="scribe")
            assert told.startswith("a heron")
            assert "write memo.txt" in told
            assert next(served.state.rglob("crash.log")).read_text() == "it crashed"
            assert await served.stop() == 0
        assert len(git(tmp_path / "app", "worktree", "list").splitlines()) == 1
        assert len(list(served.state.glob("before-upgrade-*"))) == 1

        # The release's own backup is from before the turns that were cut off.
        if database_url:
            served.env["DATABASE"] = request.getfixturevalue("postgres").new_database()
        await served.run("db", "restore", tmp_path / "backup")
        async with checked(served, telegram):
            told = await team.ask("code", "read loose.txt ; recall")
            assert told.startswith("loose")
            assert "git add staged.txt" in told
            assert "not yet sent" not in told
