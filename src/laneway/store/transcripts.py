"""Reading a session as people do: its turns, and the messages around them, in order."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, select

from laneway.domain import keys
from laneway.domain.history import Entry
from laneway.domain.keys import SessionKey
from laneway.store.tables import history
from laneway.store.transaction import Tx

_c = history.c
_ENTRIES = select(*_c[Entry._fields])
_BATCH = 200

# An entry with a turn and no agent only repeats that turn's answer for another lane.
is_background = _c.agent.is_(None) & _c.turn_id.is_(None)
is_original = _c.agent.is_not(None) | _c.turn_id.is_(None)


def page(tx: Tx, session_key: SessionKey, before: int | None, limit: int) -> list[Entry]:
    """The last entries before the one with id `before`, oldest first."""
    query = _ENTRIES.where(*_within(session_key)).order_by(_c.id.desc()).limit(limit)
    rows = tx.run(query if before is None else query.where(_c.id < before))
    return list(map(Entry._make, rows))[::-1]


def whole(tx: Tx, session_key: SessionKey) -> Iterator[Entry]:
    """Every entry, oldest first, with few of them in memory at a time."""
    query = _ENTRIES.where(*_within(session_key)).order_by(_c.id).limit(_BATCH)
    last = 0
    while rows := tx.run(query.where(_c.id > last)).all():
        yield from map(Entry._make, rows)
        last = rows[-1].id


def _within(session_key: SessionKey) -> tuple[ColumnElement[bool], ...]:
    agent, audience = keys.parse_session_key(session_key)
    return _c.audience == audience, (_c.agent == agent) | is_background
