import asyncio

import pytest

from laneway.agents.workspaces import Folders
from laneway.domain.work import Seat
from tests.support.repositories import (
    CHANNEL,
    Project,
    all_objects,
    commit,
    git,
    git_dir,
    make_repository,
    seat,
    write,
)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
async def cwd(project):
    return await project.folders.prepare(seat())


async def test_a_lane_that_changed_nothing_leaves_nothing_in_the_repository(project, cwd):
    await project.folders.reclaim(seat())
    await project.folders.reclaim(seat())
    await project.folders.reclaim(seat("never ran"))
    assert not cwd.exists()
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert list(cwd.parent.iterdir()) == []

    newer = commit(project.repository, {"newer.txt": "1\n"})
    assert await project.folders.prepare(seat()) == cwd
    assert git(cwd, "rev-parse", "HEAD") == newer


async def test_commits_and_stashes_come_back_with_the_branch(project, cwd):
    commit(cwd, {"done.txt": "1\n"})
    git(cwd, "commit", "--amend", "-m", "Better")
    head, branch = git(cwd, "rev-parse", "HEAD"), git(cwd, "branch", "--show-current")
    write(cwd, {"notes.txt": "stashed\n"})
    git(cwd, "stash")

    await project.folders.reclaim(seat())
    assert not cwd.exists()
    assert project.git("rev-parse", branch) == head
    project.git("branch", "-D", branch)
    project.git("gc", "--prune=now")

    assert await project.restarted().prepare(seat()) == cwd
    assert (git(cwd, "rev-parse", "HEAD"), git(cwd, "branch", "--show-current")) == (head, branch)
    git(cwd, "stash", "pop")
    assert (cwd / "notes.txt").read_text() == "stashed\n"


def staged_only(cwd):
    original = (cwd / "notes.txt").read_text()
    write(cwd, {"notes.txt": "staged\n"})
    git(cwd, "add", "notes.txt")
    write(cwd, {"notes.txt": original})


def detached(cwd):
    git(cwd, "switch", "--detach")
    commit(cwd, {"detached.txt": "1\n"})


def detached_and_back(cwd):
    branch = git(cwd, "branch", "--show-current")
    detached(cwd)
    git(cwd, "switch", branch)


def another_branch(cwd):
    git(cwd, "switch", "-c", "fix")
    commit(cwd, {"fix.txt": "1\n"})


def marked(flag):
    def change(cwd):
        git(cwd, "update-index", flag, "notes.txt")
        write(cwd, {"notes.txt": "hidden\n"})

    return change


def hidden_by_config(cwd):
    git(cwd, "config", "status.showUntrackedFiles", "no")
    write(cwd, {"new.txt": "1\n"})


def stripped(cwd):
    git(cwd, "config", "filter.strip.clean", "grep -v output")
    commit(cwd, {".gitattributes": "*.nb filter=strip\n", "a.nb": "code\noutput\n"})


def stashed(cwd):
    write(cwd, {"notes.txt": "stashed\n"})
    git(cwd, "stash")


def tagged(cwd):
    detached_and_back(cwd)
    git(cwd, "tag", "kept", "HEAD@{1}")


def nested_repository(cwd):
    make_repository(cwd / "library")
    commit(cwd, {})


def own_repository(cwd):
    (cwd / ".git").unlink()
    git(cwd, "init")
    commit(cwd, {})


WORK = {
    "modified": lambda cwd: write(cwd, {"notes.txt": "changed\n"}),
    "deleted": lambda cwd: (cwd / "notes.txt").unlink(),
    "untracked": lambda cwd: write(cwd, {"new/file.txt": "1\n"}),
    "ignored": lambda cwd: write(cwd, {".env": "KEY=1\n"}),
    "ignored folder": lambda cwd: write(cwd, {"target/report.pdf": "1\n"}),
    "locked": lambda cwd: (git_dir(cwd) / "locked").touch(),
    "bisecting": lambda cwd: git(cwd, "bisect", "start"),
    "staged only": staged_only,
    "stripped by a filter": stripped,
    "another checkout": lambda cwd: git(cwd, "worktree", "add", "../second"),
    "assumed unchanged": marked("--assume-unchanged"),
    "skipped": marked("--skip-worktree"),
    "hidden by config": hidden_by_config,
    "nested repository": nested_repository,
    "own repository": own_repository,
}


@pytest.mark.parametrize("kind", WORK)
async def test_work_is_never_removed(project, cwd, kind):
    def snapshot():
        files = {path: path.read_bytes() for path in cwd.rglob("*") if path.is_file()}
        return files, git(cwd, "reflog"), git(cwd, "ls-files", "--stage")

    WORK[kind](cwd)
    before = snapshot()
    await project.folders.reclaim(seat())
    assert {path for path in cwd.rglob("*") if path.is_file()} <= before[0].keys()
    assert await project.folders.prepare(seat()) == cwd
    assert snapshot() == before


HISTORY = {
    "detached": detached,
    "detached and back": detached_and_back,
    "another branch": another_branch,
    "another branch, with no commit": lambda cwd: git(cwd, "switch", "main"),
    "stashed": stashed,
    "tagged": tagged,
}


@pytest.mark.parametrize("kind", HISTORY)
async def test_history_outlasts_the_checkout(project, cwd, kind):
    def snapshot():
        return git(cwd, "status"), git(cwd, "log", "--all", "--reflog", "--patch", "--decorate")

    HISTORY[kind](cwd)
    before = snapshot()
    await project.folders.reclaim(seat())
    assert not cwd.exists()
    assert await project.folders.prepare(seat()) == cwd
    assert snapshot() == before


@pytest.mark.parametrize("reclaimed", [False, True])
@pytest.mark.parametrize("work", [detached_and_back, stashed])
async def test_erasing_keeps_and_names_what_the_operator_lacks(project, cwd, work, reclaimed):
    work(cwd)
    kept = git_dir(cwd) if reclaimed else cwd
    before = git(cwd, "log", "--all", "--reflog", "--patch")
    if reclaimed:
        await project.folders.reclaim(seat())
    assert await project.folders.erase([seat()]) == [kept]
    assert git(kept, "log", "--all", "--reflog", "--patch") == before


async def test_erasing_leaves_only_the_branches_in_the_operators_repository(project, cwd):
    commit(cwd, {"done.txt": "heron\n"})
    git(cwd, "commit", "--amend", "-m", "Better")
    another_branch(cwd)

    assert await project.folders.erase([seat()]) == []
    own, other = project.branches()
    assert project.git("show", f"{own}:done.txt", f"{other}:fix.txt") == "heron\n1"
    left = [path for path in project.state.rglob("*") if "coder" in path.name]
    assert all(path.suffix == ".lock" for path in left)
    assert "heron" not in all_objects(next(project.state.glob("mirrors/*")))


async def test_a_home_goes_with_its_agents_last_session_of_that_audience(project):
    first, afresh = seat("1"), seat("2", f"{CHANNEL}:new:1")
    colleague = project.restarted(agent="coder-2")
    theirs = Seat(CHANNEL.replace("coder", "coder-2"), "lane:coder-2:slack:work:chat:C1")
    for folders, one in [(project.folders, first), (project.folders, afresh), (colleague, theirs)]:
        await folders.prepare(one)
        write(folders.home(one), {"cache/file": "1"})
    home = project.folders.home(first)
    (home / "cache").chmod(0o500)

    await project.folders.erase([first])
    assert (home / "cache/file").exists()
    await project.folders.erase([afresh])
    assert list(home.parent.iterdir()) == [colleague.home(theirs)]


async def test_ignored_caches_are_not_work(project, cwd):
    caches = ["src/__pycache__/app.pyc", "node_modules/a/index.js", "target/CACHEDIR.TAG"]
    write(cwd, dict.fromkeys(caches, "1") | {".venv/pyvenv.cfg": "", ".venv/.gitignore": "*"})
    await project.folders.reclaim(seat())
    assert not cwd.exists()


@pytest.mark.parametrize("private", [True, False])
async def test_other_folders_and_sent_files_stay(project, private):
    folders = Folders(project.state, "coder", None if private else project.repository, False)
    places = [await folders.prepare(seat()), folders.files(seat())]
    for place in places:
        write(place, {"kept.txt": "1"})
    await folders.reclaim(seat())
    assert all((place / "kept.txt").exists() for place in places)


async def test_a_turn_that_starts_during_a_reclaim_gets_a_whole_clone(project, cwd):
    await asyncio.gather(project.folders.reclaim(seat()), project.folders.prepare(seat()))
    assert (cwd / "notes.txt").exists()
