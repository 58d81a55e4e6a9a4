"""Acting on what was stored about this node's turns by a command, a press or another node."""

import asyncio
import heapq

from laneway.domain.turns import OPEN, Outcome
from laneway.runtime.commands.dispatch import Commands
from laneway.runtime.core import Core
from laneway.runtime.running.approvals import Approvals
from laneway.store.cluster import holdings
from laneway.store.cluster.signals import Signal
from laneway.store.talk import history
from laneway.store.transaction import Tx
from laneway.store.work import questions, turns
from laneway.store.work.turns import Record

_AT_ONCE = 500


class Signals:
    """Looking twice does no harm, so after a lost signal it is enough to look at everything."""

    def __init__(self, core: Core, approvals: Approvals, commands: Commands) -> None:
        self._core = core
        self._approvals = approvals
        self._commands = commands
        self._nudged: list[int] = []
        """A heap: the oldest turn is looked at first, so that lanes keep their order."""
        self._missed_some = False
        self._looking: asyncio.Task[None] | None = None

    def receive(self, signal: Signal) -> None:
        if "command" in signal:
            self._commands.run_forwarded(signal)
        elif "answer" in signal:
            self._core.tasks.spawn(self._core.db.read_in_order(self._look_at_answers))
        else:
            if "turn" in signal:
                heapq.heappush(self._nudged, signal["turn"])
            self._missed_some |= "everything" in signal
            if self._looking is None or self._looking.done():
                self._looking = self._core.tasks.spawn(self._look())

    async def _look(self) -> None:
        core, nudged = self._core, self._nudged
        while nudged or self._missed_some:
            if self._missed_some:
                self._missed_some = False
                await core.db.read_in_order(self._look_at_answers)
                nudged.extend(await core.db.read_in_order(holdings.open_turns, core.host))
                nudged.extend(core.awaited)
                heapq.heapify(nudged)
            else:
                ids = [heapq.heappop(nudged) for _ in range(min(len(nudged), _AT_ONCE))]
                await core.db.read_in_order(self._look_at_turns, ids)

    def _look_at_turns(self, tx: Tx, ids: list[int]) -> None:
        core = self._core
        for record in turns.find_all(tx, ids):
            turn = record.turn
            if record.state in OPEN and record.host == core.host:
                tx.after(self._update_ticket, record)
            elif record.outcome and turn.options.awaited:
                tx.after(core.hand_back, turn, record.outcome, history.answer_of(tx, turn) or "")

    def _look_at_answers(self, tx: Tx) -> None:
        for question in questions.answered(tx, self._core.host):
            tx.after(self._approvals.resolve, question)

    def _update_ticket(self, record: Record) -> None:
        core = self._core
        if record.state == "queued":
            core.launch(record.turn)
        if record.halt and (ticket := core.scheduler.find(record.turn.id)):
            ticket.stop(Outcome("cancelled", record.halt))
