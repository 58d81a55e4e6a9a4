"""Checkouts of a project's base that are prepared before any lane asks for one.

No agent can reach a spare, so it holds only the base's own code. That is why `setup` may use every
public host here, and nowhere else.
"""

import asyncio
import json
import math
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from laneway.agents.git import Git, GitError
from laneway.agents.launch import Launcher, Mount
from laneway.agents.workspaces import disk, filters, following, gitdir, layout, notes, unsaved
from laneway.agents.workspaces.codebase import Codebase
from laneway.agents.workspaces.notes import Prepared
from laneway.agents.workspaces.parts import Part
from laneway.agents.workspaces.running import Bench, Report, Shell, in_thread
from laneway.domain.keys import LaneKey

# Sooner than a turn would, so that few turns wait for the remote.
_REFETCH_AFTER = 45
_REFETCH_WHEN_QUIET = 600
_IN_USE_FOR = 3600
_MOST_SPARES = 3
# The agent of a lane that has just taken a spare needs the machine more than the next spare does.
_HEAD_START = 1.5
_HOME_KEPT_FOR = 30 * 86400
_HOME = "home"
_HOME_BEGUN = f"{_HOME}.begun"
_GIT_DIRS = "[0-9a-f]*/*.git"


class _Stock(Struct, frozen=True):
    """The note of a spare that is whole. Whoever changes or takes the spare first removes it."""

    prepared: Prepared
    copied: str
    settings: dict[str, str] = {}
    """What `setup` has added to git's config, such as where its hooks are."""


class Spare:
    """Its methods block, and are for whoever holds its lock."""

    def __init__(self, folder: Path, codebase: Codebase, launcher: Launcher) -> None:
        self.folder = folder
        self.root = folder / layout.slug(codebase.label, 32)
        self.git_dir = folder / f"{self.root.name}.git"
        self.bench = Bench(
            self.root, codebase.within, codebase.mirror_folder, folder.parent / _HOME
        )
        self._codebase = codebase
        self._launcher = launcher
        self._note = folder.with_suffix(".note")
        self.stock: _Stock | None = None
        with suppress(ValueError):
            self.stock = msgspec.convert(json.loads(disk.read(self._note)), _Stock)

    @property
    def prepared(self) -> Prepared:
        return self.stock.prepared if self.stock else Prepared()

    @property
    def version(self) -> str:
        """Spares with the same one have had the same installed."""
        # In a new HOME, the same setup at the same commit may pick newer tools.
        prepared, begun = self.prepared, _written_at(self.folder.with_name(_HOME_BEGUN))
        return layout.digest(f"{prepared.commit} {prepared.recipe} {prepared.failure} {begun}", 12)

    def update(self, *, retry: bool) -> str | None:
        """Bring its files to the base. Gives that commit, unless it was prepared there already."""
        codebase, main = self._codebase, self._main()
        base, stock = codebase.start_of(main.mirror), self.stock
        if stock and (stock.prepared.recipe, stock.copied) != (codebase.recipe, _copied(codebase)):
            stock = None
        if stock and stock.prepared.commit == base and not (retry and stock.prepared.failure):
            return None
        self._note.unlink(missing_ok=True)
        if stock and not stock.prepared.failure:
            with suppress(GitError):
                following.move(main, self._tamed, base, None, force=True)
                return base
        disk.throw_away(self.folder, layout.trash_folder(codebase.state_dir))
        self.folder.mkdir()
        main.create(self.git_dir, base, None, base)
        main.create_submodules(self.git_dir, base)
        main.check_out(self.root, self._git)
        copy_ignored(codebase, self.root)
        return base

    def finish(self, commit: str, failure: str | None) -> None:
        main, codebase = self._main(), self._codebase
        made = unsaved.in_files(main, lambda part: self._git(part, part.root))
        settings = self._git(main, self.root).config(".", "--file", self.git_dir / "config")
        prepared = Prepared(commit, codebase.recipe, made.fingerprints(self.root), failure)
        added = {key: value for key, value in settings.items() if not gitdir.is_basic(key)}
        self.stock = _Stock(prepared, _copied(codebase), added)
        notes.write(self._note, self.stock)

    def give_all(self, lane: Part, draft: Path) -> Prepared:
        """For a new clone at the same commit: the files, and the index that describes them."""
        assert self.stock
        self._note.unlink()
        self.root.rename(draft)
        for part in lane.made():
            own = self.git_dir / part.git_dir.relative_to(lane.git_dir)
            names = [path.name for name in ("*index*", "hooks") for path in own.glob(name)]
            disk.link_into(part.git_dir, own, names)
            link = draft / part.root.relative_to(lane.root) / ".git"
            disk.write(link, gitdir.link_text(part.root, part.git_dir))
        with (lane.git_dir / "config").open("a") as config:
            config.write(gitdir.config_text(self.stock.settings))
        self._leave_for(lane)
        return self.prepared

    def give_ignored(self, lane: Part, draft: Path) -> Prepared:
        """For any other checkout: what `setup` has installed, which it may have no way to get."""
        self._note.unlink()
        given = {}
        for entry, fingerprint in self.prepared.made.items():
            if entry.startswith(unsaved.IGNORED) and disk.is_free(target := draft / entry[3:]):
                target.parent.mkdir(parents=True, exist_ok=True)
                (self.root / entry[3:]).rename(target)
                given[entry] = fingerprint
        self._leave_for(lane)
        return replace(self.prepared, commit="", made=given, failure=None)

    def _leave_for(self, lane: Part) -> None:
        """With no sandbox, `setup` saw the spare's real path, and may have written that down."""
        disk.throw_away(self.folder, layout.trash_folder(self._codebase.state_dir))
        if self._codebase.project.setup and not self._launcher.confines:
            self.folder.mkdir()
            self.root.symlink_to(lane.root)

    @property
    def is_there(self) -> bool:
        return self._note.exists()

    def _main(self) -> Part:
        return Part(self._codebase.mirror(), self.root, self.git_dir)

    def _git(self, part: Part, files: Path) -> Git:
        variables = {"GIT_DIR": str(part.git_dir), "GIT_WORK_TREE": str(files)}
        mounts = (Mount(self.folder, writable=True), Mount(self._codebase.mirror_folder))
        return Git(files, variables, {}, self._launcher, mounts)

    def _tamed(self, part: Part) -> Git:
        return filters.tamed(self._git(part, part.root), part.git_dir)[0]


class Reserve:
    """One agent's spares of one project. A lane that finds none makes its own."""

    def __init__(self, folder: Path, codebase: Codebase, launcher: Launcher, shell: Shell) -> None:
        self._folder = folder
        self._codebase = codebase
        self._launcher = launcher
        self._shell = shell
        self._open_lanes: set[LaneKey] = set()
        self._under_way: asyncio.Event | None = None
        self._filled_to = 0
        self._filled_at = self._used_at = self._taken_at = -math.inf

    @property
    def is_due(self) -> bool:
        period = _REFETCH_AFTER if self._is_in_use else _REFETCH_WHEN_QUIET
        is_stale = time.monotonic() - self._filled_at > period
        return (is_stale or self._filled_to != self._wanted) and not self._gives_way

    def note_turn(self, lane: LaneKey) -> None:
        if not self._is_in_use:
            self._open_lanes.clear()
        self._used_at = time.monotonic()
        self._open_lanes.add(lane)

    def note_closed(self, lane: LaneKey) -> None:
        self._open_lanes.discard(lane)

    async def fill(self) -> None:
        """Have as many spares ready as are wanted, at the newest base."""
        self._filled_at, self._filled_to = time.monotonic(), self._wanted
        await in_thread(self._codebase.fetch, _REFETCH_AFTER)
        self._renew_home()
        ready: set[Path] = set()
        while len(ready) < self._wanted and not self._gives_way:
            under_way = self._under_way = asyncio.Event()
            try:
                async with self._held(lambda _: None, retry=False, besides=ready) as spare:
                    ready.add(spare.folder)
            finally:
                self._under_way = None
                under_way.set()
            if spare.prepared.failure:
                break
        if not self._gives_way:
            with ExitStack() as locks:
                while surplus := self._find(locks, ready):
                    self._discard(surplus.folder)

    @asynccontextmanager
    async def spare(self, report: Report) -> AsyncIterator[Spare]:
        """One that is prepared, or whose setup has just failed. If it isn't taken, it stays."""
        self._note_taking()
        with ExitStack() as locks:
            is_one_free = self._find(locks) is not None
        if self._under_way and not is_one_free:
            # Only one lane can have the spare that is under way, so only one waits for it.
            under_way, self._under_way = self._under_way, None
            report("Preparing a checkout")
            await under_way.wait()
        try:
            async with self._held(report, retry=True) as spare:
                yield spare
        finally:
            self._note_taking()

    @property
    def _is_in_use(self) -> bool:
        return time.monotonic() - self._used_at < _IN_USE_FOR

    @property
    def _wanted(self) -> int:
        """The more threads are open, the likelier it is that several begin at once."""
        return max(1, min(len(self._open_lanes), _MOST_SPARES)) if self._is_in_use else 1

    @property
    def _gives_way(self) -> bool:
        return time.monotonic() - self._taken_at < _HEAD_START

    def _note_taking(self) -> None:
        self._taken_at, self._filled_to = time.monotonic(), 0

    @asynccontextmanager
    async def _held(
        self, report: Report, *, retry: bool, besides: Collection[Path] = ()
    ) -> AsyncIterator[Spare]:
        with ExitStack() as locks:
            spare = self._find(locks, besides) or self._begin(locks)
            try:
                if not spare.is_there:
                    report("Checking out")
                if commit := await in_thread(lambda: spare.update(retry=retry)):
                    line = self._codebase.project.setup
                    failure = (
                        await self._shell.run_apart(line, spare.bench, report) if line else None
                    )
                    await in_thread(spare.finish, commit, failure)
                yield spare
            finally:
                if not spare.is_there:
                    self._discard(spare.folder)

    def _find(self, locks: ExitStack, besides: Collection[Path] = ()) -> Spare | None:
        """The newest whole spare that nobody holds. If there is none, remove the half-made ones."""
        folders = {git_dir.parent for git_dir in self._folder.glob(_GIT_DIRS)}.difference(besides)
        for folder in sorted(folders, key=_finished_at, reverse=True):
            with suppress(Timeout), ExitStack() as held:
                held.enter_context(_lock(folder))
                if (spare := Spare(folder, self._codebase, self._launcher)).stock:
                    locks.enter_context(held.pop_all())
                    return spare
                self._discard(folder)
        return None

    def _begin(self, locks: ExitStack) -> Spare:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        folder = self._folder / secrets.token_hex(4)
        locks.enter_context(_lock(folder))
        return Spare(folder, self._codebase, self._launcher)

    def _renew_home(self) -> None:
        """Package caches only grow, so now and then `setup` starts again from an empty HOME."""
        begun = self._folder / _HOME_BEGUN
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        if not begun.exists():
            begun.touch()
        if self._is_in_use or time.time() - begun.stat().st_mtime < _HOME_KEPT_FOR:
            return
        with suppress(Timeout), ExitStack() as locks:
            # A spare may depend on what its setup has put there.
            names = {path.stem for path in self._folder.iterdir()} - {_HOME}
            spares = [self._folder / name for name in names]
            for folder in spares:
                locks.enter_context(_lock(folder))
            for folder in spares:
                self._discard(folder)
            disk.throw_away(self._folder / _HOME, layout.trash_folder(self._codebase.state_dir))
            begun.touch()

    def _discard(self, folder: Path) -> None:
        folder.with_suffix(".note").unlink(missing_ok=True)
        if any(folder.glob("*.git")):
            disk.throw_away(folder, layout.trash_folder(self._codebase.state_dir))
        folder.with_suffix(".lock").unlink(missing_ok=True)


def _lock(spare: Path) -> FileLock:
    return FileLock(spare.with_suffix(".lock"), thread_local=False, blocking=False)


def _finished_at(spare: Path) -> float:
    return _written_at(spare.with_suffix(".note"))


def _written_at(file: Path) -> float:
    with suppress(FileNotFoundError):
        return file.stat().st_mtime
    return 0


def copy_ignored(codebase: Codebase, root: Path) -> unsaved.Files:
    """Bring the project's `copy` to a checkout that no agent can reach yet."""
    entries, wanted = [], _originals(codebase)
    while wanted:
        original, name = wanted.pop()
        if disk.is_free(target := root / name):
            target.parent.mkdir(parents=True, exist_ok=True)
            if original.is_dir():
                shutil.copytree(original, target, symlinks=True)
            else:
                shutil.copy2(original, target)
            entries.append(f"{unsaved.IGNORED}{name}{'/' * original.is_dir()}")
        elif original.is_dir() and target.is_dir() and target.resolve() == target:
            # Git has a part of this folder, if only a `.gitkeep`.
            wanted += [(path, name / path.name) for path in original.iterdir() if path.exists()]
    return unsaved.Files(entries)


def _originals(codebase: Codebase) -> list[tuple[Path, Path]]:
    names = (codebase.within / name for name in codebase.project.copy)
    return [(path, name) for name in names if (path := codebase.repository.root / name).exists()]


def _copied(codebase: Codebase) -> str:
    """A digest of what `copy` would bring now."""
    originals = (path.resolve() for path, _ in _originals(codebase))
    return layout.digest(repr([unsaved.fingerprint(path) for path in originals]))
