"""How long each kind of row is kept. The history depends on none of the others."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, bindparam, delete, exists, func, select, true

from laneway.domain.turns import RETRY_WITHIN
from laneway.store import tables
from laneway.store.chats.shown import remove_quoting
from laneway.store.cluster import nodes
from laneway.store.tables import (
    addresses,
    background,
    erased_files,
    files,
    followers,
    grants,
    history,
    is_open,
    logins,
    messages,
    opened_hosts,
    outbox,
    pushed_branches,
    questions,
    reuses,
    shown,
    turns,
    usage,
    used_tickets,
)
from laneway.store.transaction import AnyRow, Tx
from laneway.store.upkeep import deletion
from laneway.store.upkeep.deletion import OldSeat
from laneway.store.work.hosts import EVERYWHERE

_DAY = 86400
# What `why` needs. Catching up after downtime must not reach further back than the verdicts do.
EXPLAINED_FOR = 30 * _DAY
_GRANTS_KEPT = 90 * _DAY
_THREADS_KEPT = 180 * _DAY
_USAGE_KEPT = 400 * _DAY


class Expiry(Struct, frozen=True):
    table: Table
    condition: ColumnElement[bool]
    holds: str | None = None
    """What people call a row, if it holds their text or files and so falls under `keep_for`."""


def expiries(tx: Tx, keep_for: float | None) -> list[Expiry]:
    def ago(period: float, *, holds_text: bool = False) -> float:
        return tx.now - (min(period, keep_for) if holds_text and keep_for else period)

    explained = ago(EXPLAINED_FOR, holds_text=True)
    old_turns = _before_first(tx, turns, turns.c.created_at.between(explained, tx.now))
    unsent = select(outbox.c.file_id).where(outbox.c.file_id.is_not(None))
    still_asking = exists().where(turns.c.id == questions.c.turn_id, is_open)
    known, host = addresses.c, opened_hosts.c
    in_active_thread = exists().where(
        known.address == followers.c.address, known.last_turn_at >= ago(_THREADS_KEPT)
    )
    unchosen = known.agent.is_(None) & known.choices.is_(None) & known.former_chat.is_(None)
    # The terminal's addresses are its list of threads, so they last as long as their history.
    has_history = exists().where(history.c.address == known.address, tables.said_at_terminal)
    unlisted = ~tables.is_terminal_thread | ~has_history
    # A forgotten message could be quoted, or fetched with its thread, at any time.
    still_in_chat = messages.c.verdict == "forgotten"
    leads_to_history = exists().where(history.c.message_id == reuses.c.used_by)
    leads_to_lane = exists().where(tables.lanes.c.key == reuses.c.used_by)
    # One that was to run once, and failed, stays for as long as its failure can be explained.
    long_over = tables.schedules.c.next_at.is_(None) & (tables.schedules.c.ran_at < explained)
    found = [
        Expiry(messages, (messages.c.received_at < ago(EXPLAINED_FOR)) & ~still_in_chat),
        Expiry(reuses, (reuses.c.at < ago(EXPLAINED_FOR)) & ~leads_to_history & ~leads_to_lane),
        Expiry(erased_files, erased_files.c.at < ago(EXPLAINED_FOR)),
        Expiry(turns, old_turns & (turns.c.ended_at < explained), "turn record"),
        Expiry(
            outbox,
            outbox.c.refusal.is_not(None) & (outbox.c.created_at < explained),
            "refused post",
        ),
        Expiry(
            files,
            (files.c.created_at < ago(RETRY_WITHIN, holds_text=True)) & files.c.id.not_in(unsent),
            "stored file",
        ),
        Expiry(questions, ~still_asking),
        Expiry(background, ~exists().where(turns.c.id == background.c.turn_id)),
        Expiry(grants, grants.c.granted_at < ago(_GRANTS_KEPT)),
        Expiry(opened_hosts, (host.opened_at < ago(_GRANTS_KEPT)) & (host.place != EVERYWHERE)),
        Expiry(pushed_branches, pushed_branches.c.pushed_at < ago(_THREADS_KEPT)),
        Expiry(shown, shown.c.turn_id.is_(None) & (shown.c.at < ago(_THREADS_KEPT))),
        Expiry(logins, logins.c.expires_at < tx.now),
        # A while longer, since the nodes' clocks may differ.
        Expiry(used_tickets, used_tickets.c.expires_at < ago(_DAY)),
        Expiry(followers, ~in_active_thread),
        Expiry(addresses, (known.last_turn_at < ago(_THREADS_KEPT)) & unchosen & unlisted),
        Expiry(tables.names, tables.names.c.seen_at < ago(_USAGE_KEPT, holds_text=True)),
        Expiry(tables.schedules, long_over),
        Expiry(usage, usage.c.day < date.fromtimestamp(ago(_USAGE_KEPT)).isoformat()),
    ]
    if keep_for:
        since = ago(keep_for)
        # A turn's time is from our own clock. A background message's is the platform's.
        is_recent = history.c.agent.is_not(None) & history.c.at.between(since, tx.now)
        is_old = _before_first(tx, history, is_recent) & (history.c.at < since)
        found.append(Expiry(history, is_old, "history item"))
        found.append(Expiry(shown, shown.c.at < since, "notice"))
        found.append(Expiry(tables.notes, tables.notes.c.at < since, "note"))
    return found


def losses(tx: Tx, keep_for: float) -> dict[str, int]:
    """How much of each kind of thing this `keep_for` would delete now."""
    idle = Expiry(tables.seats, tables.seats.c.last_active < tx.now - keep_for, "lane")
    counts = {
        one.holds: tx.run(select(func.count()).select_from(one.table).where(one.condition)).scalar()
        for one in (*reversed(expiries(tx, keep_for)), idle)
        if one.holds
    }
    return {what: count for what, count in counts.items() if count}


def expired(tx: Tx, expiry: Expiry, limit: int) -> Sequence[AnyRow]:
    """The keys of some rows that are past their time."""
    return tx.run(select(*expiry.table.primary_key).where(expiry.condition).limit(limit)).all()


def forget(tx: Tx, expiry: Expiry, rows: Sequence[AnyRow]) -> None:
    if expiry.table is history:
        deletion.forget_entries(tx, [row.id for row in rows])
        return
    this = [column == bindparam(f"its_{column.name}") for column in expiry.table.primary_key]
    # The condition again, since a row may have come back into use.
    tx.run_each(
        delete(expiry.table).where(*this, expiry.condition),
        [{f"its_{name}": value for name, value in row._asdict().items()} for row in rows],
    )
    if expiry.table is tables.notes:
        remove_quoting(tx)


def expired_seats(tx: Tx, keep_for: float, node: str, limit: int) -> list[OldSeat]:
    """The seats whose turns have all expired, but not those with a folder on another live node."""
    old = deletion.seats_where(tx, tables.seats.c.last_active < tx.now - keep_for, limit)
    busy = {tuple(row) for row in tx.run(select(turns.c.agent, turns.c.place).where(is_open))}

    def is_elsewhere(seat: OldSeat) -> bool:
        assigned = nodes.assignments_at(tx, seat.place).get(seat.agent)
        return bool(assigned and assigned.worker and assigned.node != node)

    idle = (seat for seat in old if (seat.agent, seat.place) not in busy)
    return [seat for seat in idle if not (node and is_elsewhere(seat))]


def _before_first(tx: Tx, table: Table, is_recent: ColumnElement[bool]) -> ColumnElement[bool]:
    """Ids grow with time, so the old rows can be found without an index or a look at the rest."""
    first = tx.run(select(table.c.id).where(is_recent).order_by(table.c.id).limit(1)).scalar()
    return true() if first is None else table.c.id < first
