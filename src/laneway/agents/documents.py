"""Reading agents' settings and logins, for the hosts and the secrets that they name."""

import io
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from laneway.agents.spec import McpServer
from laneway.domain.hosts import Host
from laneway.domain.masking import SHORTEST_SECRET

Document = Mapping[str, Any]

_SUFFIXES = (".json", ".jsonc", ".toml", ".env")
_MODEL_URL = re.compile(r"(^|_)(base_?url|api_?base)$", re.IGNORECASE)
_SECRET = re.compile(
    r"(?i:api_?key|-key|token|secret|password|authorization|-auth|cookie)$"
    r"|_(KEY|PAT)$|^(access|refresh|key)$"
)
_SCHEME = re.compile(r"^(basic|bearer|token) ", re.IGNORECASE)


def read(path: Path) -> Document:
    """Empty if the file is missing, broken or of another kind. Its own agent will say so."""
    if path.name.endswith(_SUFFIXES):
        with suppress(OSError, ValueError):
            found = path.stat()
            return _parsed(path, (found.st_ino, found.st_mtime_ns, found.st_size))
    return {}


def model_hosts(documents: Iterable[Document]) -> set[Host]:
    urls = (value for key, value in pairs(*documents) if _MODEL_URL.search(key))
    return {host for url in urls if (host := host_of(url))}


def secrets_in(documents: Iterable[Document]) -> set[str]:
    found = set()
    for key, value in pairs(*documents):
        if _SECRET.search(key):
            found.add(_SCHEME.sub("", value))
        with suppress(ValueError):
            url = urlsplit(value)
            found |= {url.password or "", unquote(url.password or "")}
            found |= {given for name, given in parse_qsl(url.query) if _SECRET.search(name)}
    return {secret for secret in found if len(secret) >= SHORTEST_SECRET}


def secrets_of(servers: Iterable[McpServer]) -> set[str]:
    """Also those in a server's URL, and after an option such as `--token` in its command."""
    held: list[Document] = []
    for server in servers:
        words = [part for word in server.command for part in word.split("=", 1)]
        options = ({name: value} for name, value in pairwise(words) if name.startswith("-"))
        held += [server.env, server.headers, {"": [server.url, *server.command]}, *options]
    return secrets_in(held)


def host_of(url: str) -> Host | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        host = Host.parse(parts.netloc.rpartition("@")[2])
        port = host.port or {"http": 80, "https": 443}.get(parts.scheme)
        return Host(host.name, port) if port and "*" not in host.name else None
    return None


def pairs(*values: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Every text at any depth, with the key that it stands under."""
    for value in values:
        if isinstance(value, Mapping):
            for inner, item in value.items():
                yield from pairs(item, key=inner)
        elif isinstance(value, list):
            yield from pairs(*value, key=key)
        elif isinstance(value, str) and value.startswith("{"):
            # A variable can hold a whole config.
            with suppress(ValueError):
                yield from pairs(_json(value))
        elif isinstance(value, str):
            yield key, value


@lru_cache(maxsize=64)
def _parsed(path: Path, version: object) -> Document:
    text = path.read_text()
    if path.name.endswith(".toml"):
        return tomllib.loads(text)
    if path.name.endswith(".env"):
        from dotenv import dotenv_values

        return dotenv_values(stream=io.StringIO(text), interpolate=False)
    return document if isinstance(document := _json(text), dict) else {}


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        # Some agents allow comments. This reader is far slower.
        import json5

        return json5.loads(text)
