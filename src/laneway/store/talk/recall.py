"""The earlier turns that bear on a request. It reads beside the writer."""

from collections.abc import Collection

from msgspec.structs import replace
from sqlalchemy import Boolean, bindparam, func, not_, or_, select

from laneway.domain.dates import dates_in
from laneway.domain.history import Background
from laneway.domain.recall import with_recalled
from laneway.domain.relevance import Texts
from laneway.domain.terms import Term, terms_in
from laneway.domain.text import clip
from laneway.domain.turns import FINISHED, Turn
from laneway.store.sql.columns import among
from laneway.store.sql.like import Like
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import history
from laneway.store.talk import search_index
from laneway.store.talk.ranking import Ranking
from laneway.store.talk.readable import Readable, Walls
from laneway.store.transaction import Tx

_REQUEST_CHARS = 4000
# A request of so few terms is worth a quick look before it is ranked.
_FEW_TERMS = 3
# A term that so many recent entries all have tells nothing of the older ones.
_ROUTINE_ENTRIES = 32
_c = history.c
_BEYOND = Prepared(
    select(_c.id)
    .where(_c.audience == bindparam("audience"), _c.id <= bindparam("until"))
    .offset(bindparam("shown"))
    .limit(1)
)
_UNINDEXED_WITH = Prepared(
    select(_c.id)
    .where(_c.audience == bindparam("audience"), _c.id > bindparam("indexed"))
    .where(or_(*(Like(text, bindparam("pattern")) for text in _c["speaker", "text", "answer"])))
    .limit(1)
)
_FIRST_IN_LANE = Prepared(
    select(func.min(_c.id)).where(
        _c.place == bindparam("place"), _c.chapter == bindparam("chapter")
    )
)


def _walls() -> Walls:
    """All that `history` would have given the lane, had it been recent."""
    in_audience = _c.audience == bindparam("audience")
    in_place, in_usual_place = (_c.place == bindparam(name) for name in ("place", "usual_place"))
    elsewhere = (
        in_audience
        & not_(in_place | in_usual_place)
        & among(_c.outcome, FINISHED)
        & ((_c.agent == bindparam("agent")) | bindparam("takes_over", type_=Boolean))
        & (_c.visiting | bindparam("inherits", type_=Boolean))
    )
    here = in_place & (_c.chapter == bindparam("chapter"))
    usual = in_usual_place & (_c.chapter == bindparam("usual_chapter"))
    return Walls(in_audience, or_(elsewhere, here, usual) & (_c.id <= bindparam("until")))


_WALLS = _walls()


def recall(tx: Tx, turn: Turn, recent: Background, until: int, budget: int) -> Background:
    """A fresh context's background, in which matching entries replace the least recent ones."""
    shown = len(recent.here) + len(recent.elsewhere)
    if not (recent.is_partial or tx.run(_BEYOND, audience=turn.audience, until=until, shown=shown)):
        return recent
    request = clip(f"{turn.text}\n{turn.quote}", _REQUEST_CHARS)
    terms, dates = terms_in(request), dates_in(request)
    if not (dates or recent.here or _may_match(tx, turn, terms, recent)):
        return replace(recent, is_partial=True)
    # Under `separate`, a thread's first turn belongs to the channel's session.
    first = tx.run(_FIRST_IN_LANE, place=turn.place, chapter=turn.chapter) if recent.here else ()
    also = [id_ for (id_,) in first if id_]
    ranking = Ranking(_readable(tx, turn, until), terms | dates, [turn.audience], also)
    if not ranking.tells_entries_apart():
        return replace(recent, is_partial=True)
    found = ranking.recalled(budget)
    background = with_recalled(turn, recent, found, budget, is_strong=ranking.has_rare_match())
    return replace(background, is_partial=True)


def _may_match(tx: Tx, turn: Turn, terms: Collection[Term], recent: Background) -> bool:
    """Ranking reads all the unindexed entries, which a greeting or a routine request is spared."""
    # SQLite can lower only ASCII.
    if len(terms) > _FEW_TERMS or not all(term.start.isascii() for term in terms):
        return True
    latest = Texts(recent.elsewhere[:_ROUTINE_ENTRIES])
    telling = [term for term in terms if latest.holders(term) < _ROUTINE_ENTRIES]
    where = {"audience": turn.audience, "indexed": search_index.indexed_until(tx)}
    if any(tx.run(_UNINDEXED_WITH, where, pattern=f"%{term.start}%") for term in telling):
        return True
    return any(search_index.View(tx, [turn.audience]).holders(telling).values())


def _readable(tx: Tx, turn: Turn, until: int) -> Readable:
    usual_place, usual_chapter = turn.usual_lane
    values = {
        "audience": turn.audience,
        "agent": turn.agent,
        "place": turn.place,
        "chapter": turn.chapter,
        "usual_place": usual_place,
        "usual_chapter": usual_chapter,
        "takes_over": turn.options.takes_over,
        "inherits": turn.options.inherits,
        "until": until,
    }
    return Readable(tx, _WALLS, values)
