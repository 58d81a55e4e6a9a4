"""One stand-in, one bot, and the real gateway process with the scripted agent."""

import sqlite3
from contextlib import asynccontextmanager, closing

from laneway.store.sql.engines import SQLITE_FILE
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support import sandboxes, scripted_agent
from tests.support.served import Served, eventually

STANDINS = {"slack": SlackStandIn, "telegram": TelegramStandIn, "discord": DiscordStandIn}
PROGRESS = "⏳"


def scripted(folder):
    """The agent's table. `prompts(folder)` gives what it was asked."""
    flags = "--state", folder / "agent", "--log", folder / "agent.log"
    command = scripted_agent.command(*flags)
    return {"command": command, "write": [str(folder)], "sandbox": sandboxes.KIND}


def prompts(folder):
    return scripted_agent.requests(folder / "agent.log", "session/prompt")


def answers(standin, text):
    return [post for post in standin.posts if text in post.text and PROGRESS not in post.text]


async def answer(standin, text, timeout=30):
    """The first post with this text that is not a preview."""
    return (await standin.until(lambda: answers(standin, text), timeout))[0]


def place(post):
    return post.chat, post.thread


def answer_place(said):
    return said.chat, said.answer_thread


@asynccontextmanager
async def checked(served, *standins):
    """Whatever a test does, no rule of a platform is broken and the log stays plain."""
    try:
        async with served:
            yield served
    finally:
        print(served.whole_log)
    assert [violation for standin in standins for violation in standin.violations] == []
    assert "Traceback" not in served.whole_log
    for account in served.config["accounts"].values():
        for key, token in account.items():
            assert not key.endswith("token") or token not in served.whole_log


class Office:
    """Two people who may use the bot, and a channel."""

    def __init__(self, standin, folder):
        self.standin, self.folder = standin, folder
        self.bot = standin.add_bot("work")
        self.alice, self.bob = standin.user(1), standin.user(2)
        self.channel = standin.channel()
        self.gate = folder / "gate"
        self.account = self.bot.config | {"allow": [self.alice, self.bob], "pace": False}
        self.config = {"agents": {"coder": scripted(folder)}, "accounts": {"work": self.account}}
        self.config["pool"] = {"spare": False}
        self.served = Served(folder, self.config)

    @asynccontextmanager
    async def open(self, **turns):
        self.config["turns"] = turns
        async with checked(self.served, self.standin):
            await self.served.connected(self.bot)
            yield

    async def restart(self):
        await self.standin.drop_connections()
        await self.served.start(self.bot)

    async def say(self, text, *, chat=None, user=None, **more):
        chat, user = chat or self.channel, user or self.alice
        return await self.standin.say(self.bot, chat, user, text, **more)

    async def answer(self, text, timeout=30):
        return await answer(self.standin, text, timeout)

    async def exchange(self, text, **where):
        """Say something, and check that the answer comes where it belongs."""
        said = await self.say(text, **where)
        assert place(await self.answer(f"echo: {text}")) == answer_place(said)
        return said

    async def calm(self):
        """Wait until no turn is open and no post is left to send or to close."""
        unfinished = "SELECT 1 FROM turns WHERE ended_at IS NULL UNION SELECT 1 FROM outbox"
        with closing(sqlite3.connect(self.served.state / SQLITE_FILE)) as db:
            await eventually(lambda: not db.execute(unfinished).fetchall())

    def prompts(self):
        return prompts(self.folder)
