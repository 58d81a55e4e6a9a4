"""A lane's context in its agent's own terminal interface, and in the sandbox that it works in."""

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from laneway.agents import leftovers
from laneway.agents.acp.saved import Saved
from laneway.agents.launch import Launch, Tree
from laneway.agents.program import Program, program_for
from laneway.agents.sandbox.network import Guest
from laneway.agents.starter import Starter
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from laneway.domain.work import Seat

_ABOUT_THE_TERMINAL = ("COLORTERM", "NO_COLOR", "TERM", "TERM_PROGRAM")
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Interface:
    def __init__(self, starter: Starter, workspaces: Folders) -> None:
        if not starter.preset.interface:
            raise AgentError(f"Agent {starter.spec.name} has no terminal interface that I know of.")
        self._starter = starter
        self._workspaces = workspaces

    async def run(
        self, seat: Seat, context: str, hosts: Sequence[str], report: Callable[[str], None]
    ) -> int | None:
        """Give it this process's terminal until it exits. Gives its exit status."""
        # The checkout may have been released since the last turn.
        readied = await self._workspaces.ready(seat, hosts, report)
        for notice in readied.notices if readied else ():
            report(notice)
        cwd, saved = await self._workspaces.prepare(seat), Saved.parse(context)
        if saved is None or saved.cwd != str(cwd):
            raise AgentError("That thread's folder has changed. Send a message there first.")
        await self.freshen_login()
        with ExitStack() as undo:
            try:
                tree = self._start(seat, cwd, saved, hosts, undo)
                status = await _attend(tree)
            except OSError as error:
                raise AgentError(f"Agent {self._starter.spec.name} can't start: {error}") from error
        await self._workspaces.export(seat)
        return status

    async def freshen_login(self) -> None:
        await self._starter.freshen_login()

    def _start(
        self, seat: Seat, cwd: Path, saved: Saved, hosts: Sequence[str], undo: ExitStack
    ) -> Tree:
        program = self._program(saved)
        if (cell := self._starter.cell()) is None:
            return Unconfined().start(Launch(program.command, cwd, program.env, on_terminal=True))
        undo.callback(leftovers.remove_scratch, cell.scratch)
        undo.callback(cell.close)
        cell.assign(self._workspaces.view(seat), self._workspaces.home(seat), saved.store)
        cell.network.guests.add(guest := Guest())
        guest.grant(hosts)
        cell.adopt_project(cwd, self._workspaces.source(seat))
        return cell.start(program, cwd, on_terminal=True)

    def _program(self, saved: Saved) -> Program:
        spec, preset = self._starter.spec, self._starter.preset
        words = [word for word in spec.command or preset.command if word not in preset.command[1:]]
        command = (*words, *preset.interface, saved.id)
        env = {name: os.environ[name] for name in _ABOUT_THE_TERMINAL if name in os.environ}
        return program_for(replace(spec, command=command, env=env | dict(spec.env)), preset)


async def _attend(tree: Tree) -> int | None:
    """It has a session of its own, and so can't type into the terminal, nor hear its signals."""

    def pass_on_resize() -> None:
        with suppress(psutil.Error):
            for member in psutil.Process(tree.leader.pid).children(recursive=True):
                member.send_signal(signal.SIGWINCH)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGWINCH, pass_on_resize)
    for number in _ENDING_SIGNALS:
        loop.add_signal_handler(number, tree.end)
    try:
        return await tree.wait()
    finally:
        for number in (signal.SIGWINCH, *_ENDING_SIGNALS):
            loop.remove_signal_handler(number)
