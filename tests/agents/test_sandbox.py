"""What a sandboxed agent can and can't reach, with real processes and real folders."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from laneway.agents.build import build_agent
from laneway.agents.sandbox.mounts import Mount, is_hidden, plan
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders
from laneway.domain.errors import AgentError
from laneway.domain.work import Prompt
from tests.agents.rig import Ears, Lane, until
from tests.support import sandboxes, scripted_agent
from tests.support.repositories import git, make_repository, write

pytestmark = sandboxes.needs_sandbox

SECRET = "xoxb-secret"


class Site:
    """A state folder and a config, and agents that run what they are told in a shell."""

    def __init__(self, rig):
        self.rig, self.root = rig, rig.root
        self.state, self.home = self.root / "state", self.root / "home"
        write(self.root, {"state/laneway.db": SECRET, "laneway.toml": SECRET, "home/login": "me"})
        self.restart()

    def restart(self, *private, spare=False):
        self.pool = self.rig.new_pool(spare=spare)
        self.pool.sandbox = sandboxes.around(self.state, self.root / "laneway.toml", *private)

    def agent(self, name="coder", cwd=None, worktrees=True, **spec):
        if spec.get("protocol") != "plain":
            flags = ("--state", self.root / "memory", "--log", self.rig.log)
            spec["command"] = tuple(scripted_agent.command(*flags, *sandboxes.pid_flags()))
        spec["env"] = {"HOME": str(self.home), **spec.get("env", {})}
        folders = Folders(self.state, name, cwd, worktrees)
        agent = build_agent(AgentSpec(name, **spec), folders, self.pool)
        agent.name, agent.folders = name, folders
        return agent


class Thread(Lane):
    def __init__(self, agent, chat="C1", thread="1"):
        audience = f"{agent.name}:slack:work:chat:{chat}"
        super().__init__(agent, f"lane:{audience}:thread:{thread}", f"agent:{audience}")

    async def sh(self, command):
        return (await self.run(f"sh {command}")).strip()

    async def can(self, command):
        return await self.sh(f"({command}) >/dev/null 2>&1 && echo yes") == "yes"

    async def cwd(self):
        return await self.agent.folders.prepare(self.seat)

    async def finds(self, word, folder):
        return await self.sh(f"grep -rls {word} {folder} --exclude-dir=memory --exclude=log.jsonl")


@pytest.fixture
def site(rig):
    return Site(rig)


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


async def test_secrets_cannot_be_changed_uncovered_or_moved_aside(site):
    lane, config = Thread(site.agent()), site.root / "laneway.toml"
    for attempt in (
        f"echo x > {config}",
        f"rm {config}",
        f"mv {site.state} {site.root}/aside",
        f"mv {site.root} {site.root}-aside",
        f"umount -l {config}",
        f"unshare -Urm umount -l {site.state}",
        f"cat /proc/1/root/{config}",
    ):
        assert not await lane.can(attempt), attempt
    await lane.sh(f"echo x > {site.state}/laneway.db")
    assert config.read_text() == (site.state / "laneway.db").read_text() == SECRET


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


@pytest.mark.parametrize("linked", [False, True])
async def test_a_secret_in_the_cwd_is_hidden_also_behind_a_link(site, app, linked):
    secret = app / "laneway.env"
    (site.home / "real" if linked else secret).write_text(SECRET)
    if linked:
        secret.symlink_to(site.home / "real")
    site.restart(secret)
    lane = Thread(site.agent(cwd=app, worktrees=False))
    assert not await lane.can("cat laneway.env")
    assert await lane.finds(SECRET, site.root) == ""
    assert await lane.can("echo new > new.txt")
    assert (app / "new.txt").exists()


@pytest.mark.parametrize("name", ["laneway.toml", "laneway.env", "state/home/laneway.env"])
async def test_a_secret_that_is_replaced_or_first_made_is_hidden_soon_after(site, name):
    site.restart(site.root / name)
    (site.state / "home").mkdir()
    lane = Thread(site.agent(env={"HOME": str(site.state / "home")}))
    pid = await lane.pid()
    for _ in range(2):
        (site.root / "draft").write_text(SECRET)
        (site.root / "draft").replace(site.root / name)
        async with asyncio.timeout(10):
            while await lane.can(f"cat {site.root / name}"):
                await asyncio.sleep(0.05)
    assert await lane.pid() == pid
    assert (site.root / name).read_text() == SECRET


async def test_a_config_in_a_folder_of_its_own_is_never_uncovered(site):
    folder = site.home / ".config/laneway"
    write(folder, {"laneway.toml": SECRET, "laneway.toml~": SECRET})
    site.restart(folder / "laneway.toml")
    lane = Thread(site.agent())
    await lane.run("nothing")
    write(folder, {"draft": SECRET})
    (folder / "draft").replace(folder / "laneway.toml")
    assert await lane.sh(f"ls -A {folder}") == ""


async def test_a_cwd_and_a_home_inside_the_state_folder_stay_usable(site):
    app = make_repository(site.state / "app")
    write(site.state, {"home/login": "me", "app/laneway.env": SECRET})
    site.restart(app / "laneway.env")
    lane = Thread(site.agent(cwd=app / "src", env={"HOME": str(site.state / "home")}))
    assert await lane.sh("git log --format=%s && cat ~/login") == "Start\nme"
    assert await lane.finds(SECRET, site.root) == ""


def test_an_installation_inside_a_hidden_folder_stays_readable(site):
    prefix = Path(sys.prefix).resolve()
    mounts = plan([prefix.parent], site.pool.sandbox.installation)
    assert mounts[prefix] == Mount("read", prefix)
    assert is_hidden(prefix.parent / "laneway.db", mounts)


@pytest.mark.parametrize("needed", ["cwd", "home", "program"])
async def test_an_agent_that_needs_a_hidden_path_is_told_so(site, needed):
    program = Path(shutil.copy("/bin/sh", site.state))
    agent = {
        "cwd": lambda: site.agent(cwd=site.state),
        "home": lambda: site.agent(env={"HOME": str(site.state)}),
        "program": lambda: site.agent(protocol="plain", command=(str(program),)),
    }[needed]()
    with pytest.raises(AgentError, match=f"needs {site.state}.*, which the sandbox hides"):
        await Thread(agent).run("nothing")


@pytest.mark.parametrize("in_repository", [False, True])
async def test_a_session_sees_its_own_files_and_no_others(site, app, in_repository):
    agent = site.agent(cwd=app if in_repository else None)
    first, same, other = Thread(agent), Thread(agent, thread="2"), Thread(agent, "C2")
    await other.run("nothing")
    await first.run("write note.txt heron")
    write(agent.folders.files(first.seat), {"sent.txt": "heron"})
    assert len((await same.finds("heron", site.root)).split()) == 2
    assert await other.finds("heron", site.root) == ""


async def test_a_lane_that_changes_session_stays_with_its_first_home(site):
    agent = site.agent(preset="claude")
    moved, fresh = Thread(agent), Thread(agent, "C2", "2")
    await moved.run("write note.txt heron")
    moved.seat = type(moved.seat)(fresh.seat.session, moved.seat.lane)
    assert await moved.sh("cat note.txt") == "heron"
    assert await fresh.pid() != await moved.pid()
    assert await fresh.finds("heron", site.root) == ""


async def test_git_works_as_before(site, app):
    remote = site.root / "remote.git"
    git(site.root, "init", "--bare", remote)
    git(app, "config", "user.name", "alice")
    lane = Thread(site.agent(cwd=app))
    await lane.run("write new.txt new")
    assert await lane.can(f"git add -A && git commit -m Add && git push {remote} HEAD:refs/heads/x")
    assert git(remote, "log", "-1", "--format=%an %s", "x") == "alice Add"
    assert "new.txt" in await lane.agent.folders.diff(lane.seat)


@pytest.mark.skipif(not shutil.which("ssh-agent"), reason="needs OpenSSH")
async def test_an_ssh_agent_stays_within_reach(site, tmp_path_factory):
    socket = tmp_path_factory.mktemp("ssh") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as keys:
        try:
            await until(socket.exists)
            lane = Thread(site.agent(env={"SSH_AUTH_SOCK": str(socket)}))
            assert await lane.sh("ssh-add -l") == "The agent has no identities."
            assert await lane.can("ssh -G localhost")
        finally:
            keys.terminate()


async def test_an_agent_can_start_a_sandbox_of_its_own(site):
    nested = f"{sandboxes.BWRAP.path} --unshare-user --unshare-pid --ro-bind / / --dev /dev"
    lane = Thread(site.agent())
    assert await lane.sh(f"{nested} echo inside") == "inside"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
async def test_root_can_still_work_on_another_users_files(site):
    write(site.home, {"theirs/file": "text"})
    for path in (site.home / "theirs/file", site.home / "theirs"):
        os.chown(path, 1234, 1234)
        path.chmod(0o700)
    assert await Thread(site.agent()).can("echo more >> ~/theirs/file")


async def test_pruning_and_collecting_garbage_harm_no_other_session(site, app):
    agent = site.agent(cwd=app)
    victim, other = Thread(agent), Thread(agent, "C2")
    await victim.sh("echo staged > staged.txt && git add staged.txt && rm staged.txt")
    assert not await other.can(f"test -e {await victim.cwd()}")
    assert await other.can("git worktree prune && git -c gc.worktreePruneExpire=now gc --prune=now")
    assert git(await victim.cwd(), "show", ":staged.txt") == "staged"


async def test_colleagues_read_each_others_worktrees_and_nothing_more(site, app):
    coder, reviewer = site.agent(cwd=app), site.agent("reviewer", cwd=app)
    author, reader, outsider = Thread(coder), Thread(reviewer), Thread(reviewer, "C2")
    started = await reader.pid()
    await author.run("write notes.txt heron")
    write(coder.folders.files(author.seat), {"sent.txt": "heron"})
    worktree = await coder.folders.clone(author.seat)

    assert "+heron" in await reader.sh(f"git -C {worktree} diff")
    assert await reader.finds("heron", site.root) == f"{worktree}/notes.txt"
    assert not await reader.can(f"touch {worktree}/mine")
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
    await Folders(site.state, "coder", None, True).erase([first.seat, second.seat])
    assert not list((site.state / "sessions").iterdir())

    await first.run("write new.txt new")
    assert [path.name for path in (await first.cwd()).iterdir()] == ["new.txt"]


async def test_files_are_not_delivered_through_an_agents_link(site):
    lane = Thread(site.agent())
    await lane.sh(f"ln -s {site.state} {lane.agent.folders.files(lane.seat)}")
    with pytest.raises(AgentError, match="symbolic link"):
        lane.agent.folders.files(lane.seat)


@pytest.mark.parametrize(
    ("preset", "kept"), [("claude", "~/.claude/projects"), ("codex", "$CODEX_SQLITE_HOME")]
)
async def test_a_spares_transcripts_become_its_sessions_and_survive_a_restart(site, preset, kept):
    site.restart(spare=True)
    agent = site.agent(preset=preset)
    spare, lane = await warm(site, agent), Thread(agent)
    assert await lane.pid() == spare
    await lane.sh(f"echo heron > {kept}/said && echo heron > $TMPDIR/said")
    assert await Thread(agent, "C2").finds("heron", site.root) == ""
    await site.pool.close()
    assert not list(site.state.glob("processes/spare-*"))

    site.restart(spare=True)
    lane.agent = site.agent(preset=preset)
    await warm(site, lane.agent)
    assert await lane.sh(f"cat {kept}/said ~/login") == "heron\nme"
    await lane.agent.folders.erase([lane.seat])
    assert not list(site.root.rglob("said"))
