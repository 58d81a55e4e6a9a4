"""Which network hosts a pattern opens to an agent, and at which addresses."""

import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple, Self

IpAddress = IPv4Address | IPv6Address

_WEB_PORTS = (80, 443)
_HOST_AND_PORT = re.compile(
    r"(\[(?P<v6>[0-9a-f:.]+)\]|(?P<name>[^:]+?)\.?)(:(?P<port>[0-9]{1,5}))?"
)
_NAME = re.compile(r"\*|(\*\.)?([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_LONGEST_NAME = 253
# Addresses that stand for an IPv4 address in their last 32 bits.
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"), ip_network("::/96"))
# Cloud machines get their credentials from these, as they do from link-local addresses.
_METADATA = tuple(map(ip_address, ("168.63.129.16", "100.100.100.200", "fd00:ec2::254")))


class Host(NamedTuple):
    """A name or an address, or a pattern of names: `*.example.org`, or `*` for any public one."""

    name: str
    port: int | None = None
    """Unset, the web's two ports, and for `*` every port."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises a `ValueError` that says how a host is written."""
        found = _HOST_AND_PORT.fullmatch(text.lower())
        name, port = (found["v6"] or found["name"], found["port"]) if found else ("", None)
        address = _address(name)
        named = len(name) <= _LONGEST_NAME and _NAME.fullmatch(name)
        if not (address or named) or (port and not 0 < int(port) < 2**16):
            raise ValueError(
                'a host is written as "docs.example.com", "*.example.org" or "localhost:5432"'
            )
        return cls(str(address or name), int(port) if port else None)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name

    @property
    def is_loopback(self) -> bool:
        address = _address(self.name)
        return address.is_loopback if address else self.name == "localhost"

    @property
    def ports(self) -> tuple[int, ...]:
        return (self.port,) if self.port else _WEB_PORTS

    def as_pattern(self) -> "Host":
        """The shortest pattern that opens this host."""
        return Host(self.name) if self.port in _WEB_PORTS else self

    def opens(self, wanted: "Host") -> bool:
        if self.name == "*":
            return self.port in (None, wanted.port)
        if self.name.startswith("*."):
            return wanted.name.endswith(self.name[1:]) and wanted.port in self.ports
        return wanted.name == self.name and wanted.port in self.ports


def grantable(text: str) -> str:
    """The usual spelling of a host that may be opened from a chat. Any other is a `ValueError`."""
    host = Host.parse(text)
    if host.name.startswith("*") and host.name.count(".") < 2:
        raise ValueError(f"only the config's `hosts` can open as many hosts as {host}")
    address = _address(host.name)
    if host.is_loopback or (address and not is_public(address)):
        raise ValueError(f"{host} is not public, so only the config's `hosts` can open it")
    return str(host.as_pattern())


def is_public(address: IpAddress) -> bool:
    address = _plain(address)
    return address.is_global and not address.is_multicast and address not in _METADATA


def may_lead_to(
    wanted: Host, address: IpAddress, listed: Collection[Host], own: Collection[IpAddress]
) -> bool:
    """Whether an open host may be reached at an address that its name resolves to.

    Whoever owns a name can point it anywhere. So only a name that the operator has `listed` in
    full may lead to a private address or to one of the machine's `own`, and no name leads to a
    metadata service.
    """
    address = _plain(address)
    if not any(host.name == wanted.name and host.opens(wanted) for host in listed):
        return is_public(address) and address not in own
    return _address(wanted.name) == address or not (address.is_link_local or address in _METADATA)


def _address(name: str) -> IpAddress | None:
    with suppress(ValueError):
        return ip_address(name)
    return None


def _plain(address: IpAddress) -> IpAddress:
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _CARRY_IPV4):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address
