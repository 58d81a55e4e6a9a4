"""This node as a member of the cluster: its parts put together, and the signals between nodes."""

import asyncio
import logging
import secrets
from collections.abc import Callable

from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.domain.errors import StoreError
from laneway.domain.turns import Turn
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.cap import Cap
from laneway.runtime.cluster.lease import ROSTER_CHANGED, Lease
from laneway.runtime.cluster.placement import Placement
from laneway.runtime.cluster.rounds import Hold, Rounds, release_accounts
from laneway.runtime.peers import TERMINAL_PREFIX, Peers
from laneway.store.cluster import nodes, signals
from laneway.store.cluster.nodes import Node
from laneway.store.cluster.signals import EVERY_NODE, Signal
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_BETWEEN_BROADCASTS = 0.25
_BETWEEN_ATTEMPTS = 0.5


class Cluster(Peers):
    def __init__(self, name: str) -> None:
        super().__init__(secrets.token_hex(8), name)
        self.lost = asyncio.Event()
        """Set once the lease can't be trusted. This host is then finished for good."""

    async def join(self, hold: Hold, on_agreeing: Callable[[Tx], None]) -> None:
        core = self.core
        self._lease, self._cap, self._placement = Lease(core, self.lost), Cap(core), Placement(core)
        self._rounds = Rounds(core, self._placement, self._cap, hold, on_agreeing)
        await self._lease.take(self._me())
        log.info("joined the cluster as node %s", self.node)
        await self._rounds.go()
        for duty in (self._listen, self._broadcast_changes, self._rounds.keep_going):
            core.tasks.spawn(duty())

    async def follow_config(self) -> None:
        """Publish this node's settings, and judge afresh whether it agrees with the others."""
        await self._announce(lambda tx: nodes.reconfigure(tx, self._me()))
        self._rounds.agrees = None
        await self._rounds.go()

    async def drain(self) -> None:
        """Give the accounts, and the lanes that have yet to run here, to the other nodes."""
        self._rounds.draining = True
        await self._announce(lambda tx: nodes.set_draining(tx, self.host))
        await self._rounds.go()

    async def leave(self) -> None:
        def hand_in(tx: Tx) -> None:
            nodes.leave(tx, self.host)
            release_accounts(tx, self.host)
            self._cap.free_all_of(tx, self.host)

        await self.core.db.write(hand_in)

    def host_for(self, tx: Tx, turn: Turn) -> str:
        if self._rounds.agrees is False and turn.parent is None:
            raise StoreError(f"this node takes no work: {agreement.DIFFERENCE} the other nodes")
        # Only the node that a terminal is attached to can answer it.
        if turn.address.account == TERMINAL_ACCOUNT:
            return self.host
        return self._placement.host_for_new(tx, turn)

    def host_of_lane(self, tx: Tx, agent: str, place: str) -> str:
        home = nodes.homes_at(tx, place).get(agent)
        return (home and home.host) or self.host

    def reaches(self, host: str) -> bool:
        return not host.startswith(TERMINAL_PREFIX)

    def signal(self, tx: Tx, host: str, signal: Signal) -> None:
        if host == self.host:
            tx.after(self._receive, signal)
        else:
            signals.send(tx, host, signal)

    def live_hosts(self, tx: Tx) -> set[str]:
        return nodes.hosts(tx)

    def try_slot(self, tx: Tx, turn: Turn) -> bool:
        return self._cap.ask(tx, turn, resuming=False)

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None:
        await self._cap.take(turn, resuming=resuming)

    def free_slot(self, tx: Tx, turn: Turn) -> None:
        self._cap.free(tx, turn)

    async def fence(self) -> None:
        await self._lease.fence()

    def _me(self) -> Node:
        config = self.core.config
        agents, settings = list(config.agents_here), agreement.digest(config)
        return Node(self.host, self.node, agents, config.slots_here, settings)

    async def _announce(self, change: Callable[[Tx], None]) -> None:
        def announce(tx: Tx) -> None:
            change(tx)
            signals.send(tx, EVERY_NODE, ROSTER_CHANGED)

        await self.core.db.insist(announce)

    def _receive(self, signal: Signal) -> None:
        if "slot" in signal:
            self._cap.grant(signal["slot"])
        elif "news" in signal:
            self.core.changes.pass_on()
        elif "roster" in signal:
            self._rounds.wake()
            # The node that knew of the next schedule may be the one that has gone.
            self.core.schedules_changed.set()
        else:
            self.on_signal(signal)

    async def _listen(self) -> None:
        url, listening = self.core.config.database_url, True
        assert url
        while True:
            try:
                async for signal in signals.listen(url, self.host):
                    listening = True
                    if signal:
                        self._receive(signal)
                    else:
                        self._make_up_for_lost_signals()
            except StoreError as error:
                log.log(logging.WARNING if listening else logging.DEBUG, "%s", error)
                listening = False
            await asyncio.sleep(_BETWEEN_ATTEMPTS)

    def _make_up_for_lost_signals(self) -> None:
        self.core.tasks.spawn(self._cap.look_for_grants())
        self._receive(ROSTER_CHANGED)
        self._receive({"everything": True})

    async def _broadcast_changes(self) -> None:
        """So that every node's console shows this node's changes."""
        made_here = self.core.changes.made_here
        while await made_here.wait():
            made_here.clear()
            await self.core.db.insist(signals.send, EVERY_NODE, {"news": True})
            await asyncio.sleep(_BETWEEN_BROADCASTS)
