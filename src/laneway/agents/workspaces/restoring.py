"""Making whatever a clone lacks. The caller holds the clone's lock."""

import os
from pathlib import Path

from laneway import atomic
from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import (
    disk,
    filters,
    gitdir,
    upgrade,
)
from laneway.agents.workspaces.clone_dirs import CloneDirs
from laneway.agents.workspaces.notes import Prepared
from laneway.agents.workspaces.parts import Part
from laneway.agents.workspaces.reserve import Spare, copy_ignored
from laneway.domain.projects import Kept


def restore(clone: CloneDirs, main: Part, spare: Spare | None = None) -> bool:
    start = None if clone.git_dir.exists() else create(clone, main)
    for part in () if start else main.made():
        part.follow_mirror()
    if missing := not clone.is_checked_out:
        try:
            _check_out(clone, main, start, spare)
        except GitError:
            # The operator may mend this with a commit, which the next try should start from.
            if start:
                clone.discard(clone.git_dir)
            raise
    for part in main.made():
        if part.root.is_dir() and not (part.git_dir / "index").exists():
            clone.tamed(part).run("read-tree", "HEAD")
    clone.link(clone.root, clone.git_dir)
    disk.refuse_links(clone.cwd)
    clone.cwd.mkdir(parents=True, exist_ok=True)
    return missing


def create(clone: CloneDirs, main: Part, worktree: upgrade.Worktree | None = None) -> str:
    """Make the git directory, and give its HEAD. It goes on from the lane's exported branch."""
    source, draft = main.mirror.source, clone.drafts / "git"
    tip, start = source.tip(clone.branch_ref), source.tip(upgrade.start_ref(clone.name))
    if tip and not start:
        base = clone.target(main) or tip
        start = main.mirror.with_source.run("merge-base", tip, base, empty_on=1)
        beyond = ("-1", "--ignore-missing", tip, "--not", base, *clone.note().merged, "--")
        is_merged = not (clone.is_checked_out or main.mirror.with_source.run("rev-list", *beyond))
        tip, start = (base, base) if is_merged else (tip, start or tip)
    # Files that have outlived their branch are still changes to where they started.
    if not (start and (tip or clone.is_checked_out)):
        start = start_of(clone, main)
    head = tip or start
    main.create(draft, head, clone.branch, start, clone.topic.branch)
    if worktree:
        _carry_over(clone, main, worktree, draft)
    else:
        main.create_submodules(draft, head)
        # A worktree that was reclaimed may have left stashes. They are taken over once.
        former = upgrade.Worktree(source, clone.name)
        if not clone.paths.ever_made.exists() and (stashes := former.copy_stash(draft)):
            main.bring_own_objects(draft, source.git, stashes)
    disk.remove(clone.paths.exports)
    clone.exporter(main).note_own_branch()
    clone.amend(followed=main.mirror.contents.seen if head == clone.target(main) else "")
    draft.rename(clone.git_dir)
    disk.write(clone.paths.ever_made, "")
    return head


def start_of(clone: CloneDirs, main: Part) -> str:
    start, within = clone.codebase.start_of(main.mirror, clone.topic.branch), clone.codebase.within
    if within.parts and not main.mirror.git.find(f"{start}:{within}"):
        other = "." if clone.project.name else ', or set workspace = "shared".'
        raise GitError(f"{within} is not committed in {main.mirror.source.root}. Commit it{other}")
    return start


def _check_out(clone: CloneDirs, main: Part, new_at: str | None, spare: Spare | None) -> None:
    """`new_at` is the HEAD of a git directory that has just been made."""
    draft, note = clone.drafts / "files", clone.note()
    if spare and new_at == spare.prepared.commit:
        prepared = spare.give_all(main, draft)
    else:
        # No agent has had a hand in a new clone's config.
        def git_in(part: Part, files: Path) -> Git:
            git = clone.git(part, files)
            return git if new_at else filters.tamed(git, part.git_dir)[0]

        main.check_out(draft, git_in)
        given = spare.give_ignored(main, draft).made if spare else {}
        prepared = Prepared(made=given | copy_ignored(clone.codebase, draft).fingerprints(draft))
    if note.thin and clone.root.exists():
        for name in note.deleted:
            if disk.is_inside(draft, name):
                disk.remove(draft / name)
        disk.link_into(draft, clone.root, [""])
    clone.replace_root(draft)
    clone.amend(prepared=prepared, thin=False, kept=Kept(), deleted=[])


def convert(clone: CloneDirs, main: Part) -> None:
    worktree = upgrade.Worktree(main.mirror.source, clone.name)
    if not worktree.is_of(clone.root):
        worktree.remove_remains()
        return
    link = gitdir.link_text(clone.root, clone.git_dir)
    if not (disk.holds(clone.root / ".git", link) and clone.git_dir.exists()):
        clone.discard(clone.git_dir)
        create(clone, main, worktree)
        atomic.sync(clone.git_dir.parent)
        clone.link(clone.root, clone.git_dir)
    for module, checkout in worktree.submodules(clone.root):
        clone.link(checkout, clone.git_dir / module)
    disk.remove(clone.root.with_name(".staging"))
    worktree.remove()


def _carry_over(clone: CloneDirs, main: Part, worktree: upgrade.Worktree, draft: Path) -> None:
    # Without `--single-worktree`, git would add what every other checkout has staged.
    staged = ("--single-worktree", "--indexed-objects")
    main.bring_own_objects(draft, worktree.git, worktree.copy_to(draft), *staged)
    for module, checkout in worktree.submodules(clone.root):
        relative = os.path.relpath(checkout, clone.git_dir / module)
        worktree.git.run("config", "--file", draft / module / "config", "core.worktree", relative)
    for path in (*draft.rglob("*"), draft):
        atomic.sync(path)
