"""The gateway's copy of a repository, from which every lane's clone borrows its objects.

All audiences can read it, so it gets only what the operator shares: their own branches, the
remote's, and the tags on those. No object is ever deleted, since a clone may depend on any.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import Timeout
from msgspec import Struct
from msgspec.structs import replace

from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import disk, filters, gitdir, layout, objects, upgrade
from laneway.agents.workspaces.remote import Fetched, Remote, beside
from laneway.agents.workspaces.source import LANE_BRANCHES, Source, listed_submodules, stand_in
from laneway.domain.projects import Project

_HEADS, _ORIGIN, _TAGS = "refs/heads/", "refs/remotes/origin/", "refs/tags/"
_OF_LANES = (LANE_BRANCHES, "refs/laneway/")
_MAX_PACKS = 40
_MODULE_RETRY_AFTER = 5
_UNNAMED = Project("")


class Contents(Struct, frozen=True):
    """What a mirror holds. It is written after the objects, so a refresh is safe to repeat."""

    seen: str = ""
    """A digest of what the source was like."""
    branches: dict[str, str] = {}
    tags: dict[str, str] = {}
    base: str | None = None
    """The commit at which a new lane starts."""
    base_branch: str | None = None
    filters: list[str] = []
    """Those that any branch has asked for."""
    base_needs_lfs: bool = False
    shallow: list[str] = []
    """The commits whose parents are cut off."""
    outdated: list[str] = []
    """The operator's tips of those branches for which the remote's count."""
    held_back: bool = False
    """The remote's base is newer, but needs commits that the operator's submodules lack."""
    modules: list[tuple[str, str, str]] = []
    """For a project with a url: the name, path and URL of each submodule of the base."""

    @property
    def tips(self) -> set[str]:
        return {*self.branches.values(), *self.outdated, *([self.base] if self.base else [])}


class Mirror:
    def __init__(
        self,
        path: Path,
        source: Source,
        locks: Path,
        pinned: str | None = None,
        project: Project = _UNNAMED,
        remote: Remote | None = None,
    ) -> None:
        """Bring it up to date. For a submodule, `pinned` is the commit that its parent names.

        `locks` is a folder that no agent sees: reading a lock file is enough to hold it.
        """
        self.path = path
        self.source = source
        self.git = Git(path, {"GIT_DIR": str(path)})
        self.remote = remote
        self.project = project
        self._fetched = fetched = remote.fetched if remote else Fetched()
        # An agent's `cwd` names no base, and follows the branch that the operator is on.
        is_named = project.name and not pinned
        self._wanted = project.base or (fetched.head or source.origins_head if is_named else None)
        self._locks = locks
        self._pinned = pinned
        self._shallow = disk.read(source.common_dir / "shallow").split()
        refs = {name: ref.id for name, ref in source.refs.items() if not name.startswith(_OF_LANES)}
        # A partial clone gains files, in new packs, while its refs stay as they are.
        packs = sorted(source.common_dir.glob("objects/pack/*.pack")) if source.is_partial else []
        state = (refs, source.head_ref, source.head, pinned, self._shallow, packs)
        seen = layout.digest(repr((state, fetched.branches, fetched.tags, self._wanted)))
        self.contents = self._read()
        if self.contents.seen != seen:
            path.mkdir(parents=True, exist_ok=True)
            with disk.lock(self._lock_file("refresh")):
                self.contents = self._read()
                if self.contents.seen != seen:
                    self.contents = self._refresh(self.contents, seen)
                    text = json.dumps(msgspec.structs.asdict(self.contents))
                    disk.write(path / "contents.json", text)

    @property
    def with_source(self) -> Git:
        """Git that reads the operator's repository, and what was fetched beside it."""
        quoted = json.dumps(str(self.path / "objects"), ensure_ascii=False)
        return self.source.git.adding({"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted})

    def submodules(self) -> Iterator[tuple[str, Path, "Mirror"]]:
        """Their mirrors lie inside this one, so that a sandbox needs one mount for all."""
        if (base := self.contents.base) is None:
            return
        for name, path, repository in self.source.submodules():
            if pinned := gitlink(self.git, base, path):
                folder = self._module_folder(name)
                yield name, path, Mirror(folder, Source(repository), self._locks, pinned)
        for name, where, url in self.contents.modules:
            pinned = gitlink(self.git, base, Path(where))
            if pinned and (mirror := self._fetch_module(name, url, pinned)):
                yield name, Path(where), mirror

    def _module_folder(self, name: str) -> Path:
        return self.path / "modules" / layout.digest(name, 12)

    def _fetch_module(self, name: str, listed_url: str, pinned: str) -> "Mirror | None":
        """None if it is on another host, or can't be had. It then stays empty."""
        if not (self.remote and (url := beside(self.remote.url, listed_url))):
            return None
        folder, project = self._module_folder(name), replace(self.project, url=url, base=None)
        source = stand_in(self.source.root / "modules" / folder.name, folder, self._locks)
        remote = Remote(project, url, folder, self._locks)
        if not source.commits_among([pinned]):
            if not self._fetched.fault:
                remote.fetch(_MODULE_RETRY_AFTER)
            if not source.commits_among([pinned]):
                return None
        return Mirror(folder, source, self._locks, pinned, project, remote)

    def gather_large_files(self, commit: str | None) -> None:
        """Take a commit's LFS files from the operator, who may have pulled them, or the remote."""
        noted = self.path / "lfs/complete"
        if not commit or disk.read(noted) == commit:
            return
        with disk.lock(self._lock_file("large")), suppress(GitError):
            if not self._link_large_files([commit], "--no-walk"):
                if self.remote is None:
                    return
                self.remote.fetch_large_files(commit)
            disk.write(noted, commit)

    def compact(self) -> None:
        """Each refresh adds a pack. Only `--keep-unreachable` makes joining them safe."""
        if len([*self.path.glob("objects/pack/*.pack")]) > _MAX_PACKS:
            with suppress(Timeout), disk.lock(self._lock_file("compact"), timeout=0):
                promisor = gitdir.PROMISOR if self.source.is_partial else {}
                options = ("-a", "-d", "-q", "-n", "--keep-unreachable", "--no-write-bitmap-index")
                self.git.adding(settings=promisor).run("repack", *options)

    def _lock_file(self, job: str) -> Path:
        return self._locks / f"{layout.digest(str(self.path))}.{job}.lock"

    def _read(self) -> Contents:
        # The standard library's JSON can hold a branch name that isn't UTF-8.
        with suppress(ValueError):
            return Contents(**json.loads(disk.read(self.path / "contents.json")))
        return Contents()

    def _refresh(self, old: Contents, seen: str) -> Contents:
        source = self.source
        settings = {"core.bare": "true", "gc.auto": "0", "gc.pruneExpire": "never"}
        gitdir.initialise(self.path, source.object_format, settings)
        branches = _shared_branches(source)
        base, base_branch = self._choose_base(branches, old)
        if not (self.path / "HEAD").exists():
            disk.write(self.path / "HEAD", f"ref: {_HEADS}main\n")

        shallow = self._still_shallow(old.shallow) | set(self._shallow)
        deepened = not shallow.issuperset(old.shallow)
        known = source.commits_among(old.tips) if old.tips and not deepened else []
        tips = Contents(branches=branches, base=base).tips
        new = tips.difference(known)
        gained = [*new, *objects.excluding(known)]
        if source.is_partial:
            self._copy_what_is_there(gained, base)
        elif new:
            self._copy(gained, "--revs")
        gitdir.write_shallow(self.path, shallow)
        tags = self._fetched.tags | self._copy_tags(old.tags)

        own, branches = branches, self._with_fetched(branches)
        if self._wanted or not (base or self._pinned):
            usual = (self._wanted,) if self._wanted else ("main", "master", *branches)
            base, base_branch = None, next((name for name in usual if name in branches), None)
        held_back = False
        if base_branch:
            base = branches[base_branch]
            if held_back := own.get(base_branch, base) != base and self._lacks_modules(base):
                base = branches[base_branch] = own[base_branch]
        disk.write(self.path / "HEAD", f"ref: {_HEADS}{base_branch or 'main'}\n")

        # A partial clone may lack the files of its other branches, so no lane can work on those.
        unread = set() if source.is_partial else new | {*branches.values()} - old.tips
        of_base = filters.named_in(self.git, [base] if base else [])
        named = sorted({*old.filters, *of_base, *filters.named_in(self.git, unread - {base})})
        if new and (source.lfs_store / "objects").is_dir():
            self._link_large_files(gained)
        refs = {_HEADS + name: tip for name, tip in branches.items()}
        gitdir.write_refs(self.path, refs | tags)
        return Contents(
            seen,
            branches,
            tags,
            base,
            base_branch,
            filters=named,
            base_needs_lfs="lfs" in of_base,
            shallow=sorted(shallow),
            outdated=sorted({*own.values()} - {*branches.values()}),
            held_back=held_back,
            modules=self._list_modules(base),
        )

    def _list_modules(self, base: str | None) -> list[tuple[str, str, str]]:
        if base and self.project.url and (listing := self.git.find(f"{base}:.gitmodules")):
            # A file that git can't read is for the agent to mend.
            with suppress(GitError):
                return [*listed_submodules(self.git, "--blob", listing)]
        return []

    def _with_fetched(self, own: dict[str, str]) -> dict[str, str]:
        """The remote's tip of each branch, unless the operator's own is simply ahead of it."""
        branches = dict(self._fetched.branches)
        for name, tip in own.items():
            is_local = self.source.tip(_HEADS + name) == tip
            if name not in branches:
                # What the operator has only fetched, and the remote has since deleted, is gone.
                if is_local or not self._fetched.fetched_at:
                    branches[name] = tip
            elif is_local and self._is_ahead(tip, branches[name]):
                branches[name] = tip
        return _without_clashes(branches)

    def _is_ahead(self, tip: str, of: str) -> bool:
        return tip != of and not self.git.run("rev-list", "-1", of, f"^{tip}", "--")

    def _lacks_modules(self, commit: str) -> bool:
        for _, path, repository in self.source.submodules():
            pinned = gitlink(self.git, commit, path)
            if pinned and not Source(repository).commits_among([pinned]):
                return True
        return False

    def _choose_base(
        self, branches: dict[str, str], old: Contents
    ) -> tuple[str | None, str | None]:
        """The operator's HEAD, unless they may be looking at a lane's work there."""
        source = self.source
        if self._pinned:
            return next(iter(source.commits_among([self._pinned])), None), None
        if (name := (source.head_ref or "").removeprefix(_HEADS)) in branches:
            return branches[name], name
        if source.head and not source.head_ref:
            has_lanes = any(ref.startswith(LANE_BRANCHES) for ref in source.refs)
            shared = {*branches.values(), *source.commits_among(old.tips)}
            beyond = [source.head, *objects.excluding(shared)]
            if not has_lanes or not source.git.run("rev-list", "-1", "--stdin", stdin=beyond):
                return source.head, None
        for usual in (old.base_branch, "main", "master", *branches):
            if usual in branches:
                return branches[usual], usual
        return old.base, None

    def _still_shallow(self, commits: list[str]) -> set[str]:
        """Those of which the source has not gained the parents."""
        if not commits:
            return set()
        options = ("--no-walk", "--ignore-missing", "--min-parents=1", "--stdin")
        return set(commits).difference(self.source.git.lines("rev-list", *options, stdin=commits))

    def _copy_what_is_there(self, revisions: list[str], base: str | None) -> None:
        """From a partial clone. It may have fetched the files of `base` only now."""
        there = objects.walk(self.source.git, revisions)
        there += objects.walk(self.source.git, [base], "--no-walk") if base else []
        self._copy(objects.missing(self.git, there))

    def _copy_tags(self, old: dict[str, str]) -> dict[str, str]:
        """Only the tags of commits that are here. Any other could be on a lane's commit."""
        tags = {name: ref for name, ref in self.source.refs.items() if name.startswith(_TAGS)}
        new = [ref for name, ref in tags.items() if old.get(name) != ref.id]
        absent = objects.missing(self.git, (ref.target for ref in new)) if new else set()
        if annotated := {
            ref.id for ref in new if ref.target not in absent and ref.id != ref.target
        }:
            self._copy(annotated)
        return {name: ref.id for name, ref in tags.items() if ref.target not in absent}

    def _copy(self, wanted: Iterable[str], *options: str) -> None:
        objects.copy(self.source.git, wanted, self.git, *options, partial=self.source.is_partial)

    def _link_large_files(self, revisions: list[str], *options: str) -> bool:
        """The operator's store also holds the files of lanes, so it can't be shared whole."""
        oids = objects.large_files(self.git, revisions, *options)
        return objects.copy_large_files(oids, self.source.lfs_store, self.path / "lfs", link=True)


def gitlink(git: Git, commit: str, path: Path) -> str | None:
    """The commit that a submodule has in this commit of its parent."""
    for entry in git.entries("ls-tree", commit, "--", path):
        _, kind, found = entry.partition("\t")[0].split()
        if kind == "commit":
            return found
    return None


def _shared_branches(source: Source) -> dict[str, str]:
    """The operator's own branches, and those that they have only fetched from their origin."""
    private = upgrade.branches_of_lanes(source)
    branches: dict[str, str] = {}
    for prefix in (_HEADS, _ORIGIN):
        for ref, (tip, _, is_head) in source.refs.items():
            name = ref.removeprefix(prefix)
            if name == ref or name == "HEAD" or (_HEADS + name).startswith(LANE_BRANCHES):
                continue
            if (ref, tip) not in private or is_head:
                branches.setdefault(name, tip)
    return _without_clashes(branches)


def _without_clashes(branches: dict[str, str]) -> dict[str, str]:
    """Git can't hold both `fix` and `fix/login`. The first stays."""
    kept: dict[str, str] = {}
    folders: set[str] = set()
    for name, tip in branches.items():
        parents = {str(parent) for parent in Path(name).parents}
        if name not in folders and kept.keys().isdisjoint(parents):
            kept[name] = tip
            folders |= parents
    return kept
