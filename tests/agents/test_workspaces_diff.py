import asyncio
import os

import pytest
from markdown_it import MarkdownIt

from laneway.agents.workspaces import Folders, changes
from tests.support.repositories import Project, commit, git, git_dir, make_repository, seat, write


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
async def cwd(project):
    return await project.folders.prepare(seat())


def changed_lines(report):
    patch = next(token for token in MarkdownIt().parse(report) if token.info == "diff")
    lines = patch.content.splitlines()
    return [line for line in lines if line[0] in "+-" and line[:4] not in ("+++ ", "--- ")]


async def test_two_lanes_change_the_same_file_at_once(project):
    async def work(name):
        cwd = await project.folders.prepare(seat(name))
        write(cwd, {"notes.txt": f"one\n{name}\nthree\n"})
        return (await project.folders.diff(seat(name))).text

    left, right = await asyncio.gather(work("left"), work("right"))
    assert changed_lines(left) == ["-two", "+left"]
    assert changed_lines(right) == ["-two", "+right"]
    assert project.git("status", "--porcelain") == ""


async def test_it_shows_every_kind_of_change_and_touches_nothing(project, cwd):
    commit(cwd, {"committed.txt": "committed\n"}, "Add a file")
    write(cwd, {"staged.txt": "staged\n"})
    git(cwd, "add", "staged.txt")
    write(cwd, {"src/app.py": "x = 2\n", "new/*한.txt": "untracked\n", ".env": "secret\n"})
    (cwd / "notes.txt").unlink()
    commit(project.repository, {"upstream.txt": "upstream\n"})

    def snapshot():
        files = (path for path in git_dir(cwd).rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files}

    await project.folders.prepare(seat())
    before = snapshot()
    report = (await project.folders.diff(seat())).text
    assert snapshot() == before
    assert sorted(changed_lines(report)) == sorted(
        ["+committed", "+staged", "-x = 1", "+x = 2", "+untracked", "-one", "-two", "-three"]
    )
    for part in ("Branch laneway/coder-", "1 commit since", "Add a file", "5 files changed", "*한"):
        assert part in report
    assert "Left out" not in report


async def test_a_file_that_became_a_folder_and_the_reverse(project, cwd):
    (cwd / "notes.txt").unlink()
    (cwd / "src/app.py").unlink()
    (cwd / "src").rmdir()
    write(cwd, {"notes.txt/inner": "inner\n", "src": "flat\n"})
    assert {"+inner", "+flat", "-one", "-x = 1"} < set(
        changed_lines((await project.folders.diff(seat())).text)
    )


async def test_plain_sentences_where_there_is_nothing_to_show(project, cwd):
    os.utime(cwd / "notes.txt", (1, 1))
    assert await project.folders.diff(seat()) == changes.NO_CHANGES
    assert await project.folders.diff(seat("never ran")) == changes.NO_CHANGES
    assert len(list(project.state.glob("worktrees/*/*/*/*.git"))) == 1
    private = Folders(project.state, "coder", None, True)
    assert "not a git repository" in (await private.diff(seat())).text


async def test_it_follows_the_agent_to_another_branch(project, cwd):
    git(cwd, "switch", "-c", "fix")
    commit(cwd, {"fix.txt": "fixed\n"})
    assert "Branch fix\n" in (await project.folders.diff(seat())).text
    git(cwd, "switch", "--detach")
    assert "Detached HEAD\n" in (await project.folders.diff(seat())).text


async def test_a_reclaimed_lane_still_shows_its_commits(project, cwd):
    commit(cwd, {"done.txt": "done\n"})
    before = (await project.folders.diff(seat())).text
    await project.folders.reclaim(seat())
    assert (await project.folders.diff(seat())).text == before
    assert not cwd.exists()


async def test_nothing_in_a_change_escapes_its_block(project, cwd):
    git(cwd, "switch", "-c", "```@everyone")
    commit(cwd, {"```": "```\n`````\r\n\r```\n\x1b[2J\n"}, "``` <!channel>")
    (cwd / "latin.txt").write_bytes(b"caf\xe9\n")
    (cwd / "image.png").write_bytes(b"\0\1\2")

    report = (await project.folders.diff(seat())).text
    assert [token.type for token in MarkdownIt().parse(report)] == ["fence", "fence"]
    assert report.replace("\n", "").isprintable()
    assert "+caf\ufffd" in report
    assert "Binary files" in report


async def test_a_huge_file_does_not_crowd_out_a_small_change(project, cwd):
    write(cwd, {"a.lock": "line\n" * 100_000, "b.min.js": "x" * 100_000, "z.py": "small\n"})
    report = (await project.folders.diff(seat())).text
    assert len(report) < changes.MAX_PATCH_CHARS + 1000
    assert {"+line", "+small"} == set(changed_lines(report))
    assert report.endswith("Left out: some or all of the patch for 2 files.")


async def test_long_lists_are_cut_and_counted(project, cwd):
    for number in range(changes.MAX_COMMITS + 2):
        git(cwd, "commit", "--allow-empty", "-m", f"{number} " + "long " * 100)
    write(cwd, {f"{'deep/' * 5}{n}.txt": f"{n}\n" for n in range(changes.MAX_UNTRACKED_FILES + 5)})
    make_repository(cwd / "cloned")

    report = (await project.folders.diff(seat())).text
    assert len(report) < 10_000
    assert "and 2 more" in report
    assert "1000 files changed" in report
    missing = 1000 - len(changed_lines(report))
    assert report.endswith(f"the patch for {missing} files, and 6 untracked paths.")


async def test_a_shared_folder_names_untracked_files_but_keeps_their_text(project):
    folders = project.restarted("src", clones=False)
    assert await folders.diff(seat()) == changes.NO_CHANGES
    files = {"src/app.py": "x = 2\n", "src/laneway.toml": "xoxb-1\n", "notes.txt": "outside\n"}
    write(project.repository, files)

    report = (await folders.diff(seat())).text
    assert changed_lines(report) == ["-x = 1", "+x = 2"]
    assert "untracked: src/laneway.toml" in report
    assert "all lanes share" in report


async def test_the_operators_own_ignore_rules_hold(project, cwd, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {".gitconfig": "[core]\nexcludesFile = ~/ignored\n", "ignored": "*.key\n"})
    write(project.repository, {".git/info/exclude": "*.pem\n"})
    write(cwd, {"a.key": "secret\n", "b.pem": "secret\n"})
    assert await project.folders.diff(seat()) == changes.NO_CHANGES


async def test_after_a_rebase_or_a_merge_it_shows_no_colleagues_commit(project, cwd):
    commit(cwd, {"mine.txt": "mine\n"})
    for how in ("--rebase", "--no-rebase"):
        commit(project.repository, {f"theirs{how}.txt": "theirs\n"}, "A colleague's")
        await project.folders.prepare(seat())
        git(cwd, "pull", how)
        report = (await project.folders.diff(seat())).text
        assert changed_lines(report) == ["+mine"]
        assert "colleague" not in report


async def test_a_path_narrows_it_and_a_patch_that_is_cut_comes_whole(project, cwd, monkeypatch):
    write(cwd, {"src/app.py": "x = 2\n", "src/new.py": "y\n", "long.txt": "line\n" * 5000})
    narrow = await project.folders.diff(seat(), "src")
    assert (changed_lines(narrow.text), narrow.patch) == (["-x = 1", "+x = 2", "+y"], None)
    assert (await project.folders.diff(seat(), "*.txt")).text == r"Nothing has changed in \*.txt."

    (project.state / "all.diff").write_bytes((await project.folders.diff(seat())).patch)
    project.git("apply", project.state / "all.diff")
    assert (project.repository / "long.txt").read_text() == "line\n" * 5000
    monkeypatch.setattr(changes, "MAX_PATCH_BYTES_READ", 10_000)
    too_large = await project.folders.diff(seat())
    assert (too_large.is_cut, too_large.patch) == (True, None)

    write(project.repository, {"notes.txt": "outside\n"})
    shared = project.restarted("src", clones=False)
    assert changed_lines((await shared.diff(seat(), "src/app.py")).text) == ["-x = 1", "+x = 2"]
    assert "Nothing has changed in" in (await shared.diff(seat(), "notes.txt")).text
