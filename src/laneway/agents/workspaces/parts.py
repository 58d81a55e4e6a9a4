"""The repositories that make up a clone: the main one, and one for each submodule."""

import glob
import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from laneway.agents.git import Git, GitError, terminated
from laneway.agents.workspaces import disk, filters, gitdir, objects
from laneway.agents.workspaces.mirror import Mirror, gitlink
from laneway.domain.authors import NOBODY, Author

START = "refs/laneway/start"
"""Where the lane started."""

_OUR_CONFIG = "laneway.config"
_OUR_IGNORE = "laneway.ignore"
_OUR_AUTHOR = "laneway.author"
_IDENTITY = {"user.name": NOBODY.name, "user.email": NOBODY.email}
_SPARSE_SETTINGS = ("core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse")
_NO_PUSH = "Nothing was pushed. Call the `push` tool of laneway, or have a person type !pr."


@dataclass(frozen=True)
class Part:
    mirror: Mirror
    root: Path
    git_dir: Path
    name: str = ""
    """A submodule's name in its parent."""
    outermost: Path | None = None
    """For a submodule, the git directory of the main part."""

    @cached_property
    def submodules(self) -> list["Part"]:
        outermost = self.outermost or self.git_dir
        return [
            Part(mirror, self.root / path, self.git_dir / "modules" / name, name, outermost)
            for name, path, mirror in self.mirror.submodules()
        ]

    def made(self) -> Iterator["Part"]:
        """This part and the submodules that laneway has made in it, parents first."""
        yield self
        for submodule in self.submodules:
            if (submodule.git_dir / _OUR_CONFIG).exists():
                yield from submodule.made()

    def create(
        self, draft: Path, head: str, branch: str | None, start: str, picked: str | None = None
    ) -> None:
        """Write a git directory at `draft`, to be renamed to `git_dir`.

        `branch` tracks the `picked` branch of the remote, or else the base.
        """
        source, contents = self.mirror.source, self.mirror.contents
        # What comes later in a config wins, so an agent can override all that is included.
        settings = {"include.path": _OUR_CONFIG, "core.bare": "false"}
        if self.name:
            settings["core.worktree"] = os.path.relpath(self.root, self.git_dir)
        settings |= {key: source.config[key] for key in _SPARSE_SETTINGS if key in source.config}

        refs = {f"refs/remotes/origin/{name}": tip for name, tip in contents.branches.items()}
        refs |= contents.tags | {START: start}
        if (base := contents.base_branch) and branch:
            refs[f"refs/heads/{base}"] = contents.branches[base]
            disk.write(draft / "refs/remotes/origin/HEAD", f"ref: refs/remotes/origin/{base}\n")
            for name, tracked in ((base, base), (branch, picked or base)):
                settings[f"branch.{name}.remote"] = "origin"
                settings[f"branch.{name}.merge"] = f"refs/heads/{tracked}"
        if branch:
            refs[f"refs/heads/{branch}"] = head

        gitdir.initialise(draft, source.object_format, settings)
        gitdir.write_refs(draft, refs)
        for folder in ("hooks", "info"):
            (draft / folder).mkdir()
        disk.write(draft / "HEAD", f"ref: refs/heads/{branch}\n" if branch else f"{head}\n")
        for origin, name in [
            (source.common_dir, "info/attributes"),
            (source.git_dir, "info/sparse-checkout"),
        ]:
            if text := disk.read(origin / name):
                disk.write(draft / name, text)
        self.follow_mirror(draft)
        if not {head, start} <= contents.tips:
            self.bring_own_objects(draft, self.mirror.with_source, [head, start])

    def create_submodules(self, draft: Path, commit: str) -> None:
        for part in self.submodules:
            source = part.mirror.source
            if not (
                head := gitlink(self.mirror.with_source, commit, part.root.relative_to(self.root))
            ):
                continue
            if part.mirror.remote and head != part.mirror.contents.base:
                part.mirror.remote.fetch(0)
            if head != part.mirror.contents.base and not source.commits_among([head]):
                if part.mirror.remote:
                    continue
                raise GitError(
                    f"The submodule {source.root} lacks the commit {head[:12]}. "
                    f"Run `git submodule update --recursive` in {self.mirror.source.root}."
                )
            part.create(draft / "modules" / part.name, head, None, head)
            part.create_submodules(draft / "modules" / part.name, head)

    def check_out(self, draft: Path, git_in: Callable[["Part", Path], Git]) -> None:
        """Write the files of this part and its submodules at `draft`, to be renamed to `root`."""
        draft.mkdir()
        for part in self.made():
            files = draft / part.root.relative_to(self.root)
            # The lane's commits may have removed the submodule, or put something in its place.
            if files.resolve() == files and files.is_dir() and not any(files.iterdir()):
                part._fill(git_in(part, files))
                disk.write(files / ".git", gitdir.link_text(part.root, part.git_dir))

    def _fill(self, git: Git) -> None:
        mirror, root = self.mirror, self.mirror.source.root
        other = "." if mirror.project.name else ', or set workspace = "shared".'
        if uses_lfs := mirror.contents.base_needs_lfs:
            if not filters.has_lfs():
                raise GitError(f"{mirror.project.url or root} uses Git LFS. Install git-lfs{other}")
            mirror.gather_large_files(git.find(START))
        # With no checkout, this lock can only be from an attempt that was killed.
        (self.git_dir / "index.lock").unlink(missing_ok=True)
        # One worker for each core.
        git = git.adding(settings={"checkout.workers": "0"})
        try:
            if (self.git_dir / "index").exists():
                # Before git 2.36, `--all` would also write what a sparse checkout leaves out.
                wanted = [entry[2:] for entry in git.entries("ls-files", "-t") if entry[0] == "H"]
                git.run("checkout-index", "--index", "-z", "--stdin", stdin=terminated(wanted))
            else:
                git.run("read-tree", "--reset", "-u", "HEAD")
        except GitError as error:
            if uses_lfs and mirror.project.url:
                fix = "Check that the remote has them in Git LFS"
            elif uses_lfs:
                fix = f"Run `git lfs pull` in {root}"
            elif mirror.source.is_partial:
                fix = f"Run `git checkout` in {root} to fetch them"
            else:
                raise
            raise GitError(f"Some files are missing. {fix}{other} ({error})") from None

    def follow_mirror(self, git_dir: Path | None = None) -> None:
        """Write all that depends on the operator's settings, or on where the state folder lies."""
        git_dir = git_dir or self.git_dir
        disk.write(git_dir / "objects/info/alternates", f"{self.mirror.path / 'objects'}\n")
        source = self.mirror.source
        rules = map(disk.read, (source.ignore_file, source.common_dir / "info/exclude"))
        # What is copied may be a secret, and a branch's own rules may not cover it.
        project = self.mirror.project
        within = project.path.resolve().relative_to(source.root) if project.path else Path()
        copied = (f"/{glob.escape(str(within / name))}" for name in project.copy)
        disk.write(git_dir / _OUR_IGNORE, "\n".join([*rules, *copied]))
        disk.write(git_dir / _OUR_CONFIG, gitdir.config_text(self._settings()))
        # Where the mirror is whole, a `shallow` file may be one that the agent's own fetch wrote.
        if shallow := self.mirror.contents.shallow:
            gitdir.write_shallow(git_dir, shallow)

    def bring_own_objects(self, draft: Path, git: Git, ids: Iterable[str], *options: str) -> None:
        """Copy what the mirror lacks of these commits from the operator's repository."""
        mirror, source = self.mirror, self.mirror.source
        revisions = [*ids, *objects.excluding(mirror.contents.tips)]
        own = objects.missing(mirror.git, objects.walk(git, revisions, *options))
        # Every audience can read the mirror's folder, so nothing may pass through it.
        target = Git(
            draft, {**mirror.git.variables, "GIT_OBJECT_DIRECTORY": str(draft / "objects")}
        )
        objects.copy(git, own, target, partial=False)
        if (source.lfs_store / "objects").is_dir():
            oids = objects.large_files(git, own)
            # Copies, since an agent could write through a link to the operator's file.
            objects.copy_large_files(oids, source.lfs_store, draft / "lfs", link=False)

    def _settings(self) -> Mapping[str, str]:
        source = self.mirror.source
        operators = source.config
        settings = {key: operators.get(key) or default for key, default in _IDENTITY.items()}
        settings |= source.file_settings | {
            "core.excludesFile": str(self.git_dir / _OUR_IGNORE),
            "remote.origin.url": str(self.mirror.path),
            "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
            # Without a sandbox, a push to the mirror would succeed, and reach every other lane.
            "remote.origin.pushurl": os.devnull,
            "remote.origin.receivepack": f"echo {shlex.quote(_NO_PUSH)} >&2; false",
            "include.path": str((self.outermost or self.git_dir) / _OUR_AUTHOR),
        }
        settings |= gitdir.PROMISOR if source.is_partial else {}
        settings["push.default"] = "current"
        if self.name:
            # Or `git submodule update` would refuse to fetch from the mirror.
            settings["protocol.file.allow"] = "always"
        for submodule in self.submodules:
            settings[f"submodule.{submodule.name}.url"] = str(submodule.mirror.path)
        return settings | filters.for_agents(self.mirror.contents.filters, operators)


def set_author(git_dir: Path, author: Author | None) -> None:
    """Git reads the file at each commit, so this holds for a process that is running already."""
    # The last two outrank a `user.name` that an agent has set, for everyone, on an earlier turn.
    roles = ("user", "author", "committer")
    values = {"name": author.name, "email": author.email} if author else {}
    settings = {f"{role}.{key}": value for role in roles for key, value in values.items()}
    disk.write(git_dir / _OUR_AUTHOR, gitdir.config_text(settings))
