"""Turning a worktree of the operator's repository, as laneway used to make them, into a clone.

Its files are never touched. A new git directory is filled and synced, and the conversion counts
from the moment that the `.git` file names it. Until then it starts afresh after a crash, and from
then on only the tidying up is repeated.
"""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from laneway.agents.git import Git
from laneway.agents.workspaces import disk, filters, gitdir
from laneway.agents.workspaces.source import LANE_BRANCHES, Source

_OWN_LOCK = "in use by laneway\n"
_NOT_CARRIED = ("commondir", "config", "gitdir", "hooks", "objects", "packed-refs", "shallow")
_REFTABLE = ("refs", "reftable")
_OWN_REF = re.compile(r"[A-Z_]+|refs/(bisect|rewritten|worktree)/.*")
_ID = re.compile(r"\b(?:[0-9a-f]{40}|[0-9a-f]{64})\b")
_SWITCH = re.compile(r"(?:checkout: moving from \S+ to|.*\(finish\): returning to) (\S+)")
_NEW_COMMIT = re.compile(r"am|cherry-pick|commit|revert|rebase|(merge|pull).*: Merge made")
_STASHED_ON = re.compile(r"(?:WIP on|On) ([^:]+):")


def start_ref(name: str) -> str:
    """In the operator's repository: where the lane of this name started."""
    return f"refs/laneway/{name}/start"


def branches_of_lanes(source: Source) -> set[tuple[str, str]]:
    """Each branch that an agent committed to from a worktree, with the commit that it made.

    Such a branch lies among the operator's own, yet is a lane's work until the operator moves it.
    """
    found: set[tuple[str, str]] = set()
    for ref, (tip, _, _) in source.refs.items():
        if ref.startswith("refs/laneway/"):
            name, _, rest = ref.removeprefix("refs/laneway/").partition("/")
            found |= (
                Worktree(source, name).commits() if rest == "start" else {(f"refs/{rest}", tip)}
            )
    return found


class Worktree:
    def __init__(self, source: Source, name: str) -> None:
        self._source = source
        self._name = name
        self._branch = LANE_BRANCHES + name
        self.folder = source.common_dir / "worktrees" / name
        """The worktree's own HEAD, index and state of a rebase or merge."""
        self.git: Git = source.git.adding({"GIT_DIR": str(self.folder)})
        self._has_reftable = source.config.get("extensions.refstorage") == "reftable"

    def is_of(self, root: Path) -> bool:
        """The operator may have made a worktree of this name too, to review the lane's branch."""
        return self._location().endswith(f"/{self._name}/{root.name}/.git")

    def remove_remains(self) -> None:
        """A crash can leave the folder of a worktree that was half made, or half removed."""
        location = self._location()
        if not location or location.endswith(f"/.staging/{self._name}/.git"):
            disk.remove(self.folder)

    def _location(self) -> str:
        return disk.read(self.folder / "gitdir").removesuffix("\n")

    def commits(self) -> set[tuple[str, str]]:
        """The commits that were made here, each with its branch."""
        found, branch = set(), self._branch
        for line in self._log("HEAD"):
            ids, _, message = line.partition("\t")
            if switch := _SWITCH.fullmatch(message):
                branch = "refs/heads/" + switch[1].removeprefix("refs/heads/")
            if _NEW_COMMIT.match(message):
                found.add((branch, ids.split()[1]))
        return found

    def copy_to(self, draft: Path) -> set[str]:
        """Add the worktree's state to a new git directory. Gives the objects that it names."""
        disk.refuse_links(self.folder)
        (draft / "info/sparse-checkout").unlink(missing_ok=True)
        shutil.copytree(self.folder, draft, ignore=self._left_behind, dirs_exist_ok=True)
        if disk.read(draft / "locked") == _OWN_LOCK:
            (draft / "locked").unlink()
        settings = filters.unlocked(draft)
        if (draft / "config.worktree").exists():
            settings["extensions.worktreeConfig"] = "true"
        disk.write(draft / "config", disk.read(draft / "config") + gitdir.config_text(settings))

        branches = self._branches()
        for ref, value in (self._own_refs() | branches).items():
            disk.write(draft / ref, f"{value}\n")
        for ref in ("HEAD", *branches):
            _write_log(draft, ref, self._log(ref))
        self.copy_stash(draft)
        return {found for file in _state_files(draft) for found in _ID.findall(disk.read(file))}

    def submodules(self, root: Path) -> Iterator[tuple[Path, Path]]:
        """Each one that the agent set up: its git directory within ours, and its checkout."""
        for parent, folders, files in os.walk(self.folder / "modules"):
            if {"config", "HEAD"} <= set(files):
                folders[:] = {"modules"}.intersection(folders)
                found = self.git.config(r"^core\.worktree$", "--file", Path(parent, "config"))
                checkout = Path(parent, found.get("core.worktree", "")).resolve()
                if root in checkout.parents:
                    yield Path(parent).relative_to(self.folder), checkout

    def remove(self) -> None:
        """The lane's branch and stashes stay in the operator's repository too."""
        source = self._source
        own = self.commits()
        marks = [
            f"update refs/laneway/{self._name}/{ref.removeprefix('refs/')} {tip}"
            for ref, tip in self._branches().items()
            if (ref, tip) in own and ref != self._branch
        ]
        source.git.run("update-ref", "--stdin", stdin=marks)
        (self.folder / "gitdir").unlink()
        disk.remove(self.folder)
        tip, start = source.tip(self._branch), start_ref(self._name)
        if tip and tip == source.tip(start) and source.head_ref != self._branch:
            deletions = [f"delete {self._branch} {tip}", f"delete {start}"]
            source.git.run("update-ref", "--stdin", stdin=deletions)

    def _branches(self) -> dict[str, str]:
        """The lane's own, those that it committed to, and the one that it is on or has left."""
        named = {self._branch, *(branch for branch, _ in self.commits())}
        for file in ("rebase-merge/head-name", "rebase-apply/head-name"):
            named.add(disk.read(self.folder / file).strip())
        for name in (self.git.branch(), disk.read(self.folder / "BISECT_START").strip()):
            named.add(f"refs/heads/{name}")
        return {ref: tip for ref in named if (tip := self._source.tip(ref))}

    def copy_stash(self, draft: Path) -> list[str]:
        """Gives the entries' commits. The one stash held everyone's, each named for its branch."""
        entries = [entry for entry in self._log("refs/stash") if self._has_stashed(entry)]
        stashes = [entry.split()[1] for entry in entries]
        if stashes:
            disk.write(draft / "refs/stash", f"{stashes[-1]}\n")
            _write_log(draft, "refs/stash", entries)
        return stashes

    def _has_stashed(self, entry: str) -> bool:
        """Whether it was made on the lane's branch, or on another at a commit of the lane's."""
        if not (on := _STASHED_ON.match(entry.partition("\t")[2])):
            return False
        # Older versions of git leave out all up to the last slash of a branch's name.
        last = on[1].rpartition("/")[2]
        if last == self._name:
            return True
        others = (pair for pair in self.commits() if pair[0] != self._source.head_ref)
        made = {commit for ref, commit in others if ref.endswith(f"/{last}")}
        return bool(made) and self._source.git.find(f"{entry.split()[1]}^") in made

    def _own_refs(self) -> dict[str, str]:
        """HEAD and its kin, where they are in a reftable and so were not copied as files."""
        if not self._has_reftable:
            return {}
        fields = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
        listed = self.git.lines("for-each-ref", "--include-root-refs", fields)
        rows = (line.partition(" ") for line in listed)
        return {ref: value for ref, _, value in rows if _OWN_REF.fullmatch(ref)}

    def _log(self, ref: str) -> list[str]:
        """The ref's log, oldest first, as lines of `BEFORE AFTER WHO WHEN<tab>WHAT`."""
        if not self._has_reftable:
            folder = self.folder if ref == "HEAD" else self._source.common_dir
            return [line for line in disk.read(folder / "logs" / ref).split("\n") if line]
        git = self.git if ref == "HEAD" else self._source.git
        if ref == "HEAD" and not self._location():
            return []
        options = ("--walk-reflogs", "--ignore-missing", "--no-show-signature", "--date=raw")
        lines = git.lines("log", *options, "--format=- %H %gn <%ge> %gD%x09%gs", ref, "--")
        return [re.sub(r"\S+@\{(.*?)\}", r"\1", line, count=1) for line in reversed(lines)]

    def _left_behind(self, folder: str, names: list[str]) -> list[str]:
        """Also what a stopped git left locked, and whatever isn't a plain file or folder."""
        left: list[str] = []
        if Path(folder) == self.folder:
            left += [*_NOT_CARRIED, *(_REFTABLE if self._has_reftable else ())]
        for name in names:
            path = Path(folder, name)
            if name.endswith(".lock") or path.is_symlink() or not (path.is_file() or path.is_dir()):
                left.append(name)
        return left


def _write_log(git_dir: Path, ref: str, entries: list[str]) -> None:
    """Each entry names the one before. In the stash, that may have been someone else's."""
    text, before = "", ""
    for entry in entries:
        _, after, rest = entry.split(" ", 2)
        text += f"{before or '0' * len(after)} {after} {rest}\n"
        before = after
    disk.write(git_dir / "logs" / ref, text)


def _state_files(git_dir: Path) -> Iterator[Path]:
    """The files that name commits: HEAD and its kin, refs, their logs, and a rebase's plan."""
    kept_in = ("logs", "refs", "rebase-merge", "rebase-apply", "sequencer")
    yield from (file for file in git_dir.iterdir() if file.name.isupper())
    for folder in kept_in:
        yield from (git_dir / folder).rglob("*")
