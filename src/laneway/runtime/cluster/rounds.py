"""A node's regular look at the cluster. While nothing changes, that is one short read."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.domain.errors import FencedError, StoreError
from laneway.runtime.cluster import agreement, takeover
from laneway.runtime.cluster.cap import Cap
from laneway.runtime.cluster.lease import BEAT, ROSTER_CHANGED
from laneway.runtime.cluster.placement import Placement
from laneway.runtime.core import Core
from laneway.runtime.peers import TERMINAL_PREFIX
from laneway.runtime.tasks import end
from laneway.store.cluster import holdings, nodes, signals
from laneway.store.cluster.nodes import Node
from laneway.store.cluster.signals import EVERY_NODE
from laneway.store.transaction import Tx

log = logging.getLogger(__name__)

Hold = Callable[[Collection[str]], Awaitable[None]]
"""Told which accounts this node is to keep connected."""


class Rounds:
    def __init__(
        self,
        core: Core,
        placement: Placement,
        cap: Cap,
        hold: Hold,
        on_agreeing: Callable[[Tx], None],
    ) -> None:
        self._core = core
        self._placement = placement
        self._cap = cap
        self._hold = hold
        self._on_agreeing = on_agreeing
        self._due = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._placed_afresh: set[int] = set()
        self._outlook: list[list[str]] = []
        """The hosts that were working, and those due back, when `_placed_afresh` began."""
        self.draining = False
        self.agrees: bool | None = None

    def wake(self) -> None:
        self._due.set()

    async def keep_going(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT):
                    await self._due.wait()
            self._due.clear()
            try:
                await self.go()
            except FencedError:
                return
            except Exception as error:
                log.error("%s", error, exc_info=not isinstance(error, StoreError))

    async def go(self) -> None:
        async with self._one_at_a_time:
            roster, holders, gone = await self._core.db.read(_survey)
            self._placement.working = working = agreement.working(roster)
            at_work = any(node.host == self._core.host for node in working)
            if not self.draining and at_work != self.agrees:
                await self._change_agreement(at_work, working)
            # The last node to drain keeps its accounts, so that commands and approvals still work.
            await self._keep_accounts(holders, wanted=at_work or not working)
            if at_work:
                await self._take_over(gone)
            elif working:
                await self._hand_over(roster)

    async def _change_agreement(self, agrees: bool, working: list[Node]) -> None:
        if agrees:
            await self._core.db.write(self._on_agreeing)
            if self.agrees is False:
                log.info("this node takes work again: no node with other settings is left")
        else:
            others = ", ".join(node.name for node in working) or "the others"
            log.error("this node takes no work: %s %s", agreement.DIFFERENCE, others)
        self.agrees = agrees
        self._outlook = []
        self._core.scheduler.set_paused(self.draining or not agrees)
        self._core.schedules_changed.set()

    async def _keep_accounts(self, holders: dict[str, str], *, wanted: bool) -> None:
        core = self._core
        held = {account for account, host in holders.items() if host == core.host}
        if wanted:
            if free := core.config.accounts.keys() - holders.keys():
                held |= await core.db.write(holdings.take_accounts, core.host, free)
            await self._hold(held)
        else:
            # Disconnected first, so that no account is ever connected twice.
            await self._hold(())
            if held:
                await core.db.write(release_accounts, core.host)

    async def _take_over(self, gone: list[str]) -> None:
        core = self._core
        for host in gone:
            await core.db.write(self._cap.free_all_of, host)
            await core.db.write(takeover.take_over, core, self._placement, host)
            self.wake()

    async def _hand_over(self, roster: list[Node]) -> None:
        """Offer the others each queued turn, as soon as nothing runs ahead of it here."""
        core, scheduler = self._core, self._core.scheduler
        # Each turn is placed once, and again only when the choice of hosts has changed.
        outlook = [
            [node.host for node in group(roster)]
            for group in (agreement.working, agreement.due_back)
        ]
        if outlook != self._outlook:
            self._outlook, self._placed_afresh = outlook, set()
        ids = [
            ticket.turn.id
            for ticket in scheduler.tickets()
            if ticket.turn.id not in self._placed_afresh
            and ticket.turn.address.account != TERMINAL_ACCOUNT
            and not (ticket.outcome or scheduler.lane(ticket.lane)[0].started)
        ][: takeover.BATCH]
        if ids:
            self._placed_afresh.update(ids)
            await self._drop_tickets(ids)
            moved = await core.db.insist(takeover.hand_over, core, self._placement, ids)
            # A signal may have brought one back in the meantime.
            await self._drop_tickets(moved)
            self.wake()

    async def _drop_tickets(self, ids: list[int]) -> None:
        scheduler = self._core.scheduler
        tickets = list(filter(None, map(scheduler.find, ids)))
        await end([ticket.task for ticket in tickets])
        for ticket in tickets:
            # A task that is cancelled before its first step cleans nothing up.
            if scheduler.find(ticket.turn.id) is ticket:
                scheduler.leave(ticket)


def release_accounts(tx: Tx, host: str) -> None:
    holdings.release_accounts(tx, host)
    signals.send(tx, EVERY_NODE, ROSTER_CHANGED)


def _survey(tx: Tx) -> tuple[list[Node], dict[str, str], list[str]]:
    gone = [host for host in holdings.gone_with_work(tx) if not host.startswith(TERMINAL_PREFIX)]
    return nodes.roster(tx), holdings.holders(tx), gone
