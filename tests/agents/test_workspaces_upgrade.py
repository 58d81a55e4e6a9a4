"""The worktrees of earlier versions become clones at the same path."""

import asyncio
import itertools
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.released_worktrees import make_worktree, reclaim_worktree
from tests.support.repositories import (
    Project,
    all_objects,
    commit,
    git,
    git_dir,
    make_repository,
    seat,
    write,
)

STRANGER = seat("2", "agent:coder:slack:work:chat:C2")
FROM_DISK = ("-c", "protocol.file.allow=always")


# Git has had reftable since 2.45.
HAS_REFTABLE = b"ref-format" in subprocess.run(["git", "init", "-h"], capture_output=True).stdout


@pytest.fixture(params=[(), ("--ref-format=reftable",)][: 1 + HAS_REFTABLE], ids=str)
def project(tmp_path, request):
    return Project(tmp_path, *request.param)


def snapshot(cwd):
    paths = (path for path in cwd.rglob("*") if path.is_file() and path.name != ".git")
    files = {path: (path.read_bytes(), path.stat().st_mode) for path in paths}
    asked = [
        ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--ignored"),
        ("diff", "--cached"),
        ("log", "--walk-reflogs", "--patch"),
        ("stash", "list", "--patch"),
    ]
    said = [git(cwd, *command).splitlines() for command in asked]
    # A clone's branch has an upstream, which a worktree's had not.
    upstream = ("# branch.upstream", "# branch.ab")
    return files, [[line for line in lines if not line.startswith(upstream)] for lines in said]


def mid_rebase(project, cwd):
    """A conflict, an autostash, stashes, and staged, unstaged, untracked and ignored files."""
    for text in ("older\n", "stashed\n"):
        write(cwd, {"notes.txt": text})
        git(cwd, "stash")
    commit(cwd, {"notes.txt": "mine\n"})
    commit(cwd, {"later.txt": "later\n"}, "Later")
    commit(project.repository, {"notes.txt": "theirs\n"})
    write(cwd, {"src/app.py": "x = 'autostash'\n"})
    git(cwd, "rebase", "--autostash", "main", fails=True)
    write(cwd, {"staged.txt": "staged\n"})
    git(cwd, "add", "staged.txt")
    write(cwd, {"staged.txt": "unstaged\n", "new.txt": "new\n", ".env": "KEY=1\n"})


def finish_rebase(cwd):
    write(cwd, {"notes.txt": "both\n"})
    git(cwd, "add", "--update")
    git(cwd, "-c", "core.editor=true", "rebase", "--continue")
    assert git(cwd, "log", "-1", "--format=%s") == "Later"
    assert (cwd / "src/app.py").read_text() == "x = 'autostash'\n"


async def test_a_rebase_goes_on_without_the_operators_repository(project):
    cwd = make_worktree(project, seat())
    mid_rebase(project, cwd)
    before = snapshot(cwd)

    assert await project.folders.prepare(seat()) == cwd
    assert len(project.git("worktree", "list").splitlines()) == 1
    away = project.repository.rename(project.repository.with_name("away"))
    assert snapshot(cwd) == before
    git(cwd, "fsck", "--no-dangling")
    assert git(cwd, "show", "stash@{1}:notes.txt", "stash@{0}:notes.txt") == "older\nstashed"
    finish_rebase(cwd)

    away.rename(project.repository)
    await project.folders.export(seat())
    assert [project.git("rev-parse", one) for one in project.branches()] == [
        git(cwd, "rev-parse", "HEAD")
    ]
    assert "2 commits since" in (await project.folders.diff(seat())).text


def convert_until(project, step):
    """In a child that is killed before this change to a file, or command. True if it finished."""
    changes = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "subprocess.Popen"}
    steps = itertools.count()

    def watch(event, args):
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (event in changes or writes) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    if (child := os.fork()) == 0:
        status = 1
        try:
            folders = project.restarted(sandboxed=False)
            sys.addaudithook(watch)
            folders._find(folders._lane(seat()), seat())
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.timeout(600)
async def test_a_conversion_that_is_killed_at_any_step_loses_nothing(tmp_path):
    (live := tmp_path / "live").mkdir()
    project = Project(live)
    cwd = make_worktree(project, seat())
    mid_rebase(project, cwd)
    before = snapshot(cwd)
    shutil.copytree(live, tmp_path / "saved", symlinks=True)

    # CI tries every step, which takes half a minute.
    for step in itertools.count(0, 1 if os.environ.get("LANEWAY_TEST_EVERYTHING") else 7):
        shutil.rmtree(live)
        shutil.copytree(tmp_path / "saved", live, symlinks=True)
        finished = convert_until(project, step)
        assert snapshot(cwd) == before
        assert await project.restarted(sandboxed=False).prepare(seat()) == cwd
        assert git_dir(cwd).parent == cwd.parent
        assert not list(project.repository.glob(".git/worktrees/*"))
        assert snapshot(cwd) == before
        finish_rebase(cwd)
        if finished:
            break
    assert step > 50


async def test_no_other_lanes_work_comes_along(project):
    mine, theirs = make_worktree(project, seat()), make_worktree(project, STRANGER)
    commit(theirs, {"a.txt": "heron on a branch\n"})
    git(theirs, "tag", "-a", "-m", "heron tag", "v1")
    write(theirs, {"notes.txt": "heron in the stash\n"})
    git(theirs, "stash")
    git(theirs, "switch", "-c", "fix")
    commit(theirs, {"b.txt": "heron on another branch\n"})
    write(theirs, {"b.txt": "heron stashed there\n"})
    git(theirs, "stash")
    write(theirs, {"c.txt": "heron in the index\n"})
    git(theirs, "add", "c.txt")
    write(mine, {"notes.txt": "egret\n"})
    git(mine, "stash")
    write(project.repository, {"notes.txt": "heron of the operator's\n"})
    project.git("stash")

    await project.folders.prepare(seat())
    assert "heron" not in all_objects(mine)
    assert git(mine, "stash", "list", "--patch").count("+egret") == 1

    await project.folders.prepare(STRANGER)
    assert "egret" not in all_objects(theirs)
    assert git(theirs, "status", "--short", "--branch") == "## fix\nA  c.txt"
    assert git(theirs, "stash", "list", "--patch").count("+heron") == 2
    commit(project.repository, {})
    assert "heron" not in all_objects(await project.folders.prepare(seat("new")))
    assert len(project.git("stash", "list").splitlines()) == 4


async def test_a_reclaimed_worktree_comes_back_as_a_clone(project):
    cwd = make_worktree(project, seat())
    commit(cwd, {"done.txt": "done\n"})
    write(cwd, {"notes.txt": "stashed\n"})
    git(cwd, "stash")
    reclaim_worktree(project, cwd)
    commit(project.repository, {"newer.txt": "1\n"})

    assert "1 file changed" in (await project.folders.diff(seat())).text
    assert await project.folders.prepare(seat()) == cwd
    git(cwd, "commit", "--amend", "-m", "Better")
    await project.folders.export(seat())
    assert project.git("log", "-1", "--format=%s", *project.branches()) == "Better"
    assert "+stashed" in git(cwd, "stash", "show", "--patch")

    shutil.rmtree(cwd.parent)
    assert git(await project.folders.prepare(seat()), "stash", "list") == ""


async def test_a_submodule_that_the_agent_set_up_keeps_its_work(project, tmp_path):
    project.git(*FROM_DISK, "submodule", "add", make_repository(tmp_path / "library"), "lib/x")
    commit(project.repository, {})
    cwd = make_worktree(project, seat())
    git(cwd, *FROM_DISK, "submodule", "update", "--init")
    commit(cwd / "lib/x", {"done.txt": "1\n"})
    write(cwd / "lib/x", {"notes.txt": "changed\n"})
    before = snapshot(cwd), snapshot(cwd / "lib/x")

    await project.folders.reclaim(seat())
    assert not list(project.repository.glob(".git/worktrees/*"))
    assert (snapshot(cwd), snapshot(cwd / "lib/x")) == before


@pytest.mark.parametrize("kind", ["merge", "bisect", "split index", "own config", "deleted"])
async def test_other_states_come_along(project, kind):
    cwd = make_worktree(project, seat())
    for number in range(3):
        commit(cwd, {"notes.txt": f"{number}\n"})
    if kind == "merge":
        commit(project.repository, {"notes.txt": "theirs\n"})
        git(cwd, "merge", "main", fails=True)
    elif kind == "bisect":
        git(cwd, "bisect", "start", "HEAD", "main")
    elif kind == "split index":
        git(cwd, "update-index", "--split-index")
    elif kind == "own config":
        git(cwd, "sparse-checkout", "init", "--cone")
    before = snapshot(cwd)
    if kind == "deleted":
        shutil.rmtree(cwd)

    await project.folders.prepare(seat())
    assert snapshot(cwd) == before
    ending = {"merge": ("merge", "--abort"), "bisect": ("bisect", "reset")}
    git(cwd, *ending.get(kind, ("reset", "--hard")))
    assert (cwd / "notes.txt").read_text() == "2\n"
    assert (cwd / "src").exists() == (kind != "own config")


async def test_an_idle_worktree_is_reclaimed_unless_the_operator_locked_it(project):
    idle, locked = make_worktree(project, seat()), make_worktree(project, seat("2"))
    for verb in ("unlock", "lock"):
        project.git("worktree", verb, locked)
    await asyncio.gather(project.folders.reclaim(seat()), project.folders.reclaim(seat("2")))
    assert list(idle.parent.iterdir()) == []
    assert git(locked, "status", "--porcelain") == ""
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


async def test_a_colleague_is_shown_a_clone(project):
    cwd = make_worktree(project, seat())
    assert await project.folders.clone(seat()) == cwd
    assert git_dir(cwd).parent == cwd.parent
