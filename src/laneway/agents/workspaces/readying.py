"""Getting a lane's clone ready for a turn: fetched, checked out, up to date and set up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from laneway.agents.workspaces.clone import Clone
from laneway.agents.workspaces.following import Standing
from laneway.agents.workspaces.remote import Fetched
from laneway.agents.workspaces.reserve import Reserve
from laneway.agents.workspaces.running import Report, Shell, in_thread
from laneway.domain.projects import Readied
from laneway.domain.text import counted, duration, literal

_HELD_BACK = (
    "The newest base needs a submodule's commit that the operator's checkout lacks. "
    "Run `git pull --recurse-submodules` there."
)


@dataclass
class Readying:
    clone: Clone
    reserve: Reserve | None
    shell: Shell | None
    home: Path
    set_up_in_lane: Callable[[str], Awaitable[str | None]]
    report: Report

    async def run(self) -> Readied:
        clone, setup = self.clone, self.clone.project.setup
        before = await in_thread(clone.note)
        if before.seat is None:
            self.report(f"Fetching {literal(clone.codebase.label)}")
        fetched = await in_thread(clone.fetch)
        remade = await self._restore()
        standing = await in_thread(clone.follow)
        tried = remade
        is_due = await in_thread(clone.needs_setup) if setup and self.shell else False
        if setup and is_due:
            tried = True
            # What the lane's own hosts can't install may be in a spare, which had them all.
            if await self._set_up(setup) and not remade:
                await in_thread(clone.reclaim)
                if (remade := await self._restore()) and await in_thread(clone.needs_setup):
                    await self._set_up(setup)
        failure = (await in_thread(clone.note)).prepared.failure if setup else None
        fault = fetched.fault if fetched else None
        fault = _HELD_BACK if standing.held_back else fault
        away = _away(fault, fetched, standing) if fault and fetched else None
        is_news = await in_thread(clone.note_fault, fault)
        notices = [away] if away and is_news else []
        if failure and tried:
            notices.append(
                f"{failure}\n\nThe agent starts anyway. After `!done`, setup runs again."
            )
        notes = [*_for_agent(standing, is_new=before.seat is None), *filter(None, [away, failure])]
        return Readied(standing.summary, before.seat is None, remade, tuple(notes), tuple(notices))

    async def _restore(self) -> bool:
        """Whether the checkout had to be made."""
        clone = self.clone
        if self.reserve is None or self.shell is None or not await in_thread(clone.wants_spare):
            return await in_thread(clone.restore)
        async with self.reserve.spare(self.report) as spare:
            if clone.project.setup:
                await self.shell.hand_over(spare.bench, spare.version, self.home, clone.root)
            # A thread can't be cancelled, so the spare stays held until it has finished.
            taking = asyncio.create_task(in_thread(clone.restore, spare))
            try:
                return await asyncio.shield(taking)
            finally:
                await asyncio.wait([taking])

    async def _set_up(self, line: str) -> str | None:
        before = await in_thread(self.clone.own_files)
        failure = await self.set_up_in_lane(line)
        await in_thread(self.clone.note_setup, before, failure)
        return failure


def _away(fault: str, fetched: Fetched, standing: Standing) -> str:
    known = "the operator's own copy"
    if fetched.fetched_at and not standing.held_back:
        known = f"what I fetched {duration(time.time() - fetched.fetched_at)} ago"
    return f"{fault} Work goes on from {known}, with {standing.target}."


def _for_agent(standing: Standing, *, is_new: bool) -> Iterator[str]:
    if standing.moved and not is_new:
        yield (
            f"Your checkout had no work of its own, and was moved on to {standing.target}. "
            "Files may have changed since you read them."
        )
    if standing.behind:
        yield (
            f"Your branch is {counted(standing.behind, 'commit')} behind {standing.target}. "
            f"It was left as it is. To catch up, merge {standing.ref} or rebase on it."
        )
