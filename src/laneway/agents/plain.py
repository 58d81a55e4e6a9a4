"""An agent made of any command: the prompt goes to its stdin, and its stdout is the answer."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from msgspec import Struct

from laneway.agents.process import Process
from laneway.agents.sandbox.cell import COMMON_STORE
from laneway.agents.sandbox.network import Guest
from laneway.agents.spec import AgentSpec
from laneway.agents.starter import Starter
from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from laneway.domain.work import Choices, Ending, Prompt, Seat, Text
from laneway.ports import AgentContext, Listener


class PlainAgent:
    """Runs the command once for each turn, in the lane's folder. It remembers nothing."""

    def __init__(self, starter: Starter, workspaces: Folders) -> None:
        self._starter = starter
        self._workspaces = workspaces
        self._running: set[Process] = set()

    @asynccontextmanager
    async def open(self, seat: Seat, saved: str | None) -> AsyncIterator[AgentContext]:
        cwd = await self._workspaces.prepare(seat)
        await self._starter.freshen_login()
        guest = Guest()

        def launch() -> Process:
            if cell := self._starter.cell():
                cell.assign(self._workspaces.view(seat), self._workspaces.home(seat), COMMON_STORE)
                cell.network.guests.add(guest)
            process = self._starter.start(cell, cwd)
            self._running.add(process)
            process.finished.add_done_callback(lambda _: self._running.discard(process))
            return process

        self._workspaces.attend(seat)
        try:
            yield _Run(self._starter.spec, launch, guest)
        finally:
            # No process stays, so the lane keeps its checkout for as long as one would.
            self._workspaces.let_go(seat, after=self._starter.pool.close_after)

    def warm(self) -> None:
        """Each prompt has a process of its own."""

    def secrets(self) -> Collection[str]:
        return self._starter.secrets()

    async def choices(self, seat: Seat) -> Choices:
        return Choices()

    async def commands(self, seat: Seat) -> Mapping[str, str]:
        return {}

    async def release(self, seat: Seat) -> None:
        """An idle lane holds nothing here."""

    async def close(self) -> None:
        for process in self._running:
            process.end()
        await asyncio.gather(*(process.wait() for process in self._running))
        await self._starter.close()


class _Run(Struct, frozen=True):
    spec: AgentSpec
    launch: Callable[[], Process]
    guest: Guest
    saved: None = None
    origin: Literal["new"] = "new"

    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        process = self.launch()
        try:
            with self.guest.turn(prompt.hosts, listener):
                process.write(f"{self.spec.instructed(prompt.text)}\n".encode(errors="replace"))
                process.close_input()
                decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
                while chunk := await process.stdout.read(2**16):
                    if text := decoder.decode(chunk):
                        listener.update(Text(text))
            if await process.wait() != 0:
                raise AgentError(process.describe_end())
        finally:
            process.end()
            await process.wait()
        return Ending("done")

    async def steer(self, prompt: Prompt) -> bool:
        return False

    def open_hosts(self, hosts: Sequence[str]) -> None:
        self.guest.grant(hosts)
