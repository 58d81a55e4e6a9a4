"""One Socket Mode connection: envelopes in, and an ack for each once it is safe."""

import asyncio
import json
import logging
from contextlib import suppress

import aiohttp
from msgspec.structs import replace

from laneway.domain.conversation import Deletion, Message, Press
from laneway.domain.errors import BadCredentialsError, PlatformError, UnreachableError
from laneway.platforms.connecting import reaching
from laneway.platforms.payloads import Json, skipping_unreadable
from laneway.platforms.slack import content, markup
from laneway.platforms.slack.api import Api
from laneway.platforms.slack.directory import Directory
from laneway.platforms.slack.events import NO_PREVIEW, Reader
from laneway.ports import Inbox

log = logging.getLogger(__name__)

HEARTBEAT = 20
HELLO_WITHIN = 10
ACK_WITHIN = 3
PREVIEW_WITHIN = 1.5
"""How long a message waits for the preview of a message that it links to."""


class Connection:
    _socket: aiohttp.ClientWebSocketResponse

    def __init__(self, api: Api, directory: Directory, reader: Reader, inbox: Inbox) -> None:
        self._api = api
        self._directory = directory
        self._reader = reader
        self._inbox = inbox
        self._latest: dict[str, asyncio.Event] = {}
        """For each chat with messages on their way: set once the last has reached the inbox."""
        self._previews: dict[tuple[str, str], asyncio.Future[Message]] = {}

    async def run(self, url: str) -> None:
        """Return when Slack asks for a fresh connection, and raise if it ends any other way."""
        with reaching("Slack"):
            self._socket = await self._api.session.ws_connect(
                url, heartbeat=HEARTBEAT, timeout=aiohttp.ClientWSTimeout(ws_close=1)
            )
        try:
            reason = await self._serve()
        except ExceptionGroup as failures:
            # What could not be stored was not acked, so a retry or the catch-up brings it back.
            raise failures.exceptions[0] from None
        finally:
            await self._socket.close()

        if reason == "link_disabled":
            raise BadCredentialsError("Socket Mode is off: switch it on in the app's settings")
        if reason == "too_many_websockets":
            raise UnreachableError("the app has too many connections: stop its other gateways")
        if reason not in ("warning", "refresh_requested"):
            raise UnreachableError(f"the connection to Slack ended ({reason})")

    async def _serve(self) -> str:
        """Handle envelopes until the connection ends, and return the reason that it did."""
        reason = "no hello"
        with suppress(TimeoutError):
            async with asyncio.timeout(HELLO_WITHIN) as deadline, asyncio.TaskGroup() as tasks:
                reason = await self._read(tasks, deadline)
                # Let the envelopes in hand be acked, for as long as an ack still counts.
                deadline.reschedule(asyncio.get_running_loop().time() + ACK_WITHIN)
        return reason

    async def _read(self, tasks: asyncio.TaskGroup, hello_deadline: asyncio.Timeout) -> str:
        async for data in self._socket:
            if data.type is not aiohttp.WSMsgType.TEXT or not data.data.startswith("{"):
                continue
            frame = json.loads(data.data)
            if frame.get("type") == "hello":
                hello_deadline.reschedule(None)
                self._inbox.connected()
            elif frame.get("type") == "disconnect":
                return str(frame.get("reason"))
            elif envelope := frame.get("envelope_id"):
                item = self._translate(frame)
                if isinstance(item, Message):
                    tasks.create_task(self._receive(item, envelope))
                    continue
                if isinstance(item, Deletion):
                    tasks.create_task(self._delete(item, envelope))
                    continue
                # Slack never retries a press, so there is nothing to gain by holding its ack.
                await self._ack(envelope)
                if item:
                    tasks.create_task(self._press(item))
        return "lost"

    def _translate(self, frame: Json) -> Message | Deletion | Press | None:
        with skipping_unreadable(self._reader.account):
            if frame["type"] == "events_api":
                return self._reader.event(frame["payload"].get("event", {}))
            return self._reader.press(frame["payload"])
        return None

    async def _receive(self, message: Message, envelope: str) -> None:
        # A lookup may hold a message up. Later ones of its chat wait for it, and no others do.
        chat = message.conversation.chat
        ahead = self._latest.get(chat)
        self._latest[chat] = handed_on = asyncio.Event()
        message = await self._directory.complete(await self._previewed(message))
        if ahead:
            await ahead.wait()
        handed_on.set()
        if self._latest[chat] is handed_on:
            del self._latest[chat]
        await self._inbox.receive(message)
        await self._ack(envelope)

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

    async def _delete(self, deletion: Deletion, envelope: str) -> None:
        await self._inbox.deleted(deletion)
        await self._ack(envelope)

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

    async def _ack(self, envelope: str) -> None:
        # If the socket is gone, the read loop reports it, and Slack sends the event again.
        with suppress(ConnectionError, aiohttp.ClientError):
            await self._socket.send_json({"envelope_id": envelope})
