"""The HTTP client that each account talks to its platform with."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from laneway.domain.errors import UnreachableError


def open_session(api_url: str, **options: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # The runtime bounds the calls. With a cap here, slow chats could hold up the others.
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        # aiohttp's own `trust_env` would read the environment in a thread, for every request.
        proxy=proxy_for(api_url),
        **options,
    )


def proxy_for(api_url: str) -> str | None:
    """A plain HTTP address is local, and a proxy would see the token in every call to it."""
    url = urlsplit(api_url)
    return None if url.scheme != "https" or proxy_bypass(url.netloc) else getproxies().get("https")


def add_file(form: aiohttp.FormData, field: str, file: BinaryIO, name: str) -> None:
    # The name goes into a header, which can't hold a control character.
    form.add_field(field, file, filename="".join(filter(str.isprintable, name)))


@contextmanager
def reaching(platform: str) -> Iterator[None]:
    """Turn a network fault into an `UnreachableError`, without the URL: it can hold a token."""
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        raise UnreachableError(f"{platform} can't be reached: {error}") from None
    except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
        raise UnreachableError(f"{platform} gave no answer ({type(error).__name__})") from None
