"""Discord's REST API: one attempt for each call, and a `PlatformError` for each failure."""

import json
import time
from collections.abc import Mapping
from enum import IntEnum
from importlib import metadata
from typing import Any

import aiohttp

from laneway.domain.errors import (
    BadCredentialsError,
    PlatformError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.platforms.connecting import open_session, reaching
from laneway.platforms.discord.limits import Limits
from laneway.platforms.payloads import Json

API_URL = "https://discord.com/api/v10"
BAD_TOKEN = (
    "Discord refused the token. In the Developer Portal, open the application's Bot page, "
    "press Reset Token, and give the new one as the account's `token`."
)

# Discord demands a URL in the User-Agent. laneway has no site, and this name can be nobody's.
_OUR_URL = "https://laneway.invalid"
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=30)
TRANSFER_TIMEOUT = aiohttp.ClientTimeout(total=600, connect=30, sock_read=60)


class Code(IntEnum):
    UNKNOWN_CHANNEL = 10003
    UNKNOWN_MESSAGE = 10008
    TOO_LARGE = 40005
    MISSING_ACCESS = 50001
    EMPTY_MESSAGE = 50006
    MISSING_PERMISSIONS = 50013
    INVALID_BODY = 50035
    THREAD_ARCHIVED = 50083
    REPLY_NEEDS_HISTORY = 160002
    THREAD_EXISTS = 160004
    THREAD_LOCKED = 160005


class DiscordRefusedError(RefusedError):
    def __init__(self, code: int, reason: str) -> None:
        shut_out = code in (Code.MISSING_ACCESS, Code.MISSING_PERMISSIONS, Code.THREAD_LOCKED)
        super().__init__(f"Discord refused the call: {reason} (code {code})", shut_out=shut_out)
        self.code = code


class Api:
    """One account's client. It shares neither connections nor limits with another account."""

    def __init__(self, token: str, url: str | None) -> None:
        self.token = token.strip()
        self._url = (url or API_URL).rstrip("/")
        self._headers = {"Authorization": f"Bot {self.token}"}
        self._http: aiohttp.ClientSession | None = None
        self._paused_until = 0.0
        self._limits = Limits()

    @property
    def http(self) -> aiohttp.ClientSession:
        """It adds no token by itself, so it also serves the gateway and the file host."""
        if self._http is None:
            agent = {"User-Agent": f"DiscordBot ({_OUR_URL}, {metadata.version('laneway')})"}
            self._http = open_session(self._url, headers=agent, timeout=_CALL_TIMEOUT)
        return self._http

    async def call(self, method: str, path: str, **options: Any) -> Any:
        """A call as the bot. The options are aiohttp's."""
        # Discord bans an address that keeps calling through a global limit.
        if (wait := self._paused_until - time.monotonic()) > 0:
            raise RateLimitedError(wait)
        if not self.token.isprintable():
            raise BadCredentialsError(BAD_TOKEN)
        self._limits.spend(method, path)
        try:
            response, body = await self._exchange(method, path, headers=self._headers, **options)
            self._limits.learn(method, path, response.headers)
            return self._read(response, body)
        except RateLimitedError as error:
            self._limits.exhaust(method, path, error.retry_after)
            raise

    async def request(self, method: str, path: str, **options: Any) -> Any:
        """A call whose path authorises it. The bot's global limit doesn't apply."""
        return self._read(*await self._exchange(method, path, **options))

    async def close(self) -> None:
        http, self._http = self._http, None
        if http is not None:
            await http.close()

    async def _exchange(
        self, method: str, path: str, **options: Any
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        with reaching("Discord"):
            async with self.http.request(
                method, self._url + path, allow_redirects=False, **options
            ) as response:
                return response, await response.read()

    def _read(self, response: aiohttp.ClientResponse, body: bytes) -> Any:
        try:
            result = json.loads(body) if body else None
        except ValueError:
            raise self._failure(response.status, response.headers, {}) from None
        if response.status >= 300:
            details = result if isinstance(result, dict) else {}
            raise self._failure(response.status, response.headers, details)
        return result

    def _failure(self, status: int, headers: Mapping[str, str], details: Json) -> PlatformError:
        if status == 401:
            return BadCredentialsError(BAD_TOKEN)
        if status == 413:
            return DiscordRefusedError(Code.TOO_LARGE, "the file is over this server's limit")
        if status == 429:
            header = headers.get("Retry-After", "")
            wait = float(details.get("retry_after", header if header.isdecimal() else 5))
            # A 429 without Discord's own body is a ban of the whole address.
            if details.get("global", True):
                self._paused_until = time.monotonic() + wait
            return RateLimitedError(wait)
        if 400 <= status < 500 and "code" in details:
            return DiscordRefusedError(details["code"], details.get("message", f"HTTP {status}"))
        return UnreachableError(f"Discord gave no usable answer (HTTP {status})")
