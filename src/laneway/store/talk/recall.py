"""The earlier turns that bear on a request. It reads beside the writer."""

from msgspec.structs import replace
from sqlalchemy import ColumnElement, false, func, or_, select, true

from laneway.domain.dates import dates_in
from laneway.domain.history import Background
from laneway.domain.recall import with_recalled
from laneway.domain.relevance import excerpts
from laneway.domain.terms import terms_in
from laneway.domain.text import clip
from laneway.domain.turns import FINISHED, Turn
from laneway.store.tables import history
from laneway.store.talk.ranking import Ranking
from laneway.store.transaction import Tx

_REQUEST_CHARS = 4000
_c = history.c


def recall(tx: Tx, turn: Turn, recent: Background, until: int, budget: int) -> Background:
    """A fresh context's background, in which matching entries replace the least recent ones."""
    shown = len(recent.here) + len(recent.elsewhere)
    beyond = select(_c.id).where(_c.audience == turn.audience, _c.id <= until).offset(shown)
    if not recent.is_partial and tx.run(beyond.limit(1)).first() is None:
        return recent
    request = clip(f"{turn.text}\n{turn.quote}", _REQUEST_CHARS)
    terms = terms_in(request) | dates_in(request)
    # Under `separate`, a thread's first turn belongs to the channel's session.
    first = select(func.min(_c.id)).filter_by(place=turn.place, chapter=turn.chapter)
    also = tx.run(first).scalars().all() if recent.here else ()
    ranking = Ranking(tx, terms, [turn.audience], _readable(turn) & (_c.id <= until), also)
    if not ranking.tells_entries_apart():
        return replace(recent, is_partial=True)
    ranking.lift_related()
    found = excerpts((entry for _, entry in ranking.best()), ranking.weights, budget)
    background = with_recalled(turn, recent, found, budget, is_strong=ranking.has_rare_match())
    return replace(background, is_partial=True)


def _readable(turn: Turn) -> ColumnElement[bool]:
    """All that `history` would have given the lane, had it been recent."""
    options, lanes = turn.options, {(turn.place, turn.chapter), turn.usual_lane}
    elsewhere = (
        (_c.audience == turn.audience)
        & _c.place.not_in([place for place, _ in lanes])
        & _c.outcome.in_(FINISHED)
        & (true() if options.takes_over else _c.agent == turn.agent)
        & (_c.visiting | (true() if options.inherits else false()))
    )
    return or_(elsewhere, *((_c.place == at) & (_c.chapter == number) for at, number in lanes))
