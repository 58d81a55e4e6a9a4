"""The `Workspaces` port: a private folder, a shared folder or a clone for each lane."""

from __future__ import annotations

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.agents.acp.saved import Saved
from laneway.agents.git import GitError, Repository, checkout_around
from laneway.agents.launch import Launcher
from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import disk, erasing, layout, notes, transcripts
from laneway.agents.workspaces.running import Report, Shell, View, in_thread
from laneway.domain.authors import Author
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey
from laneway.domain.projects import Kept, Project, ProjectError, Readied, Topic
from laneway.domain.pushes import Naming, Push, PushError
from laneway.domain.work import Diff, Seat

# An agent with no repository needs none of git's parts, so each is imported late.
if TYPE_CHECKING:
    from laneway.agents.workspaces.clone import Clone
    from laneway.agents.workspaces.codebase import Codebase
    from laneway.agents.workspaces.reserve import Reserve

_LANES_REMEMBERED = 2048


class _Lane(Struct):
    key: LaneKey
    folder: Path
    session_folder: Path
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    cwd: Path | None = None
    needs: tuple[Path, ...] = ()
    """While all of these exist, `cwd` is still good. A clone's is never noted, since it is brought
    up to date for every turn."""
    readied: tuple[Topic, Path] | None = None
    """What `ready` has just done, so that the `prepare` which follows needn't do it again."""
    inode: int | None = None
    """That of the checkout at its last turn."""


class Folders:
    def __init__(
        self,
        state_dir: Path,
        agent: str,
        cwd: Path | None,
        clones: bool,
        launcher: Callable[[], Launcher] = Unconfined,
        projects: Sequence[Project] = (),
    ) -> None:
        """`launcher` gives the agent's sandbox. It is called in a thread, once git needs it."""
        self._state_dir = state_dir.resolve()
        self._agent = agent
        self._cwd = cwd.resolve() if cwd else None
        self._clones = clones
        self._launcher = cache(launcher)
        self._lanes: OrderedDict[LaneKey, _Lane] = OrderedDict()
        self._projects = {project.name: project for project in projects}
        self._codebases: dict[str, Codebase] = {}
        self._reserves: dict[str, Reserve] = {}
        self._wanted: set[str] = set()
        """The projects that a spare is kept of before any lane has asked."""
        self._let_go: dict[LaneKey, tuple[float, Seat]] = {}
        self.shell: Shell | None = None
        """Whoever builds the agent sets this. Without it, nothing is set up or kept in reserve."""

    def project(self, seat: Seat) -> Project | None:
        """None where the lane works in a plain folder, and has no clone."""
        return self._project(seat.topic.project)

    def source(self, seat: Seat) -> Path | None:
        """The operator's folder that the lane works in, or the one that it has a clone of."""
        project = self.project(seat)
        return self._codebase(project).repository.root if project else self._cwd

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

    async def remove_transcripts(
        self,
        seats: Collection[Seat],
        dropped: Collection[str],
        current: Collection[str],
        before: float,
    ) -> None:
        def remove() -> None:
            state_dir = self._state_dir
            sessions = {
                layout.session_of(layout.lane_folder(state_dir, seat.session, seat.lane))
                for seat in seats
                if layout.has_folder(state_dir, seat.lane)
            }
            shared = [layout.shared_transcripts(state_dir, self._agent)] if sessions else []
            gone, kept = _context_ids(dropped), _context_ids(current)
            for folder in (*map(layout.transcripts_in, sessions), *shared):
                transcripts.remove(folder, gone, kept, before)

        with self._as_agent_error():
            await asyncio.to_thread(remove)

    def view(self, seat: Seat) -> View:
        """Call `prepare` first, which makes these folders."""
        lane = self._lane(seat)
        lanes = lane.folder.parent
        if project := self.project(seat):
            clones = layout.clones_of(lane.session_folder)
            mirror = self._codebase(project).mirror_folder
            return View(lane.session_folder, (lanes, clones), (mirror,), (clones.parent,))
        if self._cwd is None:
            return View(lane.session_folder, (lanes, lane.session_folder / "work"))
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
            return await in_thread(self._find, self._lane(seat), seat)

    async def ready(self, seat: Seat, hosts: Sequence[str], report: Report) -> Readied | None:
        from laneway.agents.workspaces.readying import Readying

        lane, shell = self._lane(seat), self.shell
        async with lane.lock:
            with self._as_agent_error():
                if (clone := await in_thread(self._open, lane, seat)) is None:
                    return None

                async def set_up(line: str) -> str | None:
                    assert shell
                    view, home = self.view(seat), self.home(seat)
                    return await shell.run(line, clone.cwd, view, home, hosts, report)

                reserve = self._reserve(clone.codebase)
                readied = await Readying(
                    clone, reserve, shell, self.home(seat), set_up, report
                ).run()
                inode = clone.root.stat().st_ino
        if reserve:
            reserve.note_turn(seat.lane)
        # A command or another process may have released it and made it again in between.
        remade = readied.remade or lane.inode not in (None, inode)
        lane.readied, lane.inode = (seat.topic, clone.cwd), inode
        return replace(readied, remade=remade)

    async def prepare(self, seat: Seat) -> Path:
        lane = self._lane(seat)
        async with lane.lock:
            readied, lane.readied = lane.readied, None
            if readied and readied[0] == seat.topic and readied[1].exists():
                return readied[1]
            is_whole = all(os.access(path, os.F_OK) for path in lane.needs)
            if lane.cwd and not seat.topic.project and is_whole:
                return lane.cwd
            with self._as_agent_error():
                return await in_thread(self._prepare, lane, seat)

    async def export(self, seat: Seat) -> None:
        if (self._cwd or self._projects) and layout.has_folder(self._state_dir, seat.lane):
            with self._as_agent_error():
                await in_thread(self._export, self._lane(seat), seat)

    async def set_author(self, seat: Seat, author: Author | None) -> None:
        def write() -> None:
            if clone := self._clone(lane, seat):
                clone.set_author(author)

        if self._projects or (self._cwd and self._clones):
            lane = self._lane(seat)
            with self._as_agent_error():
                await in_thread(write)

    async def diff(self, seat: Seat, path: str = "") -> Diff:
        lane = self._lane(seat)
        async with lane.lock:
            with self._as_agent_error():
                return await in_thread(self._diff, lane, seat, path)

    async def plan_push(self, seat: Seat, naming: Naming) -> Push:
        lane = self._lane(seat)
        with self._as_agent_error():
            return await in_thread(lambda: self._pushable(lane, seat).plan_push(naming))

    async def push(self, seat: Seat, push: Push) -> None:
        lane = self._lane(seat)
        with self._as_agent_error():
            await in_thread(lambda: self._pushable(lane, seat).push(push))

    async def note_merged(self, seat: Seat, commit: str, into: str) -> None:
        if layout.has_folder(self._state_dir, seat.lane):
            lane = self._lane(seat)
            # The thread is being told too, and what it says next must wait for this.
            async with lane.lock:
                with self._as_agent_error():
                    await in_thread(lambda: self._pushable(lane, seat).note_merged(commit, into))

    async def describe(self, seat: Seat) -> str:
        with self._as_agent_error():
            if (project := await in_thread(self.project, seat)) is None:
                raise AgentError("No project is set here. Add `[projects.NAME]` to my config.")
            return await in_thread(lambda: self._codebase(project).describe(seat.topic.branch))

    async def base_branch(self, seat: Seat) -> str | None:
        def find() -> str | None:
            if (project := self.project(seat)) is None:
                return None
            (codebase := self._codebase(project)).fetch()
            return codebase.mirror().contents.base_branch

        with self._as_agent_error():
            return await in_thread(find)

    async def remote_url(self, seat: Seat) -> str | None:
        def find() -> str | None:
            remote = (project := self.project(seat)) and self._codebase(project).remote
            return remote.url if remote else None

        with self._as_agent_error():
            return await in_thread(find)

    async def reclaim(
        self, seat: Seat, *, unless_at_work: bool = False, unused_since: float | None = None
    ) -> Kept | None:
        if not layout.has_folder(self._state_dir, seat.lane):
            return None
        lane, kept = self._lane(seat), []
        async with lane.lock:
            lane.readied = None
            with self._as_agent_error():
                for clone in await in_thread(self._all_clones, lane, seat):
                    kept.append(await in_thread(clone.reclaim, unless_at_work, unused_since))
        return kept[0] if kept else None

    def attend(self, seat: Seat) -> None:
        self._let_go.pop(seat.lane, None)

    def let_go(self, seat: Seat, after: float = 0) -> None:
        """The agent says that none of its processes works in the lane's folder any more."""
        if self._cwd or self._projects:
            self._let_go[seat.lane] = time.monotonic() + after, seat

    def unattended(self) -> Iterator[Seat]:
        for lane, entry in list(self._let_go.items()):
            if entry[0] <= time.monotonic() and self._let_go.get(lane) is entry:
                for reserve in self._reserves.values():
                    reserve.note_closed(lane)
                yield self._let_go.pop(lane)[1]

    def keep_spare_of(self, project: str) -> None:
        self._wanted.add(project)

    async def tend(self) -> None:
        for name in self._wanted | self._reserves.keys():
            # A lane that needs the project will hear what is wrong with it.
            with suppress(AgentError), self._as_agent_error():
                if name not in self._reserves:
                    self._reserve(await in_thread(self._codebase, self._projects[name]))
                if (reserve := self._reserves.get(name)) and reserve.is_due:
                    await reserve.fill()

    async def empty_trash(self) -> None:
        if (trash := layout.trash_folder(self._state_dir)).is_dir() and any(trash.iterdir()):
            with self._as_agent_error():
                await in_thread(disk.empty, trash)

    async def erase(self, seats: Sequence[Seat]) -> list[Path]:
        folders = {}
        for seat in seats:
            if layout.has_folder(self._state_dir, seat.lane):
                lane = self._lane(seat)
                # A clone that can't be judged stays, like one with unsaved work.
                async with lane.lock:
                    with suppress(OSError, GitError):
                        for clone in await in_thread(self._all_clones, lane, seat):
                            await in_thread(clone.erase)
                folders[seat.lane] = lane.folder
            self._lanes.pop(seat.lane, None)
        await self.empty_trash()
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

    def _open(self, lane: _Lane, seat: Seat) -> Clone | None:
        """Make the lane's own folders."""
        layout.make_lane_folder(lane.folder)
        # Another process may have erased the lane since it was last here.
        layout.link_folder(self._state_dir, lane.key, lane.folder)
        layout.note_agent(lane.session_folder, self._agent)
        return self._clone(lane, seat)

    def _prepare(self, lane: _Lane, seat: Seat) -> Path:
        if clone := self._open(lane, seat):
            if clone.project.url and not clone.is_checked_out:
                clone.fetch()
            clone.restore()
            return clone.cwd
        if self._cwd is None:
            cwd = lane.session_folder / "work"
            disk.refuse_links(cwd)
            cwd.mkdir(exist_ok=True)
        else:
            cwd = self._shared_folder()
        lane.cwd, lane.needs = cwd, (cwd, layout.link_to(self._state_dir, lane.key))
        return cwd

    def _find(self, lane: _Lane, seat: Seat) -> Path | None:
        if clone := self._clone(lane, seat):
            clone.convert()
        return clone.cwd if clone and clone.is_checked_out and clone.cwd.exists() else None

    def _export(self, lane: _Lane, seat: Seat) -> None:
        if clone := self._clone(lane, seat):
            clone.export()

    def _diff(self, lane: _Lane, seat: Seat, path: str) -> Diff:
        if clone := self._clone(lane, seat):
            was_thin = clone.note().thin
            diff = clone.diff(path)
            if was_thin:
                clone.reclaim()
            return diff
        if self._cwd and self._repository:
            from laneway.agents.workspaces import changes
            from laneway.agents.workspaces.source import Source

            source = Source(self._repository)
            return changes.of_shared_folder(source, self._cwd, self._launcher(), path)
        return Diff("The working folder is not a git repository, so there is no diff to show.")

    def _pushable(self, lane: _Lane, seat: Seat) -> Clone:
        if clone := self._clone(lane, seat):
            return clone
        raise PushError("This agent has no clone of a project, so there is no branch to push.")

    def _clone(self, lane: _Lane, seat: Seat) -> Clone | None:
        if project := self.project(seat):
            from laneway.agents.workspaces.clone import Clone

            return Clone(self._codebase(project), seat, lane.folder, self._launcher())
        return None

    def _all_clones(self, lane: _Lane, seat: Seat) -> list[Clone]:
        """The seat's own, and then those of the lane's other topics that the config still has."""
        noted = (
            notes.read(path).seat for path in layout.notes_of(self._state_dir, lane.folder.name)
        )
        known = {*self._projects, *([""] if self._cwd else [])}
        seats = [seat, *(one for one in noted if one and one.topic.project in known)]
        clones = filter(None, (self._clone(lane, one) for one in seats))
        return [*{clone.root: clone for clone in clones}.values()]

    def _project(self, name: str | None) -> Project | None:
        if name and name not in self._projects:
            raise AgentError(f"The config has no project named {name} any more.")
        if name or not self._cwd:
            return self._projects.get(name or next(iter(self._projects), ""))
        return Project("", path=self._cwd) if self._clones and self._repository else None

    def _codebase(self, project: Project) -> Codebase:
        if project.name not in self._codebases:
            from laneway.agents.workspaces.codebase import Codebase, variant_of

            variant = variant_of(self._state_dir, project, self._projects.values())
            self._codebases[project.name] = Codebase(self._state_dir, project, variant)
        return self._codebases[project.name]

    def _reserve(self, codebase: Codebase) -> Reserve | None:
        name = codebase.project.name
        if name and self.shell and name not in self._reserves:
            from laneway.agents.workspaces.reserve import Reserve

            folder = layout.reserve_folder(self._state_dir, self._agent, name)
            self._reserves[name] = Reserve(folder, codebase, self._launcher(), self.shell)
        return self._reserves.get(name)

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
        except ProjectError:
            raise
        except (OSError, GitError) as error:
            raise AgentError(f"Can't use the workspace of agent {self._agent}: {error}") from error


def _context_ids(saved: Iterable[str]) -> set[str]:
    return {context.id for text in saved if (context := Saved.parse(text))}
