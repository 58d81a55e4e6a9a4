"""Strangers who have asked to be let in, and those whom the operator has accepted."""

import secrets
from dataclasses import dataclass

from sqlalchemy import delete, func, insert, select, update

from laneway.store.tables import pairings
from laneway.store.transaction import Tx

CODE_LIFETIME = 15 * 60
_MOST_PENDING = 20
# No characters that look like one another.
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"

_c = pairings.c
_PENDING = _c.accepted_at.is_(None)


@dataclass(frozen=True, slots=True)
class Pairing:
    account: str
    sender: str
    name: str
    code: str
    requested_at: float
    accepted_at: float | None


def is_paired(tx: Tx, account: str, sender: str) -> bool:
    query = select(_c.sender).where(_c.account == account, _c.sender == sender, ~_PENDING)
    return tx.run(query).first() is not None


def request(tx: Tx, account: str, sender: str, name: str) -> str | None:
    """A new code. None while the sender still has one, or while too many others are waiting."""
    _expire(tx)
    waiting = tx.run(select(_c.sender).where(_c.account == account, _PENDING)).scalars().all()
    if sender in waiting or len(waiting) >= _MOST_PENDING:
        return None
    code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
    values = {"account": account, "sender": sender, "name": name, "code": code}
    tx.run(insert(pairings), values, requested_at=tx.now)
    return code


def accept(tx: Tx, code: str) -> Pairing | None:
    """None if no such code is waiting."""
    _expire(tx)
    waiting = update(pairings).where(_c.code == func.upper(code.strip()), _PENDING)
    row = tx.run(waiting.values(accepted_at=tx.now).returning(pairings)).first()
    return Pairing(*row) if row else None


def revoke(tx: Tx, account: str, sender: str) -> bool:
    return tx.run(delete(pairings).where(_c.account == account, _c.sender == sender)).rowcount == 1


def listing(tx: Tx) -> list[Pairing]:
    """Everyone who is paired or still waiting, oldest first."""
    live = ~_PENDING | (_c.requested_at >= tx.now - CODE_LIFETIME)
    return [Pairing(*row) for row in tx.run(select(pairings).where(live).order_by(_c.requested_at))]


def _expire(tx: Tx) -> None:
    tx.run(delete(pairings).where(_PENDING, _c.requested_at < tx.now - CODE_LIFETIME))
