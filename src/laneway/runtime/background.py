"""What turns have left running, such as a dev server: knowing of it, ending it, and saying so."""

import asyncio
from collections.abc import Iterable, Sequence

from msgspec import field

from laneway.domain.text import code
from laneway.domain.turns import Turn
from laneway.domain.work import Closing
from laneway.ports import BackgroundWork, KeepsProcess
from laneway.runtime import standalone
from laneway.runtime.component import Component
from laneway.runtime.coordination import Coordination
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.tasks import Tasks
from laneway.store.cluster.signals import EndBackground
from laneway.store.database import Database
from laneway.store.transaction import Tx
from laneway.store.work import background, turns
from laneway.store.work.background import Left

_MOST_NAMED = 5
_BECAUSE: dict[Closing | None, str] = {
    "idle": "nobody had written here for a while (`pool.close_after`)",
    "room": "other conversations needed the room",
    "closed": "the agent's process was closed",
    None: "I was shut down",
}


class BackgroundWatch(Component):
    db: Database
    coordination: Coordination
    delivery: Delivery
    tasks: Tasks
    _watched: dict[int, BackgroundWork] = field(default_factory=dict)
    _stored: set[int] = field(default_factory=set)
    """Those of the watched turns whose rows have been written."""

    async def look_after(self, turn: Turn, context: KeepsProcess, *, stopped: bool) -> None:
        """Find what a turn has left running. That of a turn that was `stopped` ends with it."""
        if not (work := await context.left_running()):
            return
        if stopped:
            await work.end()
            return
        self._watched[turn.id], commands = work, work.commands
        await self.db.insist(background.save, turn.id, self.coordination.worker, commands)
        self.tasks.spawn(self._watch(turn, work, commands))

    async def _watch(self, turn: Turn, work: BackgroundWork, stored: Sequence[str]) -> None:
        self._stored.add(turn.id)
        try:
            while (commands := work.commands) and not work.closing:
                if commands != stored and turn.id in self._watched:
                    stored = commands
                    await self.db.insist(background.save, turn.id, self.coordination.worker, stored)
                await work.pause()
            await self.db.insist(self._note_over, turn.id, commands, work.closing)
        finally:
            self._watched.pop(turn.id, None)
            self._stored.discard(turn.id)

    def order_end(self, tx: Tx, left: Iterable[Left]) -> list[str]:
        """Have it ended, on whichever workers it runs. Gives the commands that this reaches."""
        reached = [one for one in left if self.coordination.reaches(one.worker)]
        for one in reached:
            background.remove(tx, one.turn_id)
            self.coordination.signal(tx, one.worker, EndBackground(one.turn_id))
        return [command for one in reached for command in one.commands]

    def end(self, turn_id: int) -> None:
        if work := self._watched.pop(turn_id, None):
            self.tasks.spawn(work.end())

    async def report_shutdown(self) -> None:
        for turn_id, work in list(self._watched.items()):
            await self.db.insist(self._note_over, turn_id, work.commands, None)

    async def keep_reporting_lost(self) -> None:
        """Tell the threads whose work went down with a process, or with its machine."""
        while True:
            await self.db.insist(self._report_lost, set(self._stored))
            await asyncio.sleep(60)

    def _report_lost(self, tx: Tx, stored: set[int]) -> None:
        left = background.listing(tx)
        # Its session has been deleted, or the signal to end it was lost.
        for turn_id in stored - {one.turn_id for one in left}:
            tx.after(self.end, turn_id)
        if not left:
            return
        others = self.coordination.live_workers(tx) - {self.coordination.worker}
        for one in left:
            is_kept = one.worker in others or standalone.is_standalone(one.worker)
            if not is_kept and one.turn_id not in self._watched:
                self._note_over(tx, one.turn_id, one.commands, None)

    def _note_over(self, tx: Tx, turn_id: int, ended: Sequence[str], why: Closing | None) -> None:
        """`ended` is empty if the work has finished by itself."""
        if background.remove(tx, turn_id) and ended and (record := turns.find(tx, turn_id)):
            text = f"I ended {named(ended)}, which ran in the background, because {_BECAUSE[why]}."
            if not record.turn.options.quiet:
                self.delivery.tell(tx, record.turn, text)


def named(commands: Sequence[str]) -> str:
    more = len(commands) - _MOST_NAMED
    return ", ".join(map(code, commands[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")
