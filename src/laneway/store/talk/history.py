"""The conversation itself: ended turns, and messages kept as background."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace
from sqlalchemy import (
    Boolean,
    ColumnElement,
    Integer,
    Select,
    bindparam,
    case,
    func,
    insert,
    select,
    update,
)

from laneway.domain.conversation import Attachment, Message
from laneway.domain.history import Entry, speaker_label
from laneway.domain.keys import Audience
from laneway.domain.turns import FINISHED, EndState, Turn
from laneway.store.sql.columns import among
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import history
from laneway.store.transaction import Tx

# However long a conversation grows, a turn looks at this many of its latest entries at most.
_WINDOW = 300
_c = history.c
TOLD = [name for name in Entry._fields if name != "narration"]


def _shortened(column: ColumnElement[str]) -> ColumnElement[Any]:
    """Both ends of a long text: the prompt has no room for the middle anyway."""
    chars = bindparam("chars", type_=Integer)
    length = func.length(column, type_=Integer)
    ends = func.substr(column, 1, chars).concat(func.substr(column, length - chars + 1))
    return case((length > 2 * chars, ends), else_=column)


def _newest(*where: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    columns = [_shortened(_c[n]) if n in ("text", "answer") else _c[n] for n in TOLD]
    return select(*columns).where(*where).order_by(_c.id.desc())


_ADD = Prepared(insert(history))
_IN_PLACE = (_c.place == bindparam("place"), _c.chapter == bindparam("chapter"))
_UNSEEN = _c.id > bindparam("seen")
_OWN = Prepared(_newest(*_IN_PLACE, _c.agent == bindparam("agent")).limit(100))
_AROUND = Prepared(
    _newest(
        *_IN_PLACE,
        _c.id
        > func.coalesce(
            # On a rebuild, don't walk a long lane's whole past in search of other people's words.
            select(_c.id)
            .where(*_IN_PLACE, _UNSEEN)
            .order_by(_c.id.desc())
            .offset(_WINDOW)
            .limit(1)
            .correlate(None)
            .scalar_subquery(),
            bindparam("seen"),
        ),
        _c.agent.is_distinct_from(bindparam("agent")),
    ).limit(100)
)

_recent = (
    select(_c.id, _c.place, _c.agent, _c.outcome, _c.visiting)
    .where(_c.audience == bindparam("audience"), _UNSEEN)
    .order_by(_c.id.desc())
    .limit(_WINDOW)
    .subquery()
)
_ELSEWHERE = Prepared(
    _newest(
        _c.id.in_(
            select(_recent.c.id)
            .where(
                _recent.c.place != bindparam("place"),
                among(_recent.c.outcome, FINISHED),
                (_recent.c.agent == bindparam("agent")) | bindparam("takes_over", type_=Boolean),
                _recent.c.visiting | bindparam("inherits", type_=Boolean),
            )
            .order_by(_recent.c.visiting.desc(), _recent.c.id.desc())
            .limit(bindparam("limit", type_=Integer))
        )
    )
)


class Summary(Struct, frozen=True):
    turns: int
    last_at: float
    opening: str


def add_turn(
    tx: Tx,
    turn: Turn,
    outcome: EndState,
    answer: str,
    returned_to: str | None = None,
    narration: str = "",
    *,
    withheld: bool = False,
) -> None:
    tx.lock(turn.audience)
    tx.run(
        _ADD,
        at=turn.created_at,
        audience=turn.audience,
        place=turn.place,
        chapter=turn.chapter,
        address=str(turn.address),
        speaker=turn.asker,
        trusted=True,
        visiting=turn.options.visiting,
        agent=turn.agent,
        turn_id=turn.id,
        message_id=turn.message_id,
        outcome=outcome,
        returned_to=returned_to,
        text=turn.text,
        answer=answer,
        narration=narration or None,
        ended_at=tx.now,
        withheld=withheld,
    )


def note_posted(tx: Tx, turn: Turn) -> None:
    """An answer that was kept for another agent has gone to the thread after all."""
    posted = update(history).where(_c.place == turn.place, _c.chapter == turn.chapter)
    tx.run(posted.where(_c.turn_id == turn.id).values(ended_at=tx.now, withheld=False))


def add_post(tx: Tx, turn: Turn, place: str, chapter: int, text: str) -> None:
    """Let a lane know what was posted among its people by a turn on another lane."""
    tx.lock(turn.audience)
    tx.run(
        _ADD,
        at=tx.now,
        audience=turn.audience,
        place=place,
        chapter=chapter,
        address=str(turn.address),
        speaker=f"Agent {turn.agent}, answering {turn.asker}",
        trusted=True,
        visiting=False,
        turn_id=turn.id,
        message_id=turn.message_id,
        text=text,
        answer="",
    )


def add_message(
    tx: Tx, message: Message, audience: Audience, place: str, chapter: int, *, trusted: bool
) -> None:
    files = [file for file in message.attachments if not file.source]
    wanted = [file for file in files if trusted and not file.problem]
    tx.lock(audience)
    tx.run(
        _ADD,
        at=message.sent_at,
        audience=audience,
        place=place,
        chapter=chapter,
        address=str(message.conversation.address),
        speaker=speaker_label(message.sender_name, message.conversation.sender),
        trusted=trusted,
        visiting=False,
        message_id=message.id,
        attachments=to_builtins(wanted) or None,
        text="\n".join([message.text, *(file.label for file in files)]),
        answer="",
    )


def own_turns(tx: Tx, turn: Turn, chars: int) -> list[Entry]:
    """The lane's own ended turns. Like the next two: newest first, long texts cut near `chars`."""
    rows = tx.run(_OWN, place=turn.place, chapter=turn.chapter, agent=turn.agent, chars=chars)
    return [Entry(*row) for row in rows]


def around(tx: Tx, turn: Turn, seen: int, chars: int) -> list[Entry]:
    """What people and other agents have said in the lane's thread, after entry `seen`."""
    rows = tx.run(
        _AROUND, place=turn.place, chapter=turn.chapter, agent=turn.agent, seen=seen, chars=chars
    )
    return [Entry(*row) for row in rows]


def elsewhere(tx: Tx, turn: Turn, seen: int, chars: int, limit: int) -> list[Entry]:
    """The finished turns of other lanes that this turn may read, after entry `seen`."""
    rows = tx.run(
        _ELSEWHERE,
        audience=turn.audience,
        place=turn.place,
        agent=turn.agent,
        takes_over=turn.options.takes_over,
        inherits=turn.options.inherits,
        seen=seen,
        chars=chars,
        limit=limit,
    )
    return [Entry(*row) for row in rows]


def answer_of(tx: Tx, turn: Turn) -> str | None:
    """The answer of a turn that has just ended, if it was kept for the agent that awaited it."""
    query = select(_c.answer).where(*_IN_PLACE, _c.turn_id == turn.id, _c.returned_to.is_not(None))
    latest = query.order_by(_c.id.desc()).limit(1)
    answer: str | None = tx.run(latest, place=turn.place, chapter=turn.chapter).scalar()
    return answer


def summary_of_session(tx: Tx, audience: Audience) -> Summary | None:
    return _summary(tx, _c.audience == audience)


def summary_of_lane(tx: Tx, place: str, chapter: int) -> Summary | None:
    return _summary(tx, _c.place == place, _c.chapter == chapter)


def _summary(tx: Tx, *where: ColumnElement[bool]) -> Summary | None:
    totals = select(func.count(), func.max(_c.at), func.min(_c.id))
    count, last_at, first = tx.run(totals.where(*where, _c.agent.is_not(None))).one()
    if not count:
        return None
    opening = tx.run(select(func.substr(_c.text, 1, 200)).where(_c.id == first)).scalar_one()
    return Summary(count, last_at, opening)


def files_of(tx: Tx, entries: Collection[int]) -> list[Attachment]:
    """The files that came with these entries of the history, oldest first."""
    rows = tx.run(
        select(_c.message_id, _c.attachments).where(_c.id.in_(entries)).order_by(_c.at, _c.id)
    )
    return [
        replace(file, source=message_id)
        for message_id, stored in rows
        for file in convert(stored or (), tuple[Attachment, ...])
    ]
