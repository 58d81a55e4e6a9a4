"""An agent made of any command: the prompt goes to its stdin, and its stdout is the answer."""

import asyncio
import codecs
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal

from msgspec import Struct

from laneway.agents.pool import Pool
from laneway.agents.presets import Preset
from laneway.agents.process import Process
from laneway.agents.program import program_for
from laneway.agents.sandbox.cell import COMMON_STORE
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from laneway.domain.work import Choices, Ending, Prompt, Seat, Text
from laneway.ports import AgentContext, Listener


class PlainAgent:
    """Runs the command once for each turn, in the lane's folder. It remembers nothing."""

    def __init__(self, spec: AgentSpec, preset: Preset, workspaces: Folders, pool: Pool) -> None:
        self._spec = spec
        self._preset = preset
        self._workspaces = workspaces
        self._pool = pool
        self._running: set[Process] = set()

    @asynccontextmanager
    async def open(self, seat: Seat, saved: str | None) -> AsyncIterator[AgentContext]:
        cwd = await self._workspaces.prepare(seat)

        def launch() -> Process:
            if cell := self._pool.cell(self._spec, self._preset, self._workspaces):
                cell.assign(self._workspaces.view(seat), COMMON_STORE)
            process = self._pool.launch(program_for(self._spec, self._preset), cell, cwd)
            self._running.add(process)
            process.finished.add_done_callback(lambda _: self._running.discard(process))
            return process

        yield _Run(launch)

    async def choices(self, seat: Seat) -> Choices:
        return Choices()

    async def release(self, seat: Seat) -> None:
        """An idle lane holds nothing here."""

    async def close(self) -> None:
        for process in self._running:
            process.end()
        await asyncio.gather(*(process.wait() for process in self._running))


class _Run(Struct, frozen=True):
    launch: Callable[[], Process]
    saved: None = None
    origin: Literal["new"] = "new"

    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        process = self.launch()
        try:
            process.write(f"{prompt.text}\n".encode(errors="replace"))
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
