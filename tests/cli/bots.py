"""For tests of commands that talk to a bot, whose server runs on the test's own loop."""

import asyncio
import json

import pytest


def only(kind):
    return pytest.mark.parametrize("chat", [kind], indirect=True)


def table(chat, **more):
    keys = (f"{key} = {json.dumps(value)}" for key, value in (chat.bot.config | more).items())
    return "\n".join(["[accounts.home]", *keys, ""])


async def run(home, *args, code=0):
    return await asyncio.to_thread(lambda: home.run(*args, code=code))
