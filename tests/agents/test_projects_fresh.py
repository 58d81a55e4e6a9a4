"""Which commit a lane is on, and what it is told when the remote can't say."""

import socket
from contextlib import suppress

import pytest
from msgspec.structs import replace

from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from laneway.domain.projects import Project, Topic
from tests.support.postgres import free_port
from tests.support.projects import team_in
from tests.support.repositories import all_objects, commit, git, seat, write


@pytest.fixture
async def team(tmp_path):
    async with team_in(tmp_path) as team:
        team.configure()
        yield team


def head(folder):
    return git(folder, "rev-parse", "HEAD")


def push(team, files=None):
    team.let_a_minute_pass()
    return commit(team.remote, files or {})


async def test_the_remote_is_asked_at_most_once_a_minute(team):
    first = head(await team.turn(seat()))
    newer = commit(team.remote, {})
    assert head(await team.turn(seat("2"))) == first
    team.let_a_minute_pass()
    assert head(await team.turn(seat("3"))) == newer


@pytest.mark.parametrize("key", ["path", "cwd"])
async def test_the_operators_copy_counts_only_where_it_is_simply_ahead(team, key):
    team.configure(**{key: (own := team.checkout())})
    refs, theirs = git(own, "for-each-ref"), push(team, {"theirs.txt": "1\n"})
    assert head(await team.turn(seat("behind"))) == theirs
    assert git(own, "for-each-ref") == refs

    commit(own, {"own.txt": "1\n"})
    cwd = await team.turn(seat("diverged"))
    assert head(cwd) == theirs
    done = commit(cwd, {"done.txt": "1\n"})
    await team.folders.export(seat("diverged"))
    assert git(own, "rev-parse", git(cwd, "branch", "--show-current")) == done
    git(own, "fsck", "--connectivity-only")

    git(own, "pull", "--rebase")
    assert head(await team.turn(seat("ahead"))) == head(own)


async def test_a_path_starts_from_the_default_branch_whatever_the_operator_is_on(team):
    git(own := team.checkout(), "switch", "-c", "experiment")
    commit(own, {})
    team.configure(path=own)
    assert head(await team.turn(seat())) == head(team.remote)
    team.configure(path=own, base="experiment")
    assert head(await team.turn(seat())) == head(own)


async def test_a_remote_that_was_never_reached_doesnt_make_the_operators_branch_the_base(team):
    git(own := team.checkout(), "switch", "-c", "a-strangers-change")
    commit(own, {})
    git(own, "remote", "set-url", "origin", str(own.with_name("absent")))
    team.configure(path=own)
    assert head(await team.turn(seat())) == head(team.remote)


async def test_lanes_keep_their_clones_when_projects_of_one_repository_come_and_go(team):
    async def folder(*names):
        projects = [Project(name, path=own) for name in names]
        folders = Folders(team.state, "coder", None, True, projects=projects)
        return await folders.prepare(replace(seat(), topic=Topic(names[-1])))

    own = team.checkout()
    app, web = await folder("app"), await folder("app", "web")
    assert app != web
    assert [await folder("web", "app"), await folder("new", "app")] == [app, app]
    assert await folder("web") == web


async def test_a_lane_with_no_work_follows_its_base_even_through_a_forced_push(team):
    write(cwd := await team.turn(seat()), {"run.log": "kept\n"})
    newer = push(team, {"newer.txt": "1\n"})
    assert head(await team.turn(seat())) == newer
    assert f"moved on to main at {newer[:7]}" in team.readied.notes[0]
    assert git(cwd, "diff", "main", "origin/main", "HEAD") == ""
    assert git(cwd, "rev-parse", "main", "origin/main").split() == [newer, newer]

    git(team.remote, "reset", "--hard", "HEAD~")
    rewritten = push(team)
    assert head(await team.turn(seat())) == rewritten
    assert git(cwd, "status", "--porcelain", "--ignored") == "!! run.log"
    await team.turn(seat())
    assert team.readied.notes == ()


WORK = {
    "a change": lambda cwd: write(cwd, {"notes.txt": "changed\n"}),
    "a new file": lambda cwd: write(cwd, {"new.txt": "1\n"}),
    "a commit": lambda cwd: commit(cwd, {"done.txt": "1\n"}),
    "another branch": lambda cwd: git(cwd, "switch", "-c", "fix"),
    "a bisect": lambda cwd: git(cwd, "bisect", "start"),
    "an ignored file that the base now tracks": lambda cwd: write(cwd, {".env": "mine\n"}),
}


@pytest.mark.parametrize("kind", WORK)
async def test_a_lane_with_work_stays_and_is_told_how_far_behind_it_is(team, kind):
    WORK[kind](cwd := await team.turn(seat()))
    before = head(cwd), {path: path.read_bytes() for path in cwd.iterdir() if path.is_file()}
    push(team, {".gitignore": ""})
    push(team, {".env": "theirs\n"})
    await team.turn(seat())
    assert before == (head(cwd), {p: p.read_bytes() for p in cwd.iterdir() if p.is_file()})
    assert "2 commits behind main" in team.readied.notes[0]
    assert git(cwd, "rev-parse", "origin/main") == head(team.remote)


async def test_pushed_commits_are_work_until_the_base_has_them(team):
    done = commit(cwd := await team.turn(seat()), {"done.txt": "1\n"})
    git(team.remote, "fetch", cwd, "HEAD:ann/fix")
    push(team)
    assert head(await team.turn(seat())) == done
    git(cwd, "fetch")
    assert (await team.folders.reclaim(seat())).commits
    assert head(await team.turn(seat())) == done

    git(team.remote, "merge", "ann/fix")
    merged = push(team)
    assert head(await team.turn(seat())) == merged


async def test_a_picked_branch_is_followed_and_may_be_deleted(team):
    git(team.remote, "branch", "fix")
    picked = replace(seat(), topic=Topic("app", "fix"))
    cwd = await team.turn(picked)
    assert git(cwd, "rev-parse", "--abbrev-ref", "@{upstream}") == "origin/fix"
    git(team.remote, "switch", "fix")
    newer = push(team)
    git(team.remote, "switch", "main")
    assert head(await team.turn(picked)) == newer

    git(team.remote, "branch", "-D", "fix")
    push(team)
    assert head(await team.turn(picked)) == newer


async def test_a_move_that_was_cut_off_is_finished(team, monkeypatch):
    cwd = await team.turn(seat())
    newer = push(team, {"notes.txt": "newer\n", "more.txt": "1\n"})

    def half_move(*args, **options):
        write(cwd, {"notes.txt": "new"})
        raise KeyError

    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr("laneway.agents.workspaces.following.move", half_move)
        await team.turn(seat())
    assert head(await team.turn(seat())) == newer
    assert git(cwd, "status", "--porcelain") == ""


async def test_no_move_is_begun_that_would_overwrite_an_ignored_file(team, monkeypatch):
    write(await team.turn(seat()), {".env": "mine\n", "target/report": "mine\n"})
    push(team, {".gitignore": "", "target/beside": "theirs\n"})
    newer = push(team, {".gitignore": ".env\ntarget/\n"})
    assert head(await team.turn(seat())) == newer

    push(team, {".gitignore": "", ".env": "theirs\n"})
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr("laneway.agents.workspaces.following.move", lambda *_, **__: 1 / 0)
        await team.turn(seat())
    assert (await team.turn(seat()) / ".env").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("said", "told"),
    [
        ("Host key verification failed.", "connect there once with `ssh`"),
        ("git@forge.invalid: Permission denied (publickey).", "refused my ssh key"),
        ("ssh: connect to host forge.invalid port 22: Connection refused", "Connection refused"),
        ("ERROR: Repository not found.", "Check `url`"),
        ("sh: 1: ssh: not found", "I can't reach .*: sh: 1: ssh: not found"),
    ],
)
async def test_what_ssh_says_is_told_with_its_fix(team, monkeypatch, said, told):
    team.configure(url=f"git@forge.invalid:{team.remote}")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"echo '{said}' >&2; false")
    with pytest.raises(AgentError, match=told):
        await team.turn(seat())
    monkeypatch.setenv("GIT_SSH_COMMAND", """sh -c 'eval "$1"' """)
    assert head(await team.turn(seat())) == head(team.remote)


async def test_with_the_remote_away_work_goes_on_and_the_thread_hears_it_once(team):
    known = head(await team.turn(seat()))
    team.configure(url=f"http://127.0.0.1:{free_port()}/app.git")
    assert head(await team.turn(seat("2"))) == known
    (notice,) = team.readied.notices
    assert notice.startswith("I can't reach http://127.0.0.1:")
    assert f"ago, with main at {known[:7]}" in notice
    await team.turn(seat("2"))
    assert team.readied.notices == ()
    assert team.readied.notes[0].startswith("I can't reach")


async def test_a_remote_that_never_answers_holds_up_one_turn_a_minute(team, monkeypatch):
    await team.turn(seat())
    monkeypatch.setattr("laneway.agents.workspaces.remote._ANSWERS_WITHIN", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        team.configure(url=f"http://127.0.0.1:{silent.getsockname()[1]}/app.git")
        await team.turn(seat())
        assert "took more than 0.3 seconds" in team.readied.notices[0]
    await team.turn(seat("2"))
    assert "took more than 0.3 seconds" in team.readied.notices[0]


async def test_a_token_opens_a_private_repository_and_is_stored_nowhere(team, gitea):
    repository = gitea.repository()
    for token, fix in [(None, "wants a login"), ("a-wrong-token", "refused the token")]:
        team.configure(url=repository.url, token=token)
        with pytest.raises(AgentError, match=rf"{fix}.*`token` in `\[projects.app\]`"):
            await team.turn(seat())
    team.configure(url=repository.url.replace(".git", "x.git"), token=repository.token)
    with pytest.raises(AgentError, match="There is no repository at"):
        await team.turn(seat())

    team.configure(url=repository.url, token=repository.token, setup="env > setup.log")
    assert (await team.turn(seat()) / "README.md").exists()
    assert repository.token not in await team.sh(seat(), "env; git config -l")
    files = (path for path in team.state.rglob("*") if path.is_file())
    assert not [path for path in files if repository.token.encode() in path.read_bytes()]


async def test_a_lanes_commits_reach_no_other_lane_and_outlast_erasing(team):
    commit(cwd := await team.turn(seat()), {"secret.txt": "heron\n"})
    await team.folders.export(seat())
    push(team)
    assert "heron" not in all_objects(await team.turn(seat("2")))
    assert await team.folders.erase([seat()]) == [cwd]
