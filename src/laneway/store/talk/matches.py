"""The best answers in the history to a question in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select, tuple_

from laneway.domain import keys
from laneway.domain.dates import dates_in
from laneway.domain.history import Entry
from laneway.domain.keys import Audience, SessionKey
from laneway.domain.relevance import excerpt
from laneway.domain.terms import starts_in, terms_in
from laneway.store.tables import history
from laneway.store.talk.ranking import Ranking
from laneway.store.talk.transcripts import is_background, is_original
from laneway.store.transaction import Tx

_EXCERPT_CHARS = 600
_c = history.c


class Match(NamedTuple):
    audience: Audience
    entry: Entry
    """Cut down to its matching part."""


def best_matches(
    tx: Tx, query: str, audiences: Sequence[Audience], sessions: Sequence[SessionKey], limit: int
) -> list[Match]:
    """Among all that was said to some audiences, and in some sessions of others."""
    pairs = [keys.parse_session_key(session) for session in sessions]
    others = {audience for _, audience in pairs}
    readable = is_original & (
        _c.audience.in_(audiences)
        | tuple_(_c.agent, _c.audience).in_(pairs)
        | (is_background & _c.audience.in_(others))
    )
    everywhere = [*others.union(audiences)]
    ranking = Ranking(tx, terms_in(query) | dates_in(query), everywhere, readable)
    if not ranking.best():
        ranking = Ranking(tx, starts_in(query), everywhere, readable)
    entries = [entry for _, entry in ranking.best()[:limit]]
    of = select(_c.id, _c.audience).where(_c.id.in_([entry.id for entry in entries]))
    audience_of: dict[int, Audience] = {row.id: row.audience for row in tx.run(of)}
    return [
        Match(audience_of[entry.id], excerpt(entry, ranking.weights, _EXCERPT_CHARS))
        for entry in entries
        if entry.id in audience_of
    ]
