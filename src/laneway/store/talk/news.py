"""Whether a lane has anything to be told. As a rule it hasn't, so one statement asks it all."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, ScalarSelect, bindparam, func, select

from laneway.domain.notes import audience_of
from laneway.domain.turns import Turn
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import history, lanes
from laneway.store.talk import notes
from laneway.store.talk.lanes import Lane
from laneway.store.transaction import Tx
from laneway.store.work import hosts

_c = history.c


class LaneNews(NamedTuple):
    lane: Lane | None
    last_entry: int
    is_behind_here: bool
    """Others have added an entry in its place that the lane hasn't seen."""
    is_behind_elsewhere: bool
    """The same, in the other places of its audience."""
    edition_of_notes: int
    has_hosts: bool


def _first_unseen(*where: ColumnElement[bool]) -> ScalarSelect[int]:
    # Without the order, PostgreSQL may look for it from the table's oldest row on.
    unseen = select(_c.id).where(_c.id > lanes.c.seen, *where).order_by(_c.id)
    return unseen.limit(1).correlate(lanes).scalar_subquery()


_latest = select(func.max(_c.id).label("id")).subquery()
_FIND = Prepared(
    select(
        _latest.c.id,
        _first_unseen(
            _c.place == bindparam("place"),
            _c.chapter == bindparam("chapter"),
            _c.agent.is_distinct_from(bindparam("agent")),
        ),
        _first_unseen(_c.audience == bindparam("audience"), _c.place != bindparam("place")),
        notes.EDITION,
        hosts.ANY_OPENED,
        *lanes.c[Lane.__struct_fields__],
    ).outerjoin_from(_latest, lanes, lanes.c.key == bindparam("lane"))
)


def find(tx: Tx, turn: Turn) -> LaneNews:
    # Without the lock, the lane's context could be dropped before its turn starts. And an entry
    # with a lower id than `last_entry` could commit later, so that the lane would never get it.
    tx.lock(turn.audience, shared=True)
    ((last, here, elsewhere, edition, a_host, *of_lane),) = tx.run(
        _FIND,
        lane=turn.lane,
        audience=turn.audience,
        place=turn.place,
        chapter=turn.chapter,
        agent=turn.agent,
        notes_of=audience_of(turn),
        usual_place=turn.usual_lane[0],
    )
    lane = None if of_lane[0] is None else Lane(*of_lane)
    return LaneNews(lane, last or 0, bool(here), bool(elsewhere), edition or 0, bool(a_host))
