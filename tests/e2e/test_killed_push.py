"""The real gateway process is killed while the remote is taking a push."""

from tests.e2e.rig import Office
from tests.runtime.publishing import commits, hosted
from tests.runtime.team import do
from tests.standins.telegram import TelegramStandIn
from tests.support.repositories import git
from tests.support.served import eventually


async def test_a_kill_during_a_push_leaves_one_branch_and_one_pull_request(tmp_path):
    async with TelegramStandIn() as telegram, hosted(tmp_path) as github:
        office, arrived = Office(telegram, tmp_path), tmp_path / "arrived"
        office.config |= github.settings
        hook = github.git_dir / "hooks/post-receive"
        hook.write_text(
            f"#!/bin/sh\ntouch {arrived}\nwhile [ ! -e {office.gate} ]; do sleep 0.1; done\n"
        )
        hook.chmod(0o755)

        async with office.open():
            await office.say(do(commits("Fix login"), "say committed"))
            await office.answer("committed")
            try:
                await office.say("!pr First title")
                await eventually(arrived.exists)
                await office.served.kill()
            finally:
                office.gate.touch()
            await office.restart()
            await office.answer("cut off during")
            await office.say("!pr Second title")
            assert "is up to date" in (await office.answer("Opened")).text

        (pull,) = github.pulls
        names = git(github.git_dir, "branch", "--format=%(refname:short)").split()
        assert sorted(names) == sorted(["main", pull["head"]["ref"]])
        assert pull["head"]["ref"].endswith("/first-title")
