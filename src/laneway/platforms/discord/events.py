"""From the gateway's events to the inbox, in wire order within each channel."""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from laneway.domain.conversation import Deletion
from laneway.domain.errors import LanewayError, PlatformError
from laneway.platforms.discord import interactions
from laneway.platforms.discord.api import Api
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.readiness import Readiness
from laneway.platforms.discord.threads import Threads
from laneway.platforms.discord.translate import Location
from laneway.platforms.payloads import Json, checked, skipping_unreadable
from laneway.platforms.retrying import with_retries
from laneway.ports import Inbox

log = logging.getLogger(__name__)

T = TypeVar("T")

# Discord sends nothing twice, so a message is held through about a quarter of an hour's trouble.
RETRIES = 36


class Events:
    """Its state, and the work under way, outlast a connection."""

    def __init__(self, account: str, api: Api, directory: Directory, threads: Threads) -> None:
        self._account = account
        self._api = api
        self._directory = directory
        self._translator = directory.translator
        self._threads = threads
        self._tasks: set[asyncio.Task[Any]] = set()
        self._channel_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._last_edits: LRUCache[str, str] = LRUCache(1000)
        self._readiness = Readiness(directory)
        self._registered = False

    def dispatch(self, inbox: Inbox, event: str, data: Json) -> None:
        with skipping_unreadable(f"{self._account}, {event}"):
            self._directory.observe(event, data)
            self._readiness.observe(inbox, event, data)
            self._dispatch(inbox, event, data)

    def disconnected(self) -> None:
        self._readiness.disconnected()

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _dispatch(self, inbox: Inbox, event: str, data: Json) -> None:
        match event:
            case "MESSAGE_CREATE" if self._translator.is_from_others(data):
                self._start(self._receive(inbox, data, edited=False), "store a message")
            case "MESSAGE_UPDATE" if self._is_new_edit(data):
                self._start(self._receive(inbox, data, edited=True), "store an edit")
            case "MESSAGE_DELETE":
                self._start(self._delete(inbox, data, [data["id"]]), "store a deletion")
            case "MESSAGE_DELETE_BULK":
                self._start(self._delete(inbox, data, data["ids"]), "store deletions")
            case "INTERACTION_CREATE" if data["type"] in (interactions.COMMAND, interactions.PRESS):
                outcome = self._start(self._interact(inbox, data), "act on an interaction")
                self._start(interactions.answer(self._api, data, outcome), "answer an interaction")
            case "READY" if not self._registered:
                self._registered = True
                self._start(self._register(data["application"]["id"]), "register its commands")

    def _is_new_edit(self, data: Json) -> bool:
        """Link previews, pins and new threads update a message too, but not its time of edit."""
        edited_at: str | None = data.get("edited_timestamp")
        if not edited_at or not self._translator.is_from_others(data):
            return False
        previous, self._last_edits[data["id"]] = self._last_edits.get(data["id"]), edited_at
        return edited_at != previous

    async def _receive(self, inbox: Inbox, data: Json, *, edited: bool) -> None:
        message = self._translator.message(data, await self._location(data), edited=edited)
        if edited:
            self._rename_soon(message.id)
        self._threads.remember(message)
        await with_retries(partial(inbox.receive, message), RETRIES)

    async def _delete(self, inbox: Inbox, data: Json, ids: list[str]) -> None:
        chat = (await self._location(data)).chat.id
        for message_id in ids:
            self._rename_soon(message_id)
            self._threads.forget(message_id)
            await inbox.deleted(checked(Deletion(chat, message_id)))

    def _rename_soon(self, thread: str) -> None:
        if self._threads.bears_our_name(thread):
            rename = partial(self._threads.rename, thread)
            self._start(with_retries(rename, RETRIES), "rename a thread")

    async def _interact(self, inbox: Inbox, data: Json) -> str | None:
        try:
            location = await self._location(data)
            if data["type"] == interactions.PRESS:
                return await inbox.press(checked(self._translator.press(data, location)))
            await inbox.receive(checked(self._translator.command(data, location)))
        except LanewayError as error:
            log.warning("%s: could not act on an interaction: %s", self._account, error)
            if isinstance(error, PlatformError):
                return "The bot can't see this channel."
            return "That didn't go through. Try again."
        return f"Received `/{data['data']['name']}`."

    async def _location(self, data: Json) -> Location:
        """A channel's events wait behind its lookup, and a lock lets them go on in order."""
        channel = data["channel_id"]
        async with self._channel_locks.setdefault(channel, asyncio.Lock()):
            return await with_retries(partial(self._directory.location, channel), RETRIES)

    async def _register(self, application: str) -> None:
        try:
            register = partial(interactions.register_commands, self._api, application)
            await with_retries(register, RETRIES)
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
