"""A sandbox's only way out: a web proxy that the gateway serves on the sandbox's own loopback."""

import asyncio
import base64
import socket
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import h11
import psutil

from laneway.agents.launch import Service
from laneway.domain.hosts import Host, IpAddress, may_lead_to
from laneway.domain.work import RefusedHost
from laneway.ports import Listener

# Above the ports that Linux hands out, and far from those that development servers take.
PROXY_PORT = 61080
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"

_PATIENCE = 30
# Each takes two of the gateway's file descriptors.
_MOST_CONNECTIONS = 256
_MOST_REPORTED = 20
_CHUNK = 2**16
_NOT_PASSED_ON = (
    b"host",
    b"connection",
    b"keep-alive",
    b"proxy-connection",
    b"proxy-authorization",
)

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Guest:
    """A lane that works in a sandbox. What is opened for it stays open until its next turn."""

    def __init__(self) -> None:
        self.granted: set[Host] = set()
        self._listener: Listener | None = None
        self._reported: set[Host] = set()

    @contextmanager
    def turn(self, granted: Iterable[str], listener: Listener) -> Iterator[None]:
        self.granted, self._listener, self._reported = set(), listener, set()
        self.grant(granted)
        try:
            yield
        finally:
            self._listener = None

    def grant(self, hosts: Iterable[str]) -> None:
        self.granted.update(map(Host.parse, hosts))

    def refused(self, host: Host) -> None:
        if self._listener and host not in self._reported and len(self._reported) < _MOST_REPORTED:
            self._reported.add(host)
            self._listener.update(RefusedHost(str(host)))


class _RefusedError(Exception):
    """Its text is for the program that asked."""


class Network:
    def __init__(
        self, listed: Collection[Host], proxies: Mapping[str, str], unreported: Iterable[str]
    ) -> None:
        """`proxies` has the company's, under the keys `http`, `https`, `all` and `no`."""
        self.guests: set[Guest] = set()
        self._listed = listed
        self._proxies = proxies
        self._unreported = list(map(Host.parse, unreported))
        self._tools: SplitResult | None = None
        self._connections: set[asyncio.StreamWriter] = set()

    @property
    def ports(self) -> dict[int, Service]:
        """A listed port of the machine's loopback is at the same place inside, for any protocol."""
        local = [host for host in self._listed if host.is_loopback]
        relays = {
            port: partial(self._serve, partial(self._relay, Host(host.name, port)))
            for host in local
            for port in host.ports
        }
        return {**relays, PROXY_PORT: partial(self._serve, self._proxy)}

    def admit_tools(self, url: str) -> str:
        """Open this one URL of the gateway, and not its console. Gives the URL to use inside."""
        self._tools = urlsplit(url)
        return PROXY_URL + self._tools.path

    def close(self) -> None:
        for connection in self._connections:
            connection.transport.abort()

    async def _serve(
        self,
        handle: Callable[[Stream], Awaitable[None]],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._connections.add(writer)
        try:
            if len(self._connections) <= _MOST_CONNECTIONS:
                with suppress(OSError, h11.ProtocolError):
                    await handle((reader, writer))
        finally:
            self._connections.discard(writer)
            writer.close()

    async def _relay(self, host: Host, client: Stream) -> None:
        await _splice(client, await asyncio.open_connection(host.name, host.port))

    async def _proxy(self, client: Stream) -> None:
        """One tunnel or one plain request, so that nothing passes without being checked."""
        reader, writer = client
        parser = h11.Connection(h11.SERVER)
        try:
            async with asyncio.timeout(_PATIENCE):
                request = await _next_event(parser, reader)
                if not isinstance(request, h11.Request):
                    return
                server, onward = await self._route(request)
        except _RefusedError as refusal:
            _write(writer, _reply(HTTPStatus.FORBIDDEN, str(refusal)))
        except (ValueError, h11.ProtocolError):
            _write(writer, _reply(HTTPStatus.BAD_REQUEST, "That is no request for a web proxy."))
        except OSError as error:
            cause = error.strerror or str(error) or "no answer in time"
            _write(writer, _reply(HTTPStatus.BAD_GATEWAY, f"The host can't be reached: {cause}."))
        else:
            if onward:
                await _splice(client, server, partial(_pass_request, onward, parser))
            else:
                _write(writer, b"HTTP/1.1 200 Connection established\r\n\r\n")
                _write(server[1], parser.trailing_data[0])
                await _splice(client, server)

    async def _route(self, request: h11.Request) -> tuple[Stream, h11.Request | None]:
        """Connect to where the request goes next, and give what to send there. None is a tunnel."""
        target, tunnel = request.target.decode(), request.method == b"CONNECT"
        if self._tools and target == self._tools.path and not tunnel:
            server = await asyncio.open_connection(self._tools.hostname, self._tools.port)
            return server, _onward(request, target, self._tools.netloc)

        url = urlsplit(f"//{target}" if tunnel else target)
        if not tunnel and url.scheme != "http":
            raise ValueError(target)
        named = Host.parse(url.netloc)
        wanted = Host(named.name, named.port or 80)
        proxy = self._company_proxy(wanted, "https" if tunnel else "http")
        addresses = await self._check(wanted, must_resolve=proxy is None)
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
        url = self._proxies.get(scheme) or self._proxies.get("all")
        if not url or wanted.is_loopback or proxy_bypass_environment(str(wanted), self._proxies):
            return None
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme not in ("http", "https"):
            raise OSError(f"laneway can use an HTTP proxy, but not {proxy.scheme}")
        return proxy

    async def _check(self, wanted: Host, *, must_resolve: bool) -> list[IpAddress]:
        """The host's addresses. A name that isn't open is never looked up, for DNS carries data."""
        granted = (host for guest in self.guests for host in guest.granted)
        if "*" in wanted.name or not any(one.opens(wanted) for one in (*self._listed, *granted)):
            raise self._refusal(wanted, "Call the tool request_access to ask for it.")
        try:
            found = await _resolve(wanted.name)
        except socket.gaierror:
            # In some companies only the proxy can look up outside names.
            if must_resolve:
                raise
            return []
        own = await asyncio.to_thread(_own_addresses)
        allowed = [one for one in found if may_lead_to(wanted, one, self._listed, own)]
        # A company's proxy picks an address for itself, so all must be allowed.
        if allowed and (must_resolve or allowed == found):
            return allowed
        raise self._refusal(
            wanted, "Its address is private, so it must be in the config's `hosts`."
        )

    def _refusal(self, wanted: Host, advice: str) -> _RefusedError:
        host = wanted.as_pattern()
        if not any(one.opens(wanted) for one in self._unreported):
            for guest in self.guests:
                guest.refused(host)
        return _RefusedError(f"laneway's sandbox has not opened {host}. {advice}")


async def _resolve(name: str) -> list[IpAddress]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return [ip_address(address[0]) for *_, address in found]


def _own_addresses() -> set[IpAddress]:
    return {
        ip_address(one.address.partition("%")[0])
        for interface in psutil.net_if_addrs().values()
        for one in interface
        if one.family in (socket.AF_INET, socket.AF_INET6)
    }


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
        _write(writer, h11.Connection(h11.CLIENT).send(request))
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


def _write(writer: asyncio.StreamWriter, data: bytes) -> None:
    """uvloop takes writing to a closed connection for a mistake in the program."""
    if not writer.is_closing():
        writer.write(data)


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(_CHUNK))
    return event


async def _pass_request(
    head: h11.Request,
    parser: h11.Connection,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Pass on one request and no more. Hang up on the server as soon as the client does."""
    sender = h11.Connection(h11.CLIENT)
    _write(writer, sender.send(head))
    while isinstance(event := await _next_event(parser, reader), h11.Data):
        _write(writer, sender.send(event))
        await writer.drain()
    _write(writer, sender.send(h11.EndOfMessage()))
    while await reader.read(_CHUNK):
        pass
    writer.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(_CHUNK):
        _write(writer, chunk)
        await writer.drain()
    if writer.can_write_eof() and not writer.is_closing():
        writer.write_eof()


async def _splice(client: Stream, server: Stream, upload: Service = _copy) -> None:
    """Until both sides have finished, or the client's connection is gone."""
    try:
        async with asyncio.TaskGroup() as tasks:
            gone = tasks.create_task(client[1].wait_closed())
            gone.add_done_callback(lambda _: server[1].transport.abort())
            download = tasks.create_task(_copy(server[0], client[1]))
            await upload(client[0], server[1])
            await download
            client[1].close()
    except* (OSError, h11.ProtocolError):
        client[1].transport.abort()
    finally:
        server[1].close()
