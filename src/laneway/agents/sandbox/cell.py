"""The sandbox of one process. A spare's is empty at first, and is given a session's later."""

import asyncio
import os
import secrets
import tomllib
from pathlib import Path, PurePath

from laneway.agents.belongings import operators_home
from laneway.agents.git import checkout_around
from laneway.agents.launch import Launch, Launcher, Mount, Tree
from laneway.agents.program import PROXY_VARIABLE, Program, with_direct_hosts
from laneway.agents.sandbox import homes
from laneway.agents.sandbox.files import SandboxError
from laneway.agents.sandbox.grants import Grants
from laneway.agents.sandbox.login import Login
from laneway.agents.sandbox.network import PROXY_URL, Network
from laneway.agents.workspaces import View, layout

COMMON_STORE = "all"

# Paths inside every sandbox. HOME links to the other three, since a mount inside it would be
# covered when a spare's HOME is replaced.
HOME = Path("/sandbox/home")
_TRANSCRIPTS = Path("/sandbox/transcripts")
_LOGIN = Path("/sandbox/login")
_SETTINGS = Path("/sandbox/settings")
_PROFILE = Path("/etc/profile")
_DATABASES = "databases"


class Cell:
    """A process's `store` is the folder that takes the agent's own transcripts."""

    def __init__(
        self, launcher: Launcher, grants: Grants, login: Login | None, state_dir: Path
    ) -> None:
        self.across_sessions = grants.spec.across_sessions
        self.network = Network(grants.hosts(), grants.company_proxies(), grants.preset.telemetry)
        self.scratch = state_dir / "processes" / f"sandbox-{secrets.token_hex(6)}"
        """Its /tmp, and all else that ends with the process."""
        self.store_name: str | None = None
        """Set if only a process with this same store can resume the contexts that open here."""
        self._launcher = launcher
        self._grants = grants
        self._belongings = grants.preset.belongings
        self._login = login
        self._state_dir = state_dir
        self._views: dict[Path, set[View]] = {}
        """By session folder."""
        self._home = self.scratch / "home"
        self._store = self.scratch / "transcripts"
        self._is_spare = False
        self._shown: dict[Path, int | None] = {}
        """The inode of each of the sessions' folders, as it was mounted."""
        self._relied_on: dict[Path, dict[str, int | None]] = {}
        """The part of that which each session needs, kept at hand since every turn checks it."""
        self._lock = asyncio.Lock()
        if self.across_sessions:
            self._store = layout.shared_transcripts(state_dir, grants.spec.name)
            self._home = layout.shared_home(state_dir, grants.spec.name)

    def assign(self, view: View, home: Path, store_name: str | None = None) -> None:
        """Say whom the process is to serve. If it is running already, `widen` must follow."""
        if not self._views and not self.across_sessions:
            if self._belongings.databases:
                self.store_name = store_name or secrets.token_hex(6)
            stores = layout.transcripts_in(view.session_folder)
            self._home, self._store = home, stores / (self.store_name or COMMON_STORE)
        self._views.setdefault(view.session_folder, set()).add(view)
        self._relied_on.pop(view.session_folder, None)

    def start(self, program: Program, cwd: Path | None, *, on_terminal: bool = False) -> Tree:
        self._is_spare = not self._views and not self.across_sessions
        for name in ("tmp", "login", "settings", "state/processes/lobby"):
            (self.scratch / name).mkdir(0o700, parents=True)
        self._write_settings()
        folders = [self._furnished_home(), self._made_store(), *self._new_folders()]
        mounts = (
            Mount(Path("/tmp"), True, self.scratch / "tmp"),
            Mount(_LOGIN, True, self.scratch / "login"),
            Mount(_SETTINGS, False, self.scratch / "settings"),
            # An empty stand-in, since `widen` can mount only where a folder can be made.
            Mount(self._state_dir, True, self.scratch / "state"),
            *self._empty_profile(),
            *self._grants.mounts(),
            *folders,
        )
        launch = Launch(
            program.command,
            cwd or self._state_dir / "processes/lobby",
            self._environment(program),
            mounts,
            self._former_transcripts(),
            self.network.ports,
            self._grants.spec.max_processes,
            on_terminal,
        )
        self._tree = self._launcher.start(launch)
        self._note_shown(folders)
        if self._login:
            self._login.lend(self.scratch / "login" / self._login.kind.name)
        return self._tree

    async def widen(self) -> None:
        """Show the running process the folders of all the views that it was assigned."""
        async with self._lock:
            folders = self._new_folders()
            if self._is_spare:
                folders += [self._furnished_home(), await self._spares_store()]
            if folders:
                await self._tree.add(folders)
                self._note_shown(folders)
                self._is_spare = False

    def adopt_project(self, cwd: Path, source: Path | None) -> None:
        """What the operator has set for their own checkout is to hold in a lane's clone too."""
        if (mixed := self._belongings.mixed) is None:
            return
        theirs = source and (checkout_around(source.resolve()) or source.resolve())
        entry = {str(checkout_around(cwd) or cwd): mixed.project_settings(self._grants.env, theirs)}

        def with_entry(own: homes.Json) -> homes.Json:
            others = projects if isinstance(projects := own.get("projects"), dict) else {}
            return own | {"projects": others | entry}

        homes.update(self._home, mixed.name, with_entry)

    def has_lost(self, session_folder: Path) -> bool:
        """Whether a session's folder was deleted. The process would never see its replacement."""
        if (inodes := self._relied_on.get(session_folder)) is None:
            inodes = self._relied_on[session_folder] = {
                str(folder): self._shown[folder]
                for view in self._views.get(session_folder, ())
                for folder in (self._home, self._store, *view.own, *view.borrowed, *view.others)
                if folder in self._shown
            }
        return [*map(_inode, inodes)] != [*inodes.values()]

    def close(self) -> None:
        self.network.close()
        if self._login:
            self._login.take_back(self.scratch / "login" / self._login.kind.name)

    def _environment(self, program: Program) -> dict[str, str]:
        moved = {folder.variable for folder in self._belongings.folders}
        env = {
            name: value
            for name, value in program.env.items()
            if name not in moved and not PROXY_VARIABLE.fullmatch(name)
        }
        # That is where `pip install --user` has put what the operator's commands import.
        packages, search_path = operators_home(program.env) / ".local", env.get("PATH", "")
        if str(packages / "bin") in search_path.split(":") and any(packages.glob("lib/python*")):
            env.setdefault("PYTHONUSERBASE", str(packages))
        # And that is where a project's setup puts the commands that it installs for one user.
        env["PATH"] = f"{search_path}:{HOME}/.local/bin"
        for name, place in self._belongings.databases.items():
            env[name] = str(_TRANSCRIPTS / _DATABASES / place)
        env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), PROXY_URL)
        return with_direct_hosts(env) | {
            "HOME": str(HOME),
            "TMPDIR": "/tmp",
            "GIT_CONFIG_SYSTEM": str(_SETTINGS / "gitconfig"),
            "NODE_USE_ENV_PROXY": "1",
        }

    def _write_settings(self) -> None:
        folder = self.scratch / "settings"
        (folder / "gitconfig").write_text(self._grants.git_config)
        if self._belongings.rewritten:
            import tomlkit  # Slow to import, and only one agent needs it.

            file, rewrite = self._belongings.rewritten
            original = file.operators(self._grants.env)
            try:
                settings = rewrite(tomllib.loads(original.read_text()) if original.exists() else {})
            except (ValueError, TypeError) as error:
                raise SandboxError(f"{original} is not valid: {error}") from None
            (folder / file.name).write_text(tomlkit.dumps(settings))

    def _empty_profile(self) -> list[Mount]:
        """Agents run commands in login shells, and Debian's profile would replace their PATH."""
        (empty := self.scratch / "settings/profile").touch()
        return [Mount(_PROFILE.resolve(), source=empty)] if _PROFILE.exists() else []

    def _former_transcripts(self) -> dict[Path, Path]:
        """laneway 0.1 showed them in the operator's home, and Codex's database keeps that path."""
        files, env = self._belongings.transcripts(), self._grants.env
        return {file.operators(env).resolve(): _TRANSCRIPTS / file.name for file in files}

    def _furnished_home(self) -> Mount:
        belongings = self._belongings
        links = self._grants.links()
        links |= {file.in_home: _TRANSCRIPTS / file.name for file in belongings.transcripts()}
        if self._login:
            links[self._login.kind.in_home] = _LOGIN / self._login.kind.name
        if belongings.rewritten:
            file, _ = belongings.rewritten
            links[file.in_home] = _SETTINGS / file.name
        homes.link(self._home, links)
        if mixed := belongings.mixed:
            settings = mixed.settings(self._grants.env)
            homes.update(self._home, mixed.name, lambda own: _without(own, mixed.keys) | settings)
        return Mount(HOME, True, self._home)

    def _made_store(self) -> Mount:
        self._store.mkdir(0o700, parents=True, exist_ok=True)
        names = [file.name for file in self._belongings.transcripts()]
        for name in [*names, _DATABASES] if self._belongings.databases else names:
            if not PurePath(name).suffix and not (self._store / name).is_symlink():
                (self._store / name).mkdir(0o700, exist_ok=True)
        return Mount(_TRANSCRIPTS, True, self._store)

    async def _spares_store(self) -> Mount:
        if self.store_name and not self._store.exists():
            # Bubblewrap must have mounted the store before it is renamed.
            await self._tree.add([])
            self._store.parent.mkdir(exist_ok=True)
            # The databases in it stay open.
            (self.scratch / "transcripts").rename(self._store)
        return self._made_store()

    def _new_folders(self) -> list[Mount]:
        views = [view for of_session in self._views.values() for view in of_session]
        mounts = [Mount(folder, writable=True) for view in views for folder in view.own]
        mounts += [Mount(folder) for view in views for folder in view.borrowed]
        mounts += [mount for view in views for mount in view.moved]
        # A shared process would show one audience what another agent did for another.
        if not self.across_sessions:
            mounts += [Mount(folder) for view in views for folder in view.others]
        return [mount for mount in dict.fromkeys(mounts) if mount.path not in self._shown]

    def _note_shown(self, folders: list[Mount]) -> None:
        sources = [folder.source or folder.path for folder in folders]
        self._shown |= {source: _inode(source) for source in sources}
        self._relied_on.clear()


def _without(document: homes.Json, keys: tuple[str, ...]) -> homes.Json:
    return {key: value for key, value in document.items() if key not in keys}


def _inode(path: Path | str) -> int | None:
    try:
        return os.stat(path).st_ino  # noqa: PTH116
    except OSError:
        return None
