"""What passes between lanes, the mirror and the operator's repository, and what never does."""

import asyncio
import subprocess

import pytest

from laneway.agents.launch import Launch, Mount
from laneway.agents.workspaces import mirror
from laneway.domain.work import Seat
from tests.support import sandboxes
from tests.support.repositories import Project, all_objects, commit, git, git_dir, seat, write
from tests.support.sandboxes import needs_sandbox

ALICE = Seat("agent:coder:slack:work:direct:U1", "lane:coder:slack:work:direct:U1")
BOB = Seat("agent:coder:slack:work:direct:U2", "lane:coder:slack:work:direct:U2")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Project(tmp_path)


async def shell(project, who, line, folders=None):
    """Run a line with the lane's view of the state folder, and with no HOME."""
    folders = folders or project.folders
    cwd, view = await folders.prepare(who), folders.view(who)
    mounts = [Mount(path) for path in (*view.borrowed, *view.others)]
    mounts += [Mount(path, writable=True) for path in view.own]
    launch = Launch(("sh", "-ec", line), cwd, {"PATH": "/usr/bin:/bin"}, tuple(mounts))
    command = sandboxes.launcher(project.state).command_line(launch)
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


async def exported(project, files, who=ALICE):
    cwd = await project.folders.prepare(who)
    head = commit(cwd, files)
    await project.folders.export(who)
    return cwd, git(cwd, "branch", "--show-current"), head


async def test_each_lane_has_its_own_log_stash_and_config(project):
    for who, word in ((ALICE, "heron"), (BOB, "egret")):
        work = f"echo {word} > notes.txt; git commit -am {word}; git tag {word}"
        stash = f"echo {word} again > notes.txt; git stash; git config bird.name {word}"
        await shell(project, who, f"{work}; {stash}")
        await project.folders.export(who)

    for who, word, other in ((ALICE, "heron", "egret"), (BOB, "egret", "heron")):
        look = "git fetch --tags; git log --all -p; git config -l; git fsck --lost-found"
        assert other not in await shell(project, who, look)
        assert other not in all_objects(await project.folders.prepare(who))
        assert await shell(project, who, "git stash pop -q; cat notes.txt") == f"{word} again"
    assert project.git("stash", "list") == project.git("tag") == ""


@pytest.mark.parametrize(
    "review",
    [
        "switch {branch}",
        "switch --detach {branch}",
        "switch --detach {branch}; commit --allow-empty -m Note",
        "tag seen {branch}; tag -a -m heron noted {branch}",
        "update-ref refs/remotes/origin/{branch} {branch}",
        "restore --source {branch} --staged --worktree .; stash",
    ],
)
async def test_reviewing_a_lanes_branch_shows_it_to_nobody(project, review):
    _, branch, _ = await exported(project, {"secret.txt": "heron\n"})
    newest = commit(project.repository, {"newer.txt": "1\n"})
    for command in review.format(branch=branch).split("; "):
        project.git(*command.split())

    theirs = await project.folders.prepare(BOB)
    assert git(theirs, "rev-parse", "HEAD") == newest
    assert "heron" not in all_objects(theirs)
    assert branch not in git(theirs, "ls-remote", "origin")


async def test_a_lanes_own_commits_never_pass_through_the_mirror(project, monkeypatch):
    def watched(*args, **options):
        seen.update(project.state.glob("mirrors/**/*"))
        return start(*args, **options)

    await exported(project, {"secret.txt": "heron\n"})
    await project.folders.erase([ALICE])
    before, seen, start = set(project.state.glob("mirrors/**/*")), set(), subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", watched)
    await exported(project, {"secret.txt": "egret\n"})
    assert seen == before
    assert not any(path.suffix == ".lock" for path in seen)


async def test_a_merge_reaches_the_other_lanes_at_their_next_turn(project):
    await project.folders.prepare(BOB)
    _, branch, _ = await exported(project, {"done.txt": "heron\n"})
    project.git("merge", branch)
    project.git("tag", "-a", "-m", "Release", "v1")
    assert (
        await shell(project, BOB, "git pull -q --rebase; cat done.txt; git describe") == "heron\nv1"
    )


async def test_a_detached_head_on_shared_history_is_followed(project):
    first = project.git("rev-parse", "HEAD")
    commit(project.repository, {})
    await exported(project, {})
    project.git("switch", "--detach", first)
    assert git(await project.folders.prepare(BOB), "rev-parse", "HEAD") == first


async def test_two_threads_and_the_operator_can_be_on_one_branch(project):
    project.git("switch", "-c", "feature")
    project.git("update-ref", "refs/remotes/origin/fetched", commit(project.repository, {}))
    project.git("update-ref", "refs/remotes/origin/feature/clash", "HEAD")
    for thread in ("1", "2"):
        work = f"git switch -q feature; echo {thread} > n; git add n; git commit -qm {thread}"
        await shell(project, seat(thread), f"git fetch; git switch -q fetched; {work}")
        await project.folders.export(seat(thread))

    assert [project.git("show", f"{branch}:n") for branch in project.branches()] == ["1", "2"]
    assert all(branch.endswith("-feature") for branch in project.branches())
    assert project.git("status", "--porcelain") == ""


async def test_the_operators_branch_follows_the_lane(project):
    cwd, branch, _ = await exported(project, {"done.txt": "1\n"})
    git(cwd, "commit", "--amend", "-m", "Better")
    await project.folders.export(ALICE)
    assert project.git("log", "--format=%s", f"main..{branch}") == "Better"

    project.git("branch", "-D", branch)
    await project.folders.export(ALICE)
    assert project.branches() == []
    _, _, head = await exported(project, {"done.txt": "2\n"})
    assert project.git("rev-parse", branch) == head
    project.git("fsck", "--no-dangling")

    git(cwd, "reset", "--hard", "origin/main")
    await project.folders.export(ALICE)
    assert project.git("log", f"main..{branch}") == ""


async def test_the_operator_can_review_in_a_worktree_named_for_the_lane(project, tmp_path):
    cwd, branch, head = await exported(project, {"done.txt": "1\n"})
    project.git("worktree", "add", tmp_path / branch, branch)
    write(tmp_path / branch, {"remarks.txt": "heron\n"})
    git(tmp_path / branch, "add", "remarks.txt")

    await project.folders.prepare(ALICE)
    assert git(tmp_path / branch, "status", "--porcelain") == "A  remarks.txt"
    assert (git(cwd, "status", "--porcelain"), git(cwd, "rev-parse", "HEAD")) == ("", head)


@pytest.mark.parametrize("committed", [False, True])
async def test_a_branch_that_the_operator_is_using_is_left_to_them(project, committed):
    _, branch, theirs = await exported(project, {"done.txt": "1\n"})
    project.git("switch", branch)
    if committed:
        theirs = commit(project.repository, {"touched.txt": "up\n"})
        project.git("switch", "main")

    _, _, head = await exported(project, {"done.txt": "2\n"})
    assert project.git("rev-parse", branch, f"{branch}.new").split() == [theirs, head]
    assert project.git("status", "--porcelain") == ""

    project.git("switch", "main")
    if committed:
        project.git("branch", "-D", branch)
    await project.folders.export(ALICE)
    assert project.branches() == [branch]
    assert project.git("rev-parse", branch) == head


@needs_sandbox
async def test_agents_in_one_thread_read_each_others_work(project):
    reviewer = project.restarted(agent="reviewer")
    beside = Seat(*(key.replace("coder", "reviewer") for key in (ALICE.session, ALICE.lane)))
    apart = Seat(*(key.replace("coder", "reviewer") for key in (BOB.session, BOB.lane)))
    await shell(
        project, ALICE, "echo heron > notes.txt; git commit -am Bird; echo egret > notes.txt"
    )
    theirs = await project.folders.clone(ALICE)

    look = f"git -C {theirs} diff; git fetch -q {theirs}; git show FETCH_HEAD; ! touch {theirs}/x"
    seen = await shell(project, beside, look, reviewer)
    assert "+egret" in seen
    assert "+heron" in seen
    await shell(project, apart, f"test ! -e {theirs}; test ! -e {project.repository}", reviewer)


@pytest.mark.parametrize("known", [True, False])
async def test_a_commit_has_the_operators_name_or_else_laneways(project, tmp_path, known):
    if known:
        write(
            tmp_path, {".gitconfig": '[user]\nname = "Al \\"B\\" #1"\n[commit]\ngpgSign = true\n'}
        )
        project.git("config", "user.email", "al@example.com")
    author = await shell(
        project, ALICE, "git commit -q --allow-empty -m x; git log -1 --format='%an %ae'"
    )
    assert author == ('Al "B" #1 al@example.com' if known else "laneway laneway@localhost")


async def test_a_typed_push_goes_nowhere_and_names_the_tool(project, tmp_path):
    git(tmp_path, "init", "--bare", "origin.git")
    project.git("remote", "add", "origin", tmp_path / "origin.git")
    cwd, _, _ = await exported(project, {"secret.txt": "heron\n"})
    for how in (["push"], ["push", "--force", "origin", "HEAD:main"]):
        assert "Call the `push` tool" in git(cwd, *how, fails=True)
    assert "heron" not in all_objects(tmp_path / "origin.git")
    assert "heron" not in all_objects(await project.folders.prepare(BOB))


async def test_a_clone_outlasts_rewritten_history_and_a_compacted_mirror(project, monkeypatch):
    monkeypatch.setattr(mirror, "_MAX_PACKS", 1)
    commit(project.repository, {"dropped.txt": "1\n"})
    cwd = await project.folders.prepare(ALICE)
    project.git("reset", "--hard", "HEAD~")
    commit(project.repository, {"other.txt": "1\n"})
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now")

    _, branch, _ = await exported(project, {"done.txt": "1\n"})
    assert len(list(project.state.glob("mirrors/*/objects/pack/*.pack"))) == 1
    await shell(
        project, ALICE, "git fetch; git gc --prune=now; git fsck; git show HEAD:dropped.txt"
    )
    assert project.git("show", f"{branch}:dropped.txt") == "1"
    assert git_dir(cwd).exists()
