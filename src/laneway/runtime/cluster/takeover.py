"""Seeing through the work of nodes that are gone."""

import logging

from laneway.runtime.core import Core
from laneway.runtime.peers import TERMINAL_PREFIX
from laneway.runtime.recovery import recover
from laneway.store import nodes, outbox, turns
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)


def take_over(tx: Tx, core: Core) -> None:
    for name in nodes.expel_expired(tx):
        tx.after(log.warning, "node %s is gone; taking over its work", name)
    # In this order, so that a node that joins in between is not taken for dead.
    gone = nodes.hosts_with_work(tx) - nodes.hosts(tx)
    gone = {host for host in gone if not host.startswith(TERMINAL_PREFIX)}
    if gone:
        tx.lock("takeover")
    for host in sorted(gone):
        records = turns.unfinished(tx, host)
        for audience in sorted({record.turn.audience for record in records}):
            tx.lock(audience)
        core.delivery.resume(tx, outbox.take_from(tx, host, core.host))
        recover(tx, core, records)
        tx.after(core.schedules_changed.set)
