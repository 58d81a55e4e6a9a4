"""This node's place in the cluster: its lease, its signals, and its share of the cap."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Collection
from time import monotonic

from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.domain.errors import FencedError, StoreError
from laneway.domain.turns import Turn
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.placement import place_lane
from laneway.runtime.cluster.takeover import take_over
from laneway.runtime.peers import TERMINAL_PREFIX, Peers
from laneway.runtime.tasks import backoff
from laneway.store import nodes, signals, slots
from laneway.store.nodes import LEASE_SECONDS, Node
from laneway.store.signals import EVERY_NODE, Signal
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_BEAT = 1.5
# A node stops acting well before the others may, so that a post on its way has time to land.
_TRUSTED_FOR = LEASE_SECONDS - 2
_BETWEEN_NEWS = 0.25

Hold = Callable[[Collection[str]], Awaitable[None]]


class Cluster(Peers):
    def __init__(self, name: str) -> None:
        super().__init__(secrets.token_hex(8), name)
        self.lost = asyncio.Event()
        """Set once the lease can't be trusted. This host is then finished for good."""
        self._trusted_until = 0.0
        self._draining = False
        self._agrees: bool | None = None
        self._wake = asyncio.Event()
        self._wanting: dict[int, asyncio.Future[None]] = {}

    async def join(self, hold: Hold, on_agreeing: Callable[[Tx], None]) -> None:
        """`hold` is told which accounts this node is to keep connected."""
        core, began = self.core, monotonic()
        self._hold, self._on_agreeing = hold, on_agreeing
        await core.db.write(nodes.join, self._me())
        self._trusted_until = began + _TRUSTED_FOR
        core.db.fence_as(self.host)
        log.info("joined the cluster as node %s", self.node)
        for duty in (self._keep_lease, self._watch_lease, self._listen, self._tell_news):
            core.tasks.spawn(duty())
        await self._do_rounds_once()
        core.tasks.spawn(self._do_rounds())

    async def drain(self) -> None:
        """Take no new lanes, and give the accounts to another node if there is one."""
        self._draining = True
        await self._renew()
        self._wake.set()

    async def leave(self) -> None:
        """The lease is left to run out, so that a node that comes straight back keeps its lanes."""

        def hand_in(tx: Tx) -> None:
            nodes.release_accounts(tx, self.host, keeping=())
            self._tell_granted(tx, slots.free_all_of(tx, self.host, self._cap))
            signals.send(tx, EVERY_NODE, {"roster": True})

        await self.core.db.write(hand_in)

    def host_for(self, tx: Tx, turn: Turn) -> str:
        # Only the node that a terminal is attached to can answer it.
        if turn.address.account == TERMINAL_ACCOUNT:
            return self.host
        tx.lock(turn.audience)
        return place_lane(tx, self.core, turn)

    def host_of_lane(self, tx: Tx, agent: str, place: str) -> str:
        _, host = nodes.homes_at(tx, place).get(agent, (None, None))
        return host or self.host

    def reaches(self, host: str) -> bool:
        return not host.startswith(TERMINAL_PREFIX)

    def signal(self, tx: Tx, host: str, signal: Signal) -> None:
        if host == self.host:
            tx.after(self._receive, signal)
        else:
            signals.send(tx, host, signal)

    def live_hosts(self, tx: Tx) -> set[str]:
        return nodes.hosts(tx)

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None:
        def want(tx: Tx) -> None:
            self._tell_granted(tx, slots.want(tx, turn, self.host, self._cap, resuming=resuming))

        if turn.id not in self._wanting:
            self._wanting[turn.id] = asyncio.Future()
        granted = self._wanting[turn.id]
        await self.core.db.insist(want)
        await asyncio.shield(granted)

    def free_slot(self, tx: Tx, turn: Turn) -> None:
        self._tell_granted(tx, slots.free(tx, turn, self._cap))
        tx.after(self._stop_wanting, turn.id)

    async def fence(self) -> None:
        if monotonic() >= self._trusted_until:
            self.lost.set()
            await asyncio.Future()

    @property
    def _cap(self) -> int:
        return self.core.config.turns.max_concurrent

    def _me(self) -> Node:
        config = self.core.config
        agents, settings = list(config.agents_here), agreement.digest(config)
        return Node(self.host, self.node, agents, config.slots_here, settings, self._draining)

    def _tell_granted(self, tx: Tx, grants: slots.Grants) -> None:
        for host, turn_id in grants:
            self.signal(tx, host, {"slot": turn_id})

    def _grant(self, turn_id: int) -> None:
        if (granted := self._wanting.get(turn_id)) and not granted.done():
            granted.set_result(None)

    def _stop_wanting(self, turn_id: int) -> None:
        self._grant(turn_id)
        self._wanting.pop(turn_id, None)

    def _receive(self, signal: Signal) -> None:
        if "slot" in signal:
            self._grant(signal["slot"])
        elif "news" in signal:
            self.core.changes.pass_on()
        elif "roster" in signal:
            self._wake.set()
        else:
            self.on_signal(signal)

    def _look_at_everything(self) -> None:
        def find_grants(tx: Tx, wanting: list[int]) -> None:
            for turn_id in slots.held(tx, wanting):
                tx.after(self._grant, turn_id)

        self.core.tasks.spawn(self.core.db.insist(find_grants, list(self._wanting)))
        self.on_signal({"everything": True})

    async def _listen(self) -> None:
        url, pauses = self.core.config.database_url, backoff(0.1, _BEAT)
        assert url
        while True:
            try:
                async for signal in signals.listen(url, self.host):
                    if signal is None:
                        self._look_at_everything()
                    else:
                        self._receive(signal)
            except StoreError as error:
                log.warning("%s", error)
            await asyncio.sleep(next(pauses))

    async def _tell_news(self) -> None:
        made_here = self.core.changes.made_here
        while await made_here.wait():
            made_here.clear()
            await self.core.db.insist(signals.send, EVERY_NODE, {"news": True})
            await asyncio.sleep(_BETWEEN_NEWS)

    async def _keep_lease(self) -> None:
        while True:
            await self._renew()
            await asyncio.sleep(_BEAT)

    async def _renew(self) -> None:
        # Beside the writer, so that a backlog of turns can't cost the lease.
        began = monotonic()
        try:
            now = await self.core.db.beside(nodes.renew, self._me())
        except StoreError as error:
            log.warning("can't renew this node's lease: %s", error)
            return
        if now is None:
            self.lost.set()
        elif not self.lost.is_set():
            self._trusted_until = began + _TRUSTED_FOR
            self.core.db.set_time(now)

    async def _watch_lease(self) -> None:
        while (left := self._trusted_until - monotonic()) > 0:
            await asyncio.sleep(left)
        self.lost.set()

    async def _do_rounds(self) -> None:
        db, failures = self.core.db, 0
        while True:
            await asyncio.wait([waking := asyncio.create_task(self._wake.wait())], timeout=_BEAT)
            waking.cancel()
            self._wake.clear()
            try:
                await self._do_rounds_once()
            except FencedError:
                self.lost.set()
            except StoreError as error:
                log.warning("%s", error)
                continue
            # A write that seemed to fail may have been committed, and its effects lost.
            if failures != db.failures:
                failures = db.failures
                self._look_at_everything()

    async def _do_rounds_once(self) -> None:
        core = self.core
        working = agreement.working(await core.db.read(nodes.roster))
        agrees = any(node.host == self.host for node in working)
        if not self._draining and agrees != self._agrees:
            await self._change_agreement(agrees, working)
        if agrees:
            await core.db.write(take_over, core)
            await core.db.write(
                lambda tx: self._tell_granted(tx, slots.free_all_of(tx, None, self._cap))
            )

        # The last node to drain keeps its accounts, so that commands and approvals still work.
        wanted = list(core.config.accounts) if agrees or not working else []
        held = await core.db.write(nodes.hold_accounts, self.host, wanted)
        await self._hold(held)
        await core.db.write(self._release_others, held)

    def _release_others(self, tx: Tx, held: Collection[str]) -> None:
        if nodes.release_accounts(tx, self.host, keeping=held):
            signals.send(tx, EVERY_NODE, {"roster": True})

    async def _change_agreement(self, agrees: bool, working: list[Node]) -> None:
        if agrees:
            await self.core.db.write(self._on_agreeing)
        else:
            log.error(
                "this node takes no work: its routing settings (sessions, accounts, bindings, "
                "people, schedules, agents or max_concurrent) differ from those of %s",
                ", ".join(node.name for node in working) or "the others",
            )
        self._agrees = agrees
        self.core.scheduler.set_paused(self._draining or not agrees)
        self.core.schedules_changed.set()
