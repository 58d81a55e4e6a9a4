"""Learning what people and chats are called, for the console, off the path of any turn."""

import asyncio
import logging

from cachetools import TTLCache

from laneway.domain.conversation import TERMINAL_PLATFORM, Address, Message
from laneway.domain.errors import PlatformError, RateLimitedError, UnreachableError
from laneway.domain.names import key_of_chat
from laneway.domain.text import one_line
from laneway.ports import NamesChats
from laneway.runtime.changes import Changes
from laneway.runtime.component import Component
from laneway.runtime.registry import Registry
from laneway.store.chats import names
from laneway.store.database import Database

log = logging.getLogger(__name__)

_LONGEST_NAME = 60
_REMEMBERED = 20_000
_FRESH_FOR = 86400
# Each round asks one platform about one chat. Slack allows 50 such calls a minute.
_BETWEEN_ROUNDS = 2


class Naming(Component):
    db: Database
    registry: Registry
    changes: Changes

    def __post_init__(self) -> None:
        self._noted: TTLCache[tuple[str, ...], str] = TTLCache(_REMEMBERED, _FRESH_FOR)
        self._unstored: dict[str, str] = {}
        self._unasked: list[Address] = []
        self._has_work = asyncio.Event()

    def note(self, message: Message) -> None:
        where, name = message.conversation, message.sender_name
        if where.platform == TERMINAL_PLATFORM:
            return
        if not self._is_news((where.account, where.chat, where.sender), name):
            return
        if not where.direct:
            self.ask_about(where.address.whole_chat)
        if name and not message.anonymous:
            label = f"@{one_line(name, _LONGEST_NAME).removeprefix('@')}"
            self._unstored[self.registry.config.rules.identity_of(where)] = label
            if where.direct:
                self._unstored[key_of_chat(where.address)] = label
            self._has_work.set()

    def ask_about(self, chat: Address) -> None:
        """At most once a day, once the platform has answered."""
        if self._is_news((chat.account, chat.chat)) and len(self._unasked) < _REMEMBERED:
            self._unasked.append(chat)
            self._has_work.set()

    async def keep_learning(self) -> None:
        while await self._has_work.wait():
            await asyncio.sleep(_BETWEEN_ROUNDS)
            if self._unasked:
                await self._ask(self._unasked.pop())
            if not self._unasked:
                self._has_work.clear()
            learnt, self._unstored = self._unstored, {}
            if learnt:
                await self.db.insist_soon(names.save, learnt)
                self.changes.note()

    async def _ask(self, chat: Address) -> None:
        outlet = self.registry.outlets.get(chat.account)
        if outlet and isinstance(outlet.platform, NamesChats):
            try:
                if name := await outlet.platform.chat_name(chat.chat):
                    self._unstored[key_of_chat(chat)] = f"#{one_line(name, _LONGEST_NAME)}"
            except (RateLimitedError, UnreachableError):
                self._noted.pop((chat.account, chat.chat), None)
            except PlatformError as error:
                log.debug("the name of %s stays unknown: %s", chat, error)

    def _is_news(self, about: tuple[str, ...], name: str = "") -> bool:
        if self._noted.get(about) == name:
            return False
        self._noted[about] = name
        return True
