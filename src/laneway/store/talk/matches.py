"""The best answers in the history to a question in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select

from laneway.domain import keys
from laneway.domain.dates import dates_in
from laneway.domain.excerpts import excerpt
from laneway.domain.history import Entry
from laneway.domain.keys import Audience, SessionKey
from laneway.domain.terms import starts_in, terms_in
from laneway.store.sql.lists import listed
from laneway.store.tables import history
from laneway.store.talk.ranking import Ranking
from laneway.store.talk.readable import Readable, Walls
from laneway.store.talk.transcripts import is_background, is_original
from laneway.store.transaction import Tx

_EXCERPT_CHARS = 600
_c = history.c
_WALLS = Walls(
    listed(_c.audience, "everywhere"),
    is_original
    & (
        listed(_c.audience, "audiences")
        | listed(_c.agent + "\n" + _c.audience, "sessions")
        | (is_background & listed(_c.audience, "everywhere"))
    ),
)


class Match(NamedTuple):
    audience: Audience
    entry: Entry
    """Cut down to its matching part."""


def best_matches(
    tx: Tx, query: str, audiences: Sequence[Audience], sessions: Sequence[SessionKey], limit: int
) -> list[Match]:
    """Among all that was said to some audiences, and in some sessions of others."""
    pairs = [keys.parse_session_key(session) for session in sessions]
    everywhere = list({*audiences, *(audience for _, audience in pairs)})
    values = {
        "audiences": list(audiences),
        "sessions": list(map("\n".join, pairs)),
        "everywhere": everywhere,
    }
    readable = Readable(tx, _WALLS, values)
    ranking = Ranking(readable, terms_in(query) | dates_in(query), everywhere)
    if not ranking.best():
        ranking = Ranking(readable, starts_in(query), everywhere)
    entries = ranking.best()[:limit]
    of = select(_c.id, _c.audience).where(_c.id.in_([entry.id for entry in entries]))
    audience_of: dict[int, Audience] = {row.id: row.audience for row in tx.run(of)}
    return [
        Match(audience_of[entry.id], excerpt(entry, ranking.weights, _EXCERPT_CHARS))
        for entry in entries
        if entry.id in audience_of
    ]
