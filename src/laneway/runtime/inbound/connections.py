"""Which accounts this process keeps connected."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.domain.errors import StoreError
from laneway.runtime.core import Core
from laneway.runtime.inbound.account import Account
from laneway.runtime.inbound.intake import Intake
from laneway.runtime.tasks import end


class Connections:
    def __init__(self, core: Core, intake: Intake) -> None:
        self.accounts: dict[str, Account] = {}
        self._core = core
        self._intake = intake
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def hold(self, names: Collection[str]) -> None:
        """Connect these and the terminal, and return once all the others are disconnected."""
        wanted = self._core.outlets.keys() & {*names, TERMINAL_ACCOUNT}
        for name in wanted - self.accounts.keys():
            self.accounts[name] = Account(name, self._core, self._intake)
            self._tasks[name] = self._core.tasks.spawn(self.accounts[name].stay_connected())
        await self.drop(self.accounts.keys() - wanted)

    async def drop(self, names: Collection[str]) -> None:
        dropped = [(self.accounts.pop(name), self._tasks.pop(name)) for name in list(names)]
        await end([task for _, task in dropped])
        for account, _ in dropped:
            with suppress(StoreError):
                await account.save_mark()
