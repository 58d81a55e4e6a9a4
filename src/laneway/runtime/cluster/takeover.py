"""Finding a new host for work whose own is gone, or won't do it."""

from dataclasses import replace

from laneway.domain.conversation import TERMINAL_ACCOUNT, TERMINAL_PLATFORM
from laneway.runtime.cluster.placement import Placement
from laneway.runtime.core import Core
from laneway.runtime.housekeeping.recovery import recover
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.peers import TERMINAL_PREFIX
from laneway.store.chats import outbox
from laneway.store.cluster import holdings
from laneway.store.transaction import Tx
from laneway.store.work import turns
from laneway.store.work.turns import Record

# A terminal's work waits under this host until its thread is opened again, on whichever node.
_SHELF = f"{TERMINAL_PREFIX}away"
# Each turn of a batch takes a lock, and keeps its thread waiting until the batch is done.
BATCH = 100


class _Shelf(Delivery):
    def _enqueue(self, parcel: object) -> None:
        """Letters are stored, and not sent."""


def take_over(tx: Tx, core: Core, placement: Placement, host: str) -> None:
    """See to an expelled host's posts, and to the oldest batch of its turns."""
    tx.lock(f"takeover {host}")
    ids = holdings.open_turns(tx, host, BATCH)
    records = _locked(tx, ids, host)
    holdings.hand_over_letters(tx, host, _SHELF, f"{TERMINAL_PLATFORM}:")
    core.delivery.resume(tx, outbox.take_from(tx, host, core.host))
    recover(tx, core, [r for r in records if not _at_terminal(r)], placement.host_for_stranded)
    if shelved := list(filter(_at_terminal, records)):
        shelf = _Shelf(core.db, {}, core.tasks, _SHELF)
        recover(tx, replace(core, delivery=shelf), shelved, lambda *_: _SHELF)


def hand_over(tx: Tx, core: Core, placement: Placement, ids: list[int]) -> list[int]:
    """Place these queued turns of our own afresh. Gives those that moved, and launches the rest."""
    records = [record for record in _locked(tx, ids, core.host) if record.state == "queued"]
    recover(tx, core, records, placement.host_for_stranded)
    for record in records:
        core.peers.free_slot(tx, record.turn)
    return [record.turn.id for record in turns.find_all(tx, ids) if record.host != core.host]


def _locked(tx: Tx, ids: list[int], host: str) -> list[Record]:
    for audience in sorted({record.turn.audience for record in turns.find_all(tx, ids)}):
        tx.lock(audience)
    return [record for record in turns.find_all(tx, ids) if record.host == host]


def _at_terminal(record: Record) -> bool:
    return record.turn.address.account == TERMINAL_ACCOUNT
