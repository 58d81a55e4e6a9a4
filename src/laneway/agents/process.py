"""An agent's running process: its standard streams, and how it ended."""

import asyncio
import signal
from collections.abc import Iterable

from laneway.agents.launch import Tree
from laneway.agents.leftovers import Record
from laneway.agents.pipes import Pipe
from laneway.agents.program import Program

LONGEST_LINE = 32 * 2**20
_STDERR_KEPT = 32 * 2**10
_STDERR_SHOWN = 800


class Process:
    def __init__(self, program: Program, tree: Tree, record: Record) -> None:
        self.program = program
        self.pid = tree.leader.pid
        self.stdout = asyncio.StreamReader(limit=LONGEST_LINE)
        self._tree = tree
        self._record = record
        self._stdin: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._input_over = False
        self._stderr = _Tail()
        self._status: int | None = None
        self.finished = asyncio.create_task(self._supervise())
        """Done once the whole tree is gone. `wait` for it, so that it is never cancelled."""

    def write(self, data: bytes) -> None:
        """Lanes that start together share one system call, which wakes the agent once."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent.append(data)

    def close_input(self) -> None:
        self._input_over = True
        self._flush()

    def end(self) -> None:
        """Have the tree ended: by SIGTERM, and soon after by SIGKILL."""
        self._tree.end()

    async def wait(self) -> int | None:
        """The exit status, which is negative for a signal. None if the warden was killed."""
        await asyncio.shield(self.finished)
        return self._status

    def describe_end(self, tokens: Iterable[str] = (), *, last_words: bool = True) -> str:
        """How the program ended, with the last lines of its stderr."""
        if self._status is None:
            how = "was killed"
        elif self._status < 0:
            how = f"was ended by signal {-self._status} ({signal.strsignal(-self._status)})"
        else:
            how = f"exited with status {self._status}"
        summary = f"Agent {self.program.name} {how}."
        # Mask before cutting, or the cut could leave half a secret.
        tail = self.program.mask(self._stderr.data.decode(errors="replace"), tokens)
        tail = tail.strip()[-_STDERR_SHOWN:].replace("```", "'''")
        return f"{summary}\n```\n{tail}\n```" if tail and last_words else summary

    def _flush(self) -> None:
        if self._stdin is None:
            return
        if not self._stdin.is_closing():
            self._stdin.write(b"".join(self._unsent))
        self._unsent.clear()
        if self._input_over:
            self._stdin.close()

    async def _supervise(self) -> None:
        loop, leader = asyncio.get_running_loop(), self._tree.leader
        reading = asyncio.StreamReaderProtocol(self.stdout)
        stdout, _ = await loop.connect_read_pipe(lambda: reading, Pipe(leader.stdout))
        stderr, _ = await loop.connect_read_pipe(lambda: self._stderr, Pipe(leader.stderr))
        stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, Pipe(leader.stdin))
        self._stdin = stdin
        self._flush()

        try:
            self._status = await self._tree.wait()
        except OSError as error:
            self._stderr.data_received(f"{error}\n".encode())
        await asyncio.to_thread(self._clean_up)

        # Something that escaped may hold the pipes open for ever.
        await asyncio.wait([self._stderr.closed], timeout=1)
        if not stdin.is_closing() or stdin.get_write_buffer_size():
            stdin.abort()
        stderr.close()
        loop.call_later(1, stdout.close)

    def _clean_up(self) -> None:
        if self._status is None:
            self._record.end_tree()
        self._record.remove()


class _Tail(asyncio.Protocol):
    """Drains a pipe, and keeps the end of what came."""

    def __init__(self) -> None:
        self.data = b""
        self.closed = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self.data = (self.data + data)[-_STDERR_KEPT:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
