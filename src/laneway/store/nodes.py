"""The nodes that share a PostgreSQL database: their leases, their accounts and their lanes.

A node's name lasts as long as its state folder. Its host id is new each time that it starts.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Double, bindparam, cast, delete, extract, func, insert, select, update

from laneway.domain.turns import Turn
from laneway.store.tables import account_holders, homes, is_open, nodes, outbox, turns
from laneway.store.transaction import Tx, Upsert

LEASE_SECONDS = 10
# Past this many open turns a node is simply busy, and counting on would slow every new lane.
_BUSY = 500

_c = nodes.c
_NOW = cast(extract("epoch", func.clock_timestamp()), Double)
_ALIVE = _c.expires_at > _NOW


@dataclass(frozen=True, slots=True)
class Node:
    host: str
    name: str
    agents: list[str]
    slots: int
    settings: str
    """A digest of the settings on which all nodes must agree."""
    draining: bool = False


_ROSTER = (
    select(*_c["host", "name", "agents", "slots", "settings", "draining"])
    .where(_ALIVE)
    .order_by(_c.joined_at, _c.host)
)
_HOME = (
    select(homes.c.agent, homes.c.node, _c.host)
    .outerjoin(nodes, (_c.name == homes.c.node) & _ALIVE)
    .where(homes.c.place == bindparam("place"))
)
_SET_HOME = Upsert.updating(homes, "node")
_LOAD = select(func.count()).select_from(
    select(turns.c.host).where(turns.c.host == bindparam("host"), is_open).limit(_BUSY).subquery()
)
_NEW_ACCOUNT = Upsert.ignoring(account_holders)


def join(tx: Tx, node: Node) -> None:
    """An earlier start under the same name is over, whatever its lease says."""
    tx.run(delete(nodes).where(_c.name == node.name))
    values = {"host": node.host, "name": node.name, "joined_at": _NOW, **_renewed(node)}
    tx.run(insert(nodes).values(values))


def renew(tx: Tx, node: Node) -> float | None:
    """The database's time, or None if the lease has run out: then the node's work is others'."""
    mine = update(nodes).where(_c.host == node.host, _ALIVE)
    return tx.run(mine.values(_renewed(node)).returning(_NOW)).scalar()


def _renewed(node: Node) -> dict[str, object]:
    return {
        "agents": node.agents,
        "slots": node.slots,
        "settings": node.settings,
        "draining": node.draining,
        "expires_at": _NOW + LEASE_SECONDS,
    }


def roster(tx: Tx) -> list[Node]:
    """The live nodes, the longest-serving first."""
    return [Node(*row) for row in tx.run(_ROSTER)]


def expel_expired(tx: Tx) -> list[str]:
    """Give the names of the nodes whose lease has run out. They can write nothing afterwards."""
    # A node in the middle of a transaction has its row locked, and waits for the next round.
    expired = select(_c.host).where(~_ALIVE).with_for_update(skip_locked=True)
    return list(tx.run(delete(nodes).where(_c.host.in_(expired)).returning(_c.name)).scalars())


def hosts_with_work(tx: Tx) -> set[str]:
    """The hosts, live or not, that have a turn or a post to see through."""
    queries = (
        select(turns.c.host).where(is_open),
        select(turns.c.host).where(turns.c.preview.is_not(None)),
        select(outbox.c.host).where(outbox.c.refusal.is_(None)),
    )
    return {host for query in queries for host in tx.run(query.distinct()).scalars()}


def hosts(tx: Tx) -> set[str]:
    """Those that have not been expelled, and so may still write."""
    return set(tx.run(select(_c.host)).scalars())


def homes_at(tx: Tx, place: str) -> dict[str, tuple[str, str | None]]:
    """For each agent with a lane at a place: its node's name, and that node's host if it lives."""
    return {agent: (node, host) for agent, node, host in tx.run(_HOME, place=place)}


def set_home(tx: Tx, turn: Turn, node: Node) -> None:
    tx.run(_SET_HOME, place=turn.place, agent=turn.agent, node=node.name)


def load(tx: Tx, node: Node) -> float:
    """Open turns for each of the node's slots."""
    return int(tx.run(_LOAD, host=node.host).scalar_one()) / node.slots


def hold_accounts(tx: Tx, host: str, wanted: Collection[str]) -> set[str]:
    """Take those of the wanted accounts that nobody holds. Gives all of them that the host has."""
    holder = account_holders.c
    held = {row.account: row.host for row in tx.run(select(account_holders))}
    live = hosts(tx)
    for name in sorted(wanted):
        if name not in held:
            tx.run(_NEW_ACCOUNT, account=name, host=host)
        elif held[name] not in live:
            still_free = (holder.account == name, holder.host == held[name])
            tx.run(update(account_holders).where(*still_free).values(host=host))
    return set(wanted) & set(tx.run(select(holder.account).where(holder.host == host)).scalars())


def release_accounts(tx: Tx, host: str, keeping: Collection[str]) -> bool:
    holder = account_holders.c
    others = delete(account_holders).where(holder.host == host, holder.account.not_in(keeping))
    return tx.run(others).rowcount > 0
