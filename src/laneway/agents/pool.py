"""The agent processes of one gateway: how many stay, and for how long."""

import asyncio
from pathlib import Path
from typing import Protocol

from laneway.agents import leftovers
from laneway.agents.idle import Idle
from laneway.agents.presets import Preset
from laneway.agents.process import Process
from laneway.agents.program import Program
from laneway.agents.sandbox.cell import Cell, keep_hidden
from laneway.agents.sandbox.hiding import Sandbox
from laneway.agents.spec import AgentSpec
from laneway.agents.tree import WardedTree
from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError


class Member(Protocol):
    """Something that keeps a process between turns."""

    def close(self) -> None:
        """Start ending the process, and `leave` the pool."""


class Pool:
    """Above `size` processes, the least recently used idle ones are closed.

    The pool never refuses a process and never makes anyone wait: the runtime's cap on turns is
    what bounds the busy ones. Spares don't count, since each agent has at most one.
    """

    def __init__(self, state_dir: Path, *, size: int, close_after: float, spare: bool) -> None:
        self.close_after = close_after
        self.keeps_spares = spare
        self.sandbox: Sandbox | None = None
        self._size = size
        self._records = state_dir.resolve() / "processes"
        self.lobby = self._records / "lobby"
        self._processes: dict[Process, Cell | None] = {}
        self._watching: asyncio.Task[None] | None = None
        self._members: set[Member] = set()
        self._idle = Idle[Member](close_after, lambda member: member.close())
        self._spares = Idle[Member](close_after, lambda member: member.close())
        self._closed = False

    def adjust(self, *, size: int, close_after: float, spare: bool) -> None:
        self._size, self.close_after, self.keeps_spares = size, close_after, spare
        self._idle.set_lifetime(close_after)
        self._spares.set_lifetime(close_after)
        self._trim()

    async def start(self, sandbox: Sandbox | None = None) -> None:
        """End what a laneway process that died on this state has left running."""
        self.sandbox = sandbox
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
        if self._watching:
            self._watching.cancel()

    def cell(self, spec: AgentSpec, preset: Preset, workspaces: Folders) -> Cell | None:
        """What a new process of this agent is to run in, unless it runs with no sandbox."""
        if self.sandbox is None or not spec.sandboxed:
            return None
        across = spec.lanes_per_process is not None and spec.protocol == "acp"
        return Cell(self.sandbox, preset.transcripts, workspaces.shared, across_sessions=across)

    def launch(self, program: Program, cell: Cell | None, cwd: Path | None = None) -> Process:
        """Without a `cwd`, start in an empty folder: agents read `.env` files where they start."""
        if self._closed:
            raise AgentError(f"Agent {program.name} can't start: laneway is shutting down.")
        try:
            process = self._spawn(program, cell, cwd)
        except (OSError, ValueError) as error:
            raise AgentError(f"Agent {program.name} can't start: {error}") from error
        self._processes[process] = cell
        process.finished.add_done_callback(lambda _: self._processes.pop(process))
        if self.sandbox and cell and (self._watching is None or self._watching.done()):
            self._watching = asyncio.create_task(
                keep_hidden(self.sandbox, self._processes.values())
            )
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
            self._idle.expire_oldest()

    def _spawn(self, program: Program, cell: Cell | None, cwd: Path | None) -> Process:
        self.lobby.mkdir(parents=True, exist_ok=True)
        cwd = cwd or self.lobby
        tree = cell.start(program, cwd) if cell else WardedTree(program, cwd)
        try:
            scratch = cell.scratch if cell else None
            record = leftovers.Record(self._records, tree.leader.pid, cwd, scratch)
        except OSError:
            tree.abandon()
            raise
        return Process(program, tree, record)
