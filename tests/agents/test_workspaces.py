import asyncio
import itertools
import os
import shutil
import stat
import subprocess
import threading

import pytest

from laneway.agents.workspaces import Folders
from laneway.domain import keys
from laneway.domain.errors import AgentError
from laneway.domain.work import Seat
from tests.support.crashes import Crash, crashing_from
from tests.support.repositories import CHANNEL, NOTES, Project, commit, git, git_dir, seat, write

LONG = "x" * 5000
AWKWARD_IDS = ["a", "A", "a:b", "a_b", "a-b", "../..", ".", "é", "e\u0301", "a.lock", "@{", "\0"]
AWKWARD_IDS += [LONG + "a" + LONG, LONG + "b" + LONG]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def awkward_seats():
    places = [keys.join("telegram", "bot", "direct", peer) for peer in AWKWARD_IDS]
    return [Seat(f"agent:coder:{place}", f"lane:coder:{place}") for place in places]


async def test_with_no_cwd_each_session_has_a_private_folder(tmp_path):
    folders = Folders(tmp_path / "state", "coder", None, True)
    first, second, other = seat("1"), seat("2"), seat("3", "agent:coder:main")
    cwd = await folders.prepare(first)

    assert cwd.is_dir()
    assert await folders.prepare(second) == cwd
    assert not (await folders.prepare(other)).is_relative_to(folders.session_folder(first))
    assert folders.files(first) != folders.files(second)
    assert cwd.is_relative_to(folders.session_folder(first))
    assert folders.files(first).is_relative_to(folders.session_folder(first))
    assert folders.session_folder(first).is_relative_to(tmp_path / "state")
    assert stat.S_IMODE(folders.session_folder(first).stat().st_mode) == 0o700

    shutil.rmtree(tmp_path / "state")
    assert await folders.prepare(first) == cwd
    assert stat.S_IMODE(folders.session_folder(first).stat().st_mode) == 0o700


async def test_different_keys_share_no_folder_and_no_branch(project):
    seats = awkward_seats()
    cwds = await asyncio.gather(*map(project.folders.prepare, seats))
    sessions = [project.folders.session_folder(one) for one in seats]

    assert len({folder.name.casefold() for folder in sessions}) == len(seats)
    assert len({git(cwd, "branch", "--show-current").casefold() for cwd in cwds}) == len(seats)
    assert all(folder.parent == project.state / "sessions" for folder in sessions)
    assert len({cwd.parents[2] for cwd in cwds}) == len(seats)


async def test_a_lane_gets_a_clean_clone_of_the_current_head(project):
    write(project.repository, {"notes.txt": "not committed\n"})
    cwd = await project.folders.prepare(seat("1700.01"))

    assert (cwd / "notes.txt").read_text() == NOTES
    assert git(cwd, "status", "--porcelain") == ""
    assert git(cwd, "branch", "--show-current").startswith("laneway/coder-c1-1700-01-")
    assert git(cwd, "diff", "main", "origin/HEAD", "--") == ""
    assert project.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"

    newer = commit(project.repository, {})
    assert git(await project.folders.prepare(seat("2")), "rev-parse", "HEAD") == newer
    assert git(await project.restarted().prepare(seat("1700.01")), "rev-parse", "HEAD") != newer


async def test_a_subfolder_stays_the_working_directory(project):
    folders = project.restarted("src")
    cwd = await folders.prepare(seat())
    assert (cwd / "app.py").exists()
    assert git(cwd, "rev-parse", "--show-prefix") == "src/"

    git(cwd.parent, "rm", "-r", "src")
    assert await folders.prepare(seat()) == cwd
    assert list(cwd.iterdir()) == []


async def test_cwd_may_itself_be_a_worktree(project, tmp_path):
    project.git("worktree", "add", "-b", "release", tmp_path / "release")
    head = commit(tmp_path / "release", {"release.txt": "1\n"})
    cwd = await Folders(project.state, "coder", tmp_path / "release", True).prepare(seat())
    assert git(cwd, "rev-parse", "HEAD") == head


async def test_cwd_is_used_as_it_is_when_shared_or_outside_git(project, tmp_path):
    assert await project.restarted(clones=False).prepare(seat()) == project.repository
    (tmp_path / "plain").mkdir()
    plain = Folders(project.state, "coder", tmp_path / "plain", True)
    assert await plain.prepare(seat()) == tmp_path / "plain"
    assert project.branches() == []


@pytest.mark.parametrize("in_repository", [True, False])
async def test_a_lane_keeps_its_folders_when_its_session_changes(project, in_repository):
    def start():
        return Folders(project.state, "coder", project.repository if in_repository else None, True)

    folders, moved = start(), seat(session=f"{CHANNEL}:thread:1")
    cwd, files = await folders.prepare(seat()), folders.files(seat())
    write(cwd, {"draft.txt": "kept"})

    for later in (folders, start()):
        assert await later.prepare(moved) == cwd
        assert later.files(moved) == files
        assert any(map(cwd.is_relative_to, later.view(moved).own))
    assert (cwd / "draft.txt").read_text() == "kept"


async def test_many_lanes_start_at_once_in_two_gateways(project):
    gateways = [project.folders, project.restarted()]
    starts = [folders.prepare(seat(n)) for n in range(12) for folders in gateways]
    cwds = set(await asyncio.gather(*starts))

    assert len(cwds) == 12
    assert {git(cwd, "status", "--porcelain") for cwd in cwds} == {""}


async def test_two_state_folders_can_use_one_repository(project, tmp_path):
    other = Folders(tmp_path / "other", "coder", project.repository, True)
    cwds = [await folders.prepare(seat()) for folders in (project.folders, other)]
    assert len({git(cwd, "branch", "--show-current") for cwd in cwds}) == 2


async def test_a_moved_state_folder_keeps_its_work(project, tmp_path):
    write(await project.folders.prepare(seat()), {"notes.txt": "changed\n"})
    project.state = project.state.rename(tmp_path / "moved")
    cwd = await project.restarted().prepare(seat())

    git(cwd, "fetch")
    assert git(cwd, "status", "--porcelain") == "M notes.txt"


async def test_a_new_lane_takes_three_processes_and_a_later_turn_two(project, monkeypatch):
    await project.folders.prepare(seat("first"))
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or start(*a, **k))
    await project.folders.prepare(seat())
    assert len(started) == 3
    await project.folders.prepare(seat())
    assert len(started) == 5


async def test_a_slow_checkout_holds_up_no_other_lane(project, monkeypatch):
    reached, release, run = threading.Event(), threading.Event(), subprocess.Popen

    def stall_the_first_checkout(command, **options):
        if "read-tree" in command and not reached.is_set():
            reached.set()
            assert release.wait(30)
        return run(command, **options)

    monkeypatch.setattr(subprocess, "Popen", stall_the_first_checkout)
    slow = asyncio.create_task(project.folders.prepare(seat("slow")))
    assert await asyncio.to_thread(reached.wait, 30)
    assert (await project.folders.prepare(seat("quick")) / "notes.txt").exists()
    assert not slow.done()

    slow.cancel()
    again = asyncio.create_task(project.folders.prepare(seat("slow")))
    release.set()
    assert git(await again, "status", "--porcelain") == ""


@pytest.mark.parametrize("operation", ["prepare", "reclaim"])
async def test_a_crash_at_any_step_is_made_good(project, monkeypatch, operation):
    for crash_at in itertools.count():
        crashing, lane, folders = crashing_from(crash_at), seat(crash_at), project.restarted()
        commit(project.repository, {}, "Give the mirror something to catch up on")
        if operation == "reclaim":
            commit(await folders.prepare(lane), {"done.txt": "1\n"})
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", crashing(os.rename))
            patch.setattr(os, "replace", crashing(os.replace))
            patch.setattr(shutil, "rmtree", crashing(shutil.rmtree))
            if operation == "prepare":
                patch.setattr(subprocess, "Popen", crashing(subprocess.Popen))
            try:
                await getattr(folders, operation)(lane)
                break
            except Crash:
                pass

        cwd = await project.restarted().prepare(lane)
        assert git(cwd, "status", "--porcelain") == ""
        assert (cwd / "notes.txt").read_text() == NOTES
        assert (cwd / "done.txt").exists() == (operation == "reclaim")
    assert crash_at > 3
    assert list((project.state / "worktrees/.drafts").iterdir()) == []


@pytest.mark.parametrize("loss", ["checkout", "clone", "mirror", "state"])
async def test_what_is_deleted_comes_back_with_its_commits(project, loss):
    cwd = await project.folders.prepare(seat())
    head = commit(cwd, {"done.txt": "1\n"})
    await project.folders.export(seat())
    lost = {"checkout": cwd, "clone": cwd.parent, "mirror": project.state / "mirrors"}
    shutil.rmtree(lost.get(loss, project.state))

    assert await project.folders.prepare(seat()) == cwd
    assert git(cwd, "rev-parse", "HEAD") == head
    assert git(cwd, "status", "--porcelain") == ""
    assert "1 commit since" in (await project.folders.diff(seat())).text


@pytest.mark.parametrize("loss", ["git directory", "link", "repository"])
async def test_files_survive_the_loss_of_what_git_knew(project, tmp_path, loss):
    project.git("clone", ".", tmp_path / "clone")
    cwd = await project.folders.prepare(seat())
    write(cwd, {"notes.txt": "changed\n", "new.txt": "new\n"})
    if loss == "git directory":
        shutil.rmtree(git_dir(cwd))
    elif loss == "link":
        (cwd / ".git").unlink()
    else:
        shutil.rmtree(project.repository)
        (tmp_path / "clone").rename(project.repository)

    assert await project.folders.prepare(seat()) == cwd
    assert git(cwd, "status", "--porcelain") == "M notes.txt\n?? new.txt"


@pytest.mark.parametrize(
    "setup",
    [
        ("init", "--object-format=sha256"),
        ("config", "core.splitIndex", "true"),
        ("config", "core.autocrlf", "true"),
    ],
    ids=" ".join,
)
async def test_other_kinds_of_repository(tmp_path, setup):
    project = Project(tmp_path, *setup[1:]) if setup[0] == "init" else Project(tmp_path)
    project.git(*setup)
    cwd = await project.folders.prepare(seat())
    assert git(cwd, "status", "--porcelain") == ""
    commit(cwd, {"src/done.txt": "1\n"})
    write(cwd, {"new.txt": "new\n"})
    assert "2 files changed, 2 insertions(+)\n" in (await project.folders.diff(seat())).text

    (cwd / "new.txt").unlink()
    await project.folders.reclaim(seat())
    assert not cwd.exists()


async def test_a_repository_with_no_commit_says_what_to_do(tmp_path):
    git(tmp_path, "init", "empty")
    folders = Folders(tmp_path / "state", "coder", tmp_path / "empty", True)
    with pytest.raises(AgentError, match=r'coder.*no commit.*workspace = "shared"'):
        await folders.prepare(seat())

    commit(tmp_path / "empty", {"a.txt": "a"})
    assert (await folders.prepare(seat()) / "a.txt").exists()


async def test_other_faults_name_their_cause(project, monkeypatch):
    with pytest.raises(AgentError, match="missing, is not a folder"):
        await project.restarted("missing").prepare(seat())
    (project.repository / "scratch").mkdir()
    with pytest.raises(AgentError, match="scratch is not committed"):
        await project.restarted("scratch").prepare(seat())
    with pytest.raises(AgentError, match=r"notes\.txt"):
        Folders(project.repository / "notes.txt", "coder", None, True).session_folder(seat())
    monkeypatch.setenv("PATH", "")
    with pytest.raises(AgentError, match="Can't run git"):
        await project.folders.prepare(seat())
