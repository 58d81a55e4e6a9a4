"""How far each account has been heard without a gap."""

from sqlalchemy import select, update

from laneway.store.tables import accounts
from laneway.store.transaction import Tx, Upsert

_ADD = Upsert.ignoring(accounts)


def heard(tx: Tx, name: str) -> tuple[float, float]:
    """When the account first connected, and up to when nothing has been missed."""
    tx.run(_ADD, name=name, first_seen=tx.now, heard_until=tx.now)
    query = select(*accounts.c["first_seen", "heard_until"]).where(accounts.c.name == name)
    first_seen, heard_until = tx.run(query).one()
    return first_seen, heard_until


def set_heard(tx: Tx, name: str, until: float) -> None:
    tx.run(update(accounts).where(accounts.c.name == name).values(heard_until=until))
