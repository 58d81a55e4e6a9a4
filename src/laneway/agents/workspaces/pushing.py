"""Pushing a lane's commits to its project's remote, with credentials that the lane never sees.

The lane's git only packs the commits. They are checked, described and pushed from a repository of
the gateway's own, so what a person approves is what leaves.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct, convert, to_builtins
from msgspec.structs import replace

from laneway import atomic
from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import changes, disk, objects, receiving
from laneway.agents.workspaces.mirror import gitlink
from laneway.agents.workspaces.parts import START, Part
from laneway.agents.workspaces.remote import Fetched, Remote, without_login
from laneway.agents.workspaces.source import LANE_BRANCHES
from laneway.domain.projects import is_branch_name
from laneway.domain.pulls import path_of
from laneway.domain.pushes import Naming, Push, PushError
from laneway.domain.text import counted, fenced, literal, one_line

_MOST_COMMITS_SHOWN = 10
_MOST_FILES_SHOWN = 10
_LARGE_FILES_AT_ONCE = 500
# How git's reflog words the making of a commit, as against a move to one that exists.
_MADE_HERE = r"^(commit|cherry-pick|revert)|\((pick|reword|squash|fixup|continue)\):|: Merge made"
_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class _Record(Struct, frozen=True):
    """Whose commits a branch on the remote holds. It is written before each push."""

    ours: tuple[str, ...] = ()
    """The commits that this clone has set it to."""
    theirs: str | None = None
    """The last commit that anyone else has set it to. Every push must hold it."""


class Pusher:
    def __init__(
        self, part: Part, lane: Git, remote: Remote, there: Fetched, records: Path, scratch: Path
    ) -> None:
        """`there` is the remote as it is now. `records` is a file, and `scratch` an empty folder.

        No agent can reach either.
        """
        self._part = part
        self._lane = lane
        self._remote = remote
        self._there = there
        self._records = records
        self._scratch = scratch

    def plan(self, naming: Naming, uncommitted: int) -> Push:
        there, destination = self._there, self._destination()
        base, commit = self._part.mirror.contents.base_branch, self._lane.find("HEAD^{commit}")
        if not (commit and _ID.fullmatch(commit)):
            raise PushError("The checkout is on no commit, so there is nothing to push.")
        if base not in there.branches:
            raise PushError(
                f"{literal(self._remote.url, 200)} lacks the base branch {literal(base or '')}. "
                "Push it there yourself, or set the project's `base`."
            )
        git, base_tip = self._receive(commit), there.branches[base]
        start = self._part.mirror.contents.base or base_tip
        # Nothing is fetched for a shallow checkout, so what the operator last fetched stands in.
        if objects.missing(git, [base_tip]):
            fetched = self._part.mirror.source.tip(f"refs/remotes/origin/{base}")
            base_tip = fetched if fetched and not objects.missing(git, [fetched]) else start
        own = _beyond(git, commit, [base_tip, start])
        if not own:
            fix = " The changes here must be committed first." if uncommitted else ""
            raise PushError(f"There is no commit here that {literal(base)} lacks.{fix}")
        self._refuse_merged(commit, base, own, naming.merged.values())
        self._refuse_new_submodule_commits(git, commit)

        bases, local = self._bases(), self._lane.branch() or ""
        if (
            local in bases
            or f"refs/heads/{local}".startswith(LANE_BRANCHES)
            or not (is_branch_name(local) and local.isprintable())
        ):
            local = ""
        records = self._read()
        # A push that was cut off may have arrived.
        arrived = {
            n
            for n in naming.tried.values()
            if there.branches.get(n) in records.get(n, _Record()).ours
        }
        subject = _subjects(git, own[-1:])[0].partition(" ")[2]
        branch = naming.choose(local, subject, there.branches.keys() - arrived, bases)

        tip = there.branches.get(branch)
        rewrites = bool(tip and not _holds(git, commit, tip))
        record = records.get(branch, _Record())
        if rewrites and (
            tip not in record.ours or (record.theirs and not _holds(git, commit, record.theirs))
        ):
            raise PushError(
                f"**{literal(branch, 200)}** has commits that this checkout lacks, and I never "
                "overwrite anyone's. Merge them first, without rebasing them:\n\n"
                + fenced(f"git fetch origin && git merge origin/{shlex.quote(branch)}", "sh")
            )
        self._refuse_unpublished(git, commit, base, base_tip)
        new = _beyond(git, commit, filter(None, (base_tip, tip)))
        fork = git.run("merge-base", commit, base_tip, empty_on=1)
        if not fork:
            raise PushError(f"This branch shares no history with {literal(base)}.")
        return Push(
            remote=destination,
            local=local,
            branch=branch,
            base=base,
            commit=commit,
            replaces=tip,
            rewrites=rewrites,
            count=len(new),
            commits=tuple(_subjects(git, new[:_MOST_COMMITS_SHOWN])),
            subject=subject,
            stat=changes.stat(git, [fork, commit], _MOST_FILES_SHOWN),
            uncommitted=uncommitted,
        )

    def push(self, push: Push) -> None:
        """Hours may have passed since the plan was made."""
        if push.remote != self._destination() or push.branch in self._bases():
            raise PushError("The remote or its base has changed, so I didn't push. Try again.")
        if self._there.branches.get(push.branch) == push.commit:
            return
        git = self._remote.connect(self._receive(push.commit), self._scratch / "refused")
        git = git.adding(
            settings={"remote.origin.pushurl": url} if (url := self._push_url()) else {}
        )
        records = self._read()
        record = records.get(push.branch, _Record())
        if push.replaces not in record.ours:
            record = replace(record, theirs=push.replaces)
        records[push.branch] = replace(record, ours=(*record.ours, push.commit))
        self._records.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(self._records, json.dumps(to_builtins(records)).encode())

        ref = f"refs/heads/{push.branch}"
        alone = ("--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        lease = f"--force-with-lease={ref}:{push.replaces or ''}"
        try:
            oids = self._gather_large_files(git, push.commit)
            for start in range(0, len(oids), _LARGE_FILES_AT_ONCE):
                some = oids[start : start + _LARGE_FILES_AT_ONCE]
                git.run("lfs", "push", "--object-id", "origin", *some)
            git.run("push", *alone, lease, "origin", f"{push.commit}:{ref}")
        except GitError as error:
            raise PushError(self._explain(error, push)) from None

    def _bases(self) -> set[str]:
        return set(filter(None, (self._part.mirror.contents.base_branch, self._there.head)))

    def _destination(self) -> str:
        return without_login(self._push_url() or self._remote.url)

    def _push_url(self) -> str | None:
        """The operator may push over ssh what they fetch over https, or may have barred pushing."""
        mirror = self._part.mirror
        url = mirror.source.config.get("remote.origin.pushurl")
        if url and path_of(url)[-2:] != path_of(self._remote.url)[-2:]:
            raise PushError(
                "The checkout's `origin` is set to push to another place than it fetches from. "
                "Give the project the `url` that I should push to."
            )
        return None if mirror.project.token else url

    def _receive(self, commit: str) -> Git:
        revisions = [commit, *objects.excluding(self._part.mirror.contents.tips)]
        return receiving.receive(self._part, self._lane, revisions, self._scratch)

    def _read(self) -> dict[str, _Record]:
        return convert(json.loads(disk.read(self._records) or "{}"), dict[str, _Record])

    def _refuse_merged(
        self, commit: str, base: str, own: Collection[str], merged: Iterable[str]
    ) -> None:
        """A squash or a rebase has put copies on the base, so they would be proposed again."""
        onto = shlex.quote(f"origin/{base}")
        for tip in merged:
            if tip == commit:
                raise PushError("This work is merged, and nothing has been committed since.")
            if tip in own:
                raise PushError(
                    "This branch still holds the commits of a pull request that is merged. "
                    "Move the newer ones to the base first:\n\n"
                    + fenced(f"git fetch origin && git rebase --onto {onto} {tip[:12]}", "sh")
                )

    def _refuse_unpublished(self, git: Git, commit: str, base: str, base_tip: str) -> None:
        """A lane can see commits that the operator has not pushed, or has taken back."""
        lane, there = self._lane, self._there
        # Their branches, where the lane started, and each tip that the base has had for it since.
        given = [*self._part.mirror.contents.tips, lane.find(START)]
        if lane.find(followed := f"refs/remotes/origin/{base}"):
            given += lane.lines("rev-list", "--walk-reflogs", followed, "--")
        published = [*there.branches.values(), *there.tags.values(), base_tip]
        published += [tip for record in self._read().values() for tip in record.ours]
        own = set(_beyond(git, commit, [*published, *filter(None, given)]))
        # The operator may have taken the lane's own commits into a branch of theirs.
        own.update(
            lane.lines(
                "rev-list", "--walk-reflogs", "-E", f"--grep-reflog={_MADE_HERE}", "HEAD", "--"
            )
        )
        if others := [one for one in _beyond(git, commit, published) if one not in own]:
            raise PushError(
                f"This work builds on {counted(len(others), 'commit')} that the remote lacks and "
                "that this thread didn't make, so nothing was pushed. Whoever has them can push "
                f"them first. Or the agent can move its own to the remote's {literal(base)}:\n\n"
                + fenced(f"git rebase --onto {base_tip[:12]} {others[0][:12]}", "sh")
            )

    def _refuse_new_submodule_commits(self, git: Git, commit: str) -> None:
        for submodule in self._part.submodules:
            path = submodule.root.relative_to(self._part.root)
            pinned = gitlink(git, commit, path)
            if pinned and objects.missing(submodule.mirror.git, [pinned]):
                raise PushError(
                    f"The submodule {literal(str(path))} is at a commit that only this checkout "
                    "has, and I push no submodules. Publish that commit and fetch it first."
                )

    def _gather_large_files(self, git: Git, commit: str) -> list[str]:
        """Put the LFS files that the remote may lack in the scratch repository's store."""
        lanes, mirrors = self._part.git_dir / "lfs", self._part.mirror.path / "lfs"
        if not any((store / "objects").is_dir() for store in (lanes, mirrors)):
            return []
        oids = objects.large_files(git, [commit, *objects.excluding(self._there.branches.values())])
        store = self._scratch / "lfs"
        objects.copy_large_files(oids, mirrors, store, link=True)
        for oid in oids:
            receiving.receive_large_file(self._part, self._lane, oid, store)
        return sorted(oid for oid in oids if objects.large_file(store, oid).exists())

    def _explain(self, error: GitError, push: Push) -> str:
        said, branch = without_login(str(error)), f"**{literal(push.branch, 200)}**"
        if "(stale info)" in said:
            return f"Someone has changed {branch} meanwhile, so I didn't push. Try again."
        if "[remote rejected]" not in said:
            return f"Nothing was pushed. {self._remote.explain(error)}"
        fix = "Mend what it names, and push again."
        if "protected" in said.lower() or "GH013" in said:
            fix = "If the branch is protected, `git switch -c NAME` makes another to push."
        reason = said.removeprefix("git push failed: ").partition(" error: failed to push")[0]
        return f"The remote rejected the push to {branch}. {fix}\n\n{fenced(reason)}"


def _beyond(git: Git, commit: str, others: Iterable[str]) -> list[str]:
    """The commits that `commit` holds and the others don't, newest first."""
    revisions = [commit, *objects.excluding(others)]
    return git.lines("rev-list", "--topo-order", "--ignore-missing", "--stdin", stdin=revisions)


def _holds(git: Git, commit: str, other: str) -> bool:
    return not objects.missing(git, [other]) and not _beyond(git, other, [commit])


def _subjects(git: Git, commits: list[str]) -> list[str]:
    options = ("--no-walk=unsorted", "--oneline", "--abbrev=7", "--abbrev-commit", "--stdin")
    lines = git.lines("rev-list", *options, stdin=commits)
    return [one_line(os.fsencode(line).decode(errors="replace"), 200) for line in lines]
