"""Running a project's `setup`, in the same kind of sandbox as its agent."""

import asyncio
import io
import logging
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from msgspec.structs import replace

from laneway.agents.git import Git, GitError
from laneway.agents.launch import Launcher, Mount
from laneway.agents.presets import Preset
from laneway.agents.process import Process
from laneway.agents.program import program_for
from laneway.agents.sandbox import homes
from laneway.agents.sandbox.cell import COMMON_STORE, HOME, Cell
from laneway.agents.sandbox.network import Guest
from laneway.agents.starter import Starter
from laneway.agents.workspaces import disk, layout
from laneway.agents.workspaces.running import Bench, Report, View, in_thread
from laneway.domain.text import duration, fenced, literal

log = logging.getLogger(__name__)

TIMEOUT = 30 * 60
_CHECKOUTS = ".checkouts"
_CACHES = (".cache", ".npm/_cacache")
_SIGN_OF_LIFE_EVERY = 20
_BYTES_KEPT = 2**15
_LINES_SHOWN = 20
_CHARS_SHOWN = 1500
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0e-\x1f\x7f]")


class SetupShell:
    def __init__(self, starter: Starter, launcher: Launcher) -> None:
        self._starter = starter
        self._launcher = launcher

    async def run(
        self, line: str, cwd: Path, view: View, home: Path, hosts: Sequence[str], report: Report
    ) -> str | None:
        if cell := self._starter.cell():
            cell.assign(view, home, COMMON_STORE)
            cell.network.guests.add(guest := Guest())
            guest.grant(hosts)
        return await _run(self._starter, cell, line, cwd, report)

    async def run_apart(self, line: str, bench: Bench, report: Report) -> str | None:
        # With no preset it gets neither the agent's login nor its settings.
        spec, folder, alias = self._starter.spec, bench.root.parent, HOME / _alias(bench)
        spec = replace(spec, hosts=(*spec.hosts, "*"), lanes_per_process=None)
        starter = Starter(spec, Preset(), self._starter.pool, self._launcher, (), None)
        if (cell := starter.cell()) is None:
            return await _run(starter, None, line, bench.root / bench.within, report)
        # As a mount of its own, it can hold no hard link to a cache that all audiences get.
        moved = Mount(alias.parent, writable=True, source=folder)
        view = View(folder, (folder,), (bench.mirror,), moved=(moved,))
        cell.assign(view, bench.home, COMMON_STORE)
        return await _run(starter, cell, line, folder, report, alias / bench.within)

    async def hand_over(self, bench: Bench, version: str, home: Path, root: Path) -> None:
        if self._launcher.confines:
            if self._starter.spec.across_sessions:
                home = layout.shared_home(self._starter.pool.state_dir, self._starter.spec.name)
            await in_thread(self._hand_over, bench, version, home, root)

    def _hand_over(self, bench: Bench, version: str, home: Path, root: Path) -> None:
        # A virtualenv's scripts, for one, hold the path at which they were installed.
        homes.add_link(home, _alias(bench), root)
        # The folder on which the spare was mounted.
        with suppress(OSError):
            (bench.home / _alias(bench).parent).rmdir()
        ours, mark = (_CHECKOUTS, homes.LINKS), PurePath(_CHECKOUTS, bench.home.parent.name)
        installed = [path for path in bench.home.iterdir() if path.name not in ours]
        # Even finding that nothing is new takes a while in a large cache.
        if not installed or homes.target_of(home, mark) == version:
            return
        # In a sandbox, where a link that the agent has put in its HOME leads nowhere.
        mounts = (Mount(bench.home), Mount(home, writable=True))
        sandbox = Git(home, launcher=self._launcher, mounts=mounts)
        try:
            sandbox.stream(["cp", "-afu", "--reflink=auto", *installed, home], io.BytesIO())
            homes.add_link(home, mark, Path(version))
        except GitError as error:
            log.warning("some of what setup has installed is missing in %s: %s", home, error)


def drop_caches(home: Path, trash: Path) -> None:
    """Give up a HOME's package caches. The next `hand_over` brings those that `setup` has."""
    if (checkouts := home / _CHECKOUTS).is_dir() and not checkouts.is_symlink():
        for mark in filter(Path.is_symlink, checkouts.iterdir()):
            mark.unlink()
        for name in _CACHES:
            if disk.is_inside(home, name) and not (home / name).is_symlink():
                disk.throw_away(home / name, trash)


def _alias(bench: Bench) -> PurePath:
    """Where a sandbox shows the spare, inside HOME."""
    return PurePath(_CHECKOUTS, bench.root.parent.name, bench.root.name)


async def _run(
    starter: Starter,
    cell: Cell | None,
    line: str,
    cwd: Path,
    report: Report,
    inside: Path | None = None,
) -> str | None:
    """`inside` is a folder to go on to, which only the sandbox has."""
    script = f"exec 2>&1\ncd {shlex.quote(str(inside or cwd))} || exit\n{line}"
    spec = replace(starter.spec, command=("/bin/sh", "-c", script))
    process = starter.pool.launch(program_for(spec, starter.preset), cell, cwd)
    process.close_input()
    output = bytearray()
    reading = asyncio.create_task(_read(process, output))
    try:
        for _ in range(0, TIMEOUT, _SIGN_OF_LIFE_EVERY):
            report(f"Setting up: {literal(line)}")
            if (await asyncio.wait([reading], timeout=_SIGN_OF_LIFE_EVERY))[0]:
                if (status := reading.result()) == 0:
                    return None
                how = f"exited with status {status}" if status and status > 0 else "was killed"
                break
        else:
            how = f"took more than {duration(TIMEOUT)}"
    finally:
        reading.cancel()
        process.end()
        await process.wait()
    # Mask before cutting, or the cut could leave half a secret.
    said = _ESCAPES.sub("", process.program.mask(output.decode(errors="replace")))
    if tail := "\n".join(said.strip().splitlines()[-_LINES_SHOWN:])[-_CHARS_SHOWN:]:
        return f"The project's setup {how}:\n\n{fenced(tail)}"
    return f"The project's setup {how}, and printed nothing."


async def _read(process: Process, output: bytearray) -> int | None:
    while chunk := await process.stdout.read(2**16):
        output[:] = (output + chunk)[-_BYTES_KEPT:]
    return await process.wait()
