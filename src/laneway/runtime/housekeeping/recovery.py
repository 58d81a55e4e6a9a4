"""Picking up after a process that is gone."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from laneway.domain.turns import HOLDS_LANE, Outcome, Turn
from laneway.runtime.core import Core
from laneway.runtime.housekeeping.resuming import queue_again
from laneway.runtime.outbound.open_posts import close_abandoned
from laneway.runtime.running.ending import INTERRUPTED, record_end
from laneway.store.transaction import Tx
from laneway.store.work import questions, turns
from laneway.store.work.turns import Record


def recover(
    tx: Tx, core: Core, records: Iterable[Record], place: Callable[[Tx, Turn], str] | None = None
) -> None:
    """Queued turns run, here unless `place` names another host.

    One that was running may have had effects, so its thread is told.
    """
    recovered = set()
    for record in records:
        turn, state = record.turn, record.state
        recovered.add(turn.id)
        if state in HOLDS_LANE:
            questions.remove(tx, turn.id)
            if queue_again(tx, core, turn):
                turn, state = replace(turn, resumes=turn.resumes + 1), "queued"
        if record.halt:
            record_end(tx, core, turn, Outcome("cancelled", record.halt))
        # A queued turn that names another was being steered into it, and may have arrived.
        elif state != "queued" or record.taken_by:
            record_end(tx, core, turn, INTERRUPTED)
        else:
            if turn.options.awaited and not turns.awaiting_host(tx, turn):
                turns.stop_awaiting(tx, turn)
            host = place(tx, turn) if place else core.host
            if host != record.host:
                turns.move(tx, turn, host)
            core.dispatch(tx, turn, host)
    close_abandoned(tx, core, recovered)
