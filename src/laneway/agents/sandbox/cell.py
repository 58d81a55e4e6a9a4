"""What one sandboxed process sees. A spare's view is empty at first, and widens later."""

import asyncio
import logging
import secrets
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from laneway.agents.program import Program
from laneway.agents.sandbox import bubblewrap
from laneway.agents.sandbox.bubblewrap import SandboxError
from laneway.agents.sandbox.hiding import Sandbox, Stamp, stamp
from laneway.agents.sandbox.mounts import Mount, is_hidden, plan
from laneway.agents.sandbox.transcripts import Transcripts
from laneway.agents.sandbox.tree import SandboxedTree
from laneway.agents.workspaces import View, layout

log = logging.getLogger(__name__)

COMMON_STORE = "all"
_SECONDS_BETWEEN_LOOKS = 0.25


class Cell:
    """A process's `store` is the folder that takes the agent's own transcripts."""

    def __init__(
        self,
        sandbox: Sandbox,
        transcripts: Transcripts | None,
        shared: Iterable[Path],
        *,
        across_sessions: bool = False,
    ) -> None:
        """`shared` are the operator's folders that the agent works in, whatever its session."""
        self.store_name: str | None = None
        """Set if only a process with this same store can resume the contexts that open here."""
        self.scratch: Path | None = None
        """A spare's store. If it is still there when the process ends, it is nobody's."""
        self._sandbox = sandbox
        self._transcripts = transcripts
        self._shared = tuple(shared)
        self._across_sessions = across_sessions
        self._views: dict[Path, View] = {}
        self._hidden: dict[Path, Stamp] = {}
        self._shown: dict[Path, Stamp] = {}
        self._lock = asyncio.Lock()

    def assign(self, view: View, store_name: str | None = None) -> None:
        """Say whom the process is to serve. If it is running already, `widen` must follow."""
        if self._transcripts and self._transcripts.variables and not self._across_sessions:
            self.store_name = self.store_name or store_name or secrets.token_hex(6)
        self._views[view.session_folder] = view

    def start(self, program: Program, cwd: Path) -> SandboxedTree:
        state_dir, bwrap = self._sandbox.state_dir, self._sandbox.bwrap
        if self._transcripts:
            program = replace(program, env=self._transcripts.environment(program.env, state_dir))
        self._program = program
        home = [Path(program.env["HOME"]).resolve()] if "HOME" in program.env else []
        used = [*self._shared, *home]

        self._hidden = self._sandbox.hidden(used)
        needed = [*self._sandbox.installation, *(Mount("write", folder) for folder in used)]
        self._plan = plan(self._hidden, needed)
        executable = Path(program.command[0])
        _refuse_hidden([*used, executable, executable.resolve()], self._plan)
        folders = self._new_folders()
        store = self._store_mounts(self._first_store())
        options = bwrap.options([*self._plan.values(), *self._sandbox.ssh_config, *folders, *store])
        options += ["--dir", state_dir / "tmp", "--dir", cwd, "--chdir", cwd]
        self._note_shown(folders)
        self._tree = SandboxedTree(bwrap.path, options, program, cwd)
        return self._tree

    async def widen(self) -> None:
        """Show the running process the folders of all the views that it was assigned."""
        async with self._lock:
            folders = self._new_folders()
            if not folders:
                return
            additions = list(folders)
            if self.scratch and self.store_name:
                # Bubblewrap must have mounted the store before it is renamed.
                await self._tree.init_pid()
                self._store().parent.mkdir(exist_ok=True)
                # The mounts follow their folders, and the files in them stay open.
                self.scratch.rename(self._store())
                self.scratch = None
            elif self.scratch:
                additions += self._store_mounts(self._store())
            await self._graft(additions)
            self._note_shown(folders)

    async def hide_again(self, private: dict[Path, Stamp]) -> None:
        """A file that takes a secret's place is not under the mount that hid the old one."""
        exposed = [
            Mount("hide", path)
            for path, now in private.items()
            if self._hidden.get(path) != now and not is_hidden(path.parent, self._plan)
        ]
        self._hidden |= private
        try:
            await self._graft(exposed)
        except OSError as error:
            log.warning("ending a process of agent %s: %s", self._program.name, error)
            self._tree.end()

    def has_lost(self, home: Path) -> bool:
        """Whether a session's folder was deleted. The process would never see its replacement."""
        view = self._views.get(home)
        folders = (*view.own, *view.borrowed, *view.others) if view else ()
        return any(stamp(each) != self._shown[each] for each in folders if each in self._shown)

    def _new_folders(self) -> list[Mount]:
        mounts = [Mount("write", folder) for view in self._views.values() for folder in view.own]
        mounts += [Mount("read", path) for view in self._views.values() for path in view.borrowed]
        # A shared process would show one audience what another agent did for another.
        if not self._across_sessions:
            mounts += [
                Mount("read", folder) for view in self._views.values() for folder in view.others
            ]
        return [mount for mount in mounts if mount.target not in self._shown]

    def _note_shown(self, folders: Iterable[Mount]) -> None:
        self._shown |= {folder.target: stamp(folder.target) for folder in folders}

    def _first_store(self) -> Path | None:
        if self._transcripts is None:
            return None
        if self._across_sessions:
            return layout.shared_transcripts(self._sandbox.state_dir, self._program.name)
        if self._views:
            return self._store()
        self.scratch = self._sandbox.state_dir / "processes" / f"spare-{secrets.token_hex(6)}"
        return self.scratch

    def _store(self) -> Path:
        return layout.transcripts_in(next(iter(self._views))) / (self.store_name or COMMON_STORE)

    def _store_mounts(self, store: Path | None) -> list[Mount]:
        if self._transcripts is None or store is None:
            return []
        return self._transcripts.mounts(self._program.env, self._sandbox.state_dir, store)

    async def _graft(self, mounts: list[Mount]) -> None:
        if mounts and (init := await self._tree.init_pid()):
            await asyncio.to_thread(bubblewrap.graft, init, mounts)


async def keep_hidden(sandbox: Sandbox, running: Collection[Cell | None]) -> None:
    """Hide each file that takes a secret's place, until no sandboxed process is left."""
    seen = None
    while cells := [cell for cell in running if cell]:
        if (stamps := sandbox.stamps()) != seen:
            private = sandbox.private()
            await asyncio.gather(*(cell.hide_again(private) for cell in cells))
        seen = stamps
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


def _refuse_hidden(needed: Iterable[Path], mounts: dict[Path, Mount]) -> None:
    for path in needed:
        if is_hidden(path, mounts):
            raise SandboxError(
                f"it needs {path}, which the sandbox hides with laneway's own files. "
                "Give state_dir a folder of its own."
            )
