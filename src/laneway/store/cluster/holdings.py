"""What each host holds: accounts, and work that has to be seen through if the host is gone."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Select, Table, delete, select, union, update

from laneway.store.sql.prepared import Upsert
from laneway.store.tables import account_holders, is_open, nodes, outbox, slots, turns
from laneway.store.transaction import Tx

_holder = account_holders.c
_LIVE = select(nodes.c.host)


def _hosts_in(table: Table, where: ColumnElement[bool]) -> Select[str]:
    """`DISTINCT`, with one step down the index for each host instead of one for each row."""
    first = select(table.c.host).where(where).order_by(table.c.host).limit(1)
    found = select(first.scalar_subquery().label("host")).cte(
        f"hosts_in_{table.name}", recursive=True
    )
    following = first.where(table.c.host > found.c.host).scalar_subquery()
    return select(found.union_all(select(following).where(found.c.host.is_not(None))).c.host)


_busy = union(
    _hosts_in(turns, is_open),
    _hosts_in(outbox, outbox.c.refusal.is_(None)),
    select(slots.c.host),
).subquery()
_GONE = select(_busy.c.host).where(_busy.c.host.is_not(None), _busy.c.host.not_in(_LIVE))
_HOLDERS = select(account_holders).where(_holder.host.in_(_LIVE))
_TAKE_ACCOUNT = Upsert.updating(account_holders, "host")


def gone_with_work(tx: Tx) -> list[str]:
    """The hosts that are no node, and have a turn, a post or a slot."""
    return sorted(tx.run(_GONE).scalars())


def open_turns(tx: Tx, host: str, limit: int | None = None) -> list[int]:
    """The ids of a host's open turns, oldest first."""
    query = select(turns.c.id).where(turns.c.host == host, is_open)
    return list(tx.run(query.order_by(turns.c.id).limit(limit)).scalars())


def hand_over_letters(tx: Tx, former: str, host: str, prefix: str) -> None:
    """Give a host's letters to another, if their address starts like this."""
    chosen = (outbox.c.host == former, outbox.c.address.startswith(prefix, autoescape=True))
    tx.run(update(outbox).where(*chosen).values(host=host))


def holders(tx: Tx) -> dict[str, str]:
    """The host that keeps each account connected, for the accounts that have one."""
    return {row.account: row.host for row in tx.run(_HOLDERS)}


def take_accounts(tx: Tx, host: str, wanted: Collection[str]) -> set[str]:
    """Take those that nobody holds, and give their names."""
    tx.lock("accounts")
    free = set(wanted) - holders(tx).keys()
    for name in sorted(free):
        tx.run(_TAKE_ACCOUNT, account=name, host=host)
    return free


def release_accounts(tx: Tx, host: str) -> None:
    tx.run(delete(account_holders).where(_holder.host == host))
