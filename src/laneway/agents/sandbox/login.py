"""Lending the operator's login to many sandboxes.

Most refresh tokens can be used once, so two copies of one would log each other out. Sandboxes
therefore get the access token alone. Shortly before it expires, the agent is started once on the
real login, where it refreshes as it always does, and every sandbox gets the new token.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from laneway import atomic
from laneway.agents import documents
from laneway.agents.belongings import LoginFile
from laneway.agents.documents import Document
from laneway.domain.backoff import backoff
from laneway.domain.errors import AgentError

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LOOKS = 10.0

_PAUSES = (30, 3600)
_UNKNOWN_FORMAT = (AttributeError, LookupError, TypeError, ValueError)

Renew = Callable[[Callable[[], bool]], Awaitable[None]]
"""Runs the agent on the real login, until the given check says that it has refreshed."""


class Login:
    def __init__(self, kind: LoginFile, path: Path, lock: Path, renew: Renew) -> None:
        """Everyone who may renew the same login must name the same `lock`."""
        self.kind = kind
        self._path = path
        self._lock = lock
        self._renew = renew
        self._copies: dict[Path, Document] = {}
        self._renewal: asyncio.Task[None] | None = None
        self._tried: set[float] = set()
        """What was due at the last renewal."""
        self._pauses = backoff(*_PAUSES)
        self._next_try = 0.0
        self._watching: asyncio.Task[None] | None = None

    def lend(self, copy: Path) -> None:
        """Keep a working copy at this path, until `take_back`."""
        self._copies[copy] = {}
        self._hand_out()
        self._watching = self._watching or asyncio.create_task(self._watch())

    def take_back(self, copy: Path) -> None:
        self._copies.pop(copy, None)
        if self._watching and not self._copies:
            self._watching.cancel()
            self._watching = None

    async def freshen(self) -> None:
        """Renew the login if that is due, and bring every copy up to date.

        A login may be dead and unused, so nobody waits for a renewal that has failed before.
        """
        due = self._due()
        is_new = bool(due - self._tried)
        if self._renewal is None and (is_new or (due and time.monotonic() >= self._next_try)):
            self._renewal = asyncio.create_task(self._renew_once(due))
        if is_new:
            await self.settled()
        self._hand_out()

    async def settled(self) -> None:
        """A renewal is never cut short: the old token may be spent, and the new one not saved."""
        if self._renewal:
            await asyncio.shield(self._renewal)

    def _due(self) -> set[float]:
        """The expiry of each token that the agent would refresh now."""
        with suppress(*_UNKNOWN_FORMAT):
            expiries = self.kind.expiries(documents.read(self._path))
            return {expiry for expiry in expiries if expiry - time.time() < self.kind.renews_at}
        return set()

    async def _renew_once(self, due: set[float]) -> None:
        from filelock import AsyncFileLock  # Slow to import, and seldom needed.

        def renewed() -> bool:
            # A file that is being written reads as empty.
            return bool(documents.read(self._path)) and not due <= self._due()

        try:
            async with AsyncFileLock(self._lock):
                if not renewed():
                    await self._renew(renewed)
            self._pauses = backoff(*_PAUSES)
        except (AgentError, OSError) as error:
            log.warning("the login in %s was not refreshed: %s", self._path, error)
        finally:
            self._renewal, self._tried = None, due
            self._next_try = time.monotonic() + next(self._pauses)

    def _hand_out(self) -> None:
        login = documents.read(self._path)
        # A file that can't be read may be one that its agent is writing just now.
        if not login and self._path.exists():
            return
        for copy in [copy for copy, lent in self._copies.items() if lent != login]:
            with suppress(OSError, *_UNKNOWN_FORMAT):
                atomic.write(copy, json.dumps(self.kind.lent(login)).encode(), durable=False)
                self._copies[copy] = login

    async def _watch(self) -> None:
        """A turn can outlast a token, and the operator's own agent can refresh it at any time."""
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_LOOKS)
            await self.freshen()
