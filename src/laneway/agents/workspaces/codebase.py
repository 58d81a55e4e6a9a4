"""Where a project's code comes from. Every call blocks, and belongs in a worker thread."""

import json
from collections.abc import Iterable
from pathlib import Path

from laneway import atomic
from laneway.agents.git import GitError, Repository, checkout_around
from laneway.agents.workspaces import disk, layout
from laneway.agents.workspaces.mirror import Mirror
from laneway.agents.workspaces.remote import FRESH_FOR, Fetched, Remote
from laneway.agents.workspaces.source import Source, stand_in
from laneway.domain.projects import Project, ProjectError
from laneway.domain.text import literal


class Codebase:
    """For a project with a `url`, a bare repository stands in for the operator's checkout."""

    def __init__(self, state_dir: Path, project: Project, variant: str = "") -> None:
        """`variant` tells apart several projects in one repository."""
        self.project = project
        self.variant = variant
        self.state_dir = state_dir
        self.within = Path()
        """The subfolder that lanes work in."""
        if project.path is None:
            bare = layout.repository_folder(state_dir, project.name)
            self.repository = Repository(bare, bare, bare)
        elif project.path.is_dir() and (found := Repository.around(project.path.resolve())):
            self.repository, self.within = found, project.path.resolve().relative_to(found.root)
        else:
            raise ProjectError(
                f"{project.path} is not in a git repository. "
                f"Check `path` in `[projects.{project.name}]`."
            )
        self.label = project.name or self.repository.root.name
        self.recipe = layout.digest(repr(project.setup), 8)

    @property
    def mirror_folder(self) -> Path:
        return layout.make_mirror_folder(self.state_dir, self.repository, self.variant)

    @property
    def remote(self) -> Remote | None:
        return self._remote(self._source())

    def fetch(self, max_age: float = FRESH_FOR) -> Fetched | None:
        """None if there is no remote to follow."""
        if remote := self._followed(self._source()):
            return remote.fetch(max_age, lambda: self.mirror().contents.branches)
        return None

    def mirror(self) -> Mirror:
        """Up to date with the operator's repository, and with what was last fetched."""
        source = self._source()
        remote = self._followed(source)
        return Mirror(self.mirror_folder, source, self._locks, None, self.project, remote)

    def describe(self, branch: str | None) -> str:
        """Where new work would start, as Markdown."""
        # A branch that someone names may have been pushed a moment ago.
        fetched, mirror = self.fetch(0 if branch else FRESH_FOR), self.mirror()
        start, name = self.start_of(mirror, branch), branch or mirror.contents.base_branch
        text = f"**{literal(self.label)}**, from {literal(name or 'HEAD')} at {start[:7]}."
        return f"{text} {fetched.fault}" if fetched and fetched.fault else text

    def start_of(self, mirror: Mirror, branch: str | None = None) -> str:
        """The commit at which work on this branch starts, or on the base."""
        contents, project = mirror.contents, self.project
        if tip := contents.branches.get(branch) if branch else contents.base:
            return tip
        if mirror.remote and (fault := mirror.remote.fetched.fault):
            raise ProjectError(fault)
        if branch or (project.base and contents.branches):
            names = ", ".join(map(literal, sorted(contents.branches, key=len)[:10]))
            fix = "Pick another with `!project`" if branch else "Check `base` in the config"
            raise ProjectError(
                f"{literal(self.label)} has no branch {literal(branch or project.base or '')}. "
                f"{fix}. Among its branches: {names}."
            )
        if project.url:
            raise ProjectError(f"{literal(project.url)} has no commit to branch from. Push one.")
        other = "." if project.name else ', or set workspace = "shared".'
        raise GitError(f"{self.repository.root} has no commit to branch from. Make one{other}")

    @property
    def _locks(self) -> Path:
        return layout.make_locks_folder(self.state_dir)

    def _source(self) -> Source:
        if self.project.url:
            return stand_in(self.repository.root, self.mirror_folder, self._locks)
        return Source(self.repository)

    def _followed(self, source: Source) -> Remote | None:
        """A shallow or partial history has gaps that the remote would take for filled."""
        return None if source.is_partial or source.is_shallow else self._remote(source)

    def _remote(self, source: Source) -> Remote | None:
        if not (url := self.project.url or source.config.get("remote.origin.url")):
            return None
        if ":" not in url:
            url = str(source.root / Path(url).expanduser())
        return Remote(self.project, url, self.mirror_folder, self._locks)


def variant_of(state_dir: Path, project: Project, projects: Iterable[Project]) -> str:
    """Empty for the one project of a repository that has the clones of a `cwd` there.

    It is noted, so that no lane is parted from its clone when the config's projects change.
    """
    if not (project.name and project.path and (root := checkout_around(project.path.resolve()))):
        return ""
    names = [
        one.name for one in projects if one.path and checkout_around(one.path.resolve()) == root
    ]
    note = layout.make_locks_folder(state_dir) / f"{layout.digest(str(root))}.variants"
    noted: dict[str, str] = json.loads(disk.read(note) or "{}")
    if project.name not in noted:
        # One that has left the config may have been renamed, so its clones pass on.
        noted = {name: variant for name, variant in noted.items() if variant or name in names}
        for name in names:
            noted.setdefault(name, name if "" in noted.values() else "")
        atomic.write(note, json.dumps(noted).encode())
    return noted[project.name]
