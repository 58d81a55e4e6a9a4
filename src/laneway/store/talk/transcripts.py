"""Reading a session as people do: its turns, and the messages around them, in order."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, func, select

from laneway.domain import keys
from laneway.domain.history import Entry
from laneway.domain.keys import SessionKey
from laneway.store.tables import history
from laneway.store.transaction import Tx

_c = history.c
_ENTRIES = select(*_c[Entry._fields])

# An entry with a turn and no agent only repeats that turn's answer for another lane.
is_background = _c.agent.is_(None) & _c.turn_id.is_(None)
is_original = _c.agent.is_not(None) | _c.turn_id.is_(None)


def page(tx: Tx, session_key: SessionKey, before: int | None, limit: int) -> list[Entry]:
    """The last entries before the one with id `before`, oldest first."""
    query = _ENTRIES.where(*within(session_key)).order_by(_c.id.desc()).limit(limit)
    rows = tx.run(query if before is None else query.where(_c.id < before))
    return list(map(Entry._make, rows))[::-1]


def following(tx: Tx, session_key: SessionKey, after: int, limit: int) -> list[Entry]:
    """The first entries after the one with id `after`, oldest first."""
    query = _ENTRIES.where(*within(session_key), _c.id > after).order_by(_c.id).limit(limit)
    return list(map(Entry._make, tx.run(query)))


def openings(tx: Tx, ids: Sequence[int]) -> list[tuple[int, float, str]]:
    """The id, the time and the first words of those entries that still exist, in this order."""
    query = select(_c.id, _c.at, func.substr(_c.text, 1, 200)).where(_c.id.in_(ids))
    found = {id_: (id_, at, text) for id_, at, text in tx.run(query)}
    return [found[id_] for id_ in ids if id_ in found]


def within(session_key: SessionKey) -> tuple[ColumnElement[bool], ...]:
    agent, audience = keys.parse_session_key(session_key)
    return _c.audience == audience, (_c.agent == agent) | is_background
