"""One Socket Mode connection: envelopes in, and an ack for each once it is safe."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from socket import IPPROTO_TCP, TCP_NODELAY
from typing import NoReturn

import aiohttp
from msgspec.structs import replace

from laneway.domain.conversation import Deletion, Message, Press
from laneway.domain.errors import BadCredentialsError, PlatformError, UnreachableError
from laneway.platforms.connecting import reaching
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.slack import content, markup
from laneway.platforms.slack.api import Api
from laneway.platforms.slack.directory import Directory
from laneway.platforms.slack.events import NO_PREVIEW, Reader, Stop
from laneway.platforms.slack.sessions import Sessions
from laneway.ports import Inbox

log = logging.getLogger(__name__)

HEARTBEAT = 20
HELLO_WITHIN = 10
ACK_WITHIN = 3
OVERLAP = 15
"""How long a socket is still read once Slack has asked for another, unless Slack closes it."""
SHORTEST_LIFE = 1
PREVIEW_WITHIN = 1.5
"""How long a message waits for the preview of a message that it links to."""

Ack = Callable[[], Awaitable[None]]


class Connection:
    def __init__(
        self, api: Api, directory: Directory, reader: Reader, sessions: Sessions, inbox: Inbox
    ) -> None:
        self._sessions = sessions
        self._api = api
        self._directory = directory
        self._reader = reader
        self._inbox = inbox
        self._latest: dict[str, asyncio.Event] = {}
        """For each chat with messages on their way: set once the last has reached the inbox."""
        self._on_their_way: dict[Message, list[Ack]] = {}
        self._previews: dict[tuple[str, str], asyncio.Future[Message]] = {}

    async def run(self, url: str) -> NoReturn:
        """Go from socket to socket as Slack asks, and raise once one ends any other way.

        Each is read until its successor is open, and Slack repeats whatever isn't acked. So a
        refresh leaves no gap to catch up on.
        """
        on_hello = self._inbox.connected
        try:
            async with asyncio.TaskGroup() as sockets:
                while True:
                    expiring = asyncio.Event()
                    sockets.create_task(self._serve(url, on_hello, expiring))
                    await asyncio.sleep(SHORTEST_LIFE)
                    await expiring.wait()
                    url, on_hello = await self._api.socket_url(), lambda: None
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _serve(self, url: str, on_hello: Callable[[], None], expiring: asyncio.Event) -> None:
        with reaching("Slack"):
            socket = await self._api.session.ws_connect(
                url, heartbeat=HEARTBEAT, timeout=aiohttp.ClientWSTimeout(ws_close=1)
            )
        if tcp := socket.get_extra_info("socket"):
            # Acks are many, tiny and in no hurry, so the system may send several in one packet.
            tcp.setsockopt(IPPROTO_TCP, TCP_NODELAY, False)
        reason, now = "no hello", asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(HELLO_WITHIN) as deadline, asyncio.TaskGroup() as tasks:
                async for frame in _frames(socket):
                    match frame:
                        case {"type": "hello"}:
                            deadline.reschedule(None)
                            reason = "lost"
                            on_hello()
                        case {"type": "disconnect", "reason": "warning" | "refresh_requested"}:
                            deadline.reschedule(now() + OVERLAP)
                            expiring.set()
                        case {"type": "disconnect"}:
                            reason = str(frame.get("reason"))
                            break
                        case {"envelope_id": envelope}:
                            await self._take(frame, partial(_ack, socket, envelope), tasks)
                # Let the envelopes in hand be acked, for as long as an ack still counts.
                deadline.reschedule(now() + ACK_WITHIN)
        except TimeoutError:
            pass
        except ExceptionGroup as failures:
            # What could not be stored was not acked, so a retry or the catch-up brings it back.
            raise failures.exceptions[0] from None
        finally:
            await socket.close()

        if reason == "link_disabled":
            raise BadCredentialsError("Socket Mode is off: switch it on in the app's settings")
        if reason == "too_many_websockets":
            raise UnreachableError("the app has too many connections: stop its other gateways")
        if not expiring.is_set():
            raise UnreachableError(f"the connection to Slack ended ({reason})")

    async def _take(self, frame: Json, ack: Ack, tasks: asyncio.TaskGroup) -> None:
        match item := self._translate(frame):
            case Message():
                tasks.create_task(self._receive(item, ack))
                if item.edited and item.edited_at and _was_root(frame):
                    tasks.create_task(self._retitle(item))
            case Deletion():
                tasks.create_task(self._delete(item, ack))
                if _was_root(frame):
                    tasks.create_task(self._sessions.retitle(item.chat, item.id, ""))
            case Stop():
                tasks.create_task(self._stop(item.command, ack))
            case _:
                # Slack never retries a press, so there is nothing to gain by holding its ack.
                await ack()
                if item:
                    tasks.create_task(self._press(item))

    def _translate(self, frame: Json) -> Message | Deletion | Stop | Press | None:
        with skipping_unreadable(self._reader.account):
            if frame["type"] == "events_api":
                return self._reader.event(frame["payload"].get("event", {}))
            return self._reader.press(frame["payload"])
        return None

    async def _receive(self, message: Message, ack: Ack) -> None:
        """A mention comes as two events. If they come together, one goes to the inbox for both."""
        if acks := self._on_their_way.get(message):
            acks.append(ack)
            return
        acks = self._on_their_way[message] = [ack]
        try:
            await self._hand_on(message)
        finally:
            del self._on_their_way[message]
        for each in acks:
            await each()

    async def _hand_on(self, message: Message) -> None:
        # A lookup may hold a message up. Later ones of its chat wait for it, and no others do.
        chat = message.conversation.chat
        ahead = self._latest.get(chat)
        self._latest[chat] = handed_on = asyncio.Event()
        try:
            message = await self._directory.complete(await self._previewed(message))
            if ahead:
                await ahead.wait()
        finally:
            handed_on.set()
            if self._latest.get(chat) is handed_on:
                del self._latest[chat]
        await self._inbox.receive(message)

    async def _previewed(self, message: Message) -> Message:
        """Slack may add a preview in an edit, which would come too late for the turn."""
        key = (message.conversation.chat, message.id)
        if message.edited:
            if waiting := self._previews.pop(key, None):
                waiting.set_result(message)
        elif NO_PREVIEW in message.attachments:
            # A mention's two events wait together.
            edit = self._previews.setdefault(key, asyncio.Future())
            await asyncio.wait([edit], timeout=PREVIEW_WITHIN)
            self._previews.pop(key, None)
            if edit.done():
                return replace(edit.result(), edited=False)
        return message

    async def _retitle(self, root: Message) -> None:
        text = (await self._directory.complete(root)).text
        await self._sessions.retitle(root.conversation.chat, root.id, text)

    async def _delete(self, deletion: Deletion, ack: Ack) -> None:
        await self._inbox.deleted(deletion)
        await ack()

    async def _stop(self, command: Message, ack: Ack) -> None:
        origin = command.conversation
        try:
            origin = replace(origin, direct=await self._directory.is_direct(origin.chat))
        except PlatformError as error:
            log.warning("could not take a stop in %s yet: %s", origin.address, error)
        else:
            await self._receive(replace(command, conversation=origin), ack)

    async def _press(self, press: Press) -> None:
        origin = press.conversation
        try:
            origin = replace(origin, direct=await self._directory.is_direct(origin.chat))
            if reply := await self._inbox.press(replace(press, conversation=origin)):
                for part in markup.split(reply):
                    body = content.ephemeral(origin.address, origin.sender, part.plain)
                    await self._api.call("chat.postEphemeral", body)
        except PlatformError as error:
            log.warning("could not answer a press in %s: %s", origin.address, error)


def _was_root(frame: Json) -> bool:
    """Whether the message that an event changes is the first of a thread."""
    match frame["payload"]["event"].get("previous_message"):
        case {"thread_ts": thread, "ts": ts}:
            return bool(thread == ts)
    return False


async def _frames(socket: aiohttp.ClientWebSocketResponse) -> AsyncIterator[Json]:
    async for data in socket:
        if data.type is aiohttp.WSMsgType.TEXT and data.data.startswith("{"):
            yield json.loads(data.data)


async def _ack(socket: aiohttp.ClientWebSocketResponse, envelope: str) -> None:
    # If the socket is gone, the read loop reports it, and Slack sends the event again.
    with suppress(ConnectionError, aiohttp.ClientError):
        await socket.send_json({"envelope_id": envelope})
