"""The browsers that are signed in to the console, and the login links that have been used."""

from sqlalchemy import bindparam, delete, select

from laneway.store.sql.prepared import Prepared, Upsert
from laneway.store.tables import logins, used_tickets
from laneway.store.transaction import Tx

_c = logins.c
_EXPIRY = Prepared(select(_c.expires_at).where(_c.digest == bindparam("digest")))
_USE = Upsert.ignoring(used_tickets)


def use_ticket(tx: Tx, claim: str, expires_at: float) -> bool:
    """False if it has been used before."""
    return tx.run(_USE, claim=claim, expires_at=expires_at).rowcount == 1


def add(tx: Tx, digest: str, seconds: float) -> None:
    tx.run(logins.insert(), digest=digest, expires_at=tx.now + seconds)


def holds(tx: Tx, digest: str) -> bool:
    return bool((tx.run(_EXPIRY, digest=digest).scalar() or 0) > tx.now)


def remove(tx: Tx, digest: str | None) -> None:
    """With None, all of them."""
    tx.run(delete(logins) if digest is None else delete(logins).where(_c.digest == digest))
