"""Remotes with submodules or Git LFS."""

import shutil

import pytest

from laneway.agents.workspaces.remote import beside
from tests.support.projects import team_in
from tests.support.repositories import commit, git, make_repository, seat

FROM_DISK = ("-c", "protocol.file.allow=always")


@pytest.fixture
async def team(tmp_path):
    async with team_in(tmp_path) as team:
        yield team


def add_library(team):
    library = make_repository(team.remote.with_name("library"))
    git(team.remote, *FROM_DISK, "submodule", "add", "../library", "lib")
    commit(team.remote, {})
    return library


def bump(team, library):
    commit(library, {"notes.txt": "bumped\n"})
    git(team.remote, *FROM_DISK, "submodule", "update", "--remote")
    commit(team.remote, {})
    team.let_a_minute_pass()


async def test_a_urls_submodules_are_fetched_set_up_and_followed(team, monkeypatch):
    monkeypatch.setattr("laneway.agents.workspaces.mirror._MODULE_RETRY_AFTER", 0)
    library = add_library(team)
    team.configure(setup="cp lib/notes.txt seen.log")
    cwd = await team.turn(seat())
    assert await team.sh(seat(), "head -1 seen.log; git status -s; git -C lib status -s") == "one"

    bump(team, library)
    await team.turn(seat())
    assert await team.sh(seat(), "cat seen.log; git status -s") == "bumped"
    await team.folders.reclaim(seat())
    assert not cwd.exists()


async def test_a_base_that_needs_more_of_a_submodule_waits_for_the_operator(team):
    library = add_library(team)
    git(own := team.checkout(), *FROM_DISK, "submodule", "update", "--init")
    team.configure(path=own)
    bump(team, library)
    cwd = await team.turn(seat())
    assert git(cwd, "rev-parse", "HEAD") == git(own, "rev-parse", "HEAD")
    assert "git pull --recurse-submodules" in team.readied.notices[0]

    git(own, *FROM_DISK, "pull", "--recurse-submodules")
    await team.turn(seat())
    assert await team.sh(seat(), "cat lib/notes.txt; git status -s") == "bumped"


@pytest.mark.parametrize(
    ("parent", "url", "fetched"),
    [
        ("https://a.test/acme/app", "../lib.git", "https://a.test/acme/lib.git"),
        ("https://a.test/acme/app", "git@a.test:acme/lib", "https://a.test/acme/lib"),
        ("git@a.test:acme/app.git", "https://a.test/b/lib", "git@a.test:b/lib"),
        ("ssh://git@a.test:2222/acme/app", "../lib", "ssh://git@a.test:2222/acme/lib"),
        ("https://a.test/acme/app", "http://a.test:81/lib", "https://a.test/lib"),
        ("https://a.test/acme/app", "https://b.test/acme/lib", None),
        ("https://a.test/acme/app", "/srv/private", None),
        ("file:///srv/app", "file:///srv/private", None),
    ],
)
def test_a_submodule_is_fetched_only_from_its_parents_host(parent, url, fetched):
    assert beside(parent, url) == fetched


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
async def test_large_files_come_from_the_forge_with_the_token(team, gitea, tmp_path):
    repository = gitea.repository()
    git(tmp_path, "clone", repository.url.replace("//", f"//bot:{repository.token}@"), "theirs")
    git(theirs := tmp_path / "theirs", "lfs", "install", "--local")
    git(theirs, "lfs", "track", "*.bin")
    team.configure(url=repository.url, token=repository.token)
    for text in ("first", "second"):
        commit(theirs, {"model.bin": text})
        git(theirs, "push")
        team.let_a_minute_pass()
        assert (await team.turn(seat()) / "model.bin").read_text() == text
