"""`setup`, `copy` and the reserve. `walled/setup.py` has the hosts that `setup` may reach."""

import asyncio
import itertools
import os

import pytest

from tests.support import sandboxes
from tests.support.crashes import Crash, crashing_from
from tests.support.projects import team_in
from tests.support.repositories import NOTES, commit, git, seat, write

# As a virtualenv does, it installs a script that holds the checkout's path.
INSTALL = r"""
mkdir -p node_modules target && echo run >> target/runs && cp notes.txt target/built &&
printf '#!/bin/sh\ncat %s/notes.txt' "$PWD" > node_modules/show && chmod +x node_modules/show
"""
ELSEWHERE = "agent:coder:slack:work:chat:C2"


@pytest.fixture
async def team(tmp_path):
    async with team_in(tmp_path) as team:
        yield team


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_a_new_thread_takes_the_spare_and_waits_for_no_setup(team, sandboxed):
    team.configure(setup=INSTALL, sandboxed=sandboxed)
    await team.fill_reserve()
    write(await team.turn(seat()), {"notes.txt": "mine\n"})
    assert team.reports == ["Fetching app"]
    await team.fill_reserve()
    await team.turn(seat("2"))
    assert team.reports == ["Fetching app"]

    line = "node_modules/show; cat target/runs; git status -s"
    assert await team.sh(seat(), line) == "mine\nrun\n M notes.txt"
    assert await team.sh(seat("2"), line) == f"{NOTES}run"


async def test_the_reserve_grows_with_the_open_threads_and_shrinks_when_they_close(team):
    team.configure(setup=INSTALL, sandboxed=False)
    counts = []
    for number in range(4):
        await team.turn(seat(number))
        await team.fill_reserve()
        counts.append(team.spares())
    assert counts == [1, 2, 3, 3]

    for number in range(4, 7):
        await team.turn(seat(number))
        assert team.reports == ["Fetching app"]
    await team.fill_reserve()
    for number in range(7):
        team.folders.let_go(seat(number))
    assert len([*team.folders.unattended()]) == 7
    await team.fill_reserve()
    assert team.spares() == 1


@sandboxes.needs_sandbox
async def test_the_cache_of_setup_is_begun_afresh_after_a_month(team):
    async def cached():
        team.configure(setup="mktemp ~/package.XXXX")
        await team.fill_reserve()
        assert team.spares() == 1
        return [*team.state.glob("worktrees/.reserve/*/home/package.*")]

    (old,) = await cached()
    assert await cached() == [old]
    os.utime(old.parent.with_suffix(".begun"), (0, 0))
    (new,) = await cached()
    assert new != old


@sandboxes.needs_sandbox
async def test_a_thread_gets_what_setup_has_put_in_the_fresh_cache_at_the_same_commit(team):
    setup = "mkdir target && echo ok > $(mktemp ~/tool.XXXX) && (cd && ls tool.*) > target/needs"
    for lane in (seat(), seat("2")):
        team.configure(setup=setup)
        await team.fill_reserve()
        await team.turn(lane)
        assert await team.sh(lane, "cat ~/$(cat target/needs)") == "ok"
        (begun,) = team.state.glob("worktrees/.reserve/*/home.begun")
        os.utime(begun, (0, 0))


async def test_no_spare_is_made_while_a_new_threads_agent_starts(team, monkeypatch):
    monkeypatch.setattr("laneway.agents.workspaces.reserve._HEAD_START", 3600)
    team.configure(sandboxed=False)
    await team.turn(seat())
    await team.folders.tend()
    assert team.spares() == 0


async def test_threads_that_start_together_each_get_their_own(team):
    team.configure(setup=INSTALL)
    cwds = await asyncio.gather(team.fill_reserve(), *(team.turn(seat(n)) for n in range(4)))
    assert len({(cwd / "node_modules/show").read_text() for cwd in cwds[1:]}) == 4


@sandboxes.needs_sandbox
async def test_what_setup_installs_in_home_is_each_audiences_own_copy(team):
    tool = "~/.local/bin/tool"
    team.configure(setup=f"mkdir -p ~/.local/bin; echo 'echo ours' > {tool}; chmod +x {tool}")
    await team.turn(seat())
    assert await team.sh(seat(), f"tool; echo 'echo changed' > {tool}; tool") == "ours\nchanged"
    await team.turn(other := seat("2", ELSEWHERE))
    assert await team.sh(other, "tool") == "ours"


async def test_setup_runs_again_when_the_base_or_the_line_changes(team):
    team.configure(setup=INSTALL)
    cwd = await team.turn(seat())
    await team.fill_reserve()
    commit(team.remote, {"notes.txt": "newer\n"})
    team.let_a_minute_pass()
    for lane in (seat(), seat("2")):
        assert (await team.turn(lane) / "target/built").read_text() == "newer\n"
    await team.turn(seat())
    assert team.reports == []

    team.configure(setup="echo other > target/built")
    await team.turn(seat())
    assert (cwd / "target/built").read_text() == "other\n"


async def test_what_setup_made_is_not_work_until_the_agent_changes_it(team):
    team.configure(setup=f"touch app.lock; {INSTALL}")
    cwd = await team.turn(seat())
    assert not (await team.folders.reclaim(seat(), unless_at_work=True)).whole
    assert not cwd.exists()

    write(await team.turn(seat()), {"target/report": "mine\n"})
    await team.folders.reclaim(seat())
    assert await team.turn(seat()) == cwd
    assert (cwd / "target/report").read_text() == "mine\n"


async def test_a_lock_file_that_setup_rewrites_keeps_no_lane_on_old_code(team):
    commit(team.remote, {"app.lock": "1\n"})
    team.configure(setup="echo rewritten >> app.lock")
    write(await team.turn(seat()), {"run.log": "mine\n"})
    commit(team.remote, {"app.lock": "2\n"})
    team.let_a_minute_pass()
    await team.turn(seat())
    assert await team.sh(seat(), "cat app.lock run.log") == "2\nrewritten\nmine"


async def test_the_agents_files_stay_its_own_when_setup_ignores_them(team):
    team.configure()
    write(await team.turn(seat()), {"data/report": "mine\n"})
    team.configure(setup="mkdir -p data; echo '*' > data/.gitignore")
    await team.turn(seat())
    await team.folders.reclaim(seat())
    assert (await team.turn(seat()) / "data/report").read_text() == "mine\n"


async def test_copy_fills_a_tracked_folder_and_hides_no_other_of_that_name(team):
    commit(team.remote, {"src/data/.gitkeep": ""})
    write(own := team.checkout(), {"src/data/dev.db": "1\n"})
    team.configure(path=own / "src", copy=("data",))
    write(await team.turn(seat()), {"lib/data/new.py": ""})
    assert await team.sh(seat(), "cat data/dev.db; git status -suall") == "1\n?? lib/data/new.py"


@sandboxes.needs_sandbox
async def test_an_agent_whose_processes_are_shared_gets_what_setup_installed(team):
    team.configure(setup=f"{INSTALL}\necho ours > ~/installed", lanes_per_process=2)
    await team.turn(seat())
    team.configure(setup="cat ~/installed && node_modules/show", lanes_per_process=2)
    await team.turn(seat())
    assert (team.readied.remade, team.readied.notices) == (False, ())


async def test_setups_hooks_come_with_the_spare(team):
    team.configure(setup="git config core.hooksPath .husky")
    assert git(await team.turn(seat()), "config", "core.hooksPath") == ".husky"


async def test_copy_brings_the_latest_files_and_they_are_never_committed(team):
    write(own := team.checkout(), {".env": "old\n", "certs/dev.pem": "1\n"})
    team.configure(path=own, copy=(".env", "certs", "absent"), setup="cp .env seen.log")
    await team.fill_reserve()
    write(own, {".env": "newer\n"})
    cwd = await team.turn(seat())
    assert await team.sh(seat(), "cat seen.log certs/dev.pem; git status -s") == "newer\n1"

    commit(cwd, {"done.txt": "1\n"})
    await team.folders.reclaim(seat())
    assert not cwd.exists()
    await team.turn(seat())
    assert await team.sh(seat(), "cat .env; git ls-files .env certs") == "newer"


async def test_a_stopped_turn_ends_its_setup(team):
    team.configure(setup="sleep 100")
    turn = asyncio.create_task(team.turn(seat()))
    while not team.reports or "Setting up" not in team.reports[-1]:
        await asyncio.sleep(0.01)
    turn.cancel()
    await asyncio.wait([turn], timeout=20)
    assert turn.cancelled()
    assert [*team.state.glob("worktrees/.reserve/*/*/app")] == []


async def test_a_turn_learns_that_its_folder_was_made_again_before_it(team):
    team.configure(sandboxed=False)
    await team.turn(seat())
    await team.folders.reclaim(seat())
    await team.folders.prepare(seat())
    await team.turn(seat())
    assert team.readied.remade


@pytest.mark.parametrize("crashes_in", ["reclaim", "turn"])
async def test_a_crash_around_a_thin_checkout_loses_nothing(team, monkeypatch, crashes_in):
    team.configure(sandboxed=False)
    cwd = await team.turn(seat())
    write(cwd, {"notes.txt": "changed\n", "new/file.txt": "1\n", "run.log": "1\n"})
    (cwd / "src/app.py").unlink()
    before = git(cwd, "status", "--porcelain", "--ignored")
    for crash_at in itertools.count():
        crashing = crashing_from(crash_at)
        if crashes_in == "turn":
            await team.folders.reclaim(seat())
        with monkeypatch.context() as patch:
            patch.setattr(os, "rename", crashing(os.rename))
            patch.setattr(os, "replace", crashing(os.replace))
            try:
                await (team.turn if crashes_in == "turn" else team.folders.reclaim)(seat())
                break
            except Crash:
                pass
        await team.turn(seat())
        assert git(cwd, "status", "--porcelain", "--ignored") == before
        assert (cwd / "notes.txt").read_text() == "changed\n"
    assert crash_at > 2
