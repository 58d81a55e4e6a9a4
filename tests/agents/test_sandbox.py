"""What a sandboxed agent can and can't reach, with real processes and real folders."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from laneway.domain.errors import AgentError
from laneway.domain.work import Prompt
from tests.agents.rig import Ears, until
from tests.agents.site import SECRET, Thread
from tests.support import sandboxes
from tests.support.repositories import git, make_repository, write

pytestmark = sandboxes.needs_sandbox


@pytest.fixture
def app(site):
    return make_repository(site.root / "app")


async def warm(site, agent):
    """Gives the pid of a spare that is up."""
    before = len(site.rig.started())
    await Thread(agent, "warming").run("nothing")
    await until(lambda: len(site.rig.started()) == before + 2)
    return site.rig.started()[-1]


@pytest.mark.parametrize("sandboxed", [True, False])
async def test_the_database_and_the_config_are_hidden(site, sandboxed):
    found = await Thread(site.agent(sandboxed=sandboxed)).finds(SECRET, site.root)
    assert len(found.split()) == (0 if sandboxed else 2)


async def test_a_plain_agent_is_confined_too(site):
    lane, ears = Thread(site.agent(protocol="plain", command=("sh",))), Ears()
    async with lane.agent.open(lane.seat, None) as context:
        await context.prompt(Prompt(f"echo hi > mine; grep -rs {SECRET} {site.root}; ls"), ears)
    assert ears.text == "mine\n"
    assert (await lane.cwd() / "mine").exists()


async def test_the_system_is_read_only_and_the_operators_things_are_absent(site, app):
    write(site.home, {".ssh/id": SECRET})
    lane = Thread(site.agent(cwd=app))
    for path in ("/new", "/etc/new", "/usr/new", "/proc/sys/kernel/core_pattern"):
        assert not await lane.can(f"test -w {path} || touch {path}"), path
    for path in (site.home / ".ssh", app, "/run", "/var/lib"):
        assert not await lane.can(f"test -e {path}"), path
    assert not await lane.can("cat /etc/shadow")


async def test_an_audience_keeps_its_home_and_shares_no_tmp(site):
    agent = site.agent()
    await Thread(agent).sh("echo heron | tee ~/note /tmp/note /var/tmp/other /dev/shm/note")
    assert await Thread(agent, "C2").finds("heron", "~ /tmp /dev/shm") == ""
    await site.pool.close()
    assert not list(site.state.glob("processes/sandbox-*"))

    site.restart()
    after_new = Thread(site.agent(), "C1:new:2", "2")
    assert await after_new.finds("heron", "~ /tmp") == "/sandbox/home/note"


async def test_read_and_write_open_more_also_at_their_place_in_home(site):
    data, cache = site.home / "data", site.home / ".cache/ccache"
    write(site.home, {"data/set": "rows", ".cache/ccache/old": ""})
    lane = Thread(site.agent(read=(data,), write=(cache,)))
    assert await lane.sh(f"cat {data}/set ~/data/set") == "rowsrows"
    assert not await lane.can("touch ~/data/new")
    assert await lane.can("touch ~/.cache/ccache/new")
    assert (cache / "new").exists()

    lane = Thread(site.agent())
    assert await lane.can("mkdir ~/data ~/.cache/ccache")
    with pytest.raises(AgentError, match=f"its `read` names {data}2, which doesn't exist"):
        await Thread(site.agent(read=(Path(f"{data}2"),))).run("nothing")


async def test_laneways_own_files_stay_hidden_inside_a_folder_that_is_given(site):
    lane = Thread(site.agent(cwd=site.home))
    await lane.run("nothing")
    write(site.config, {"draft": SECRET})
    (site.config / "draft").replace(site.config / "laneway.toml")
    assert await lane.finds(SECRET, site.root) == ""
    for folder in (site.config, site.state, site.config.parent, site.home / ".local"):
        assert not await lane.can(f"mv {folder} {folder}-aside"), folder
    await lane.sh(f"echo x | tee {site.state}/laneway.db {site.config}/laneway.toml")
    assert (site.config / "laneway.toml").read_text() == SECRET
    assert (site.state / "laneway.db").read_text() == SECRET


@pytest.mark.parametrize("folder", ["state", "config"])
async def test_the_folder_of_laneways_own_files_cannot_be_given(site, folder):
    (site.root / "link").symlink_to(getattr(site, folder))
    for agent in (site.agent(cwd=getattr(site, folder)), site.agent(read=(site.root / "link",))):
        with pytest.raises(AgentError, match="holds laneway's config or state"):
            await Thread(agent).run("nothing")
    assert not list(site.state.glob("processes/sandbox-*"))


def script(path, text):
    write(path.parent, {path.name: f"#!/bin/sh\n{text}\n"})
    path.chmod(0o755)


async def test_toolchains_in_the_operators_home_run_without_their_credentials(site):
    home, node = site.home, site.home / ".nvm/versions/node/v24"
    write(
        home, {".cargo/credentials.toml": SECRET, ".local/share/keyring": SECRET, ".npmrc": SECRET}
    )
    write(home, {".rustup/toolchain": "cargo ", ".pyenv/version": "pyenv "})
    script(home / ".cargo/bin/a", "cat ~/.rustup/toolchain")
    script(home / ".pyenv/shims/b", f"cat {home}/.pyenv/version")
    write(node, {"lib/node_modules/other/index.js": "nvm "})
    script(node / "lib/node_modules/c/cli.js", f"cat {node}/lib/node_modules/other/index.js")
    venv = home / ".local/share/uv/tools/d"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    script(venv / "bin/d", f"{venv}/bin/python -c 'import sys; print(sys.prefix)'")
    for link, target in (
        (node / "bin/c", "../lib/node_modules/c/cli.js"),
        (home / ".local/bin/d", venv / "bin/d"),
    ):
        link.parent.mkdir()
        link.symlink_to(target)
    (home / ".nvm/current").symlink_to(node)

    folders = [
        home / name for name in (".cargo/bin", ".pyenv/shims", ".nvm/current/bin", ".local/bin")
    ]
    lane = Thread(site.agent(env={"PATH": ":".join([*map(str, folders), os.defpath])}))
    assert await lane.sh("sh -lc 'a && b && c && d'") == f"cargo pyenv nvm {venv}"
    assert await lane.finds(SECRET, site.root) == ""
    assert not await lane.can(f"touch {home}/.local/bin/new")


async def test_a_link_that_an_agent_leaves_on_its_path_opens_nothing(site):
    write(site.home, {".ssh/id": SECRET, "work/README": ""})
    settings = {"cwd": site.home / "work", "env": {"PATH": f"{site.home}/work/bin:{os.defpath}"}}
    await Thread(site.agent(**settings)).sh(f"mkdir bin && ln -s {site.home}/.ssh/id bin/id")
    assert not await Thread(site.agent(**settings), "C2").can("cat bin/id")


async def test_the_operators_settings_apply_read_only_and_their_history_is_absent(site):
    history = {"mcpServers": {"tracker": {}}, "projects": {"/private": SECRET}}
    write(site.home, {".claude/CLAUDE.md": "rules", ".claude/projects/old": SECRET})
    write(site.home, {".claude.json": json.dumps(history), "dotfiles/review/SKILL.md": " skill"})
    (site.home / ".claude/skills").mkdir()
    (site.home / ".claude/skills/review").symlink_to("../../dotfiles/review")
    lane = Thread(site.agent(preset="claude"))
    assert await lane.sh("cat ~/.claude/CLAUDE.md ~/.claude/skills/*/SKILL.md") == "rules skill"
    assert await lane.can("grep tracker ~/.claude.json")
    assert not await lane.can("echo more >> ~/.claude/CLAUDE.md")
    assert not await lane.can(f"grep -R {SECRET} ~")


async def test_settings_that_cannot_be_read_are_not_passed_over(site):
    write(site.home, {".codex/config.toml": "model_provider = "})
    with pytest.raises(AgentError, match="toml is not valid"):
        await Thread(site.agent(preset="codex", permissions="auto")).run("nothing")


async def test_nothing_is_written_through_a_link_that_an_agent_leaves_in_its_home(site):
    write(site.home, {".claude/CLAUDE.md": "rules", ".claude.json": '{"oauthAccount": 1}'})
    write(site.root, {"target/file": '{"secret": 1}'})
    target = site.root / "target"
    await Thread(site.agent(preset="claude")).sh(
        f"cd && rm -r .claude .claude.json .laneway-links.json && ln -s {target} .claude && "
        f"ln -s {target}/file .claude.json && mkfifo .laneway-links.json"
    )
    lane = Thread(site.agent(preset="claude"))
    assert await lane.sh("cat ~/.claude/CLAUDE.md") == "rules"
    assert not await lane.can("grep secret ~/.claude.json")
    assert [path.read_text() for path in target.iterdir()] == ['{"secret": 1}']


async def test_an_agents_own_file_is_kept_when_the_operators_takes_its_place(site):
    await Thread(site.agent(preset="claude")).sh("printf own > ~/.claude/CLAUDE.md")
    write(site.home, {".claude/CLAUDE.md": "rules "})
    assert await Thread(site.agent(preset="claude")).sh("cat ~/.claude/CLAUDE.md*") == "rules own"


async def test_there_is_no_disk_to_read_and_no_power_to_make_one(site):
    lane = Thread(site.agent())
    assert await lane.sh("find /dev -type b -readable") == ""
    assert not await lane.can("mknod disk b 7 0")


async def test_the_gateway_and_other_agents_are_out_of_reach(site):
    agent = site.agent()
    lane, other = Thread(agent), await Thread(agent, "C2").pid()
    for pid in (os.getpid(), other):
        assert not await lane.can(f"test -e /proc/{pid}/environ")
        assert not await lane.can(f"kill -0 {pid}")


async def test_a_cwd_inside_the_state_folder_stays_usable(site):
    app = make_repository(site.state / "app")
    lane = Thread(site.agent(cwd=app / "src", clones=False))
    assert await lane.sh("git log --format=%s") == "Start"
    assert await lane.finds(SECRET, site.root) == ""


@pytest.mark.parametrize("in_repository", [False, True])
async def test_a_session_sees_its_own_files_and_no_others(site, app, in_repository):
    agent = site.agent(cwd=app if in_repository else None)
    first, same, other = Thread(agent), Thread(agent, thread="2"), Thread(agent, "C2")
    await other.run("nothing")
    await first.run("write note.txt heron")
    write(agent.folders.files(first.seat), {"sent.txt": "heron"})
    assert len((await same.finds("heron", site.root)).split()) == 2
    assert await other.finds("heron", site.root) == ""


async def test_a_lane_that_changes_session_stays_with_its_first_folder(site):
    agent = site.agent(preset="claude")
    moved, fresh = Thread(agent), Thread(agent, "C2", "2")
    await moved.run("write note.txt heron")
    moved.seat = type(moved.seat)(fresh.seat.session, moved.seat.lane)
    assert await moved.sh("cat note.txt") == "heron"
    assert await fresh.pid() != await moved.pid()
    assert await fresh.finds("heron", site.root) == ""


@pytest.mark.parametrize("clones", [True, False])
async def test_commits_bear_the_operators_name_and_get_no_other_git_settings(site, app, clones):
    config = f'[user]\nname = Al "Ö" Ice\nemail = a@example.com\n[http]\nextraHeader = {SECRET}\n'
    write(site.home, {".gitconfig": config})
    lane = Thread(site.agent(cwd=app, clones=clones))
    assert await lane.can("echo new > new.txt && git add -A && git commit -m Add")
    if not clones:
        assert git(app, "log", "-1", "--format=%an") == "Al Ö Ice"
    assert SECRET not in await lane.sh("git config --list")


async def test_an_agent_can_start_a_sandbox_of_its_own(site):
    nested = f"{sandboxes.BWRAP} --unshare-user --unshare-pid --ro-bind / / --dev /dev"
    lane = Thread(site.agent())
    assert await lane.sh(f"{nested} echo inside") == "inside"


async def test_colleagues_read_each_others_clones_and_nothing_more(site, app):
    coder, reviewer = site.agent(cwd=app), site.agent("reviewer", cwd=app)
    author, reader, outsider = Thread(coder), Thread(reviewer), Thread(reviewer, "C2")
    started = await reader.pid()
    await author.run("write notes.txt heron")
    write(coder.folders.files(author.seat), {"sent.txt": "heron"})
    clone = await coder.folders.clone(author.seat)

    assert "+heron" in await reader.sh(f"git -C {clone} diff")
    assert await reader.finds("heron", site.root) == f"{clone}/notes.txt"
    assert not await reader.can(f"touch {clone}/mine")
    assert await reader.pid() == started
    assert await outsider.finds("heron", site.root) == ""


@pytest.mark.parametrize("in_repository", [False, True])
async def test_a_spare_joins_a_session_that_already_has_files(site, app, in_repository):
    site.restart(spare=True)
    cwd = app if in_repository else None
    agent, colleague = site.agent(cwd=cwd), Thread(site.agent("other", cwd, sandboxed=False))
    first, second = Thread(agent), Thread(agent, thread="2")
    await first.run("write note.txt heron")
    await until(lambda: len(site.rig.started()) == 2)

    assert await second.pid() == site.rig.started()[1]
    assert await second.finds("heron", site.root) == f"{await first.cwd()}/note.txt"
    await second.run("write reply.txt egret")
    assert await first.finds("egret", site.root) == f"{await second.cwd()}/reply.txt"
    assert await second.finds(SECRET, site.root) == ""
    assert await second.can(f"ls {await colleague.cwd()}") == in_repository
    assert not await second.can(f"touch {await colleague.cwd()}/mine")
    assert str(site.root) not in Path("/proc/self/mountinfo").read_text()


async def test_a_shared_process_sees_the_sessions_that_it_serves_and_no_more(site, app):
    agent = site.agent(cwd=app, lanes_per_process=2)
    first, second, third = (Thread(agent, chat) for chat in ("C1", "C2", "C3"))
    await first.run("write note.txt heron")
    assert await second.pid() == await first.pid()
    await third.run("write note.txt egret")
    await Thread(site.agent("other", cwd=app)).run("write note.txt egret")

    assert await second.finds("heron", site.root)
    assert await second.finds(f"-e egret -e {SECRET}", site.root) == ""


async def test_a_process_whose_folders_were_deleted_is_not_used_again(site):
    agent = site.agent(preset="claude")
    first, second = Thread(agent), Thread(agent, thread="2")
    await first.run("write note.txt heron")
    await second.run("nothing")
    await site.agent().folders.erase([first.seat, second.seat])
    assert not list((site.state / "sessions").iterdir())

    await first.run("write new.txt new")
    assert [path.name for path in (await first.cwd()).iterdir()] == ["new.txt"]


async def test_files_are_not_delivered_through_an_agents_link(site):
    lane = Thread(site.agent())
    await lane.sh(f"ln -s {site.state} {lane.agent.folders.files(lane.seat)}")
    with pytest.raises(AgentError, match="symbolic link"):
        lane.agent.folders.files(lane.seat)


async def test_transcripts_of_the_first_release_are_found_at_the_path_that_it_showed(site):
    lane = Thread(site.agent(preset="codex"))
    session_folder = lane.agent.folders.session_folder(lane.seat)
    write(session_folder, {"transcripts/6c3b6df3f586/sessions/rollout.jsonl": "heron"})
    write(site.home, {".codex/sessions/operators.jsonl": SECRET})
    lane.saved = json.dumps({"id": "1", "cwd": str(await lane.cwd()), "store": "6c3b6df3f586"})
    assert await lane.sh(f"cat {site.home}/.codex/sessions/* ~/.codex/sessions/*") == "heronheron"


@pytest.mark.parametrize(
    ("preset", "kept"), [("claude", "~/.claude/projects"), ("codex", "$CODEX_SQLITE_HOME")]
)
async def test_a_spares_transcripts_become_its_sessions_and_survive_a_restart(site, preset, kept):
    site.restart(spare=True)
    agent = site.agent(preset=preset)
    spare, lane = await warm(site, agent), Thread(agent)
    assert await lane.pid() == spare
    await lane.sh(f"echo heron | tee {kept}/said $TMPDIR/said ~/said")
    assert await Thread(agent, "C2").finds("heron", "/sandbox /tmp") == ""
    await site.pool.close()
    assert not list(site.state.glob("processes/sandbox-*"))

    site.restart(spare=True)
    lane.agent = site.agent(preset=preset)
    await warm(site, lane.agent)
    assert await lane.sh(f"cat {kept}/said ~/said") == "heron\nheron"
    await lane.agent.folders.erase([lane.seat])
    assert not list(site.root.rglob("said"))
