"""Has a released laneway work until it is killed, and packs all that it leaves behind.

    python -m tests.e2e.released.record CHECKOUT_OF_THE_RELEASE

That writes VERSION-sqlite.tar.xz and VERSION-postgresql.tar.xz here, for `test_upgrade.py`.
"""

import asyncio
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.e2e.rig import answer
from tests.standins.base import Fault
from tests.standins.telegram import TelegramStandIn
from tests.support import scripted_agent
from tests.support.postgres import Postgres
from tests.support.repositories import make_repository
from tests.support.served import Served

RECORDED_IN = Path("/tmp/laneway-recording")
AGENT = {"command": ["${PYTHON}", "-I", "-S", "${AGENT}"]}
CONFIG = {
    "agents": {"coder": AGENT | {"cwd": str(RECORDED_IN / "app")}, "scribe": AGENT},
    "accounts": {
        "work": {
            "platform": "telegram",
            "token": "${BOT_TOKEN}",
            "api_url": "${BOT_API}",
            "allow": ["100001"],
            "pace": False,
        }
    },
    "bindings": [{"account": "work", "agents": ["coder"], "on_call": ["scribe"]}],
    # So that the recording reads the same however old it is.
    "sessions": {"idle_after": "36500d"},
    "turns": {"progress": "quiet"},
    "schedules": [
        {"name": "leap", "cron": "0 9 29 2 *", "to": "telegram:work:100001", "prompt": "Report"}
    ],
}
WORK = (
    "echo done >done.txt && git add . && git -c user.name=a -c user.email=a@example.com commit -qm"
    " Done && echo stashed >notes.txt && git -c user.name=a -c user.email=a@example.com stash -q"
    " && echo staged >staged.txt && git add staged.txt && echo loose >loose.txt"
)


class Team:
    """One group on Telegram, which has the same ids each time."""

    def __init__(self, telegram):
        self.telegram, self.bot = telegram, telegram.add_bot("work")
        self.group = telegram.channel()
        self.topics = {name: telegram.thread(self.group) for name in ("code", "files", "busy")}

    def variables(self, url):
        found = {"PYTHON": sys.executable, "AGENT": scripted_agent.__file__, "DATABASE": url or ""}
        return found | {"BOT_TOKEN": self.bot.config["token"], "BOT_API": self.telegram.url}

    async def say(self, topic, text, **more):
        thread = self.topics[topic]
        await self.telegram.say(self.bot, self.group, "100001", text, thread=thread, **more)

    async def ask(self, topic, script, *, agent="coder", **more):
        """What the agent says to these steps."""
        mark = f"END{len(self.telegram.posts)}."
        await self.say(topic, f"{agent}: do: {script} ; say {mark}", **more)
        return (await answer(self.telegram, mark)).text.removesuffix(mark)


async def record(release, url, archive):
    RECORDED_IN.mkdir()
    make_repository(RECORDED_IN / "app", "--template=")
    async with TelegramStandIn() as telegram:
        team = Team(telegram)
        config = CONFIG | ({"database": "${DATABASE}"} if url else {})
        env = team.variables(url) | {"PYTHONPATH": str(release / "src")}
        async with Served(RECORDED_IN, config, env=env) as served:
            await team.ask("code", f"sh {WORK}")
            log = ("crash.log", "text/plain", b"it crashed")
            await team.ask("files", "write memo.txt a heron", agent="scribe", files=[log])
            await served.run("db", "backup", RECORDED_IN / "backup")

            await team.say("busy", "do: write half.txt half ; hang")
            await team.say("busy", "still queued")
            while not list(served.state.rglob("half.txt")):
                await asyncio.sleep(0.1)
            telegram.faults += [Fault("server_error")] * 100
            await team.say("code", "not yet sent")
            await telegram.until(lambda: len(telegram.faults) < 100)
            await served.kill()
    if url:
        dump = ["pg_dump", "--format=custom", "--file", RECORDED_IN / "crashed.dump", url]
        subprocess.run(dump, check=True)
    pack = ["tar", "-cJf", archive, "--owner=0", "--group=0", "--numeric-owner"]
    # Those processes are long gone, and others may have their ids.
    left_out = [f"--exclude={name}" for name in ("processes", "terminals", "token", "serve.log")]
    subprocess.run([*pack, *left_out, "-C", RECORDED_IN, "."], check=True)
    shutil.rmtree(RECORDED_IN)


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    with Postgres() as server:
        for kind, database in (("sqlite", None), ("postgresql", server.new_database())):
            target = Path(__file__).with_name(f"{version}-{kind}.tar.xz")
            asyncio.run(record(checkout, database, target))
