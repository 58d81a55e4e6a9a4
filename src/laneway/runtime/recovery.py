"""Picking up after a process that is gone."""

from collections.abc import Iterable
from dataclasses import replace

from laneway.domain.turns import HOLDS_LANE, OPEN
from laneway.runtime.core import Core
from laneway.runtime.ending import INTERRUPTED, record_end
from laneway.runtime.progress import close_preview
from laneway.runtime.resuming import queue_again
from laneway.store import questions, turns
from laneway.store.transaction import Tx
from laneway.store.turns import Record


def recover(tx: Tx, core: Core, records: Iterable[Record]) -> None:
    """Queued turns run. One that was running may have had effects, so its thread is told."""
    for record in records:
        turn, state = record.turn, record.state
        if state in HOLDS_LANE:
            questions.remove(tx, turn.id)
            if queue_again(tx, core, turn):
                turn, state = replace(turn, resumes=turn.resumes + 1), "queued"
        if state == "queued":
            host = core.peers.host_for(tx, turn)
            if host != record.host:
                turns.move(tx, turn, host)
            core.dispatch(tx, turn, host)
            continue
        if state in OPEN and record_end(tx, core, turn, INTERRUPTED):
            state = INTERRUPTED.state
        if turn.preview:
            close_preview(tx, core, turn, turn.preview, state, [])
