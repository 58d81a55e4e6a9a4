"""Repositories with submodules, Git LFS or git-crypt, and sparse, shallow or partial ones."""

import shutil

import pytest

from laneway.agents.git import Git
from laneway.agents.workspaces import filters
from laneway.domain.errors import AgentError
from tests.support.released_worktrees import make_worktree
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

FROM_DISK = ("-c", "protocol.file.allow=always")
STRANGER = seat("2", "agent:coder:slack:work:chat:C2")

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
needs_git_crypt = pytest.mark.skipif(not shutil.which("git-crypt"), reason="needs git-crypt")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def cloned(project, *options):
    """Replace the operator's repository with a clone of it. Gives the original."""
    upstream = project.repository.rename(project.repository.with_name("upstream"))
    git(upstream, "config", "uploadpack.allowFilter", "true")
    git(upstream.parent, "clone", *options, f"file://{upstream}", "app")
    return upstream


async def round_trip(project, cwd, file="src/done.txt"):
    """A commit, a diff, a reclaim and a restore, and the operator's merge."""
    assert git(cwd, "status", "--porcelain") == ""
    commit(cwd, {file: "done\n"})
    assert file in (await project.folders.diff(seat())).text
    await project.folders.reclaim(seat())
    assert not cwd.exists()
    await project.folders.prepare(seat())
    assert git(cwd, "status", "--porcelain") == ""
    assert (cwd / file).read_text() == "done\n"
    project.git("merge", "--no-edit", *project.branches())
    assert (project.repository / file).read_text() == "done\n"


@pytest.mark.parametrize(
    "options", [("--cone",), ("--cone", "--sparse-index"), ("--no-cone",)], ids=str
)
async def test_a_sparse_checkout_stays_sparse(project, options):
    commit(project.repository, {"docs/big.txt": "1\n"})
    project.git("sparse-checkout", "init", *options)
    project.git("sparse-checkout", "set", "src")
    cwd = await project.folders.prepare(seat())
    await round_trip(project, cwd)
    assert not (cwd / "docs").exists()
    git(cwd, "sparse-checkout", "disable")
    assert (cwd / "docs/big.txt").exists()


async def test_a_shallow_clone_works_as_its_depth_changes(project):
    commit(project.repository, {"notes.txt": "second\n"})
    upstream = cloned(project, "--depth=1")
    cwd = await project.folders.prepare(seat())
    assert git(cwd, "rev-list", "--count", "HEAD") == "1"
    await round_trip(project, cwd)

    for number in range(2):
        commit(upstream, {"notes.txt": f"{number}\n"})
    project.git("fetch", "--depth=1")
    project.git("reset", "--hard", "origin/main")
    await project.folders.prepare(seat())
    git(cwd, "fetch")
    assert git(cwd, "show", "origin/main:notes.txt") == "1"

    project.git("fetch", "--unshallow")
    assert git(await project.folders.prepare(STRANGER), "rev-list", "--count", "HEAD") == "4"
    await project.folders.prepare(seat())
    git(cwd, "fsck")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
async def test_a_partial_clone_works_with_what_the_operator_has_fetched(project, kind, monkeypatch):
    monkeypatch.setattr("laneway.agents.workspaces.mirror._MAX_PACKS", 1)
    project.git("branch", "old")
    commit(project.repository, {"notes.txt": "second\n"})
    cloned(project, f"--filter={kind}")
    cwd = await project.folders.prepare(seat())
    await round_trip(project, cwd)
    await project.folders.export(seat())
    git(cwd, "gc")

    project.git("switch", "old")
    assert (await project.folders.prepare(STRANGER) / "notes.txt").read_text().startswith("one")


async def test_a_partial_clone_without_its_files_is_refused_with_the_fix(project):
    cloned(project, "--filter=blob:none", "--no-checkout")
    with pytest.raises(AgentError, match=r"files are missing.*git checkout"):
        await project.folders.prepare(seat())
    project.git("checkout")
    assert (await project.folders.prepare(seat()) / "notes.txt").exists()


async def test_a_sparse_and_partial_clone(project):
    commit(project.repository, {"docs/big.txt": "1\n", "docs/.gitattributes": "* text\n"})
    cloned(project, "--filter=blob:none", "--sparse")
    project.git("sparse-checkout", "set", "src")
    await round_trip(project, await project.folders.prepare(seat()))


@pytest.fixture
def library(project, tmp_path):
    """A submodule that has one of its own."""
    outer, inner = make_repository(tmp_path / "outer"), make_repository(tmp_path / "inner")
    git(outer, *FROM_DISK, "submodule", "add", inner, "inner")
    commit(outer, {})
    project.git(*FROM_DISK, "submodule", "add", outer, "lib/outer")
    project.git(*FROM_DISK, "submodule", "update", "--init", "--recursive")
    commit(project.repository, {})
    return project.repository / "lib/outer"


async def test_submodules_are_checked_out_and_reclaimed(project, library):
    cwd = await project.folders.prepare(seat())
    status = ("submodule", "status", "--recursive")
    assert [line.split()[:2] for line in git(cwd, *status).splitlines()] == [
        line.split()[:2] for line in project.git(*status).splitlines()
    ]
    await project.folders.reclaim(seat())
    assert list(cwd.parent.iterdir()) == []

    await round_trip(project, await project.folders.prepare(seat()))
    write(cwd, {"lib/outer/inner/notes.txt": "changed\n"})
    await project.folders.reclaim(seat())
    assert (cwd / "lib/outer/inner/notes.txt").read_text() == "changed\n"


async def test_a_commit_in_a_submodule_reaches_the_operator_and_no_other_lane(project, library):
    cwd = await project.folders.prepare(seat())
    head = commit(cwd / "lib/outer", {"fix.txt": "heron\n"})
    commit(cwd, {})
    assert await project.folders.erase([seat()]) == []
    (branch,) = project.branches()
    assert (
        git(library, "rev-parse", branch) == project.git("rev-parse", f"{branch}:lib/outer") == head
    )

    git(library, "switch", "--detach", branch)
    theirs = await project.folders.prepare(STRANGER)
    assert "heron" not in all_objects(theirs / "lib/outer")
    assert (await project.folders.prepare(seat()) / "lib/outer/fix.txt").exists()

    project.git("merge", branch)
    await project.folders.prepare(STRANGER)
    git(theirs, "pull")
    git(theirs, "submodule", "update")
    assert (theirs / "lib/outer/fix.txt").exists()


async def test_a_submodule_that_is_behind_is_refused_with_the_fix(project, library, tmp_path):
    newer = commit(tmp_path / "outer", {"newer.txt": "1\n"})
    project.git("update-index", "--cacheinfo", f"160000,{newer},lib/outer")
    project.git("commit", "-m", "Update")
    with pytest.raises(AgentError, match="git submodule update"):
        await project.folders.prepare(seat())
    project.git(*FROM_DISK, "submodule", "update")
    assert (await project.folders.prepare(seat()) / "lib/outer/newer.txt").exists()


async def test_a_submodule_that_the_operator_has_left_empty_stays_so(project, library):
    project.git("submodule", "deinit", "--all")
    cwd = await project.folders.prepare(seat())
    assert list((cwd / "lib/outer").iterdir()) == []
    await round_trip(project, cwd)


@pytest.fixture
def with_lfs(project):
    project.git("lfs", "install", "--local")
    commit(project.repository, {"src/.gitattributes": "*.bin filter=lfs\n", "src/a.bin": "large\n"})


@needs_lfs
@pytest.mark.usefixtures("with_lfs")
async def test_lfs_files_go_both_ways_and_to_no_other_lane(project):
    cwd = await project.folders.prepare(seat())
    assert (cwd / "src/a.bin").read_text() == "large\n"
    commit(cwd, {"src/secret.bin": "heron\n"})
    assert "oid sha256" in git(cwd, "show", "HEAD:src/secret.bin")
    await project.folders.export(seat())
    commit(project.repository, {"src/b.bin": "larger\n"})

    await project.folders.prepare(STRANGER)
    stored = project.state.glob("mirrors/*/lfs/objects/*/*/*")
    assert sorted(file.read_text() for file in stored) == ["large\n", "larger\n"]
    await round_trip(project, cwd, "src/done.bin")
    assert await project.folders.erase([seat()]) == []


@needs_lfs
@pytest.mark.usefixtures("with_lfs")
async def test_what_lfs_lacks_is_named_with_the_fix(project, tmp_path, monkeypatch):
    store = (project.repository / ".git/lfs/objects").rename(tmp_path / "store")
    with monkeypatch.context() as patch:
        patch.setattr(filters, "has_lfs", lambda: False)
        with pytest.raises(AgentError, match="Install git-lfs"):
            await project.folders.prepare(seat())
    with pytest.raises(AgentError, match="git lfs pull"):
        await project.folders.prepare(seat())
    store.rename(project.repository / ".git/lfs/objects")
    newest = commit(project.repository, {})
    cwd = await project.folders.prepare(seat())
    assert (git(cwd, "rev-parse", "HEAD"), (cwd / "src/a.bin").read_text()) == (newest, "large\n")


@needs_lfs
@pytest.mark.usefixtures("with_lfs")
async def test_a_worktree_keeps_its_lfs_files(project):
    cwd = make_worktree(project, seat())
    commit(cwd, {"src/own.bin": "own\n"})
    await project.folders.reclaim(seat())
    assert not cwd.exists()
    await project.folders.prepare(seat())
    assert (cwd / "src/own.bin").read_text() == "own\n"


def encrypt(project, key_name=""):
    """Gives the key's file."""
    key, named = project.repository.with_name("key"), ("-k", key_name) if key_name else ()
    project.git("crypt", "init", *named)
    project.git("crypt", "export-key", *named, key)
    name = "-".join(["git-crypt", *named[1:]])
    attributes = f"*.secret filter={name} diff={name}\n"
    commit(project.repository, {".gitattributes": attributes, "a.secret": "heron\n"})
    return key


@needs_git_crypt
@pytest.mark.parametrize("key_name", ["", "ops"])
@pytest.mark.parametrize("operator_has_key", [True, False])
async def test_a_locked_clone_commits_no_plaintext(project, key_name, operator_has_key):
    encrypt(project, key_name)
    if not operator_has_key:
        cloned(project)
    cwd = await project.folders.prepare(seat())
    assert (cwd / "a.secret").read_bytes().startswith(b"\0GITCRYPT\0")

    for name in ("a.secret", "new.secret"):
        write(cwd, {name: "egret\n"})
        assert "git-crypt unlock" in git(cwd, "add", name, fails=True)
    git(cwd, "commit", "--all", "-m", "Oops", fails=True)
    git(cwd, "stash", "--include-untracked", fails=True)
    report = (await project.folders.diff(seat())).text
    assert "new.secret" in report
    assert "egret" not in report + all_objects(cwd)
    assert await project.folders.erase([seat()]) == [cwd]

    (cwd / "new.secret").unlink()
    git(cwd, "restore", "a.secret")
    await round_trip(project, cwd)


@needs_git_crypt
@pytest.mark.parametrize("key_name", ["", "ops"])
async def test_a_clone_that_is_given_the_key_works_on_secrets(project, key_name):
    key = encrypt(project, key_name)
    cwd = await project.folders.prepare(seat())
    git(cwd, "crypt", "unlock", key)
    write(cwd, {"a.secret": "egret\n"})
    assert "egret" not in (await project.folders.diff(seat())).text
    git(cwd, "restore", "a.secret")
    await round_trip(project, cwd, "done.secret")
    assert "done\n" not in all_objects(cwd)

    name = "-".join(filter(None, ["filter.git-crypt", key_name]))
    git(cwd, "config", "--remove-section", name)
    write(cwd, {"a.secret": "egret\n"})
    assert "git-crypt unlock" in git(cwd, "add", "a.secret", fails=True)


@needs_git_crypt
async def test_a_key_that_only_another_branch_uses_is_guarded_too(project):
    project.git("switch", "-c", "ops")
    encrypt(project, "ops")
    project.git("switch", "main")
    cloned(project)
    cwd = await project.folders.prepare(seat())
    git(cwd, "switch", "ops")
    write(cwd, {"new.secret": "egret\n"})
    assert "git-crypt unlock" in git(cwd, "add", "new.secret", fails=True)


@needs_git_crypt
async def test_a_worktree_that_was_unlocked_stays_so(project):
    encrypt(project)
    cwd = make_worktree(project, seat())
    shutil.copytree(project.repository / ".git/git-crypt", git_dir(cwd) / "git-crypt")
    (cwd / "a.secret").unlink()
    git(cwd, "restore", "a.secret")
    await round_trip(project, await project.folders.prepare(seat()), "done.secret")
    assert "done\n" not in all_objects(cwd)


def test_a_filter_is_found_in_any_folder_of_any_branch(project):
    repository, rule = project.repository, "*.key filter=cipher\n"
    commit(repository, {"a.template": rule, "z/.gitattributes": "# * filter=off\n"})
    base = git(repository, "rev-parse", "HEAD")
    commit(repository, {"b/c/.gitattributes": rule})
    assert filters.named_in(Git(repository), [base]) == set()
    assert filters.named_in(Git(repository), [base, "HEAD"]) == {"cipher"}


async def test_no_other_required_filter_is_skipped_in_silence(project):
    for key, value in {"clean": "tr a-y b-z", "smudge": "tr b-z a-y", "required": "true"}.items():
        project.git("config", f"filter.cipher.{key}", value)
    commit(project.repository, {".gitattributes": "*.key filter=cipher\n", "a.key": "heron\n"})
    cwd = await project.folders.prepare(seat())
    await round_trip(project, cwd)
    write(cwd, {"a.key": "plain text\n"})
    assert "needs the filter cipher" in git(cwd, "add", "a.key", fails=True)
