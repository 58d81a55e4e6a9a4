"""The web proxy of a sandbox. It speaks HTTP, and `network.py` decides which hosts are open."""

import asyncio
import base64
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from http import HTTPStatus
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
from msgspec import Struct

from laneway.agents.sandbox.streams import CHUNK, ClosedHostError, Stream, splice, write
from laneway.domain.hosts import Host, IpAddress

_PATIENCE = 30
_NOT_PASSED_ON = (
    b"host",
    b"connection",
    b"keep-alive",
    b"proxy-connection",
    b"proxy-authorization",
)


class Check(Protocol):
    async def __call__(self, wanted: Host, *, must_resolve: bool) -> list[IpAddress]:
        """The addresses at which the host may be reached, or else a `ClosedHostError`."""


class Proxy(Struct, frozen=True):
    check: Check
    company_proxies: Mapping[str, str]
    tools: SplitResult | None
    """The one URL of the gateway that is open."""

    async def serve(self, client: Stream) -> None:
        """One tunnel or one plain request, so that nothing passes without being checked."""
        reader, writer = client
        parser = h11.Connection(h11.SERVER)
        try:
            async with asyncio.timeout(_PATIENCE):
                request = await _next_event(parser, reader)
                if not isinstance(request, h11.Request):
                    return
                server, onward = await self._route(request)
        except ClosedHostError as refusal:
            write(writer, _reply(HTTPStatus.FORBIDDEN, str(refusal)))
        except (ValueError, h11.ProtocolError):
            write(writer, _reply(HTTPStatus.BAD_REQUEST, "That is no request for a web proxy."))
        except OSError as error:
            cause = error.strerror or str(error) or "no answer in time"
            write(writer, _reply(HTTPStatus.BAD_GATEWAY, f"The host can't be reached: {cause}."))
        else:
            if onward:
                await splice(client, server, partial(_pass_request, onward, parser))
            else:
                write(writer, b"HTTP/1.1 200 Connection established\r\n\r\n")
                write(server[1], parser.trailing_data[0])
                await splice(client, server)

    async def _route(self, request: h11.Request) -> tuple[Stream, h11.Request | None]:
        """Connect to where the request goes next, and give what to send there. None is a tunnel."""
        target, tunnel = request.target.decode(), request.method == b"CONNECT"
        if self.tools and target == self.tools.path and not tunnel:
            server = await asyncio.open_connection(self.tools.hostname, self.tools.port)
            return server, _onward(request, target, self.tools.netloc)

        url = urlsplit(f"//{target}" if tunnel else target)
        if not tunnel and url.scheme != "http":
            raise ValueError(target)
        named = Host.parse(url.netloc)
        wanted = Host(named.name, named.port or 80)
        proxy = self._company_proxy(wanted, "https" if tunnel else "http")
        addresses = await self.check(wanted, must_resolve=proxy is None)
        path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
        if proxy is None:
            server = await _connect(addresses, wanted.port)
            return server, None if tunnel else _onward(request, path, str(named))
        secure = proxy.scheme == "https"
        port = proxy.port or (443 if secure else 80)
        server = await asyncio.open_connection(proxy.hostname, port, ssl=secure or None)
        if tunnel:
            await _open_tunnel(server, _onward(request, str(wanted), str(wanted), proxy))
            return server, None
        return server, _onward(request, f"http://{named}{path}", str(named), proxy)

    def _company_proxy(self, wanted: Host, scheme: str) -> SplitResult | None:
        url = self.company_proxies.get(scheme) or self.company_proxies.get("all")
        if (
            not url
            or wanted.is_loopback
            or proxy_bypass_environment(str(wanted), self.company_proxies)
        ):
            return None
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme not in ("http", "https"):
            raise OSError(f"laneway can use an HTTP proxy, but not {proxy.scheme}")
        return proxy


async def _connect(addresses: list[IpAddress], port: int | None) -> Stream:
    """To the addresses that were checked, since a second look-up could give others."""
    *others, last = addresses
    for address in others:
        with suppress(OSError):
            async with asyncio.timeout(_PATIENCE / 10):
                return await asyncio.open_connection(str(address), port)
    return await asyncio.open_connection(str(last), port)


async def _open_tunnel(proxy: Stream, request: h11.Request) -> None:
    """After a refusal the proxy awaits another request, which no client may get to send."""
    reader, writer = proxy
    with ExitStack() as undo:
        undo.callback(writer.close)
        write(writer, h11.Connection(h11.CLIENT).send(request))
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            raise OSError("the company's proxy gave no answer") from None
        _, _, status = head.splitlines()[0].decode("latin-1").partition(" ")
        if not status.startswith("2"):
            raise OSError(f"the company's proxy answered {status}")
        undo.pop_all()


def _onward(
    request: h11.Request, target: str, host: str, proxy: SplitResult | None = None
) -> h11.Request:
    if {b"content-length", b"transfer-encoding"} <= {name for name, _ in request.headers}:
        raise ValueError("the next server might take part of the body for another request")
    headers = [(b"Host", host.encode())]
    if request.method != b"CONNECT":
        headers += [
            one for one in request.headers.raw_items() if one[0].lower() not in _NOT_PASSED_ON
        ]
        headers += [(b"Connection", b"close")]
    if proxy and proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers += [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login))]
    return h11.Request(method=request.method, target=target, headers=headers)


def _reply(status: HTTPStatus, text: str) -> bytes:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: text/plain\r\nConnection: close\r\n\r\n".encode() + body


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(CHUNK))
    return event


async def _pass_request(
    head: h11.Request,
    parser: h11.Connection,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Pass on one request and no more. Hang up on the server as soon as the client does."""
    sender = h11.Connection(h11.CLIENT)
    try:
        write(writer, sender.send(head))
        while isinstance(event := await _next_event(parser, reader), h11.Data):
            write(writer, sender.send(event))
            await writer.drain()
        write(writer, sender.send(h11.EndOfMessage()))
    except h11.ProtocolError as error:
        raise ConnectionAbortedError(str(error)) from error
    while await reader.read(CHUNK):
        pass
    writer.close()
