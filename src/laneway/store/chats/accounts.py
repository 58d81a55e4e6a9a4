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


def begin(tx: Tx, name: str, at: float) -> None:
    """What is said to a new account from this moment on is owed an answer."""
    tx.run(_ADD, name=name, first_seen=at, heard_until=at)


def heard(tx: Tx, name: str, began: float | None = None) -> tuple[float, float]:
    """When the account began, by default now, and up to when nothing has been missed."""
    begin(tx, name, began or tx.now)
    query = select(*accounts.c["first_seen", "heard_until"]).where(accounts.c.name == name)
    first_seen, heard_until = tx.run(query).one()
    return first_seen, heard_until


def set_heard(tx: Tx, name: str, until: float) -> None:
    tx.run(update(accounts).where(accounts.c.name == name).values(heard_until=until))
