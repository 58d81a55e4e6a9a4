"""An agent can write to its worktree and to the repository's config. The gateway obeys neither."""

import shutil

import pytest

from laneway.domain.errors import AgentError
from tests.support.repositories import Project, commit, git, make_repository, seat, write


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def script(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return str(path)


async def test_no_configured_command_runs(project, tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    command = script(tmp_path / "command", f'echo "$0 $*" >> {ran}')
    commit(project.repository, {".gitattributes": "* filter=planted diff=planted\n"})
    cwd = await project.folders.prepare(seat())
    library = make_repository(cwd / "library")
    commit(cwd, {})
    write(library, {".gitattributes": "* filter=planted\n", "notes.txt": "eno\ntwo\nthree\n"})
    write(cwd, {"notes.txt": "eno\ntwo\nthree\n", "new.txt": "new\n"})

    monkeypatch.setenv("HOME", str(tmp_path))
    names = ["core.fsmonitor", "core.pager", "diff.external", "diff.planted.command"]
    names += ["diff.planted.textconv", "filter.planted.clean", "filter.planted.smudge"]
    settings = dict.fromkeys([*names, "hook.a=b.command"], command)
    settings["hook.a=b.event"] = "reference-transaction"
    for config in (project.repository / ".git/config", library / ".git/config", ".gitconfig"):
        for key, value in settings.items():
            git(tmp_path, "config", "--file", config, key, value)
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        shutil.copy(command, project.repository / ".git/hooks" / hook)

    assert "+eno" in await project.folders.diff(seat())
    assert await project.restarted(worktrees=False).diff(seat())
    await project.folders.reclaim(seat())
    fresh = await project.folders.prepare(seat("2"))
    await project.folders.reclaim(seat("2"))
    assert not fresh.exists()
    assert not ran.exists(), ran.read_text()

    git(cwd, "status")
    assert ran.exists()


async def test_git_sees_none_of_the_gateways_variables(project, tmp_path, monkeypatch):
    seen = tmp_path / "seen"
    script(tmp_path / "bin/git", f'env >> {seen}\nexec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1")
    monkeypatch.setenv("GIT_INDEX_FILE", "xoxb-2")

    for operation in (project.folders.prepare, project.folders.diff, project.folders.reclaim):
        await operation(seat())
    assert "GIT_DIR=" in seen.read_text()
    assert "xoxb" not in seen.read_text()


async def test_diff_cannot_be_pointed_at_other_files(project, tmp_path):
    cwd = await project.folders.prepare(seat())
    private = make_repository(tmp_path / "private")
    commit(private, {"notes.txt": "secret\n"})
    git(cwd, "config", "extensions.worktreeConfig", "true")
    git(cwd, "config", "--worktree", "core.worktree", private)
    write(cwd, {".git": f"gitdir: {private}/.git\n"})
    (cwd / "folder").symlink_to(private)
    (cwd / "file").symlink_to(private / "notes.txt")

    report = await project.folders.diff(seat())
    assert "2 files changed" in report
    assert "secret" not in report


@pytest.mark.parametrize("levels_up", [0, 1, 2])
async def test_a_folder_replaced_by_a_link_is_refused(project, tmp_path, levels_up):
    cwd = await project.folders.prepare(seat())
    replaced = [cwd, *cwd.parents][levels_up]
    replaced.symlink_to(replaced.rename(tmp_path / "elsewhere"))

    for operation in (project.folders.diff, project.folders.reclaim, project.folders.prepare):
        with pytest.raises(AgentError, match="symbolic link"):
            await operation(seat())
    assert (cwd / "notes.txt").exists()
