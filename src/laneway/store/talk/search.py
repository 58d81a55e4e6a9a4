"""Finding what was said, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import select

from laneway.domain import keys
from laneway.domain.keys import Audience, SessionKey
from laneway.domain.words import Query
from laneway.store.tables import history
from laneway.store.talk import search_index
from laneway.store.talk.transcripts import is_original
from laneway.store.transaction import AnyRow, Tx

_BATCH = 200
_c = history.c
_ENTRIES = (
    select(*_c["id", "audience", "agent", "address", "at", "speaker", "text", "answer"])
    .where(is_original)
    .order_by(_c.id.desc())
)


@dataclass(frozen=True, slots=True)
class Hit:
    id: int
    """The entry's id, as in a transcript."""
    session: SessionKey | None
    """None for a background message in a thread that has no session yet."""
    address: str
    at: float
    speaker: str
    """Who asked. The snippet may come from the answer."""
    snippet: str


def search(
    tx: Tx, query: str, audiences: Sequence[str] | None, limit: int, before: int | None = None
) -> list[Hit]:
    """The newest entries that hold every word of the query. None searches all audiences."""
    wanted = Query(query)
    return list(islice(_hits(tx, wanted, audiences, before), limit)) if wanted.starts else []


def _hits(
    tx: Tx, query: Query, audiences: Sequence[str] | None, before: int | None
) -> Iterator[Hit]:
    for row in _candidates(tx, query, audiences, before):
        if snippet := query.snippet(f"{row.text}\n{row.answer}"):
            agent = row.agent or _an_agent_of(tx, row.audience)
            session = keys.session_key(agent, row.audience) if agent else None
            yield Hit(row.id, session, row.address, row.at, row.speaker, snippet)


def _candidates(
    tx: Tx, query: Query, audiences: Sequence[str] | None, before: int | None
) -> Iterator[AnyRow]:
    """All that the index has yet to take in, and then what it points to."""
    indexed = search_index.indexed_until(tx)
    waiting = _ENTRIES.where(_c.id > indexed).limit(_BATCH)
    if audiences is not None:
        waiting = waiting.where(_c.audience.in_(audiences))
    rows = tx.run(waiting.where(_c.id < before) if before else waiting).all()
    while rows:
        yield from rows
        rows = tx.run(waiting.where(_c.id < rows[-1].id)).all()

    ids = search_index.candidates(tx, query.starts, audiences, indexed)
    if before:
        ids = (id_ for id_ in ids if id_ < before)
    while batch := list(islice(ids, _BATCH)):
        rows = tx.run(_ENTRIES.where(_c.id.in_(batch))).all()
        yield from (row for row in rows if audiences is None or row.audience in audiences)


def _an_agent_of(tx: Tx, audience: Audience) -> str | None:
    """A background message is in the session of every agent of its audience."""
    query = select(_c.agent).where(_c.audience == audience, _c.agent.is_not(None))
    return tx.run(query.order_by(_c.id).limit(1)).scalar()
