"""Reading turns. `moves.py` changes them."""

from collections.abc import Collection

from msgspec import Struct, convert
from sqlalchemy import ColumnElement, Integer, bindparam, func, select, true

from laneway.domain import keys
from laneway.domain.conversation import Address, Attachment
from laneway.domain.trace import Trace
from laneway.domain.turns import OPEN, Options, Outcome, State, StopOrder, Turn
from laneway.domain.work import Seat, Usage
from laneway.store.sql.prepared import Prepared
from laneway.store.tables import has_not_ended, is_open, is_retryable, turns
from laneway.store.transaction import AnyRow, Tx

_parent = turns.alias("parent")
_AWAITED = (
    turns.c.awaited_by.is_not(None),
    _parent.c.id == turns.c.parent,
    _parent.c.ended_at.is_(None),
)
_AWAITING_WORKER = Prepared(
    select(_parent.c.worker).where(turns.c.id == bindparam("turn"), *_AWAITED)
)
_WAITS = Prepared(
    select(turns.c.awaited_by, turns.c.agent).where(
        turns.c.place == bindparam("place"), has_not_ended, *_AWAITED
    )
)
_COUNT_IN_CHAIN = Prepared(
    select(func.count()).where(turns.c.chain == bindparam("chain"), turns.c.origin != "forward")
)
_open_turns = select(func.count()).where(has_not_ended)
_some_of_worker = (
    select(turns.c.id)
    .where(is_open, turns.c.worker == bindparam("worker"))
    .limit(bindparam("up_to", type_=Integer))
    .subquery()
)
_COUNT_OPEN = Prepared(
    select(
        _open_turns.where(
            turns.c.owner == bindparam("owner"), turns.c.origin == "message"
        ).scalar_subquery(),
        _open_turns.where(
            turns.c.place == bindparam("place"), turns.c.agent == bindparam("agent")
        ).scalar_subquery(),
        select(func.count()).select_from(_some_of_worker).scalar_subquery(),
    )
)
_FIND = select(turns).where(turns.c.id.in_(bindparam("ids", expanding=True))).order_by(turns.c.id)


class Backlog(Struct, frozen=True):
    """The open turns that a new one finds."""

    of_owner: int
    in_lane: int
    of_worker: int


class Record(Struct, frozen=True):
    """A turn as it stands in the database."""

    turn: Turn
    state: State
    worker: str
    outcome: Outcome | None
    """None while it is open."""
    stop: StopOrder | None
    started_at: float | None
    ended_at: float | None
    usage: Usage
    delivered_at: float | None
    steering_into: int | None
    """The running turn that its words were being passed to, and may have reached."""
    retried_as: int | None
    erased: bool
    """Its words have been taken back."""
    outdated: bool
    """Its agent's context may hold words that were taken back while it ran."""


def another_will_report(tx: Tx, turn: Turn, order: StopOrder) -> bool:
    """Whether an open turn at the same address has this order, and will say so."""
    here = (turns.c.address == str(turn.address), turns.c.audience == turn.audience)
    speaks = (turns.c.awaited_by.is_(None), turns.c.options["quiet"].as_boolean().is_(None))
    query = select(turns.c.id).where(is_open, turns.c.stop_id == order.id, *here, *speaks)
    # Newest first, or each turn of a stopped queue would read the address's whole past.
    return tx.run(query.order_by(turns.c.id.desc()).limit(1)).first() is not None


def stopped_a_later_one(tx: Tx, turn: Turn, order: StopOrder) -> bool:
    """Whether this order has ended a turn that came after this one at its address."""
    later = (turns.c.address == str(turn.address), turns.c.id > turn.id)
    obeyed = (turns.c.stop_id == order.id, turns.c.cause == "stop")
    return tx.run(select(turns.c.id).where(*later, *obeyed).limit(1)).first() is not None


def awaiting_worker(tx: Tx, turn: Turn) -> str | None:
    """The worker of the turn's caller, if that is still there to be handed the answer."""
    worker: str | None = tx.run(_AWAITING_WORKER, turn=turn.id).scalar()
    return worker


def waits_at(tx: Tx, place: str) -> list[tuple[str, str]]:
    """Each agent that is waiting at a place, with the agent that it waits for."""
    return tx.run(_WAITS, place=place)


def count_in_chain(tx: Tx, chain: int) -> int:
    """How many turns agents have asked for. A pipeline's stages are the config's doing."""
    return int(tx.run(_COUNT_IN_CHAIN, chain=chain).scalar())


def find(tx: Tx, turn_id: int) -> Record | None:
    return next(iter(find_all(tx, [turn_id])), None)


def find_all(tx: Tx, ids: Collection[int]) -> list[Record]:
    return list(map(_record, tx.run(_FIND, ids=list(ids))))


def made_from(tx: Tx, address: str, message_id: str, since: float) -> list[Record]:
    """The turns of a message, with all that their agents started."""
    made = (turns.c.address == address, turns.c.message_id == message_id)
    # An earlier bot on this account may have had a message with the same id.
    rows = tx.run(select(turns).where(*made, turns.c.created_at >= since).order_by(turns.c.id))
    return list(map(_record, rows))


def open_at(tx: Tx, address: Address) -> list[Record]:
    return _open(tx, turns.c.address == str(address))


def open_in_chat(tx: Tx, chat: Address) -> list[Record]:
    """The open turns of a chat and of all its threads."""
    found = _open(tx, turns.c.address.startswith(str(chat), autoescape=True))
    return [record for record in found if record.turn.address.whole_chat == chat]


def open_in_place(tx: Tx, place: str) -> list[Record]:
    return _open(tx, turns.c.place == place, has_not_ended)


def count_open(tx: Tx, turn: Turn, worker: str, up_to: int) -> Backlog:
    """The count of the worker's stops at `up_to`, so that a long queue costs no more."""
    lane = {"place": turn.place, "agent": turn.agent}
    counts = tx.run(_COUNT_OPEN, lane, owner=turn.owner, worker=worker, up_to=up_to)
    return Backlog(*counts[0])


def count_running(tx: Tx) -> int:
    running = select(func.count()).where(is_open, turns.c.state == "running")
    return int(tx.run(running).scalar_one())


def _open(tx: Tx, where: ColumnElement[bool], still: ColumnElement[bool] = is_open) -> list[Record]:
    # Sorted here, because an order by id would draw the planner away from the open turns' indexes.
    rows = tx.run(select(turns).where(still, where))
    return [_record(row) for row in sorted(rows, key=lambda row: row.id)]


def all_open(tx: Tx) -> list[Record]:
    return _open(tx, true())


def unfinished(tx: Tx, worker: str) -> list[Record]:
    return _open(tx, turns.c.worker == worker)


def latest(tx: Tx, address: Address) -> Record | None:
    return next(iter(_latest(tx, address, 1)), None)


def seats_idle_since(tx: Tx, since: float) -> list[Seat]:
    """Unlike `lanes.idle`, this also has the lanes whose contexts are forgotten."""
    lane = turns.c["agent", "place"]
    query = select(*lane, func.min(turns.c.audience)).group_by(*lane)
    return [
        Seat(keys.session_key(agent, audience), keys.lane_key(agent, place))
        for agent, place, audience in tx.run(query.having(func.max(turns.c.created_at) < since))
    ]


def latest_in_lane(tx: Tx, turn: Turn) -> Record | None:
    """The last that has run in a turn's lane, of those at its address."""
    lane = (turns.c.agent == turn.agent, turns.c.place == turn.place)
    return next(iter(_latest(tx, turn.address, 1, *lane, turns.c.started_at.is_not(None))), None)


def recent(tx: Tx, address: Address, limit: int) -> list[Record]:
    """Newest first."""
    return _latest(tx, address, limit)


def retryable(tx: Tx, address: Address, since: float, limit: int) -> list[Record]:
    """The latest turns at an address that didn't finish and weren't retried, oldest first."""
    return _latest(tx, address, limit, *may_be_retried(since))[::-1]


def may_be_retried(since: float) -> tuple[ColumnElement[bool], ...]:
    # Not a turn whose caller was still waiting for it: `!retry` runs the caller again instead.
    is_its_own = turns.c.awaited_by.is_(None)
    return is_retryable, turns.c.ended_at > since, is_its_own, turns.c.erased.is_(None)


def _latest(tx: Tx, address: Address, limit: int, *where: ColumnElement[bool]) -> list[Record]:
    query = select(turns).where(turns.c.address == str(address), *where)
    return [_record(row) for row in tx.run(query.order_by(turns.c.id.desc()).limit(limit))]


def _record(row: AnyRow) -> Record:
    turn = Turn(
        agent=row.agent,
        audience=row.audience,
        scope=row.scope,
        place=row.place,
        chapter=row.chapter,
        address=Address.parse(row.address),
        owner=row.owner,
        sender=row.sender,
        speaker=row.speaker,
        message_id=row.message_id,
        text=row.text,
        attachments=tuple(Attachment(**attachment) for attachment in row.attachments),
        quote=row.quote,
        origin=row.origin,
        options=convert(row.options, Options),
        chain=row.chain,
        parent=row.parent,
        hops=row.hops,
        resumes=row.resumes,
        trace=row.trace or Trace(),
        id=row.id,
        created_at=row.created_at,
    )
    used = (row.input_tokens, row.output_tokens, row.cost, row.cached_tokens)
    usage = Usage(*(amount or 0 for amount in used))
    return Record(
        turn,
        row.state,
        row.worker,
        None if row.state in OPEN else Outcome(row.state, row.note or "", row.cause, row.joined),
        StopOrder(row.stop_id, row.stop_note) if row.stop_id else None,
        row.started_at,
        row.ended_at,
        usage,
        row.delivered_at,
        row.steering_into,
        row.retried_as,
        bool(row.erased),
        bool(row.outdated),
    )
