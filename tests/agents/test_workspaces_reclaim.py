import asyncio

import pytest

from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from tests.support.repositories import Project, commit, git, make_repository, seat, write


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
    assert len(project.git("worktree", "list").splitlines()) == 1

    newer = commit(project.repository, {"newer.txt": "1\n"})
    assert await project.folders.prepare(seat()) == cwd
    assert git(cwd, "rev-parse", "HEAD") == newer


async def test_commits_and_stashes_come_back_with_the_branch(project, cwd):
    commit(cwd, {"done.txt": "1\n"})
    git(cwd, "commit", "--amend", "-m", "Better")
    head, branch = git(cwd, "rev-parse", "HEAD"), git(cwd, "branch", "--show-current")
    write(cwd, {"notes.txt": "stashed\n"})
    git(cwd, "stash")
    project.git("switch", "--detach", head)

    await project.folders.reclaim(seat())
    assert not cwd.exists()
    project.git("switch", "main")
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
    "locked": lambda cwd: [git(cwd, "worktree", verb, ".") for verb in ("unlock", "lock")],
    "bisecting": lambda cwd: git(cwd, "bisect", "start"),
    "staged only": staged_only,
    "detached": detached,
    "detached and back": detached_and_back,
    "another branch": another_branch,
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
    assert snapshot() == before
    assert await project.folders.prepare(seat()) == cwd
    assert snapshot() == before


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


async def test_a_turn_that_starts_during_a_reclaim_gets_a_whole_worktree(project, cwd):
    await asyncio.gather(project.folders.reclaim(seat()), project.folders.prepare(seat()))
    assert (cwd / "notes.txt").exists()


async def test_a_branch_that_someone_checked_out_meanwhile_is_left_to_them(project, cwd):
    commit(cwd, {"done.txt": "1\n"})
    await project.folders.reclaim(seat())
    project.git("switch", *project.branches())
    with pytest.raises(AgentError, match=f"already .*{project.repository}"):
        await project.folders.prepare(seat())

    project.git("switch", "main")
    assert (await project.folders.prepare(seat()) / "done.txt").exists()
