"""What each worker holds: accounts, and work that has to be seen through if the worker is gone."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Select, Table, delete, select, union

from laneway.store.sql.prepared import Upsert
from laneway.store.tables import account_holders, is_open, nodes, outbox, slots, turns
from laneway.store.transaction import Tx

_holder = account_holders.c
_LIVE = select(nodes.c.worker)


def _workers_in(table: Table, where: ColumnElement[bool]) -> Select[str]:
    """`DISTINCT`, with one step down the index for each worker instead of one for each row."""
    first = select(table.c.worker).where(where).order_by(table.c.worker).limit(1)
    found = select(first.scalar_subquery().label("worker")).cte(
        f"workers_in_{table.name}", recursive=True
    )
    following = first.where(table.c.worker > found.c.worker).scalar_subquery()
    return select(found.union_all(select(following).where(found.c.worker.is_not(None))).c.worker)


_busy = union(
    _workers_in(turns, is_open),
    _workers_in(outbox, outbox.c.refusal.is_(None)),
    select(slots.c.worker),
).subquery()
_GONE = select(_busy.c.worker).where(_busy.c.worker.is_not(None), _busy.c.worker.not_in(_LIVE))
_HOLDERS = select(account_holders).where(_holder.worker.in_(_LIVE))
_TAKE_ACCOUNT = Upsert.updating(account_holders, "worker")


def gone_with_work(tx: Tx) -> list[str]:
    """The workers that are no node, and have a turn, a post or a slot."""
    return sorted(tx.run(_GONE).scalars())


def open_turns(tx: Tx, worker: str, limit: int | None = None) -> list[int]:
    """The ids of a worker's open turns, oldest first."""
    query = select(turns.c.id).where(turns.c.worker == worker, is_open)
    return list(tx.run(query.order_by(turns.c.id).limit(limit)).scalars())


def holders(tx: Tx) -> dict[str, str]:
    """The worker that keeps each account connected, for the accounts that have one."""
    return {row.account: row.worker for row in tx.run(_HOLDERS)}


def take_accounts(tx: Tx, worker: str, wanted: Collection[str]) -> set[str]:
    """Take those that nobody holds, and give their names."""
    tx.lock("accounts")
    free = set(wanted) - holders(tx).keys()
    for name in sorted(free):
        tx.run(_TAKE_ACCOUNT, account=name, worker=worker)
    return free


def release_accounts(tx: Tx, worker: str) -> None:
    tx.run(delete(account_holders).where(_holder.worker == worker))
