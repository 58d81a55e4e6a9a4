"""Stopping turns, on whichever node they run."""

from collections.abc import Callable

from laneway.runtime.core import Core
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.turns import Record


def halt(tx: Tx, core: Core, find: Callable[[], list[Record]], note: str) -> list[Record]:
    """Store the order to stop, and give the turns that it reached.

    A turn can't start another once its order is stored, so a chain ends whole.
    """
    # A turn that is handing its work on at this moment has either done so after this, or won't.
    for audience in sorted({record.turn.audience for record in find()}):
        tx.lock(audience)
    reached = [record for record in find() if core.peers.reaches(record.host)]
    for record in reached:
        turns.halt(tx, record.turn, note)
        core.peers.nudge(tx, record.host, record.turn.id)
    return reached


def halt_chain(tx: Tx, core: Core, turn_id: int, note: str) -> bool:
    """Stop a turn and every other one of its chain. False if none is open."""
    record = turns.find(tx, turn_id)
    if record is None:
        return False
    chain, address = record.turn.chain or turn_id, record.turn.address

    def find() -> list[Record]:
        return [r for r in turns.open_at(tx, address) if chain in (r.turn.id, r.turn.chain)]

    return bool(halt(tx, core, find, note))
