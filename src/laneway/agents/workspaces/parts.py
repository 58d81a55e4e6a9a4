"""The repositories that make up a clone: the main one, and one for each submodule."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from laneway.agents.git import Git
from laneway.agents.workspaces import disk, filters, gitdir, objects
from laneway.agents.workspaces.mirror import Mirror

START = "refs/laneway/start"
"""Where the lane started."""

_OUR_CONFIG = "laneway.config"
_OUR_IGNORE = "laneway.ignore"
_IDENTITY = {"user.name": "laneway", "user.email": "laneway@localhost"}
_SPARSE_SETTINGS = ("core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse")
_CREDENTIALS = re.compile(r"(?<=^http://).*@|(?<=^https://).*@")
_NOWHERE = "/this-repository-has-no-remote-to-push-to"


@dataclass(frozen=True)
class Part:
    mirror: Mirror
    root: Path
    git_dir: Path
    name: str = ""
    """A submodule's name in its parent."""

    @cached_property
    def submodules(self) -> list["Part"]:
        return [
            Part(mirror, self.root / path, self.git_dir / "modules" / name, name)
            for name, path, mirror in self.mirror.submodules()
        ]

    def made(self) -> Iterator["Part"]:
        """This part and the submodules that laneway has made in it, parents first."""
        yield self
        for submodule in self.submodules:
            if (submodule.git_dir / _OUR_CONFIG).exists():
                yield from submodule.made()

    def create(self, draft: Path, head: str, branch: str | None, start: str) -> None:
        """Write a git directory at `draft`, to be renamed to `git_dir`."""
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
            for name in (base, branch):
                settings[f"branch.{name}.remote"] = "origin"
                settings[f"branch.{name}.merge"] = f"refs/heads/{base}"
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
        if head != contents.base or start != contents.base:
            self.bring_own_objects(draft, source.git, [head, start])

    def follow_mirror(self, git_dir: Path | None = None) -> None:
        """Write all that depends on the operator's settings, or on where the state folder lies."""
        git_dir = git_dir or self.git_dir
        disk.write(git_dir / "objects/info/alternates", f"{self.mirror.path / 'objects'}\n")
        source = self.mirror.source
        rules = map(disk.read, (source.ignore_file, source.common_dir / "info/exclude"))
        disk.write(git_dir / _OUR_IGNORE, "\n".join(rules))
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
        remote = operators.get("remote.origin.pushurl") or operators.get("remote.origin.url")
        settings = {key: operators.get(key) or default for key, default in _IDENTITY.items()}
        settings |= source.file_settings | {
            "core.excludesFile": str(self.git_dir / _OUR_IGNORE),
            "remote.origin.url": str(self.mirror.path),
            "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
            # Without a sandbox, a push to the mirror would succeed, and reach every other lane.
            "remote.origin.pushurl": _CREDENTIALS.sub("", remote or _NOWHERE),
        }
        settings |= gitdir.PROMISOR if source.is_partial else {}
        settings["push.default"] = "current"
        if self.name:
            # Or `git submodule update` would refuse to fetch from the mirror.
            settings["protocol.file.allow"] = "always"
        for submodule in self.submodules:
            settings[f"submodule.{submodule.name}.url"] = str(submodule.mirror.path)
        return settings | filters.for_agents(self.mirror.contents.filters, operators)
