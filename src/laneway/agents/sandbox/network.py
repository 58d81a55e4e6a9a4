"""A sandbox's only way out: ports that the gateway serves on its loopback, and the open hosts."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

import psutil

from laneway.agents.launch import Service
from laneway.agents.sandbox.streams import ClosedHostError, Stream, splice
from laneway.domain.hosts import Host, IpAddress, may_lead_to
from laneway.domain.work import RefusedHost
from laneway.ports import Listener

# Above the ports that Linux hands out, and far from those that development servers take.
PROXY_PORT = 61080
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"

# Each takes two of the gateway's file descriptors.
_MOST_CONNECTIONS = 256
_MOST_REPORTED = 20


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
                with suppress(OSError):
                    await handle((reader, writer))
        finally:
            self._connections.discard(writer)
            writer.close()

    async def _relay(self, host: Host, client: Stream) -> None:
        await splice(client, await asyncio.open_connection(host.name, host.port))

    async def _proxy(self, client: Stream) -> None:
        # Its parser is slow to import, and a gateway's start needs none.
        from laneway.agents.sandbox.proxy import Proxy

        await Proxy(self._check, self._proxies, self._tools).serve(client)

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

    def _refusal(self, wanted: Host, advice: str) -> ClosedHostError:
        host = wanted.as_pattern()
        if not any(one.opens(wanted) for one in self._unreported):
            for guest in self.guests:
                guest.refused(host)
        return ClosedHostError(f"laneway's sandbox has not opened {host}. {advice}")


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
