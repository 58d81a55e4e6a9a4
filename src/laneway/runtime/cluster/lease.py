"""This node's right to act, which it renews for as long as it can reach the database."""

import asyncio
import logging
from time import monotonic

from laneway.domain.errors import FencedError, StoreError
from laneway.runtime.cluster.naming import claim_name
from laneway.runtime.core import Core
from laneway.store.cluster import nodes, signals
from laneway.store.cluster.nodes import LEASE_SECONDS, Node
from laneway.store.cluster.signals import EVERY_NODE
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

BEAT = 1.5
ROSTER_CHANGED = {"roster": True}
# A node stops acting well before the others may start, so that a post on its way has time to land.
_TRUSTED_FOR = LEASE_SECONDS - 2


class Lease:
    def __init__(self, core: Core, lost: asyncio.Event) -> None:
        self._core = core
        self._lost = lost
        self._trusted_until = 0.0

    async def take(self, me: Node) -> None:
        core = self._core
        await claim_name(core.db, me, core.config.state_dir)
        core.db.fence_as(me.host, self._lose)
        self._trusted_until = monotonic() + _TRUSTED_FOR
        core.tasks.spawn(self._watch())
        await self._renew(announce=True)
        core.tasks.spawn(self._keep())

    async def fence(self) -> None:
        if monotonic() >= self._trusted_until:
            self._lose()
        if self._lost.is_set():
            raise asyncio.CancelledError

    async def _keep(self) -> None:
        while not self._lost.is_set():
            await asyncio.sleep(BEAT)
            try:
                await self._renew()
            except FencedError:
                return
            except StoreError as error:
                log.warning("can't renew this node's lease: %s", error)

    async def _renew(self, *, announce: bool = False) -> None:
        def renew(tx: Tx) -> tuple[float, float | None, list[str]]:
            began, now = monotonic(), nodes.renew(tx, self._core.host)
            expelled = nodes.expel_expired(tx)
            if expelled or announce:
                signals.send(tx, EVERY_NODE, ROSTER_CHANGED)
            return began, now, expelled

        # Beside the writer, so that a backlog of turns can't cost the lease.
        began, now, expelled = await self._core.db.write_at_once(renew)
        for name in expelled:
            log.warning("node %s is gone, and the others take over its work", name)
        if now is None:
            self._lose()
        else:
            self._trusted_until = began + _TRUSTED_FOR
            self._core.db.set_time(now)

    async def _watch(self) -> None:
        while (left := self._trusted_until - monotonic()) > 0:
            await asyncio.sleep(left)
        self._lose()

    def _lose(self) -> None:
        if not self._lost.is_set():
            log.error("this node has lost its lease, so it ends its agents and sends nothing more")
            self._lost.set()
            self._core.db.abandon()
