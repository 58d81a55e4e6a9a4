"""Acting on what was stored about this node's turns by a command, a press or another node."""

import asyncio
from collections.abc import Collection

from laneway.domain.turns import OPEN, Outcome
from laneway.runtime.approvals import Approvals
from laneway.runtime.commands import Commands
from laneway.runtime.core import Core
from laneway.store import history, outbox, questions, turns
from laneway.store.signals import Signal
from laneway.store.transaction import Tx
from laneway.store.turns import Record


class Signals:
    """Looking twice does no harm, so after a lost signal it is enough to look at everything."""

    def __init__(self, core: Core, approvals: Approvals, commands: Commands) -> None:
        self._core = core
        self._approvals = approvals
        self._commands = commands
        self._nudged: set[int] = set()
        self._looking: asyncio.Task[None] | None = None

    def receive(self, signal: Signal) -> None:
        if "command" in signal:
            self._commands.run_forwarded(signal)
        elif "turn" in signal:
            self._nudged.add(signal["turn"])
            if self._looking is None or self._looking.done():
                self._looking = self._core.tasks.spawn(self._look_at_nudged())
        elif "answer" in signal:
            self._core.tasks.spawn(self._core.db.insist(self._look_at_answers))
        elif "everything" in signal:
            self._core.tasks.spawn(
                self._core.db.insist(self._look_at_all, list(self._core.awaited))
            )

    async def _look_at_nudged(self) -> None:
        while self._nudged:
            ids = [self._nudged.pop() for _ in range(min(len(self._nudged), 1000))]
            await self._core.db.insist(
                lambda tx, ids: self._look_at(tx, turns.find_all(tx, ids)), ids
            )

    def _look_at_all(self, tx: Tx, awaited: list[int]) -> None:
        host = self._core.host
        self._core.delivery.resume(tx, outbox.pending(tx, host), own=True)
        self._look_at_answers(tx)
        self._look_at(tx, [*turns.unfinished(tx, host), *turns.find_all(tx, awaited)])

    def _look_at(self, tx: Tx, records: Collection[Record]) -> None:
        core = self._core
        for record in records:
            turn = record.turn
            if record.state in OPEN and record.host == core.host:
                tx.after(self._update_ticket, record)
            elif record.outcome and turn.options.awaited:
                tx.after(core.hand_back, turn, record.outcome, history.answer_of(tx, turn))

    def _look_at_answers(self, tx: Tx) -> None:
        for question in questions.answered(tx, self._core.host):
            tx.after(self._approvals.resolve, question)

    def _update_ticket(self, record: Record) -> None:
        core = self._core
        if record.state == "queued":
            core.launch(record.turn)
        if record.halt and (ticket := core.scheduler.find(record.turn.id)):
            ticket.stop(Outcome("cancelled", record.halt))
