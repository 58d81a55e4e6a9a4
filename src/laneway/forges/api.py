"""Requests about one repository: paged, conditional, and within the forge's rate limit."""

import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import aiohttp
import msgspec
from cachetools import LRUCache
from yarl import URL

from laneway.domain.errors import LanewayError, UnreachableError
from laneway.domain.text import duration, literal
from laneway.forges.site import Site
from laneway.platforms.connecting import open_session, reaching

T = TypeVar("T")
Item = TypeVar("Item")

_TIMEOUT = aiohttp.ClientTimeout(total=30)
_MOST_PAGES = 30
_ANSWERS_KEPT = 4096
# What GitHub asks for when it names no time.
_USUAL_PAUSE = 60
_LONGEST_PAUSE = 3600


class ForgeError(LanewayError):
    """A call to a forge failed. The text is Markdown, and names the fix."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class PassingForgeError(ForgeError):
    """The forge is down or rate limited. A call that writes may have taken effect."""


class _Answer(NamedTuple):
    value: Any
    etag: str
    has_next: bool
    total: int


class Api:
    def __init__(self, site: Site, headers: Mapping[str, str], page: tuple[str, int]) -> None:
        """`page` is the name of the parameter for a page's size, and the largest size."""
        self._site = site
        self._headers = {"User-Agent": "laneway", **headers}
        self._page = page
        self._root = f"{site.api_url}/repos/{site.repository}/"
        self._answers: LRUCache[URL, _Answer] = LRUCache(_ANSWERS_KEPT)
        self._paused_until = 0.0

    @cached_property
    def _http(self) -> aiohttp.ClientSession:
        return open_session(self._site.api_url, timeout=_TIMEOUT)

    async def close(self) -> None:
        await self._http.close()

    async def get(self, shape: type[T], path: str) -> T:
        value: T = (await self._get(shape, URL(self._root + path))).value
        return value

    async def get_all(
        self, shape: type[T], items: Callable[[T], Sequence[Item]], path: str, **query: str
    ) -> list[Item]:
        """The items of every page. Pages go by number, so no link can lead the token astray."""
        found: list[Item] = []
        parameter, size = self._page
        for number in range(1, _MOST_PAGES + 1):
            url = URL(self._root + path) % {**query, parameter: size, "page": number}
            answer = await self._get(shape, url)
            found += (page := items(answer.value))
            # A full page is "not modified" even when another has come to follow it.
            may_go_on = len(page) >= size or answer.has_next or len(found) < answer.total
            if not (page and may_go_on):
                break
        return found

    async def send(self, shape: type[T], method: str, path: str, body: Mapping[str, str]) -> T:
        async with self._request(method, URL(self._root + path), {}, body) as response:
            return self._decode(shape, await response.read())

    async def tail(self, path: str, size: int) -> str:
        """The last bytes of a text of any length."""
        end = b""
        async with self._request("GET", URL(self._root + path), {}) as response:
            async for chunk in response.content.iter_chunked(size):
                end = (end + chunk)[-size:]
        return end.decode(errors="replace")

    async def _get(self, shape: type[T], url: URL) -> _Answer:
        """An answer of "not modified" costs nothing against GitHub's rate limit."""
        known = self._answers.get(url)
        condition = {"If-None-Match": known.etag} if known else {}
        async with self._request("GET", url, condition) as response:
            if known and response.status == 304:
                return known
            value, headers = self._decode(shape, await response.read()), response.headers
        has_next, total = 'rel="next"' in headers.get("Link", ""), _number(headers, "X-Total-Count")
        answer = _Answer(value, headers.get("ETag", ""), has_next, total)
        if answer.etag:
            self._answers[url] = answer
        return answer

    @asynccontextmanager
    async def _request(
        self, method: str, url: URL, headers: Mapping[str, str], body: object = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # GitHub bans a client that keeps calling through a limit.
        if time.monotonic() < self._paused_until:
            raise self._rate_limited()
        try:
            with reaching(self._site.label):
                # aiohttp drops the token on a redirect to another host, such as the one for logs.
                request = self._http.request(
                    method, url, headers={**self._headers, **headers}, json=body
                )
                async with request as response:
                    if response.status >= 400:
                        raise self._failure(response, _reason(await response.read()))
                    yield response
        except UnreachableError as error:
            raise PassingForgeError(f"{literal(str(error), 200)}. Try again later.") from None

    def _decode(self, shape: type[T], body: bytes) -> T:
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.DecodeError:
            site = self._site
            raise ForgeError(
                f"{literal(site.api_url, 200)} doesn't answer as {site.label} does. "
                "Check the project's `url`, `forge` and `api_url`."
            ) from None

    def _failure(self, response: aiohttp.ClientResponse, reason: str) -> ForgeError:
        status, headers = response.status, response.headers
        forge, repository = self._site.label, literal(self._site.repository)
        is_used_up = headers.get("X-RateLimit-Remaining") == "0"
        is_limited = is_used_up or "Retry-After" in headers or "rate limit" in reason.lower()
        if status == 429 or (status == 403 and is_limited):
            until_reset = _number(headers, "X-RateLimit-Reset") - time.time() if is_used_up else 0
            pause = _number(headers, "Retry-After") or max(until_reset, 0) or _USUAL_PAUSE
            self._paused_until = time.monotonic() + min(pause, _LONGEST_PAUSE)
            return self._rate_limited()
        if status >= 500:
            return PassingForgeError(f"{forge} is down (HTTP {status}). Try again later.")
        said = literal(reason.rstrip("."), 300) or f"HTTP {status}"
        texts = {
            401: f"{forge} refused the token. Make a new one, and set it as the project's `token`.",
            403: f"{forge} doesn't let the token do this: {said}. Give it access to the contents, "
            f"pull requests and checks of {repository}.",
            404: f"{forge} has no such thing in {repository}, or hides it from the token. "
            "Check the project's `url`, `forge` and `token`.",
        }
        return ForgeError(texts.get(status, f"{forge} refused: {said}."), status)

    def _rate_limited(self) -> PassingForgeError:
        wait = duration(max(self._paused_until - time.monotonic(), 1))
        return PassingForgeError(f"{self._site.label} is limiting requests. Try again in {wait}.")


class _Detail(msgspec.Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Complaint(msgspec.Struct):
    message: str = ""
    errors: list[_Detail | str] | None = None


def _reason(body: bytes) -> str:
    with suppress(msgspec.DecodeError):
        complaint = msgspec.json.decode(body, type=_Complaint)
        details = [
            detail if isinstance(detail, str) else detail.message or f"{detail.field} {detail.code}"
            for detail in complaint.errors or ()
        ]
        return "; ".join(details) or complaint.message
    return ""


def _number(headers: Mapping[str, str], name: str) -> int:
    return int(text) if (text := headers.get(name, "")).isdecimal() else 0
