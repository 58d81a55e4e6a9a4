"""From a request in a chat to a branch that the operator merges, with the real command."""

from tests.standins.telegram import TelegramStandIn
from tests.support import sandboxes, scripted_agent
from tests.support.repositories import Project
from tests.support.served import Served, eventually


async def test_a_turns_commit_reaches_the_operator_and_nobody_else_until_it_is_merged(tmp_path):
    project = Project(tmp_path)
    agent = {"command": scripted_agent.command(), "sandbox": sandboxes.KIND}
    async with TelegramStandIn() as telegram:
        bot = telegram.add_bot("home")
        config = {
            "turns": {"progress": "quiet"},
            "agents": {"coder": agent | {"cwd": str(project.repository)}},
            "accounts": {"home": bot.config | {"allow": ["*"], "pace": False}},
        }

        async def ask(number, line):
            """What the line prints, without its line breaks."""
            person, mark = telegram.user(number), f"said{len(telegram.posts)}"
            shell = f"do: shell echo {mark}$( ({line}) | tr -d '\\n')x"
            await telegram.say(bot, telegram.direct(bot, person), person, shell)
            return (await telegram.post_with(mark)).text.strip().removeprefix(mark)[:-1]

        async with Served(tmp_path / "gateway", config) as served:
            await served.connected(bot)
            await ask(1, "echo heron > notes.txt && git commit -qam heron")
            (branch,) = await eventually(project.branches)
            assert project.git("log", "-1", "--format=%an %s", branch) == "user1 heron"

            log = "git fetch -q && git log --all --format=%s"
            assert await ask(2, log) == "Start"
            project.git("merge", branch)
            assert await ask(2, log) == "heronStart"

            (lock := project.repository / f".git/refs/heads/{branch}.lock").touch()
            await ask(1, "git commit --allow-empty -qm egret")
            notice = await telegram.post_with("couldn't bring this thread's commits")
            assert "remove the file manually" in notice.text
            lock.unlink()
            await ask(1, "true")
            await eventually(lambda: project.git("log", "-1", "--format=%s", branch) == "egret")
