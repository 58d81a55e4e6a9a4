"""A chat that reads lines from a pipe or a file. Each waits for the answer to the one before."""

import asyncio
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from laneway.cli import output
from laneway.cli.output import Exit
from laneway.cli.terminal.commands import enter, is_quit, is_thread_command
from laneway.cli.terminal.screen import write_post
from laneway.cli.terminal.visit import Line, first_of
from laneway.domain.commands import parse_command
from laneway.domain.conversation import LONGEST_MESSAGE
from laneway.platforms.local.client import ANSWERS, Thread
from laneway.platforms.local.wire import Posted


class Piped:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._exit = Exit.OK
        self._interrupted = asyncio.Event()

    async def run(self) -> Exit:
        await first_of(self._feed(), self._interrupted.wait())
        if self._interrupted.is_set():
            await self._line.client.stop_all()
            return Exit.INTERRUPTED
        return self._exit

    async def show(self, thread: Thread, post: Posted) -> None:
        label = thread.name if len(self._line.client.threads) > 1 else None
        if post.kind == "failure":
            self._exit = Exit.FAILED
        write_post(
            sys.stderr if post.kind == "failure" else sys.stdout, post.text, post.kind, label
        )

    def interrupt(self) -> bool:
        """Stop the running turns, and read no further."""
        if self._interrupted.is_set():
            return False
        self._interrupted.set()
        return True

    async def _feed(self) -> None:
        line, client = self._line, self._line.client
        async for text in _lines():
            if is_quit(text):
                break
            command = parse_command(text)
            name = command.name if command else None
            if name in ANSWERS:
                await client.until(lambda: line.thread.asking or not line.thread.busy)
            elif name != "stop" and not is_thread_command(text):
                await self._finish([line.thread])
            enter(line, text)
        await self._finish(list(client.threads.values()))

    async def _finish(self, threads: list[Thread]) -> None:
        client = self._line.client
        while any(thread.busy for thread in threads):
            for thread in threads:
                while thread.asking:
                    if thread.asks_permission:
                        output.warn("Denied: the next line of input is not /allow.")
                    else:
                        output.warn("Skipped: the next line of input is not /answer.")
                    client.say(thread, "/deny")
            await client.change()


async def _lines() -> AsyncIterator[str]:
    """Read in a thread that can't hold up the exit, since the input may never end."""
    loop = asyncio.get_running_loop()
    stdin = open(0, encoding="utf-8-sig", errors="replace", closefd=False)  # noqa: SIM115
    lines: asyncio.Queue[str] = asyncio.Queue()

    def read_one() -> None:
        text = stdin.readline(LONGEST_MESSAGE + 1)
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lines.put_nowait, text)

    while True:
        threading.Thread(target=read_one, daemon=True).start()
        if not (text := await lines.get()):
            return
        if text.strip():
            yield text.removesuffix("\n")
