"""One bot's updates, kept until a later offset confirms them."""

import asyncio
import time
from collections import deque
from itertools import islice

from tests.standins.telegram_rules import ApiError

OTHER_POLLER = (
    "Conflict: terminated by other getUpdates request; "
    "make sure that only one bot instance is running"
)
WEBHOOK = (
    "Conflict: can't use getUpdates method while webhook is active; "
    "use deleteWebhook to delete the webhook first"
)


class UpdateQueue:
    def __init__(self, changed, strict):
        self.pending = deque()
        self.next_id = 1000
        self.webhook = False
        self.connected = False
        self.polls = 0
        self._changed = changed
        self._strict = strict
        self._allowed = None
        self._waiter = None
        self._last_poll = (None, 0)

    def put(self, kind, payload):
        if not self._allowed or kind in self._allowed:
            self.pending.append({"update_id": self.next_id, kind: payload})
            self.next_id += 1
            self._wake()

    def interrupt(self, error):
        """End the long poll that is waiting, if there is one."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_exception(error)

    async def poll(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        if self.webhook:
            raise ApiError(409, WEBHOOK)
        self.interrupt(ApiError(409, OTHER_POLLER))
        if allowed_updates is not None:
            self._allowed = allowed_updates
        while self.pending and self.pending[0]["update_id"] < offset:
            self.pending.popleft()

        now = time.monotonic()
        # A client that asks for the same updates again and again gets them one at a time.
        if self._strict and offset and self._last_poll[0] == offset:
            limit = 1 if now < self._last_poll[1] + 0.5 else limit
        self._last_poll = offset, now
        self.polls += 1
        self.connected = True
        self._changed()

        if timeout and not self.pending:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = loop.call_later(min(timeout, 50), self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        return list(islice(self.pending, min(limit, 100)))

    def _wake(self):
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
