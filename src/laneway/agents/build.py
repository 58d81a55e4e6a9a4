"""From an agent's config to the object that runs it."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from laneway.agents.acp.agent import AcpAgent
from laneway.agents.acp.renewal import renew
from laneway.agents.belongings import operators_home
from laneway.agents.launch import Launcher
from laneway.agents.plain import PlainAgent
from laneway.agents.pool import Pool
from laneway.agents.presets import Preset, preset_for
from laneway.agents.program import environment_for
from laneway.agents.sandbox.login import Login
from laneway.agents.shell import SetupShell
from laneway.agents.spec import AgentSpec
from laneway.agents.starter import Starter
from laneway.agents.workspaces import Folders, layout
from laneway.ports import Agent


def build_agent(spec: AgentSpec, workspaces: Folders, pool: Pool, launcher: Launcher) -> Agent:
    """No process starts until a lane opens."""
    starter = starter_for(spec, workspaces, pool, launcher)
    return (PlainAgent if spec.protocol == "plain" else AcpAgent)(starter, workspaces)


def starter_for(spec: AgentSpec, workspaces: Folders, pool: Pool, launcher: Launcher) -> Starter:
    preset, shared = preset_for(spec), workspaces.shared
    if spec.permissions == "auto" and why_auto_asks(spec, launcher, shared):
        spec = replace(spec, permissions="ask")
    login = _login(spec, preset, pool) if launcher.confines else None
    if spec.protocol == "plain":
        # A known program still needs its keys, but here nobody could answer if it asked.
        preset = Preset(
            variables=preset.variables, hosts=preset.hosts, belongings=preset.belongings
        )
    elif launcher.confines and spec.permissions in ("auto", "allow"):
        preset = preset.without_own_sandbox or preset
    starter = Starter(spec, preset, pool, launcher, shared, login)
    workspaces.shell = SetupShell(starter, launcher)
    return starter


def why_auto_asks(spec: AgentSpec, launcher: Launcher, shared: tuple[Path, ...]) -> str | None:
    """What an unasked command could reach beyond its audience's own things, if anything."""
    if not launcher.confines:
        return "it has no sandbox"
    harmless = (operators_home(spec.env) / ".cache", Path("/dev"))
    written = [path for path in spec.write if not any(map(path.is_relative_to, harmless))]
    if changed := next(iter([*shared, *written]), None):
        return f"it can change your own files in {changed}"
    if any(host.partition(":")[0] == "*" for host in spec.hosts):
        return "it can reach any host"
    if spec.across_sessions:
        return "`lanes_per_process` shares its sandbox between audiences"
    return None


def _login(spec: AgentSpec, preset: Preset, pool: Pool) -> Login | None:
    kind, env = preset.belongings.login, environment_for(spec, preset)
    if kind is None or any(map(env.get, kind.overridden_by)):
        return None
    path = kind.operators(env)
    lock = pool.state_dir / "processes" / f"login-{layout.digest(str(path))}.lock"
    command = spec.command if spec.protocol == "acp" else None
    renewer = replace(spec, command=command, permissions="deny")
    return Login(kind, path, lock, partial(renew, renewer, preset, pool))
