"""The Bot API over HTTP, with its failures as platform errors.

Every URL holds the token, and aiohttp's errors hold the URL, so none of those gets out.
"""

import json
import re
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

import aiohttp

from laneway.domain.errors import (
    BadCredentialsError,
    BadFormatError,
    PlatformError,
    RateLimitedError,
    RefusedError,
    UnreachableError,
)
from laneway.platforms.connecting import open_session, reaching
from laneway.platforms.payloads import Json

HOST = "api.telegram.org"
POLL_SECONDS = 30
UPLOAD_TOO_LARGE = "Telegram lets a bot send files of up to 50 MB."

_CALL_TIMEOUT = aiohttp.ClientTimeout(total=30)
_POLL_TIMEOUT = aiohttp.ClientTimeout(total=POLL_SECONDS + 15)
_FILE_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=30, sock_read=120)
_JSON = {"Content-Type": "application/json"}
_NEWER_METHODS = ("sendMessageDraft", "sendRichMessage")
_blames_markup = re.compile("(?i)entit|message is too long|text must be non-empty").search
# These come with the status 400. A right that only files need is not among them.
_MAY_NOT_WRITE = (
    "CHAT_RESTRICTED",
    "CHAT_WRITE_FORBIDDEN",
    "TOPIC_CLOSED",
    "have no rights to send a message",
    "not enough rights to send text messages",
)


class ChatMovedError(RefusedError):
    """The group became a supergroup, which has another id. The call did nothing."""

    def __init__(self, new_chat: str) -> None:
        super().__init__(f"Telegram moved this group to chat {new_chat}")
        self.new_chat = new_chat


class NotModifiedError(RefusedError):
    """An edit found the message as it should be already."""


class BotApi:
    def __init__(self, token: str, api_url: str | None) -> None:
        root = (api_url or f"https://{HOST}").rstrip("/")
        self._secret = quote(token, safe=":")
        self._methods = f"{root}/bot{self._secret}/"
        self._files = f"{root}/file/bot{self._secret}/"

    async def call(self, method: str, parameters: Json) -> Any:
        timeout = _POLL_TIMEOUT if method == "getUpdates" else _CALL_TIMEOUT
        return await self._post(method, json.dumps(parameters).encode(), _JSON, timeout)

    async def upload(self, method: str, form: aiohttp.FormData) -> Any:
        return await self._post(method, form, None, _FILE_TIMEOUT)

    async def download(self, file_path: str) -> AsyncIterator[bytes]:
        url = self._files + quote(file_path)
        with reaching("Telegram"):
            async with self._session.get(url, timeout=_FILE_TIMEOUT) as response:
                if response.status != 200:
                    error = UnreachableError if response.status >= 500 else RefusedError
                    raise error(f"Telegram did not hand over the file (HTTP {response.status})")
                async for chunk in response.content.iter_any():
                    yield chunk

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return open_session(self._methods)

    async def _post(
        self,
        method: str,
        body: bytes | aiohttp.FormData,
        headers: dict[str, str] | None,
        timeout: aiohttp.ClientTimeout,
    ) -> Any:
        url = self._methods + method
        with reaching("Telegram"):
            async with self._session.post(
                url, data=body, headers=headers, timeout=timeout, allow_redirects=False
            ) as response:
                content = await response.read()
        try:
            reply = json.loads(content)
        except ValueError:
            reply = None
        match reply:
            case {"ok": True, "result": result}:
                return result
            case {"ok": False, "error_code": int(code), "description": str(description)}:
                description = description.replace(self._secret, "<token>")
                if code == 404 and method in _NEWER_METHODS:
                    raise RefusedError(f"this Bot API server has no {method}")
                raise _failure(code, description, reply.get("parameters", {}))
        raise UnreachableError(f"Telegram's answer was not the Bot API's (HTTP {response.status})")


def _failure(code: int, description: str, details: Json) -> PlatformError:
    if code == 429:
        return RateLimitedError(details.get("retry_after", 1))
    if code in (401, 404):  # A token of the wrong shape gets 404.
        return BadCredentialsError(
            "Telegram does not accept this account's token. "
            "Send /token to @BotFather, and put the answer in `token`."
        )
    if code == 409 and "webhook" in description.lower():
        return BadCredentialsError(
            "This bot has a webhook, so Telegram sends its messages there. "
            "Call the Bot API's deleteWebhook, or give laneway a bot of its own."
        )
    if code == 409:
        return UnreachableError(
            "Another program is fetching this bot's messages, and Telegram allows only one. "
            "Stop it, or give laneway a bot of its own."
        )
    if code == 413:
        return RefusedError(UPLOAD_TOO_LARGE)
    if code >= 500:
        return UnreachableError(f"Telegram failed: {description}")
    if "migrate_to_chat_id" in details:
        return ChatMovedError(str(details["migrate_to_chat_id"]))
    if "message is not modified" in description:
        return NotModifiedError(description)
    if "file is too big" in description:
        return RefusedError("Telegram lets a bot download files of up to 20 MB.")
    if _blames_markup(description):
        # The description can quote the message, which must stay out of the log.
        return BadFormatError("Telegram refused the message's format")
    shut_out = code == 403 or any(words in description for words in _MAY_NOT_WRITE)
    return RefusedError(f"Telegram refused: {description}", shut_out=shut_out)
