"""The agent processes of one gateway: how many stay, and for how long."""

import asyncio
from contextlib import ExitStack
from enum import IntEnum
from pathlib import Path
from typing import Protocol

from laneway.agents import leftovers
from laneway.agents.idle import Idle
from laneway.agents.launch import Launch
from laneway.agents.process import Process
from laneway.agents.program import Program
from laneway.agents.sandbox.cell import Cell
from laneway.agents.unconfined import Unconfined
from laneway.domain.errors import AgentError
from laneway.domain.work import Closing


class Worth(IntEnum):
    """What closing an idle lane would cost. The cheapest goes first."""

    NOTHING = 0
    A_PROMPT = 1
    """It waits for a person, and would have to be prompted again."""
    BACKGROUND_WORK = 2


class Member(Protocol):
    """Something that keeps a process between turns."""

    @property
    def worth(self) -> Worth: ...

    def close(self, why: Closing = "closed") -> None:
        """Start ending the process, and `leave` the pool."""


class Pool:
    """Above `size` processes, idle ones are closed: of the least worth, the least recently used.

    The pool never refuses a process and never makes anyone wait: the runtime's cap on turns is
    what bounds the busy ones, and one that waits for a person is idle. Spares don't count, since
    each agent has at most one.
    """

    def __init__(self, state_dir: Path, *, size: int, close_after: float, spare: bool) -> None:
        self.close_after = close_after
        self.keeps_spares = spare
        self.state_dir = state_dir.resolve()
        self._size = size
        self._records = self.state_dir / "processes"
        self.lobby = self._records / "lobby"
        self._processes: set[Process] = set()
        self._members: set[Member] = set()
        self._idle = Idle[Member](close_after, lambda member: member.close("idle"))
        self._spares = Idle[Member](close_after, lambda member: member.close())
        self._closed = False

    def adjust(self, *, size: int, close_after: float, spare: bool) -> None:
        self._size, self.close_after, self.keeps_spares = size, close_after, spare
        self._idle.set_lifetime(close_after)
        self._spares.set_lifetime(close_after)
        self._trim()

    async def start(self) -> None:
        """End what a laneway process that died on this state has left running."""
        await asyncio.to_thread(leftovers.reap, self._records)

    async def close(self) -> None:
        self._closed = True
        for member in [*self._members, *self._spares]:
            member.close()
        self._idle.clear()
        self._spares.clear()
        for process in self._processes:
            process.end()
        await asyncio.gather(*(process.wait() for process in self._processes))

    def launch(self, program: Program, cell: Cell | None, cwd: Path | None = None) -> Process:
        """Without a `cwd`, start in an empty folder: agents read `.env` files where they start."""
        if self._closed:
            raise AgentError(f"Agent {program.name} can't start: laneway is shutting down.")
        try:
            process = self._spawn(program, cell, cwd)
        except (OSError, ValueError) as error:
            raise AgentError(f"Agent {program.name} can't start: {error}") from error
        self._processes.add(process)
        process.finished.add_done_callback(lambda _: self._processes.discard(process))
        if cell:
            process.finished.add_done_callback(lambda _: cell.close())
        return process

    @property
    def full(self) -> bool:
        return len(self._members) >= self._size

    def hold(self, member: Member) -> None:
        """The member is in use, and stays whatever the count."""
        self._spares.discard(member)
        self._idle.discard(member)
        self._members.add(member)
        self._trim()

    def rest(self, member: Member) -> None:
        self._idle.add(member)
        self._trim()

    def keep_spare(self, member: Member) -> None:
        """Keep a process that serves nobody yet, for `close_after` from now."""
        self._spares.add(member)

    def leave(self, member: Member) -> None:
        self._members.discard(member)
        self._idle.discard(member)
        self._spares.discard(member)

    def _trim(self) -> None:
        while len(self._members) > self._size and self._idle:
            cheapest = min(self._idle, key=lambda member: member.worth)
            self.leave(cheapest)
            cheapest.close("room")

    def _spawn(self, program: Program, cell: Cell | None, cwd: Path | None) -> Process:
        self.lobby.mkdir(parents=True, exist_ok=True)
        folder, scratch = cwd or self.lobby, cell.scratch if cell else None
        with ExitStack() as undo:
            if cell:
                undo.callback(leftovers.remove_scratch, cell.scratch)
                undo.callback(cell.close)
                tree = cell.start(program, cwd)
            else:
                tree = Unconfined().start(Launch(program.command, folder, program.env))
            undo.callback(tree.abandon)
            record = leftovers.Record(self._records, tree.leader.pid, folder, scratch)
            undo.pop_all()
        return Process(program, tree, record)
