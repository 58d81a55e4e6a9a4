"""`laneway open`."""

from __future__ import annotations

import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import typer

from laneway.cli import output
from laneway.cli.options import ConfigPath, existing_database, read_config
from laneway.cli.why import Subject, parse_subject
from laneway.domain.errors import LanewayError
from laneway.domain.links import Link

if TYPE_CHECKING:
    from laneway.config.schema import Config
    from laneway.domain.turns import Turn
    from laneway.store.database import Database
    from laneway.store.transaction import Tx

_LOOK_EVERY = 0.5
_SECONDS_FOR_THE_LOCK = 2
_RENEW_EVERY = 30


def open_thread(subject: Subject, config_path: ConfigPath = None) -> None:
    """Continue a thread in its agent's own terminal interface. The thread waits meanwhile."""
    from laneway.runtime.reports.explain import no_record

    named = parse_subject(subject)
    if not output.is_attended():
        raise output.UsageError("`laneway open` needs a terminal.")
    config = read_config(config_path, "accounts")
    with existing_database(config) as db:
        if db is None:
            raise no_record(named)
        with db.transaction(writing=False) as tx:
            turn = _find_turn(tx, named)
        if turn.agent not in config.agents:
            raise LanewayError(f"The config no longer has that thread's agent, {turn.agent}.")
        status = _open(config, db, turn)
    output.hint("The thread goes on from here.")
    raise typer.Exit(output.Exit.FAILED if status else output.Exit.OK)


def _find_turn(tx: Tx, named: int | Link) -> Turn:
    """The latest of the named turn's lane, which is where the thread stands now."""
    from laneway.domain.conversation import Address
    from laneway.runtime.reports.explain import no_record
    from laneway.store.work import traces, turns

    record = turns.find(tx, named) if isinstance(named, int) else None
    for heard in traces.linked(tx, named) if isinstance(named, Link) else ():
        made = turns.find_all(tx, traces.turns_of(tx, heard))
        record = record or (made[0] if made else turns.latest(tx, Address.parse(heard.address)))
    if record is None:
        raise no_record(named)
    return (turns.latest_in_lane(tx, record.turn) or record).turn


def _open(config: Config, db: Database, turn: Turn) -> int | None:
    import asyncio

    from laneway.app import interface_of
    from laneway.platforms.local.control import announce
    from laneway.store.talk import lanes
    from laneway.store.work import hosts

    interface = interface_of(config, turn.agent)
    with _lane_to_ourselves(config, db, turn):
        with db.transaction(writing=True) as tx:
            lane = lanes.find(tx, turn.lane)
            opened = [host for host, _ in hosts.opened(tx, turn.agent, turn.usual_lane[0])]
            lanes.touch(tx, turn.lane)
        if lane is None or lane.saved is None:
            raise LanewayError("That thread has no context now. Send a message there first.")
        _require_node(config, lane.node)
        announce(config.state_dir, "desks")

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_RENEW_EVERY)
                # The terminal is the agent's now, so there is nowhere to report a failure.
                with suppress(LanewayError):
                    await db.write(lanes.touch, turn.lane)
                    await interface.freshen_login()

        async def run(saved: str) -> int | None:
            renewing = asyncio.create_task(keep_alive())
            try:
                return await interface.run(turn.seat, saved, opened, output.hint)
            finally:
                renewing.cancel()

        with _terminal_restored():
            return asyncio.run(run(lane.saved))


@contextmanager
def _lane_to_ourselves(config: Config, db: Database, turn: Turn) -> Iterator[None]:
    """A turn looks at the desk once it runs, and we look for a turn once we have the desk."""
    from laneway.domain.turns import HOLDS_LANE
    from laneway.runtime.turns.desks import Desk
    from laneway.store.work import turns

    desk, awaited = Desk(config.state_dir, turn.lane), None
    give_up_at = time.monotonic() + _SECONDS_FOR_THE_LOCK
    while True:
        with desk.taken(turn.seat) as is_ours:
            if is_ours:
                with db.transaction(writing=False) as tx:
                    here = turns.open_in_place(tx, turn.place)
                busy = [
                    r.turn.id for r in here if r.turn.lane == turn.lane and r.state in HOLDS_LANE
                ]
                if not busy:
                    yield
                    return
                if awaited != busy[0]:
                    output.hint(f"Waiting for turn {(awaited := busy[0])} to end.")
                give_up_at = time.monotonic() + _SECONDS_FOR_THE_LOCK
            elif time.monotonic() > give_up_at:
                raise LanewayError("That thread is open in another terminal.")
        time.sleep(_LOOK_EVERY)


def _require_node(config: Config, node: str) -> None:
    from laneway.runtime.cluster.lease import node_name

    if config.database and node not in ("", node_name(config)):
        raise LanewayError(f"That thread's files are on the node {node}. Run this there.")


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """An agent that is killed leaves it raw."""
    settings = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, settings)
