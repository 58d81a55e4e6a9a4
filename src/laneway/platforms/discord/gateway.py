"""The WebSocket over which Discord sends events: log in, keep it alive, resume it."""

import asyncio
import json
import logging
import random
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

import aiohttp

from laneway.domain.errors import BadCredentialsError, UnreachableError
from laneway.platforms.connecting import reaching
from laneway.platforms.discord.api import BAD_TOKEN, Api
from laneway.platforms.payloads import Json

log = logging.getLogger(__name__)

Dispatch = Callable[[str, Json], None]

# GUILDS, GUILD_MESSAGES, DIRECT_MESSAGES and MESSAGE_CONTENT.
INTENTS = 1 | 1 << 9 | 1 << 12 | 1 << 15
HELLO_TIMEOUT = 30.0
RESUME_GAP = 1.0
FEW_LOGINS = 100
SPARE_LOGINS = 10

_END_SESSION, _KEEP_SESSION = 1000, 4000
_SESSION_LOST = (4003, 4007, 4009)
_FINAL = {
    4004: BAD_TOKEN,
    4010: "Discord refused the connection's shard.",
    4011: "The bot is in too many servers for one connection. Use a bot in fewer than 2,500.",
    4012: "Discord no longer offers version 10 of its API. Upgrade laneway.",
    4013: "Discord no longer knows the intents that laneway asks for. Upgrade laneway.",
    4014: (
        "The bot may not read messages. In the Developer Portal, open the application's Bot "
        "page, and switch on Message Content Intent."
    ),
}


class Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    HEARTBEAT_ACK = 11


@dataclass(slots=True)
class _Session:
    id: str
    url: str
    sequence: int = 0
    url_in_doubt: bool = False
    """The last try at `url` failed. That host may be gone for good, so use the common one."""


class Gateway:
    def __init__(self, account: str, api: Api) -> None:
        self._account = account
        self._api = api
        self._session: _Session | None = None
        self._beat_answered = True

    async def run(self, dispatch: Dispatch) -> None:
        """Pass events on, resuming after each drop. Return when the session itself is lost.

        Only a session that worked can end in a return, so the caller may log in again at once.
        """
        while True:
            started = time.monotonic()
            resuming = self._session is not None
            with reaching("Discord"):
                worked = await self._connect(dispatch)
            if self._session is None and (worked or resuming):
                return
            if not worked:
                raise UnreachableError("Discord closed the connection before it was ready")
            if self._session:
                self._session.url_in_doubt = False
            if resuming:
                await asyncio.sleep(started + RESUME_GAP - time.monotonic())

    async def _connect(self, dispatch: Dispatch) -> bool:
        """Serve one connection, and say whether it got as far as READY or RESUMED."""
        socket = await self._api.http.ws_connect(
            await self._next_url(),
            params={"v": "10", "encoding": "json"},
            # aiohttp would close with 1000, which tells Discord to end the session.
            autoclose=False,
            max_msg_size=0,
            timeout=aiohttp.ClientWSTimeout(ws_close=1),
        )
        try:
            hello = await socket.receive(HELLO_TIMEOUT)
            # Discord may ask for a new connection in place of its greeting.
            if hello.type is not aiohttp.WSMsgType.TEXT or hello.json()["op"] != Op.HELLO:
                return False
            await socket.send_json(self._login())
            interval = hello.json()["d"]["heartbeat_interval"] / 1000
            beating = asyncio.create_task(self._keep_beating(socket, interval))
            try:
                return await self._read(socket, dispatch)
            finally:
                beating.cancel()
        except asyncio.CancelledError:
            self._session = None
            raise
        finally:
            await socket.close(code=_KEEP_SESSION if self._session else _END_SESSION)

    async def _next_url(self) -> str:
        if self._session and not self._session.url_in_doubt:
            self._session.url_in_doubt = True
            return self._session.url
        gateway = await self._api.call("GET", "/gateway/bot")
        limit = gateway["session_start_limit"]
        if self._session is None and limit["remaining"] < FEW_LOGINS:
            # Discord resets the token of a bot that uses up its logins, as a crash loop would.
            wait = limit["reset_after"] / 1000 / max(1, limit["remaining"] - SPARE_LOGINS)
            log.warning("%s: few Discord logins are left today; waiting %d s", self._account, wait)
            await asyncio.sleep(wait)
        return str(gateway["url"])

    def _login(self) -> Json:
        token = self._api.token
        if session := self._session:
            resume = {"token": token, "session_id": session.id, "seq": session.sequence}
            return {"op": Op.RESUME, "d": resume}
        client = {"os": sys.platform, "browser": "laneway", "device": "laneway"}
        return {"op": Op.IDENTIFY, "d": {"token": token, "intents": INTENTS, "properties": client}}

    async def _read(self, socket: aiohttp.ClientWebSocketResponse, dispatch: Dispatch) -> bool:
        worked = False
        while (received := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
            frame = json.loads(received.data)
            match frame["op"]:
                case Op.DISPATCH:
                    name, data = frame["t"], frame["d"]
                    if name == "READY":
                        self._session = _Session(data["session_id"], data["resume_gateway_url"])
                    if self._session:
                        self._session.sequence = frame["s"]
                    worked = worked or name in ("READY", "RESUMED")
                    dispatch(name, data)
                case Op.HEARTBEAT:
                    await self._beat(socket)
                case Op.HEARTBEAT_ACK:
                    self._beat_answered = True
                case Op.RECONNECT:
                    return worked
                case Op.INVALID_SESSION:
                    if not frame["d"]:
                        self._session = None
                    return worked
        if socket.close_code in (*_SESSION_LOST, *_FINAL):
            self._session = None
        if socket.close_code in _FINAL:
            raise BadCredentialsError(_FINAL[socket.close_code])
        return worked

    async def _keep_beating(self, socket: aiohttp.ClientWebSocketResponse, interval: float) -> None:
        self._beat_answered = True
        await asyncio.sleep(interval * random.random())
        while self._beat_answered:
            self._beat_answered = False
            await self._beat(socket)
            await asyncio.sleep(interval)
        await socket.close(code=_KEEP_SESSION)

    async def _beat(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        sequence = self._session.sequence if self._session else None
        # The reader finds out for itself that the connection is gone.
        with suppress(ConnectionError):
            await socket.send_json({"op": Op.HEARTBEAT, "d": sequence})
