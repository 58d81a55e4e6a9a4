"""The client-server API over HTTP, with its failures as platform errors.

matrix-nio's own client is not used for this: it repeats calls, sleeps through rate limits, and
can post only in rooms that it has synced.
"""

import json
from collections.abc import AsyncIterator
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import aiohttp
from msgspec import Struct

from laneway.domain.errors import (
    BadCredentialsError,
    PlatformError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.platforms.connecting import open_session, reaching
from laneway.platforms.payloads import Json
from laneway.platforms.retrying import with_retries

POLL_SECONDS = 30
NEW_TOKEN = "Log the bot in again, as docs/matrix.md shows, and put the new token in `token`."

_CLIENT = "/_matrix/client/"
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=POLL_SECONDS + 30)
_FILE_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=30, sock_read=120)
_LONGEST_REASON = 200
_LONGEST_ID = 300


class ForbiddenError(RefusedError):
    """The bot lacks the right, or is not in the room."""


class NotFoundError(RefusedError):
    """There is no such thing, or none that the bot may see."""


class TooLargeError(RefusedError):
    """An event or a file is past the homeserver's limit."""


class Login(Struct, frozen=True):
    user: str
    device: str


def path(*segments: str, version: str = "v3") -> str:
    """An endpoint of the client API. Each segment stays one, whatever an id holds."""
    # Anyone can write a made-up id into an event. Failing on it would look like a fault that may
    # pass, and the event would hold up all that follows it.
    if not all(s.strip(".") and s.isprintable() and len(s) <= _LONGEST_ID for s in segments):
        raise NotFoundError("that is not a Matrix id")
    return _CLIENT + "/".join([version, *(quote(segment, safe="") for segment in segments)])


class Homeserver:
    def __init__(self, api_url: str, token: str | None) -> None:
        self.url = api_url.rstrip("/")
        self._token = token
        self._login: Login | None = None

    async def whoami(self) -> Login:
        if self._login is None:
            me = await self.call("GET", path("account", "whoami"))
            if "user_id" not in me:
                raise self._not_matrix(200)
            if "device_id" not in me:
                raise BadCredentialsError(f"This Matrix token belongs to no device. {NEW_TOKEN}")
            self._login = Login(me["user_id"], me["device_id"])
        return self._login

    async def call(self, method: str, endpoint: str, body: Json | None = None, **query: Any) -> Any:
        return await self._request(method, endpoint, query, json=body, timeout=_CALL_TIMEOUT)

    async def read(self, endpoint: str, **query: Any) -> Any:
        """A GET that waits out a rate limit."""
        return await with_retries(partial(self.call, "GET", endpoint, **query), retries=0)

    async def upload(self, content: bytes, media_type: str) -> str:
        """Gives the file's `mxc://` address."""
        options = {"data": content, "headers": {"Content-Type": media_type}}
        endpoint = "/_matrix/media/v3/upload"
        stored = await self._request("POST", endpoint, {}, timeout=_FILE_TIMEOUT, **options)
        return str(stored["content_uri"])

    async def download(self, server: str, media_id: str) -> AsyncIterator[bytes]:
        url = self.url + path("media", "download", server, media_id, version="v1")
        with reaching("The homeserver"):
            # It may redirect to a file store, and aiohttp then leaves the token behind.
            async with self._session.get(url, timeout=_FILE_TIMEOUT) as response:
                if response.status != 200:
                    raise self._failure(response, _parsed(await response.read()))
                async for chunk in response.content.iter_any():
                    yield chunk

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        return open_session(self.url, headers=headers)

    async def _request(self, method: str, endpoint: str, query: Json, **options: Any) -> Any:
        params = {
            name: json.dumps(value) if isinstance(value, dict) else value
            for name, value in query.items()
            if value is not None
        }
        with reaching("The homeserver"):
            async with self._session.request(
                method, self.url + endpoint, params=params, allow_redirects=False, **options
            ) as response:
                reply = _parsed(await response.read())
        if response.status != 200 or reply is None:
            raise self._failure(response, reply)
        return reply

    def _failure(self, response: aiohttp.ClientResponse, reply: Any) -> PlatformError:
        status, details = response.status, reply if isinstance(reply, dict) else {}
        if status == 429:
            header = response.headers.get("Retry-After", "")
            usual = 1000 * int(header) if header.isdecimal() else 1000
            return RateLimitedError(details.get("retry_after_ms", usual) / 1000)
        if status == 413:  # This often comes from a proxy, and then has no code.
            return TooLargeError("That is more than the homeserver takes at once.")
        if status >= 500:
            return UnreachableError(f"The homeserver failed (HTTP {status})")
        if "errcode" not in details:
            return self._not_matrix(status)
        if status == 401:
            return BadCredentialsError(
                f"{self.url} does not accept this account's token. {NEW_TOKEN}"
            )
        reason = str(details.get("error") or details["errcode"])[:_LONGEST_REASON]
        kinds = {403: ForbiddenError, 404: NotFoundError}
        return kinds.get(status, RefusedError)(f"The homeserver refused: {reason}")

    def _not_matrix(self, status: int) -> UnreachableError:
        return UnreachableError(
            f"{self.url} does not answer as a Matrix homeserver (HTTP {status}). Set `api_url` to "
            "the homeserver's address, which Element shows under Settings, Help & About."
        )


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        return None


async def log_in(api_url: str, user: str, password: str) -> str:
    """The token of a new device."""
    request = {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": user},
        "password": password,
        "initial_device_display_name": "laneway",
    }
    server = Homeserver(api_url, None)
    try:
        return str((await server.call("POST", path("login"), request))["access_token"])
    except RefusedError as error:
        raise BadCredentialsError(
            f"{str(error).rstrip('.')}. Check the bot's user name and password, or give a token."
        ) from None
    finally:
        await server.close()
