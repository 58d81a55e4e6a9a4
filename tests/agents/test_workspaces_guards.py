"""An agent can write anything into its clone. The gateway obeys none of it."""

import shutil

import psutil
import pytest

from laneway.agents import git as running
from laneway.agents.git import Git, GitError
from laneway.agents.launch import Mount
from laneway.agents.workspaces import changes, receiving
from laneway.domain.errors import AgentError
from tests.agents.rig import gone
from tests.support import sandboxes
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
from tests.support.sandboxes import needs_sandbox

STRANGER = seat("2", "agent:coder:slack:work:chat:C2")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return str(path)


async def test_no_configured_command_runs_even_with_no_sandbox(project, tmp_path, monkeypatch):
    ran, folders = tmp_path / "ran", project.restarted(sandboxed=False)
    command = script(tmp_path / "command", f'echo "$0 $*" >> {ran}')
    commit(project.repository, {".gitattributes": "* filter=planted diff=planted\n"})
    cwd, restored = await folders.prepare(seat()), await folders.prepare(seat("restored"))
    library = make_repository(cwd / "library")
    commit(cwd, {})
    write(library, {".gitattributes": "* filter=planted\n", "notes.txt": "eno\ntwo\nthree\n"})
    write(cwd, {"notes.txt": "eno\ntwo\nthree\n", "new.txt": "new\n"})

    monkeypatch.setenv("HOME", str(tmp_path))
    names = ["core.fsmonitor", "core.pager", "diff.external", "diff.planted.command"]
    names += ["diff.planted.textconv", "filter.planted.clean", "filter.planted.smudge"]
    names += ["filter.planted.process", "hook.a=b.command"]
    settings = dict.fromkeys(names, command) | {"hook.a=b.event": "reference-transaction"}
    git_dirs = [git_dir(folder) for folder in (project.repository, library, cwd, restored)]
    for config in (".gitconfig", *(folder / "config" for folder in git_dirs)):
        for key, value in settings.items():
            git(tmp_path, "config", "--file", config, key, value)
    for folder in git_dirs:
        for hook in ("post-checkout", "post-index-change", "reference-transaction"):
            shutil.copy(command, folder / "hooks" / hook)
    shutil.rmtree(restored)

    assert "+eno" in (await folders.diff(seat())).text
    assert await project.restarted(clones=False, sandboxed=False).diff(seat())
    await folders.reclaim(seat())
    assert project.branches()
    assert (await folders.prepare(seat("restored")) / "notes.txt").exists()
    fresh = await folders.prepare(seat("2"))
    await folders.reclaim(seat("2"))
    assert not fresh.exists()
    assert not ran.exists(), ran.read_text()

    git(cwd, "-c", "filter.planted.process=", "status")
    assert ran.exists()


async def test_git_sees_none_of_the_gateways_variables(project, tmp_path, monkeypatch):
    seen, folders = tmp_path / "seen", project.restarted(sandboxed=False)
    script(tmp_path / "bin/git", f'env >> {seen}\nexec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1")
    monkeypatch.setenv("GIT_INDEX_FILE", "xoxb-2")

    for operation in (folders.prepare, folders.diff, folders.export, folders.reclaim):
        await operation(seat())
    assert "GIT_DIR=" in seen.read_text()
    assert "xoxb" not in seen.read_text()


async def test_diff_cannot_be_pointed_at_other_files(project, tmp_path):
    cwd = await project.folders.prepare(seat())
    private = make_repository(tmp_path / "private")
    commit(private, {"notes.txt": "secret\n"})
    git(cwd, "config", "core.worktree", private)
    write(cwd, {".git": f"gitdir: {private}/.git\n"})
    (cwd / "folder").symlink_to(private)
    (cwd / "file").symlink_to(private / "notes.txt")

    report = (await project.folders.diff(seat())).text
    assert "2 files changed" in report
    assert "secret" not in report


@needs_sandbox
@pytest.mark.parametrize("through", ["alternates", "a linked pack folder"])
async def test_another_audiences_objects_are_out_of_reach(project, through):
    mine, theirs = await project.folders.prepare(seat()), await project.folders.prepare(STRANGER)
    secret = commit(theirs, {"secret.txt": "heron\n"})
    git(theirs, "repack", "-d")
    if through == "alternates":
        with (git_dir(mine) / "objects/info/alternates").open("a") as file:
            file.write(f"{git_dir(theirs)}/objects\n")
    else:
        (git_dir(mine) / "objects/pack").rmdir()
        (git_dir(mine) / "objects/pack").symlink_to(git_dir(theirs) / "objects/pack")
    git(mine, "reset", "--soft", secret)

    for operation in (project.folders.export, project.folders.diff):
        with pytest.raises(AgentError, match=r"bad ref|Not a valid commit|bad object"):
            await operation(seat())
    assert "heron" not in all_objects(project.repository)


async def test_an_export_cannot_lean_on_another_lanes_commit(project):
    mine, theirs = await project.folders.prepare(seat()), await project.folders.prepare(STRANGER)
    secret = commit(theirs, {"secret.txt": "heron\n"})
    await project.folders.export(STRANGER)
    who = "a <a@example.com> 1 +0000"
    tree = git(mine, "rev-parse", "HEAD^{tree}")
    write(mine, {"c": f"tree {tree}\nparent {secret}\nauthor {who}\ncommitter {who}\n\nMine\n"})
    child = git(mine, "hash-object", "-t", "commit", "-w", "c")
    write(git_dir(mine), {"shallow": f"{child}\n"})
    git(mine, "reset", "--soft", child)

    with pytest.raises(AgentError, match="rev-list failed"):
        await project.folders.export(seat())
    assert len(project.branches()) == 1


async def test_a_tree_that_would_write_into_dot_git_is_not_exported(project):
    cwd = await project.folders.prepare(seat())
    (cwd / "t").write_bytes(b"40000 .git\0" + bytes.fromhex(git(cwd, "rev-parse", "HEAD:src")))
    tree = git(cwd, "hash-object", "--literally", "-t", "tree", "-w", "t")
    git(cwd, "reset", "--soft", git(cwd, "commit-tree", "-p", "HEAD", "-m", "Bad", tree))

    with pytest.raises(AgentError, match="hasDotgit"):
        await project.folders.export(seat())
    assert project.branches() == []


@pytest.mark.parametrize("which", ["checkout", "git directory", "lane", "session"])
async def test_a_folder_replaced_by_a_link_is_refused(project, tmp_path, which):
    cwd = await project.folders.prepare(seat())
    places = {"git directory": git_dir(cwd), "lane": cwd.parent, "session": cwd.parents[1]}
    replaced = places.get(which, cwd)
    replaced.symlink_to(replaced.rename(tmp_path / "elsewhere"))

    for operation in (project.folders.diff, project.folders.reclaim, project.folders.prepare):
        with pytest.raises(AgentError, match="symbolic link"):
            await operation(seat())
    assert (cwd / "notes.txt").exists()


async def test_a_command_that_takes_too_long_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "TIMEOUT", 0.3)
    alias = {"alias.wait": "!sleep 987.65"}
    waiting = Git(tmp_path, {}, alias, sandboxes.launcher(), (Mount(tmp_path),))
    with pytest.raises(GitError, match=r"git wait took more than 0\.3 seconds"):
        waiting.run("wait")
    everyone = psutil.process_iter(["cmdline"])
    sleepers = [one for one in everyone if one.info["cmdline"] == ["sleep", "987.65"]]
    await gone(*(one.pid for one in sleepers))


async def test_output_is_read_only_up_to_a_limit(project, monkeypatch):
    cwd = await project.folders.prepare(seat())
    commit(cwd, {"a.txt": "line\n" * 100_000, "b.txt": "small\n"})
    monkeypatch.setattr(changes, "MAX_PATCH_BYTES_READ", 10_000)
    assert (await project.folders.diff(seat())).text.endswith("the patch for 2 files.")

    monkeypatch.setattr(receiving, "MAX_BYTES", 100)
    with pytest.raises(AgentError, match="git pack-objects gave more than"):
        await project.folders.export(seat())
    assert await project.folders.erase([seat()]) == [cwd]
