"""Whether each account is connected, and how far it has been heard without a gap."""

from sqlalchemy import select, update

from laneway.store.sql.prepared import Upsert
from laneway.store.tables import account_problems, accounts
from laneway.store.transaction import Tx

_ADD = Upsert.ignoring(accounts)
_SET_PROBLEM = Upsert.updating(account_problems, "problem")


def set_problem(tx: Tx, name: str, problem: str | None) -> None:
    tx.run(_SET_PROBLEM, name=name, problem=problem)


def problems(tx: Tx) -> dict[str, str | None]:
    return dict(tx.run(select(account_problems.c.name, account_problems.c.problem)).all())


def heard(tx: Tx, name: str) -> tuple[float, float]:
    """When the account first connected, and up to when nothing has been missed."""
    tx.run(_ADD, name=name, first_seen=tx.now, heard_until=tx.now)
    query = select(*accounts.c["first_seen", "heard_until"]).where(accounts.c.name == name)
    first_seen, heard_until = tx.run(query).one()
    return first_seen, heard_until


def set_heard(tx: Tx, name: str, until: float) -> None:
    tx.run(update(accounts).where(accounts.c.name == name).values(heard_until=until))
