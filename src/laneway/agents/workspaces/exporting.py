"""Bringing a lane's commits to the operator's repository, as `laneway/…` branches."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from laneway import atomic
from laneway.agents.git import Git
from laneway.agents.workspaces import disk, objects, receiving
from laneway.agents.workspaces.parts import Part
from laneway.agents.workspaces.source import LANE_BRANCHES, Source

log = logging.getLogger(__name__)

MAX_BRANCHES = 20

_LISTED = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64}) (HEAD|refs/heads/[^\x00-\x20]+)")


class Exporter:
    def __init__(self, part: Part, lane: Git, name: str, record: Path) -> None:
        """`record` notes the commit that each branch was last given, out of the agents' reach."""
        self._part = part
        self._mirror = part.mirror
        self._source = part.mirror.source
        self._lane = lane
        self._branch = LANE_BRANCHES + name
        self._record = record

    def note_own_branch(self) -> None:
        """For a new clone, which goes on from the operator's copy of its branch."""
        if tip := self._source.tip(self._branch):
            self._note({self._branch: tip})

    def export(self, scratch: Path) -> set[str]:
        """Gives the lane's commits that the operator has been given, now or before."""
        given: dict[str, str] = json.loads(disk.read(self._record) or "{}")
        changed = {ref: tip for ref, tip in self._tips().items() if given.get(ref) != tip}
        unknown = set(changed.values()) - self._mirror.contents.tips
        own = objects.missing(self._mirror.git, unknown) if unknown else set()
        # A branch without a commit of its own is nothing to review.
        due = [(ref, tip) for ref, tip in changed.items() if tip in own or ref in given]
        if not (sent := dict(due[:MAX_BRANCHES])):
            return set(given.values())
        self._send(set(sent.values()), scratch)
        for ref, tip in sent.items():
            if _move(self._source, ref, tip, given.get(ref)):
                given[ref] = tip
                self._note(given)
        return {*given.values(), *sent.values()}

    def _note(self, given: Mapping[str, str]) -> None:
        self._record.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(self._record, json.dumps(given).encode())

    def _tips(self) -> Mapping[str, str]:
        """By the names that they get in the operator's repository, the lane's own branch first."""
        # Work in a submodule is usually on a detached HEAD.
        options = ("--head", "--heads") if self._part.name else ("--heads",)
        tips = {}
        for line in self._lane.lines("show-ref", *options, empty_on=1):
            if listed := _LISTED.fullmatch(line):
                tip, ref = listed.groups()
                other = f"{self._branch}-{ref.removeprefix('refs/heads/').replace('/', '-')}"
                tips[self._branch if ref in ("HEAD", self._branch) else other] = tip
        return dict(sorted(tips.items()))

    def _send(self, tips: set[str], scratch: Path) -> None:
        shared = self._source.commits_among(self._mirror.contents.tips)
        revisions, store = [*tips, *objects.excluding(shared)], self._source.lfs_store
        apart = receiving.receive(self._part, self._lane, revisions, scratch)
        if (self._part.git_dir / "lfs/objects").is_dir():
            for oid in objects.large_files(apart, revisions):
                if not objects.large_file(store, oid).exists():
                    receiving.receive_large_file(self._part, self._lane, oid, scratch / "lfs")
                    objects.copy_large_files([oid], scratch / "lfs", store, link=True)
        self._source.git.run("unpack-objects", "-q", stdin=scratch / "pack")


def _move(source: Source, ref: str, tip: str, given: str | None) -> bool:
    """False if the operator is on the branch, or has committed to it. `REF.new` is set instead."""
    git, beside = source.git, f"{ref}.new"
    fields = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)out%(end)"
    rows = [line.split(" ") for line in git.lines("for-each-ref", fields, ref, beside)]
    current = next((found for name, found, _ in rows if name == ref), "")
    checked_out = {name for name, _, out in rows if out}
    ours = current in ("", given) or not git.run("rev-list", "-1", current, f"^{tip}", "--")
    moves = current == tip or (ours and ref not in checked_out)

    updates = [f"update {ref} {tip} {current or '0' * len(tip)}"] if moves else []
    if beside not in checked_out:
        updates.append(f"delete {beside}" if moves else f"update {beside} {tip}")
    git.run("update-ref", "-m", "laneway: export", "--stdin", stdin=updates)
    if not moves and source.tip(beside) != tip:
        log.info("%s is checked out or has your commits, so the lane's are at %s", ref, beside)
    return moves
