"""Deleting a session, and whatever is past its time, without holding up the turns."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from time import monotonic
from typing import TypeVar, TypeVarTuple

from laneway.domain.keys import SessionKey
from laneway.domain.rules import Rules
from laneway.domain.text import counted
from laneway.domain.work import Seat
from laneway.ports import Workspaces
from laneway.store.chats import names
from laneway.store.database import Database
from laneway.store.talk import search_index
from laneway.store.transaction import Tx
from laneway.store.upkeep import deletion, maintenance, retention
from laneway.store.upkeep.deletion import OldSeat
from laneway.store.upkeep.maintenance import Progress, unwatched

log = logging.getLogger(__name__)

T = TypeVar("T")
Args = TypeVarTuple("Args")

_BATCH = 200
_SEATS_AT_ONCE = 25
_KEYS_AT_ONCE = 20_000
_SEATS_READ_AT_ONCE = 2000
_PAUSE = 0.02


@dataclass(slots=True)
class Deleted:
    entries: int = 0
    kept_clones: list[Path] = field(default_factory=list)
    """They hold work that is saved nowhere else."""
    kept_lanes: list[str] = field(default_factory=list)
    """They have gone on in another session, and so keep their folders."""


async def delete_session(
    db: Database,
    key: SessionKey,
    rules: Rules,
    workspaces: Workspaces,
    progress: Progress = unwatched,
) -> Deleted:
    """The session stays listed until all else is gone, so a run that was cut short can resume."""
    deleted = Deleted()
    await db.write(deletion.delete_notes, key)
    await db.write(names.remove_people, await db.read(deletion.name_keys, key, rules))
    # A whole turn can come and go between two batches.
    while contents := await db.read(deletion.contents, key):
        for number, ids in enumerate(_batches(contents.turns)):
            progress("Deleting turns", number * _BATCH, len(contents.turns))
            await _write_gently(db, deletion.delete_turns, key, ids)
        for ids in _by_block(contents.entries):
            progress("Deleting history", deleted.entries, len(contents.entries))
            await _write_gently(db, deletion.delete_entries, key, ids)
            deleted.entries += len(ids)

        progress("Deleting folders", 0, len(contents.seats))
        await db.write(deletion.refuse_if_busy, key)
        unused = await db.read(deletion.unused_since, contents.seats)
        deleted.kept_lanes += sorted(seat.lane for seat in {*contents.seats} - {*unused})
        deleted.kept_clones += await workspaces.erase([*map(_seat, unused)])
        for number, seats in enumerate(_batches(contents.seats, _SEATS_AT_ONCE)):
            progress("Deleting folders", number * _SEATS_AT_ONCE, len(contents.seats))
            await _write_gently(db, deletion.delete_seats, seats)
    return deleted


async def forget_expired(
    db: Database, keep_for: float | None, progress: Progress = unwatched
) -> int:
    """Gives the number of rows that went."""
    forgotten = 0
    for expiry in await db.read(retention.expiries, keep_for):
        while rows := await db.read(retention.expired, expiry, _KEYS_AT_ONCE):
            # First, so that the log has it even if the process ends halfway.
            level = logging.INFO if expiry.holds else logging.DEBUG
            what = counted(len(rows), expiry.holds or f"{expiry.table.name} row")
            log.log(level, "deleting what has expired: %s", what)
            for batch in _batches(rows):
                progress("Deleting expired rows", forgotten, None)
                await _write_gently(db, retention.forget, expiry, batch)
                forgotten += len(batch)
    return forgotten


async def forget_expired_lanes(
    db: Database, keep_for: float, node: str, workspaces: Mapping[str, Workspaces]
) -> None:
    """Take lanes whose history has all expired off the list, with their folders."""
    while old := await db.read(retention.expired_seats, keep_for, node, _SEATS_READ_AT_ONCE):
        for seats in _batches(old, _SEATS_AT_ONCE):
            await _write_gently(db, deletion.delete_seats, seats)
            for seat in await db.read(deletion.unused_since, seats):
                log.info("deleting %s and its folder: idle for all of keep_for", seat.lane)
                if seat.agent in workspaces:
                    await workspaces[seat.agent].erase([_seat(seat)])


async def shrink(state_dir: Path) -> None:
    """Give SQLite's free pages and its log back to the disk. PostgreSQL sees to its own."""
    while await asyncio.to_thread(maintenance.shrink_a_little, state_dir):
        await asyncio.sleep(_PAUSE)
    await asyncio.to_thread(maintenance.empty_log, state_dir)


async def _write_gently(db: Database, operation: Callable[[Tx, *Args], None], *args: *Args) -> None:
    """Rest for as long as the write took, or another process might never get SQLite's lock."""
    began = monotonic()
    await db.write(operation, *args)
    await asyncio.sleep(monotonic() - began)


def _batches(items: Sequence[T], size: int = _BATCH) -> Iterator[Sequence[T]]:
    return (items[at : at + size] for at in range(0, len(items), size))


def _by_block(entries: Sequence[int]) -> Iterator[Sequence[int]]:
    """A batch costs as much as the parts of the search index that it touches."""
    for _, near in groupby(entries, lambda entry: entry // search_index.BLOCK_ENTRIES):
        yield from _batches(list(near))


def _seat(old: OldSeat) -> Seat:
    return Seat(old.session, old.lane)
