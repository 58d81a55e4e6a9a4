"""What an agent's commands have left running, found by looking at its process tree.

No agent reports all of it: `nohup npm run dev &` is a command that has finished.
"""

import asyncio
import os
import shlex
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath

import psutil
from msgspec import Struct, field

from laneway.agents.warden import GRACE
from laneway.domain.work import Closing

_SHELLS = ("sh", "bash", "dash", "zsh", "fish")
_BETWEEN_LOOKS = 2.0


class Job(Struct, eq=False):
    """The processes of one command."""

    id: int
    command: str
    cwd: Path
    members: list[psutil.Process]

    @property
    def is_running(self) -> bool:
        return any(map(_is_alive, self.members))

    def end(self) -> None:
        """By SIGTERM, and soon after by SIGKILL. This blocks."""
        for signal in (psutil.Process.terminate, psutil.Process.kill):
            self.members = list(dict.fromkeys(self._with_descendants()))
            for member in self.members:
                with suppress(psutil.Error):
                    signal(member)
            psutil.wait_procs(self.members, timeout=GRACE)

    def _with_descendants(self) -> Iterator[psutil.Process]:
        for member in filter(_is_alive, self.members):
            yield member
            with suppress(psutil.Error):
                yield from member.children(recursive=True)


class Jobs(Struct, eq=False):
    """Those of one turn. This is the port `BackgroundWork`."""

    jobs: list[Job]
    closing: Closing | None = None
    _closed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def commands(self) -> list[str]:
        if not self.closing:
            self.jobs = [job for job in self.jobs if job.is_running]
        return [job.command for job in self.jobs]

    def note_closing(self, why: Closing) -> None:
        """From here on, `commands` stays what was running at this moment."""
        if self.commands and not self.closing:
            self.closing = why
            self._closed.set()

    async def pause(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_BETWEEN_LOOKS):
                await self._closed.wait()

    async def end(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(job.end) for job in self.jobs))


def below(leader: int) -> list[Job]:
    """Every command that runs below a process, which leads a session of its own. This blocks."""
    children: dict[int, list[psutil.Process]] = defaultdict(list)
    with suppress(psutil.Error):
        for process in psutil.Process(leader).children(recursive=True):
            with suppress(psutil.Error):
                children[process.ppid()].append(process)

    groups: dict[int, list[psutil.Process]] = defaultdict(list)
    pending: list[tuple[psutil.Process, int | None]] = [(top, None) for top in children[leader]]
    while pending:
        process, group = pending.pop(0)
        with suppress(OSError):
            # Agents give each command a session, which also holds what it has orphaned.
            session = os.getsid(process.pid)
            if group is None and not _is_part_of_agent(process, session == leader):
                group = process.pid if session == leader else session
            if group is not None and _is_alive(process):
                groups[group].append(process)
        pending += [(child, group) for child in children[process.pid]]

    jobs = []
    for group, members in groups.items():
        with suppress(psutil.Error):
            jobs.append(Job(group, _command_of(members), Path(members[0].cwd()), members))
    return jobs


def _is_part_of_agent(process: psutil.Process, in_its_session: bool) -> bool:
    """An agent feeds its own helpers, such as MCP servers, through their standard input."""
    descriptors = Path(f"/proc/{process.pid}/fd")
    try:
        source = (descriptors / "0").readlink()
    except OSError:
        # Either it has closed its input, or this system doesn't tell.
        return in_its_session and not os.access(descriptors, os.R_OK)
    return str(source).startswith(("pipe:", "socket:"))


def _command_of(members: list[psutil.Process]) -> str:
    """Not that of the shell around it, which is mostly the agent's own script."""
    lines = [line for member in members if (line := member.cmdline())] or [[members[0].name()]]
    is_wrapper = [PurePath(line[0]).name in _SHELLS and len(line) > 2 for line in lines]
    program, *arguments = lines[0 if all(is_wrapper) else is_wrapper.index(False)]
    # A program that has set its own title, as npm does, has it all in the first word.
    return f"{PurePath(program).name} {shlex.join(filter(None, arguments))}".strip()


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
