"""A node's regular look at the cluster. While nothing changes, that is one short read."""

import asyncio
import logging

from laneway.domain.conversation import Address
from laneway.domain.errors import LeaseLostError, StoreError
from laneway.domain.turns import Turn
from laneway.runtime import standalone
from laneway.runtime.cluster import agreement
from laneway.runtime.cluster.assigning import Assigner
from laneway.runtime.cluster.cap import Cap
from laneway.runtime.cluster.lease import BEAT
from laneway.runtime.component import Component
from laneway.runtime.coordination import Duties
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tasks import wait_for
from laneway.store.chats import outbox
from laneway.store.cluster import holdings, nodes, signals
from laneway.store.cluster.nodes import Node
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import turns

log = logging.getLogger(__name__)

# Each turn of a batch takes a lock, and keeps its thread waiting until the batch is done.
_BATCH = 100


class Rounds(Component):
    worker: str
    db: Database
    registry: Registry
    duties: Duties
    delivery: Delivery
    assigner: Assigner
    cap: Cap

    def __post_init__(self) -> None:
        self._due = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._offered: set[int] = set()
        self._outlook: list[list[str]] = []
        """The workers that were working, and those due back, when `_offered` began."""
        self.draining = False
        self.agrees: bool | None = None

    def wake(self) -> None:
        self._due.set()

    async def keep_going(self) -> None:
        while True:
            await wait_for(self._due, BEAT)
            self._due.clear()
            try:
                await self.go()
            except LeaseLostError:
                return
            except Exception as error:
                log.error("%s", error, exc_info=not isinstance(error, StoreError))

    async def go(self) -> None:
        async with self._one_at_a_time:
            roster, holders, gone = await self.db.read(_survey)
            self.assigner.working = working = agreement.working(roster)
            at_work = any(node.worker == self.worker for node in working)
            if not self.draining and at_work != self.agrees:
                await self._change_agreement(at_work, working)
            # The last node to drain keeps its accounts, so that commands and approvals still work.
            await self._keep_accounts(holders, wanted=at_work or not working)
            if at_work:
                for worker in gone:
                    await self.db.write(self.cap.free_all_of, worker)
                    await self.db.write(self._take_over, worker)
                    self.wake()
            elif working:
                await self._hand_over(roster)

    async def _change_agreement(self, agrees: bool, working: list[Node]) -> None:
        if agrees:
            await self.db.write(self.duties.store_schedules)
            if self.agrees is False:
                log.info("this node takes work again: no node with other settings is left")
        else:
            others = ", ".join(node.name for node in working) or "the others"
            log.error("this node takes no work: %s %s", agreement.DIFFERENCE, others)
        self.agrees = agrees
        self._outlook = []
        self.duties.lifecycle.set_paused(self.draining or not agrees)

    async def _keep_accounts(self, holders: dict[str, str], *, wanted: bool) -> None:
        held = {account for account, worker in holders.items() if worker == self.worker}
        if wanted:
            if free := self.registry.config.accounts.keys() - holders.keys():
                held |= await self.db.write(holdings.take_accounts, self.worker, free)
            await self.duties.hold_accounts(held)
        else:
            # Disconnected first, so that no account is ever connected twice.
            await self.duties.hold_accounts(())
            if held:
                await self.db.write(release_accounts, self.worker)

    def _take_over(self, tx: Tx, gone: str) -> None:
        """See to an expelled worker's posts, and to the oldest batch of its turns."""
        tx.lock(f"takeover {gone}")
        ids = holdings.open_turns(tx, gone, _BATCH)
        ours = {letter.id for letter in outbox.pending(tx, self.worker)}
        self.delivery.resume(tx, outbox.take_from(tx, gone, self.worker))
        self.duties.lifecycle.recover(tx, gone, ids, self._assign_again)
        taken = [letter for letter in outbox.pending(tx, self.worker) if letter.id not in ours]
        self.delivery.give_to(tx, standalone.SHELF, [t for t in taken if self._stays(t.address)])

    async def _hand_over(self, roster: list[Node]) -> None:
        """Offer the others each queued turn, as soon as nothing runs ahead of it here."""
        lifecycle = self.duties.lifecycle
        # Each turn is offered once, and again only when the choice of workers has changed.
        outlook = [
            [node.worker for node in group(roster)]
            for group in (agreement.working, agreement.due_back)
        ]
        if outlook != self._outlook:
            self._outlook, self._offered = outlook, set()
        movable = (turn for turn in lifecycle.movable() if not self._stays(turn.address))
        if not (ids := [turn.id for turn in movable if turn.id not in self._offered][:_BATCH]):
            return

        def offer(tx: Tx) -> list[int]:
            lifecycle.hand_over(tx, ids, self._assign_again)
            return [r.turn.id for r in turns.find_all(tx, ids) if r.worker != self.worker]

        self._offered.update(ids)
        await lifecycle.withdraw(ids)
        # Again for those that moved, because a signal may have brought one back in the meantime.
        await lifecycle.withdraw(await self.db.insist(offer))
        self.wake()

    def _assign_again(self, tx: Tx, turn: Turn) -> str:
        stays = self._stays(turn.address)
        return standalone.SHELF if stays else self.assigner.for_stranded(tx, turn)

    def _stays(self, address: Address) -> bool:
        """Only the node at which such a thread is open can post in it."""
        return self.registry.config.rules.traits_at(address).on_every_node


def release_accounts(tx: Tx, worker: str) -> None:
    holdings.release_accounts(tx, worker)
    signals.send(tx, signals.EVERY_NODE, signals.RosterChanged())


def _survey(tx: Tx) -> tuple[list[Node], dict[str, str], list[str]]:
    gone = [one for one in holdings.gone_with_work(tx) if not standalone.is_standalone(one)]
    return nodes.roster(tx), holdings.holders(tx), gone
