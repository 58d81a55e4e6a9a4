"""People who write `ping N` to a stand-in, and wait for `pong N`."""

import asyncio
import itertools
import re
import time
from functools import partial
from typing import NamedTuple

from bench import probes
from tests.standins.base import Bot

# The model stub echoes the question.
PONG = re.compile(r"(?:pong|echo: ping) (\d+)")
PATIENCE = 240
PROGRESS, FAILED = "⏳", "!retry"
_BETWEEN_SINGLES = 0.02


class Seat(NamedTuple):
    bot: Bot
    chat: str
    user: str
    thread: str | None = None


def direct_chats(standin, bot, count):
    users = map(standin.user, range(1, count + 1))
    return [Seat(bot, standin.direct(bot, user), user) for user in users]


def threads_of_a_channel(standin, bot, count):
    chat = standin.channel()
    return [Seat(bot, chat, standin.user(n % 50 + 1), standin.thread(chat)) for n in range(count)]


class Load:
    def __init__(self, standin, pause=0):
        """Each person waits `pause` seconds after an answer."""
        self._standin = standin
        self._pause = pause
        self._numbers = itertools.count(1)
        self._waiting = {}
        standin.on_post = self._heard

    async def ask(self, seat, order="", files=()):
        """The seconds until the answer was posted."""
        number = str(next(self._numbers))
        answered = self._waiting[number] = asyncio.get_running_loop().create_future()
        text, began = f"ping {number} {order}".rstrip(), time.monotonic()
        await self._standin.say(
            seat.bot, seat.chat, seat.user, text, thread=seat.thread, files=files
        )
        try:
            async with asyncio.timeout(PATIENCE):
                answered_at = await answered
        except TimeoutError:
            last = [post.text[-300:] for post in self._standin.posts[-3:]]
            raise TimeoutError(f"no answer to {text!r}; the last posts: {last}") from None
        if self._pause:
            await asyncio.sleep(self._pause)
        return answered_at - began

    async def command(self, seat, text, expected):
        """The seconds until its reply, which must hold what is `expected`."""
        posts, began = self._standin.posts, time.monotonic()
        earlier = len(posts)
        await self._standin.say(seat.bot, seat.chat, seat.user, text, thread=seat.thread)
        reply, *_ = await self._standin.until(
            lambda: [post for post in posts[earlier:] if not post.file], PATIENCE
        )
        assert expected in reply.text, reply.text
        return reply.at - began

    async def once_each(self, seats, at_once=50):
        async def work_through(remaining):
            for seat in remaining:
                await self.ask(seat)

        remaining = iter(seats)
        await asyncio.gather(*(work_through(remaining) for _ in range(at_once)))

    async def latency(self, seats, seconds, order=""):
        """One message at a time, going round the seats, with the gateway at rest between them."""
        times, end = [], time.monotonic() + seconds
        for seat in itertools.cycle(seats):
            times.append(await self.ask(seat, order))
            await asyncio.sleep(_BETWEEN_SINGLES)
            if time.monotonic() > end:
                break
        return probes.spread(times)

    async def throughput(self, seats, seconds, pid):
        """Everybody writes again when answered. Their first turns are not counted."""
        await self.once_each(seats)
        return await probes.flood([partial(self.ask, seat) for seat in seats], seconds, pid)

    def _heard(self, post):
        if (pong := PONG.search(post.text)) and not post.text.startswith(PROGRESS):
            answered = self._waiting.pop(pong[1], None)
            if answered and not answered.done():
                answered.set_result(post.at)
        elif FAILED in post.text:
            for answered in self._waiting.values():
                if not answered.done():
                    answered.set_exception(AssertionError(f"a turn failed: {post.text[-300:]}"))
