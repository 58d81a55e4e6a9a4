"""What a lane may push, and what it never may, with real git and a real Gitea."""

import shutil

import pytest
from msgspec.structs import replace

from laneway.agents.workspaces import Folders
from laneway.domain import projects
from laneway.domain.authors import Author
from laneway.domain.projects import Topic
from laneway.domain.pushes import Naming, PushError
from tests.support import sandboxes
from tests.support.repositories import Project, commit, git, make_repository, seat

BRANCH = "ann/fix"
NAMING = Naming("Ann", "Fix", settled={"": BRANCH})


def folders_on(state, **table):
    project = projects.Project("app", **table)
    return Folders(state, "coder", None, True, lambda: sandboxes.launcher(state), [project])


class Team:
    """A bare remote, a colleague's checkout of it, and a lane."""

    def __init__(self, folder):
        self.colleague, self.remote = make_repository(folder / "colleague"), folder / "app.git"
        git(folder, "clone", "--bare", self.colleague, self.remote)
        git(self.colleague, "remote", "add", "origin", self.remote)
        self.folders = folders_on(folder / "state", url=str(self.remote))

    async def push(self, naming=NAMING):
        plan = await self.folders.plan_push(seat(), naming)
        await self.folders.push(seat(), plan)
        return plan

    def tip(self, branch=BRANCH):
        return git(self.remote, "rev-parse", branch)

    def colleague_adds(self):
        git(self.colleague, "pull", "origin", BRANCH)
        theirs = commit(self.colleague, {"theirs.txt": self.tip()}, "Theirs")
        git(self.colleague, "push", "origin", f"HEAD:{BRANCH}")
        return theirs


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture
async def cwd(team):
    cwd = await team.folders.prepare(seat())
    commit(cwd, {"fix.txt": "fix\n"}, "Fix")
    return cwd


async def test_a_lane_may_replace_its_own_commits_but_never_a_colleagues(team, cwd):
    assert (await team.push()).replaces is None
    git(cwd, "commit", "--amend", "-m", "Fix, reworded")
    assert (await team.push()).rewrites
    assert team.tip() == git(cwd, "rev-parse", "HEAD")

    theirs = team.colleague_adds()
    ours = commit(cwd, {"more.txt": "more\n"}, "More")
    with pytest.raises(PushError, match="never overwrite"):
        await team.push()
    git(cwd, "pull", "--no-rebase", "origin", BRANCH)
    merged = await team.push()
    assert (merged.rewrites, merged.count) == (False, 2)

    # The tip is now the lane's own, and yet the colleague's commit lies under it.
    git(cwd, "reset", "--hard", ours)
    with pytest.raises(PushError, match="never overwrite"):
        await team.push()
    git(cwd, "reset", "--hard", theirs)
    await team.push()
    assert team.tip() == theirs


async def test_a_branch_that_moves_while_the_question_is_open_is_left_alone(team, cwd):
    await team.push()
    git(cwd, "commit", "--amend", "-m", "Reworded")
    plan = await team.folders.plan_push(seat(), NAMING)
    theirs = team.colleague_adds()
    with pytest.raises(PushError, match="meanwhile"):
        await team.folders.push(seat(), plan)
    assert team.tip() == theirs
    with pytest.raises(PushError, match="never overwrite"):
        await team.push()


async def test_no_way_leads_to_the_base_or_to_a_branch_that_nobody_picked(team, cwd, tmp_path):
    git(team.colleague, "push", "origin", "main:develop", "main:production")
    before, head = team.tip("main"), git(cwd, "rev-parse", "HEAD")
    git(cwd, "tag", "v9")
    git(cwd, "config", "remote.origin.push", "HEAD:refs/heads/main")
    git(cwd, "switch", "-C", "main")
    assert (await team.push(Naming("Ann", "One", settled={"": "main"}))).branch == "ann/one"
    git(cwd, "switch", "-C", "production")
    assert (await team.push(Naming("Ann"))).branch == "production-2"

    # The remote's default branch is as safe as the base.
    folders = folders_on(tmp_path / "other", url=str(team.remote), base="develop")
    picked = replace(seat(), topic=Topic("app", "main"))
    commit(await folders.prepare(picked), {"a.txt": "a\n"})
    plan = await folders.plan_push(picked, Naming("Ann", "Two", settled={"": "main"}))
    assert (plan.branch, plan.base) == ("ann/two", "develop")
    assert [team.tip(name) for name in ("main", "production", "ann/one")] == [before, before, head]
    assert git(team.remote, "tag") == ""


@pytest.mark.parametrize("how", ["ahead", "amended", "merged later", "picked", "shallow"])
async def test_the_operators_unpublished_commits_never_leave(team, tmp_path, how):
    checkout = tmp_path / "operator"
    git(tmp_path, "clone", *["--depth=1"] * (how == "shallow"), f"file://{team.remote}", checkout)
    folders = folders_on(tmp_path / "other", path=checkout)
    where = replace(seat(), topic=Topic("app", "mine")) if how == "picked" else seat()
    if how == "merged later":
        commit(await folders.prepare(where), {"first.txt": "first\n"})
    git(checkout, "switch", "-C", where.topic.branch or "main")
    private = commit(checkout, {"private.txt": "private\n"})
    cwd = await folders.prepare(where)
    if how == "merged later":
        git(cwd, "pull", "--no-rebase", "origin", "main")
    if how in ("amended", "merged later"):
        git(checkout, "commit", "--amend", "-m", "Reworded")
    if how == "shallow":
        commit(team.colleague, {"newer.txt": "newer\n"})
        git(team.colleague, "push", "origin", "main")
    commit(cwd, {"fix.txt": "fix\n"}, "Fix")

    with pytest.raises(PushError, match="builds on 1 commit that the remote lacks") as refusal:
        await folders.plan_push(where, NAMING)
    git(cwd, *str(refusal.value).splitlines()[-2].split()[1:])
    await folders.push(where, await folders.plan_push(where, NAMING))
    assert private not in git(team.remote, "rev-list", "--all")
    files = git(team.remote, "ls-tree", "--name-only", BRANCH).split()
    assert ("fix.txt" in files, "private.txt" in files) == (True, False)


async def test_the_operators_branch_stays_private_but_may_hold_the_lanes_commits(team, tmp_path):
    team.folders = folders_on(tmp_path / "other", path=team.colleague)
    git(team.colleague, "switch", "-c", "draft")
    commit(team.colleague, {"private.txt": "private\n"})
    git(team.colleague, "switch", "main")
    cwd = await team.folders.prepare(seat())
    head = commit(cwd, {"fix.txt": "fix\n"})
    git(cwd, "merge", "origin/draft")
    with pytest.raises(PushError, match="builds on 1 commit"):
        await team.push()

    git(cwd, "reset", "--hard", head)
    git(team.colleague, "fetch", cwd, "HEAD:trying-it")
    assert (await team.push()).commit == head


async def test_a_plan_holds_only_for_the_remote_and_the_base_that_it_showed(team, tmp_path):
    team.folders = folders_on(tmp_path / "other", path=team.colleague)
    cwd = await team.folders.prepare(seat())
    commit(cwd, {"fix.txt": "fix\n"})
    first = await team.push()
    commit(cwd, {"more.txt": "more\n"})
    plan = await team.folders.plan_push(seat(), NAMING)

    elsewhere = tmp_path / "elsewhere" / tmp_path.name / "app.git"
    git(tmp_path, "clone", "--bare", team.remote, elsewhere)
    git(team.colleague, "config", "remote.origin.pushurl", elsewhere)
    with pytest.raises(PushError, match="has changed"):
        await team.folders.push(seat(), plan)
    assert (await team.folders.plan_push(seat(), NAMING)).remote == str(elsewhere)

    git(team.colleague, "config", "--unset", "remote.origin.pushurl")
    git(team.remote, "symbolic-ref", "HEAD", f"refs/heads/{BRANCH}")
    with pytest.raises(PushError, match="has changed"):
        await team.folders.push(seat(), plan)
    assert team.tip() == git(elsewhere, "rev-parse", BRANCH) == first.commit


async def test_a_push_that_arrived_unnoticed_keeps_its_name_also_without_a_checkout(team, cwd):
    await team.push(Naming("Ann", "Fix"))
    await team.folders.reclaim(seat())
    assert not cwd.exists()
    again = await team.folders.plan_push(seat(), Naming("Ann", "Other", tried={"": BRANCH}))
    assert (again.branch, again.is_done) == (BRANCH, True)


async def test_a_rejection_and_a_remote_that_is_gone_are_explained(team, cwd):
    hook = team.remote / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho 'Each subject needs a ticket. ```' >&2; exit 1\n")
    hook.chmod(0o755)
    with pytest.raises(PushError, match=r"(?s)rejected the push.*````\nremote: Each subject needs"):
        await team.push()
    shutil.rmtree(team.remote)
    with pytest.raises(PushError, match="no repository at"):
        await team.push()


async def test_over_ssh_a_push_arrives_or_the_key_is_named(team, tmp_path, monkeypatch):
    ssh, refusal = tmp_path / "ssh", tmp_path / "refusal"
    ssh.write_text(
        f"""#!/bin/sh
        for last; do :; done
        case $last in git-receive-pack*) [ -e {refusal} ] && cat {refusal} >&2 && exit 1;; esac
        exec sh -c "git ${{last#git-}}"
        """
    )
    ssh.chmod(0o755)
    monkeypatch.setenv("GIT_SSH", str(ssh))
    monkeypatch.delenv("GIT_SSH_COMMAND", raising=False)
    team.folders = folders_on(tmp_path / "other", url=f"git@localhost:{team.remote}", token="t0ken")
    head = commit(await team.folders.prepare(seat()), {"fix.txt": "fix\n"})
    for words in (
        "git@localhost: Permission denied (publickey).",
        "ERROR: Permission to acme/app.git denied to acme-bot.",
        "ERROR: The key you are authenticating with has been marked as read only.",
    ):
        refusal.write_text(words)
        with pytest.raises(PushError, match="refused my ssh key"):
            await team.push()
    refusal.unlink()
    await team.push()
    assert team.tip() == head


async def test_a_shallow_checkout_is_pushed_from_and_one_without_an_origin_is_not(team, tmp_path):
    commit(team.colleague, {"second.txt": "2\n"})
    git(team.colleague, "push", "origin", "main")
    git(tmp_path, "clone", "--depth=1", f"file://{team.remote}", "shallow")
    commit(team.colleague, {"third.txt": "3\n"})
    git(team.colleague, "push", "origin", "main")
    team.folders = folders_on(tmp_path / "other", path=tmp_path / "shallow")
    head = commit(await team.folders.prepare(seat()), {"fix.txt": "fix\n"})
    assert ((await team.push()).count, team.tip()) == (1, head)
    assert head in git(tmp_path / "shallow", "for-each-ref", "refs/heads/laneway")

    git(tmp_path / "shallow", "remote", "set-url", "--push", "origin", "DISABLED")
    with pytest.raises(PushError, match="push to another place"):
        await team.push()
    with pytest.raises(PushError, match="app has no `origin`"):
        await Project(tmp_path).folders.plan_push(seat(), NAMING)


async def test_a_submodules_commits_have_the_author_too_and_are_not_left_behind(team, tmp_path):
    library = make_repository(tmp_path / "library")
    git(team.colleague, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    commit(team.colleague, {})
    git(team.colleague, "push", "origin", "main")
    team.folders = folders_on(tmp_path / "other", path=team.colleague)
    cwd = await team.folders.prepare(seat())
    await team.folders.set_author(seat(), Author('Al "B" #1', "al@example.com"))
    commit(cwd / "lib", {"new.txt": "new\n"})
    assert git(cwd / "lib", "log", "-1", "--format=%an %ce") == 'Al "B" #1 al@example.com'
    commit(cwd, {})
    with pytest.raises(PushError, match="submodule lib is at a commit that only this checkout"):
        await team.push()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
async def test_gitea_gets_large_files_and_its_refusals_are_plain(gitea, tmp_path):
    repository = gitea.repository({".gitattributes": "*.bin filter=lfs\n"})
    repository.call("root", "POST", "branch_protections", rule_name="release/*")

    async def push(branch, token=repository.token):
        folders = folders_on(tmp_path / "state", url=repository.url, token=token)
        plan = await folders.plan_push(seat(), Naming("Ann", settled={"": branch}))
        await folders.push(seat(), plan)

    folders = folders_on(tmp_path / "state", url=repository.url, token=repository.token)
    cwd = await folders.prepare(seat())
    head = commit(cwd, {"large.bin": '"heron"\n'})
    for branch, token, words in [
        ("release/1", repository.token, "(?s)If the branch is protected.*Not allowed to push"),
        (BRANCH, "0" * 40, "refused the token"),
        (BRANCH, gitea.tokens["reader"], "refused the token.*its rights"),
    ]:
        with pytest.raises(PushError, match=words):
            await push(branch, token)
    await push(BRANCH)
    assert repository.branches().keys() == {"main", BRANCH}
    assert repository.call("root", "GET", f"media/large.bin?ref={head}") == "heron"
    files = (path for path in (tmp_path / "state").rglob("*") if path.is_file())
    assert not any(repository.token.encode() in path.read_bytes() for path in files)
