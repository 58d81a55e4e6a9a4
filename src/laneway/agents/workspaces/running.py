"""How workspaces run things: git in worker threads, and a project's `setup` in a sandbox."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Protocol, TypeVar, TypeVarTuple

from msgspec import Struct

from laneway.agents.launch import Mount

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

Report = Callable[[str], None]
"""Is told what is going on, as Markdown. It may be told the same again, as a sign of life."""


async def in_thread(work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """In a thread of its own, so that a long checkout holds up no other lane.

    Unlike an executor's, it doesn't hold up the gateway's exit either. The work is safe to cut off.
    """
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="laneway-git", daemon=True).start()
    return await asyncio.wrap_future(future)


class View(Struct, frozen=True):
    """The part of the state folder that a session's process needs.

    No agent can replace one of these folders with a link, since none can write to their parents.
    """

    session_folder: Path
    own: tuple[Path, ...]
    borrowed: tuple[Path, ...] = ()
    """Only to read: the mirror, without which git doesn't work in a clone."""
    others: tuple[Path, ...] = ()
    """Only to read: the work of the other agents with this audience."""
    moved: tuple[Mount, ...] = ()
    """Folders that are shown at another path than their own."""


class Bench(Struct, frozen=True):
    """Where a spare checkout is set up."""

    root: Path
    """It lies in a folder of its own, beside its git directory."""
    within: Path
    mirror: Path
    home: Path
    """The same for all of a project's spares. Only the base's own code ever writes there."""


class Shell(Protocol):
    """Runs a shell line as one agent's commands run. A failure is given as Markdown."""

    async def run(
        self, line: str, cwd: Path, view: View, home: Path, hosts: Sequence[str], report: Report
    ) -> str | None:
        """With all that the lane has, and no more."""

    async def run_apart(self, line: str, bench: Bench, report: Report) -> str | None:
        """With every public host, and nothing of any lane."""

    async def hand_over(self, bench: Bench, version: str, home: Path, root: Path) -> None:
        """Make what `run_apart` has installed work for a lane, whose checkout is at `root`.

        `version` changes whenever it may have installed more.
        """
