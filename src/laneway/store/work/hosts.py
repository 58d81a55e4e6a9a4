"""The network hosts that people have opened for an agent, at one place or at all of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec import to_builtins
from sqlalchemy import bindparam, delete, select

from laneway.domain.conversation import Conversation
from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import opened_hosts
from laneway.store.transaction import Tx

EVERYWHERE = ""

_c = opened_hosts.c
_ADD = Upsert.updating(opened_hosts, "opened_at", "asked_in")
_OPEN_AT = (
    _c.agent == bindparam("agent"),
    (_c.place == bindparam("usual_place")) | (_c.place == EVERYWHERE),
)
_OPENED = Prepared(select(_c.host, _c.place).where(*_OPEN_AT))
ANY_OPENED = select(_c.host).where(*_OPEN_AT).limit(1).scalar_subquery()


@dataclass(frozen=True, slots=True)
class OpenedHost:
    agent: str
    place: str
    host: str
    opened_at: float


def add(
    tx: Tx, agent: str, place: str, hosts: Iterable[str], asked_in: Conversation | None = None
) -> None:
    """With `asked_in`, they close when its sender is no longer allowed there."""
    opening = {"opened_at": tx.now, "asked_in": to_builtins(asked_in)}
    for host in hosts:
        tx.run(_ADD, opening, agent=agent, place=place, host=host)


def opened(tx: Tx, agent: str, place: str) -> list[tuple[str, str]]:
    """Each host that is open at a place, with that place or `EVERYWHERE`."""
    return sorted(tx.run(_OPENED, agent=agent, usual_place=place))


def page(tx: Tx, skipped: int, limit: int) -> list[OpenedHost]:
    """The newest first."""
    key = _c["agent", "place", "host"]
    query = select(*key, _c.opened_at).order_by(_c.opened_at.desc(), *key)
    return [OpenedHost(*row) for row in tx.run(query.offset(skipped).limit(limit))]


def close(tx: Tx, agent: str, place: str, host: str) -> bool:
    return tx.run(delete(opened_hosts).filter_by(agent=agent, place=place, host=host)).rowcount > 0


def close_all_at(tx: Tx, place: str) -> None:
    tx.run(delete(opened_hosts).filter_by(place=place))
