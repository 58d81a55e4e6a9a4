"""This node as a member of the cluster: its parts put together, and the signals between nodes."""

import asyncio
import logging
from collections.abc import Callable

from laneway.domain.errors import StoreError
from laneway.domain.turns import Break, Turn
from laneway.runtime import standalone
from laneway.runtime.changes import Changes
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.assigning import Assigner
from laneway.runtime.cluster.cap import Cap
from laneway.runtime.cluster.lease import Lease
from laneway.runtime.cluster.rounds import Rounds, release_accounts
from laneway.runtime.coordination import Coordination, Duties
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import Tasks
from laneway.store.cluster import nodes, signals
from laneway.store.cluster.nodes import Node
from laneway.store.cluster.signals import EVERY_NODE, MissedSome, RosterChanged, Signal, SlotGranted
from laneway.store.database import Database
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

_BETWEEN_BROADCASTS = 0.25
_BETWEEN_ATTEMPTS = 0.5


class Cluster(Coordination):
    def __init__(
        self,
        worker: str,
        node: str,
        db: Database,
        registry: Registry,
        duties: Duties,
        delivery: Delivery,
        tasks: Tasks,
        changes: Changes,
    ) -> None:
        self.worker, self.node, self.lost = worker, node, asyncio.Event()
        self._db = db
        self._registry = registry
        self._duties = duties
        self._tasks = tasks
        self._changes = changes
        self._lease = Lease(worker, db, tasks, self.lost)
        self._cap = Cap(worker, db, registry, tasks, self.signal)
        self._assigner = Assigner(worker, delivery)
        self._rounds = Rounds(worker, db, registry, duties, delivery, self._assigner, self._cap)

    async def join(self) -> None:
        await self._lease.take(self._me(), self._registry.config.state_dir)
        log.info("joined the cluster as node %s", self.node)
        await self._rounds.go()
        for duty in (self._listen, self._broadcast_changes):
            self._tasks.keep(duty)
        self._tasks.spawn(self._rounds.keep_going())

    async def follow_config(self) -> None:
        """Publish this node's settings, and judge afresh whether it agrees with the others."""
        await self._announce(lambda tx: nodes.reconfigure(tx, self._me()))
        self._rounds.agrees = None
        await self._rounds.go()

    async def drain(self) -> None:
        """Give the accounts, and the lanes that have yet to run here, to the other nodes."""
        self._rounds.draining = True
        await self._announce(lambda tx: nodes.set_draining(tx, self.worker))
        await self._rounds.go()

    async def leave(self) -> None:
        def hand_in(tx: Tx) -> None:
            nodes.leave(tx, self.worker)
            release_accounts(tx, self.worker)
            self._cap.free_all_of(tx, self.worker)

        await self._db.write(hand_in)

    async def require_lease(self) -> None:
        await self._lease.require()

    def assign(self, tx: Tx, turn: Turn) -> str:
        if self._rounds.agrees is False and turn.parent is None:
            raise StoreError(f"this node takes no work: {agreement.DIFFERENCE} the other nodes")
        if self._registry.config.rules.traits_at(turn.address).on_every_node:
            return self.worker
        return self._assigner.for_new(tx, turn)

    def worker_of_lane(self, tx: Tx, agent: str, place: str) -> str:
        assigned = nodes.assignments_at(tx, place).get(agent)
        if assigned and assigned.worker:
            return assigned.worker
        if assigned or agent in self._registry.config.agents_here:
            return self.worker
        # The lane has yet to run, and only a node with its agent can say what is on offer.
        return next((one.worker for one in nodes.roster(tx) if agent in one.agents), self.worker)

    def live_workers(self, tx: Tx) -> set[str]:
        return nodes.workers(tx)

    def why_gone(self, worker: str) -> Break:
        if worker == self._lease.predecessor:
            return "outage" if self._lease.predecessor_lapsed else "restart"
        return "restart" if standalone.is_standalone(worker) else "lost_node"

    def reaches(self, worker: str) -> bool:
        return not standalone.is_standalone(worker)

    def signal(self, tx: Tx, worker: str, signal: Signal) -> None:
        if worker == self.worker:
            tx.after(self._hear, signal)
        else:
            signals.send(tx, worker, signal)

    def has_room(self, tx: Tx) -> bool:
        return self._cap.has_room(tx)

    def try_slot(self, tx: Tx, turn: Turn) -> bool:
        return self._cap.ask(tx, turn, resuming=False)

    async def take_slot(self, turn: Turn, *, resuming: bool) -> None:
        await self._cap.take(turn, resuming=resuming)

    def free_slot(self, tx: Tx, turn: Turn) -> None:
        self._cap.free(tx, turn)

    def _me(self) -> Node:
        config = self._registry.config
        agents, settings = list(config.agents_here), agreement.digest(config)
        return Node(self.worker, self.node, agents, config.slots_here, settings)

    async def _announce(self, change: Callable[[Tx], None]) -> None:
        def announce(tx: Tx) -> None:
            change(tx)
            signals.send(tx, EVERY_NODE, RosterChanged())

        await self._db.insist(announce)

    def _hear(self, signal: Signal) -> None:
        match signal:
            case SlotGranted(turn):
                self._cap.hear_of_grant(turn)
            case RosterChanged():
                self._rounds.wake()
            case MissedSome():
                self._rounds.wake()
                self._tasks.spawn(self._cap.look_for_grants())
        self._duties.hear(signal)

    async def _listen(self) -> None:
        url, listening = self._registry.config.database_url, True
        assert url
        while True:
            try:
                async for signal in signals.listen(url, self.worker):
                    listening = True
                    self._hear(signal)
            except StoreError as error:
                log.log(logging.WARNING if listening else logging.DEBUG, "%s", error)
                listening = False
            await asyncio.sleep(_BETWEEN_ATTEMPTS)

    async def _broadcast_changes(self) -> None:
        """So that every node's console shows this node's changes."""
        while await self._changes.made_here.wait():
            self._changes.made_here.clear()
            await self._db.insist(signals.send, EVERY_NODE, signals.ConsoleChanged())
            await asyncio.sleep(_BETWEEN_BROADCASTS)
