"""What people and chats are called. `domain/names.py` explains the keys."""

from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import bindparam, delete, select

from laneway.store.sql.prepared import Upsert
from laneway.store.tables import names
from laneway.store.transaction import Tx

_c = names.c
_SAVE = Upsert.updating(names, "name", "seen_at")


def save(tx: Tx, learnt: Mapping[str, str]) -> None:
    # In order, so that two nodes never wait for each other's rows.
    for key, name in sorted(learnt.items()):
        tx.run(_SAVE, key=key, name=name, seen_at=tx.now)


def of(tx: Tx, keys: Collection[str]) -> dict[str, str]:
    return dict(tx.run(select(_c.key, _c.name).where(_c.key.in_(keys))).all())


def remove_people(tx: Tx, keys: Collection[str]) -> None:
    """A channel's name stays, since it belongs to more than one conversation."""
    tx.run_each(
        delete(names).where(_c.key == bindparam("its_key"), _c.name.startswith("@")),
        [{"its_key": key} for key in sorted(keys)],
    )


def holding(tx: Tx, text: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The keys and names that hold a text, in any case. SQLite's own `lower` knows only ASCII."""
    query = select(_c.key, _c.name).where(_c.key.startswith(prefix, autoescape=True))
    wanted = text.casefold()
    return ((key, name) for key, name in tx.run(query).all() if wanted in name.casefold())
