"""The `Workspaces` port: a private folder, a shared folder or a clone for each lane."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from laneway.agents.git import GitError, Repository, checkout_around
from laneway.agents.launch import Launcher
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import changes, disk, erasing, layout
from laneway.agents.workspaces.clone import Clone
from laneway.agents.workspaces.source import Source
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey
from laneway.domain.work import Seat

T = TypeVar("T")

_LANES_REMEMBERED = 2048
# Threads of its own, and enough of them that a few long checkouts hold up no other lane.
_workers = ThreadPoolExecutor(32, "laneway-git")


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


@dataclass(slots=True)
class _Lane:
    key: LaneKey
    folder: Path
    session_folder: Path
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    cwd: Path | None = None
    needs: tuple[Path, ...] = ()
    """While all of these exist, `cwd` is still good. A clone's is never noted, since its mirror
    is brought up to date for every turn."""


class Folders:
    def __init__(
        self,
        state_dir: Path,
        agent: str,
        cwd: Path | None,
        clones: bool,
        launcher: Callable[[], Launcher] = Unconfined,
    ) -> None:
        """`launcher` gives the agent's sandbox. It is called in a thread, once git needs it."""
        self._state_dir = state_dir.resolve()
        self._agent = agent
        self._cwd = cwd.resolve() if cwd else None
        self._clones = clones
        self._launcher = cache(launcher)
        self._lanes: OrderedDict[LaneKey, _Lane] = OrderedDict()

    def session_folder(self, seat: Seat) -> Path:
        """That of the lane's first session, since its files lie there."""
        return self._lane(seat).session_folder

    def files(self, seat: Seat) -> Path:
        files = self._lane(seat).folder / "files"
        with self._as_agent_error():
            disk.refuse_links(files)
        return files

    async def remove_files(self, seat: Seat, prefix: str) -> None:
        if layout.has_folder(self._state_dir, seat.lane):
            with self._as_agent_error():
                for path in self.files(seat).glob(f"{prefix}*"):
                    await asyncio.to_thread(disk.remove, path)

    def view(self, seat: Seat) -> View:
        """Call `prepare` first, which makes these folders."""
        lane = self._lane(seat)
        with self._as_agent_error():
            layout.make_lane_folder(lane.folder)
        lanes, clones = lane.folder.parent, layout.clones_of(lane.session_folder)
        if self._cwd is None:
            return View(lane.session_folder, (lanes, lane.session_folder / "work"))
        if self._clones and self._repository:
            mirror = layout.make_mirror_folder(self._state_dir, self._repository)
            return View(lane.session_folder, (lanes, clones), (mirror,), (clones.parent,))
        return View(lane.session_folder, (lanes,))

    def home(self, seat: Seat) -> Path:
        """The agent's HOME for the lane's audience. Whoever starts the agent makes it."""
        return layout.home_of(self._lane(seat).session_folder, self._agent)

    @property
    def shared(self) -> tuple[Path, ...]:
        """The operator's folders that every lane works in."""
        if self._cwd is None:
            return ()
        root = checkout_around(self._cwd)
        if root and self._clones:
            return ()
        return (self._cwd, root) if root and root != self._state_dir else (self._cwd,)

    async def clone(self, seat: Seat) -> Path | None:
        if not layout.has_folder(self._state_dir, seat.lane):
            return None
        with self._as_agent_error():
            return await _in_thread(self._find, self._lane(seat))

    async def prepare(self, seat: Seat) -> Path:
        lane = self._lane(seat)
        async with lane.lock:
            with self._as_agent_error():
                if lane.cwd and all(path.exists() for path in lane.needs):
                    return lane.cwd
                return await _in_thread(self._prepare, lane)

    async def export(self, seat: Seat) -> None:
        if self._cwd and self._clones and layout.has_folder(self._state_dir, seat.lane):
            with self._as_agent_error():
                await _in_thread(self._export, self._lane(seat))

    async def diff(self, seat: Seat) -> str:
        lane = self._lane(seat)
        async with lane.lock:
            with self._as_agent_error():
                return await _in_thread(self._diff, lane)

    async def reclaim(self, seat: Seat) -> None:
        lane = self._lane(seat)
        async with lane.lock:
            with self._as_agent_error():
                await _in_thread(self._reclaim, lane)

    async def erase(self, seats: Sequence[Seat]) -> list[Path]:
        folders = {}
        for seat in seats:
            if layout.has_folder(self._state_dir, seat.lane):
                lane = self._lane(seat)
                # A clone that can't be judged stays, like one with unsaved work.
                async with lane.lock:
                    with suppress(OSError, GitError):
                        await _in_thread(partial(self._reclaim, for_good=True), lane)
                folders[seat.lane] = lane.folder
            self._lanes.pop(seat.lane, None)
        with self._as_agent_error():
            return await asyncio.to_thread(erasing.erase, self._state_dir, self._agent, folders)

    def _lane(self, seat: Seat) -> _Lane:
        if seat.lane not in self._lanes:
            with self._as_agent_error():
                folder = layout.lane_folder(self._state_dir, seat.session, seat.lane)
            self._lanes[seat.lane] = _Lane(seat.lane, folder, layout.session_of(folder))
            if len(self._lanes) > _LANES_REMEMBERED:
                self._lanes.popitem(last=False)
        self._lanes.move_to_end(seat.lane)
        return self._lanes[seat.lane]

    def _prepare(self, lane: _Lane) -> Path:
        layout.make_lane_folder(lane.folder)
        # Another process may have erased the lane since it was last here.
        link = layout.link_folder(self._state_dir, lane.key, lane.folder)
        layout.note_agent(lane.session_folder, self._agent)
        if clone := self._clone(lane):
            clone.restore()
            return clone.cwd
        if self._cwd is None:
            cwd = lane.session_folder / "work"
            disk.refuse_links(cwd)
            cwd.mkdir(exist_ok=True)
        else:
            cwd = self._shared_folder()
        lane.cwd, lane.needs = cwd, (cwd, link)
        return cwd

    def _find(self, lane: _Lane) -> Path | None:
        if clone := self._clone(lane):
            clone.convert()
        return clone.cwd if clone and clone.cwd.exists() else None

    def _export(self, lane: _Lane) -> None:
        if clone := self._clone(lane):
            clone.export()

    def _diff(self, lane: _Lane) -> str:
        if clone := self._clone(lane):
            return clone.diff()
        if self._cwd and self._repository:
            return changes.of_shared_folder(Source(self._repository), self._cwd, self._launcher())
        return "The working folder is not a git repository, so there is no diff to show."

    def _reclaim(self, lane: _Lane, *, for_good: bool = False) -> None:
        if clone := self._clone(lane):
            clone.reclaim(for_good=for_good)

    def _clone(self, lane: _Lane) -> Clone | None:
        if not (self._cwd and self._clones and self._repository):
            return None
        within = self._cwd.relative_to(self._repository.root)
        return Clone(self._repository, within, lane.folder, self._launcher())

    @cached_property
    def _repository(self) -> Repository | None:
        return Repository.around(self._shared_folder())

    def _shared_folder(self) -> Path:
        if self._cwd is None or not self._cwd.is_dir():
            raise OSError(f"its cwd, {self._cwd}, is not a folder")
        return self._cwd

    @contextmanager
    def _as_agent_error(self) -> Iterator[None]:
        try:
            yield
        except (OSError, GitError) as error:
            raise AgentError(f"Can't use the workspace of agent {self._agent}: {error}") from error


async def _in_thread(work: Callable[[_Lane], T], lane: _Lane) -> T:
    return await asyncio.get_running_loop().run_in_executor(_workers, work, lane)
