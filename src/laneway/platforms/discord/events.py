"""From the gateway's events to the inbox, in wire order within each channel."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from laneway.domain.conversation import Message
from laneway.domain.errors import LanewayError, PlatformError
from laneway.platforms.discord import interactions
from laneway.platforms.discord.api import Api, Json
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.patience import patiently
from laneway.platforms.discord.translate import Place
from laneway.platforms.payloads import checked, skipping_unreadable
from laneway.ports import Inbox

log = logging.getLogger(__name__)

T = TypeVar("T")

GUILD_WAIT = 5.0
# Discord sends nothing twice, so a message is held through about a quarter of an hour's trouble.
FAILURES = 36


class Events:
    """Its state, and the work under way, outlast a connection."""

    def __init__(
        self, account: str, api: Api, directory: Directory, on_message: Callable[[Message], None]
    ) -> None:
        self._account = account
        self._api = api
        self._directory = directory
        self._translator = directory.translator
        self._on_message = on_message
        self._tasks: set[asyncio.Task[Any]] = set()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._last_edits: LRUCache[str, str] = LRUCache(1000)
        self._absent_guilds: set[str] = set()
        self._guild_wait: asyncio.TimerHandle | None = None
        self._registered = False

    def dispatch(self, inbox: Inbox, event: str, data: Json) -> None:
        with skipping_unreadable(f"{self._account}, {event}"):
            self._directory.observe(event, data)
            self._dispatch(inbox, event, data)

    def disconnected(self) -> None:
        self._directory.live = False
        self._stop_waiting()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _dispatch(self, inbox: Inbox, event: str, data: Json) -> None:
        match event:
            case "MESSAGE_CREATE" if self._translator.is_for_us(data):
                self._start(self._receive(inbox, data, edited=False), "store a message")
            case "MESSAGE_UPDATE" if self._is_new_edit(data):
                self._start(self._receive(inbox, data, edited=True), "store an edit")
            case "INTERACTION_CREATE" if data["type"] in (interactions.COMMAND, interactions.PRESS):
                outcome = self._start(self._interact(inbox, data), "act on an interaction")
                self._start(interactions.answer(self._api, data, outcome), "answer an interaction")
            case "READY":
                self._absent_guilds = {guild["id"] for guild in data["guilds"]}
                self._await_guilds(inbox)
                if not self._registered:
                    self._registered = True
                    self._start(self._register(data["application"]["id"]), "register its commands")
            case "RESUMED" if not self._directory.live:
                self._await_guilds(inbox)
            case "GUILD_CREATE" if data["id"] in self._absent_guilds and not data.get(
                "unavailable"
            ):
                self._absent_guilds.remove(data["id"])
                if self._directory.live or not self._absent_guilds:
                    self._announce(inbox)
            case "GUILD_DELETE" if data.get("unavailable"):
                self._absent_guilds.add(data["id"])

    def _await_guilds(self, inbox: Inbox) -> None:
        """Catching up needs each server's channels, but one server's outage mustn't stop it."""
        self._stop_waiting()
        if self._absent_guilds:
            loop = asyncio.get_running_loop()
            self._guild_wait = loop.call_later(GUILD_WAIT, self._announce, inbox)
        else:
            self._announce(inbox)

    def _stop_waiting(self) -> None:
        if self._guild_wait:
            self._guild_wait.cancel()

    def _announce(self, inbox: Inbox) -> None:
        self._stop_waiting()
        self._directory.live = True
        inbox.connected()

    def _is_new_edit(self, data: Json) -> bool:
        """Link previews, pins and new threads update a message too, but not its time of edit."""
        edited_at: str | None = data.get("edited_timestamp")
        if not edited_at or not self._translator.is_for_us(data):
            return False
        previous, self._last_edits[data["id"]] = self._last_edits.get(data["id"]), edited_at
        return edited_at != previous

    async def _receive(self, inbox: Inbox, data: Json, *, edited: bool) -> None:
        message = self._translator.message(data, await self._place(data), edited=edited)
        self._on_message(checked(message))
        await patiently(partial(inbox.receive, message), FAILURES)

    async def _interact(self, inbox: Inbox, data: Json) -> str | None:
        try:
            place = await self._place(data)
            if data["type"] == interactions.PRESS:
                return await inbox.press(checked(self._translator.press(data, place)))
            await inbox.receive(checked(self._translator.command(data, place)))
        except LanewayError as error:
            log.warning("%s: could not act on an interaction: %s", self._account, error)
            if isinstance(error, PlatformError):
                return "The bot can't see this channel."
            return "That didn't go through. Try again."
        return f"Received `/{data['data']['name']}`."

    async def _place(self, data: Json) -> Place:
        """A channel's events wait behind its lookup, and a lock lets them go on in order."""
        channel = data["channel_id"]
        async with self._queues.setdefault(channel, asyncio.Lock()):
            return await patiently(partial(self._directory.place, channel), FAILURES)

    async def _register(self, application: str) -> None:
        try:
            register = partial(interactions.register_commands, self._api, application)
            await patiently(register, FAILURES)
        except BaseException:
            self._registered = False
            raise

    def _start(self, work: Coroutine[Any, Any, T], purpose: str) -> "asyncio.Task[T]":
        task = asyncio.create_task(work, name=purpose)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            # The text of a surprise could quote a message.
            cause = error if isinstance(error, LanewayError) else type(error).__name__
            log.warning("%s: could not %s: %s", self._account, task.get_name(), cause)
