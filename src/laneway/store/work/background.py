"""The commands that ended turns have left running, stored so that any node can list them."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import ColumnElement, delete, select

from laneway.domain.conversation import Address
from laneway.store.sql.prepared import Upsert
from laneway.store.tables import background, turns
from laneway.store.transaction import Tx

_c = background.c
_SAVE = Upsert.updating(background, "commands")


class Left(Struct, frozen=True):
    turn_id: int
    worker: str
    commands: Sequence[str]
    since: float
    agent: str
    owner: str
    address: str


def save(tx: Tx, turn_id: int, worker: str, commands: Sequence[str]) -> None:
    tx.run(_SAVE, turn_id=turn_id, worker=worker, commands=list(commands), since=tx.now)


def remove(tx: Tx, turn_id: int) -> bool:
    """False if someone else has."""
    return tx.run(delete(background).where(_c.turn_id == turn_id)).rowcount == 1


def listing(tx: Tx, *where: ColumnElement[bool]) -> list[Left]:
    whose = turns.c["agent", "owner", "address"]
    query = select(*_c["turn_id", "worker", "commands", "since"], *whose)
    rows = tx.run(query.where(turns.c.id == _c.turn_id, *where).order_by(_c.turn_id))
    return [Left(*row) for row in rows]


def at(tx: Tx, address: Address, *, threads: bool) -> list[Left]:
    """With `threads`, the address is a whole chat's, and its threads count too."""
    here = turns.c.address == str(address)
    within = turns.c.address.startswith(f"{address}:", autoescape=True)
    return listing(tx, here | within if threads else here)
