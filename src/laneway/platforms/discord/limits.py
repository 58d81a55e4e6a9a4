"""The limits that Discord names in the headers of its answers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache

from laneway.domain.errors import RateLimitedError

_CHANNEL = re.compile(r"/channels/(\d+)")
_ID = re.compile(r"/\d+")
_REMEMBERED = 10_000


@dataclass(slots=True)
class _Left:
    calls: int
    until: float


class Limits:
    """Discord counts for each channel apart, and several routes may share one bucket."""

    def __init__(self) -> None:
        self._buckets: dict[str, str] = {}
        self._left: LRUCache[tuple[str, str], _Left] = LRUCache(_REMEMBERED)

    def spend(self, method: str, path: str) -> None:
        """Refuse a call that Discord would refuse, since too many 429s get an address banned."""
        if (left := self._left.get(self._key(method, path))) and left.until > monotonic():
            if left.calls <= 0:
                raise RateLimitedError(left.until - monotonic())
            left.calls -= 1

    def learn(self, method: str, path: str, headers: Mapping[str, str]) -> None:
        if bucket := headers.get("X-RateLimit-Bucket"):
            self._buckets[_route(method, path)] = bucket
            with suppress(KeyError, ValueError):
                until = monotonic() + float(headers["X-RateLimit-Reset-After"])
                left = _Left(int(headers["X-RateLimit-Remaining"]), until)
                self._left[self._key(method, path)] = left

    def exhaust(self, method: str, path: str, seconds: float) -> None:
        """After a 429. Some limits, such as that on new threads, are in no header before that."""
        self._left[self._key(method, path)] = _Left(0, monotonic() + seconds)

    def _key(self, method: str, path: str) -> tuple[str, str]:
        route, channel = _route(method, path), _CHANNEL.match(path)
        return self._buckets.get(route, route), channel[1] if channel else ""


def _route(method: str, path: str) -> str:
    return method + _ID.sub("/", path)
