"""Calls to Slack's Web API, over one pool of kept-alive connections.

This is plain aiohttp, because slack_sdk measured 0.14 s more to import, 13 MiB more memory and
a third more CPU a turn, and its socket client reconnects by itself, which is the runtime's job.
"""

import json
from typing import Any, Literal

import aiohttp
from yarl import URL

from laneway.domain.errors import BadCredentialsError, RateLimitedError, UnreachableError
from laneway.platforms.connecting import open_session, reaching
from laneway.platforms.payloads import Json
from laneway.platforms.slack.failures import failure

TokenName = Literal["bot_token", "app_token"]

DEFAULT_URL = "https://slack.com/api/"
TIMEOUT = aiohttp.ClientTimeout(total=30)
DEFAULT_PAUSE = 30.0
_ALREADY_DONE = {("reactions.add", "already_reacted"), ("chat.delete", "message_not_found")}


class Api:
    def __init__(self, *, bot_token: str, app_token: str, url: str | None) -> None:
        self.url = URL(url or DEFAULT_URL)
        self._methods = str(self.url).rstrip("/")
        self.scopes: list[str] | None = None
        """The bot's, as of the latest `auth.test`."""
        self._tokens = {"bot_token": bot_token, "app_token": app_token}
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = open_session(str(self.url), timeout=TIMEOUT)
        return self._session

    def authorization(self, name: TokenName = "bot_token") -> dict[str, str]:
        token = self._tokens[name]
        if not (token.isascii() and token.isprintable()):
            raise BadCredentialsError(f"{name} holds a line break or another stray character")
        return {"Authorization": f"Bearer {token}"}

    async def call(self, method: str, body: Json, *, token: TokenName = "bot_token") -> Json:
        """Call a method that takes JSON, as most that write do."""
        return await self._request(method, token, json=body)

    async def query(self, method: str, **arguments: str | int) -> Json:
        """Call a method that takes only a form, as those that read do."""
        return await self._request(method, "bot_token", data=arguments)

    async def socket_url(self) -> str:
        """Each serves one connection."""
        return str((await self.call("apps.connections.open", {}, token="app_token"))["url"])

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _request(self, method: str, token: TokenName, **body: Any) -> Json:
        with reaching("Slack"):
            async with self.session.post(
                f"{self._methods}/{method}",
                headers=self.authorization(token),
                allow_redirects=False,
                **body,
            ) as response:
                content = await response.read()
        check_status(method, response)
        if method == "auth.test" and (scopes := response.headers.get("X-OAuth-Scopes")):
            self.scopes = scopes.replace(",", " ").split()
        try:
            answer: Json = json.loads(content)
            error = None if answer["ok"] else answer["error"]
        except (ValueError, LookupError, TypeError):
            raise UnreachableError(
                f"{method} got HTTP {response.status} and no Slack answer; check api_url"
            ) from None
        if error in ("ratelimited", "rate_limited"):
            raise RateLimitedError(_pause(response))
        if error is not None and (method, error) not in _ALREADY_DONE:
            raise failure(method, error, token=token, needed=answer.get("needed"))
        return answer


def check_status(action: str, response: aiohttp.ClientResponse) -> None:
    if response.status == 429:
        raise RateLimitedError(_pause(response))
    if response.status >= 500:
        raise UnreachableError(f"{action} failed: Slack answered HTTP {response.status}")


def _pause(response: aiohttp.ClientResponse) -> float:
    try:
        return float(response.headers["Retry-After"])
    except (KeyError, ValueError):
        return DEFAULT_PAUSE
