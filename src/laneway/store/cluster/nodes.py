"""The nodes that share a PostgreSQL database, and their leases.

A node's name lasts as long as its state folder. It is a new worker each time that it joins.
"""

from msgspec import Struct
from sqlalchemy import (
    Double,
    bindparam,
    cast,
    delete,
    exists,
    extract,
    func,
    insert,
    select,
    update,
)

from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import has_not_ended, is_open, lane_nodes, nodes, receipts, turns
from laneway.store.transaction import Tx

LEASE_SECONDS = 10
# With this many open turns for each slot a node is simply busy, and counting on would be slow.
_BUSY = 25

_c = nodes.c
_NOW = cast(extract("epoch", func.clock_timestamp()), Double)
_ALIVE = _c.expires_at > _NOW


class Node(Struct, frozen=True):
    worker: str
    name: str
    agents: list[str]
    slots: int
    settings: str
    """A digest of the settings on which all nodes must agree."""
    draining: bool = False
    silent_for: float = 0
    """The seconds since it last renewed its lease."""
    settled_for: float = 0
    """The seconds since it joined, or last read its config."""


_ROSTER = (
    select(*_c["worker", "name", "agents", "slots", "settings", "draining"])
    .add_columns(_NOW - _c.renewed_at, _NOW - _c.configured_at)
    .where(_ALIVE)
    .order_by(_c.joined_at, _c.worker)
)
_open = select(turns.c.worker).where(turns.c.worker == _c.worker, is_open).correlate(nodes)
_ROSTER_WITH_LOADS = _ROSTER.add_columns(
    select(func.count()).select_from(_open.limit(_BUSY * _c.slots).subquery()).scalar_subquery()
)
_LEASE = {"renewed_at": _NOW, "expires_at": _NOW + LEASE_SECONDS}
_RENEW = update(nodes).where(_c.worker == bindparam("me")).values(_LEASE).returning(_NOW)
_anyone = nodes.alias()
_ALL_SILENT = ~exists().where(_anyone.c.renewed_at > _NOW - LEASE_SECONDS / 2)
_EXTEND_ALL = (
    update(nodes)
    .where(
        _c.worker.in_(
            select(_c.worker).where(_ALL_SILENT).with_for_update(key_share=True, skip_locked=True)
        )
    )
    .values(expires_at=_NOW + LEASE_SECONDS)
)
# A node in the middle of a write has its row locked, and is left for the next time.
_EXPEL = (
    delete(nodes)
    .where(_c.worker.in_(select(_c.worker).where(~_ALIVE).with_for_update(skip_locked=True)))
    .returning(_c.name)
)
_queued_on = (
    select(turns.c.worker)
    .where(turns.c.place == lane_nodes.c.place, turns.c.agent == lane_nodes.c.agent, has_not_ended)
    # By time, since an order by id would tempt the planner to walk all turns backwards.
    .order_by(turns.c.created_at.desc(), turns.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
_ASSIGNMENTS = Prepared(
    select(lane_nodes.c.agent, lane_nodes.c.node, _c.worker, _queued_on)
    .select_from(lane_nodes.outerjoin(nodes, (_c.name == lane_nodes.c.node) & _ALIVE))
    .where(lane_nodes.c.place == bindparam("place"))
)
_ASSIGN = Upsert.updating(lane_nodes, "node")


class Assignment(Struct, frozen=True):
    node: str
    worker: str | None
    """That node's worker, if it is alive."""
    queued_on: str | None
    """The worker that has the lane's latest open turn, if it has one."""


def namesake(tx: Tx, name: str) -> tuple[str, float] | None:
    """The worker that may still be at work under a name, and when it was last heard from."""
    tx.lock(f"node {name}")
    query = select(_c.worker, _c.renewed_at).where(
        _c.name == name, ~_c.has_left, _c.renewed_at > _NOW - LEASE_SECONDS
    )
    return next(((worker, renewed_at) for worker, renewed_at in tx.run(query)), None)


def join(tx: Tx, node: Node) -> None:
    """This expels any other worker of the same name."""
    _extend_leases_after_outage(tx)
    tx.run(delete(nodes).where(_c.name == node.name))
    new = insert(nodes).values(joined_at=_NOW, **_LEASE, **_configured(node))
    tx.run(new, worker=node.worker, name=node.name, draining=False, has_left=False)
    tx.run(insert(receipts), worker=node.worker, last_write=0)


def reconfigure(tx: Tx, node: Node) -> None:
    tx.run(update(nodes).where(_c.worker == node.worker).values(_configured(node)))


def _configured(node: Node) -> dict[str, object]:
    return {
        "agents": node.agents,
        "slots": node.slots,
        "settings": node.settings,
        "configured_at": _NOW,
    }


def renew(tx: Tx, worker: str) -> float | None:
    """The database's time, or None if the worker has been expelled."""
    _extend_leases_after_outage(tx)
    return tx.run(_RENEW, me=worker).scalar()


def _extend_leases_after_outage(tx: Tx) -> None:
    """If nobody at all has been heard from, the database was away. All get time to come back."""
    tx.run(_EXTEND_ALL)


def set_draining(tx: Tx, worker: str) -> None:
    tx.run(update(nodes).where(_c.worker == worker).values(draining=True))


def leave(tx: Tx, worker: str) -> None:
    """The lease is left to run out, so that a node that comes straight back keeps its lanes."""
    tx.run(update(nodes).where(_c.worker == worker).values(has_left=True, **_LEASE))


def expel_expired(tx: Tx) -> list[str]:
    """Give the names of the nodes whose lease has run out. They can write nothing afterwards."""
    return list(tx.run(_EXPEL).scalars())


def workers(tx: Tx) -> set[str]:
    """Those that have not been expelled, and so may still write."""
    return set(tx.run(select(_c.worker)).scalars())


def roster(tx: Tx) -> list[Node]:
    """The live nodes, the longest-serving first."""
    return [Node(*row) for row in tx.run(_ROSTER)]


def roster_with_loads(tx: Tx) -> tuple[list[Node], dict[str, int]]:
    """The same, and how many open turns each worker has."""
    rows = tx.run(_ROSTER_WITH_LOADS).all()
    return [Node(*row[:-1]) for row in rows], {row.worker: row[-1] for row in rows}


def assignments_at(tx: Tx, place: str) -> dict[str, Assignment]:
    """Where each agent's lane at a place lives."""
    return {agent: Assignment(*assigned) for agent, *assigned in tx.run(_ASSIGNMENTS, place=place)}


def assign(tx: Tx, place: str, agent: str, node: str) -> None:
    tx.run(_ASSIGN, place=place, agent=agent, node=node)
