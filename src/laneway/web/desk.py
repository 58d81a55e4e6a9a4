"""The console's chat: terminals like any other, which the gateway holds for its browsers."""

import asyncio
from contextlib import ExitStack, closing
from dataclasses import replace

from laneway.platforms.local.client import Client, GatewayGoneError, Visitor
from laneway.platforms.local.folder import Folder
from laneway.platforms.local.wire import Link
from laneway.runtime.core import Core
from laneway.store.terminal_threads import exchanges
from laneway.web.sitting import CHAT, Sitting

OPERATOR = "operator"
_EARLIER_TURNS = 50


class Desk:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._sittings: dict[str, Sitting] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()

    async def open(self, name: str | None) -> Sitting:
        """Continue a thread, or without a name, begin one. All its followers share one sitting."""
        async with self._opening:
            return self._sittings.get(name or "") or await self._sit_down(name)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _sit_down(self, name: str | None) -> Sitting:
        core, address = self._core, replace(CHAT, thread=name)
        earlier = await core.db.read(exchanges, address, _EARLIER_TURNS) if name else []
        folder = Folder(core.config.state_dir)
        if (connection := folder.connect()) is None:
            raise GatewayGoneError("The gateway takes no terminals just now.")
        with ExitStack() as held:
            link = held.enter_context(closing(await Link.over(connection)))
            client = Client(link, folder, held, Visitor(OPERATOR, CHAT.chat))
            thread = client.open(name)
            self._sittings[thread.name] = Sitting(client, thread, earlier)
            task = asyncio.create_task(self._hold(thread.name, held.pop_all()))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return self._sittings[thread.name]

    async def _hold(self, name: str, held: ExitStack) -> None:
        with held:
            try:
                await self._sittings[name].last()
            finally:
                del self._sittings[name]
