"""Starts one agent's processes, each in a sandbox of its own where the agent has them."""

from pathlib import Path

from msgspec.structs import replace

from laneway.agents import documents
from laneway.agents.launch import Launcher
from laneway.agents.pool import Pool
from laneway.agents.presets import Preset
from laneway.agents.process import Process
from laneway.agents.program import program_for, settings_of
from laneway.agents.sandbox.cell import Cell
from laneway.agents.sandbox.grants import Grants
from laneway.agents.sandbox.login import Login
from laneway.agents.spec import AgentSpec

_NOBODY = Path(__file__).with_name("nobody.gitconfig")


class Starter:
    def __init__(
        self,
        spec: AgentSpec,
        preset: Preset,
        pool: Pool,
        launcher: Launcher,
        shared: tuple[Path, ...],
        login: Login | None,
    ) -> None:
        """`shared` are the operator's folders that the agent works in."""
        self.spec = spec
        self.preset = preset
        self.pool = pool
        self._launcher = launcher
        self._grants = Grants(spec, preset, shared)
        self._login = login

    def cell(self) -> Cell | None:
        """What a new process is to run in, unless it runs with no sandbox."""
        if not self._launcher.confines:
            return None
        return Cell(self._launcher, self._grants, self._login, self.pool.state_dir)

    def start(self, cell: Cell | None, cwd: Path | None = None) -> Process:
        program = program_for(self.spec, self.preset)
        if cell is None and self._grants.git_identity.keys() != {"name", "email"}:
            program = replace(program, env={"GIT_CONFIG_SYSTEM": str(_NOBODY), **program.env})
        return self.pool.launch(program, cell, cwd)

    async def freshen_login(self) -> None:
        if self._login:
            await self._login.freshen()

    async def close(self) -> None:
        if self._login:
            await self._login.settled()

    def secrets(self) -> set[str]:
        env, belongings = self._grants.env, self.preset.belongings
        files = [belongings.login, belongings.mixed]
        held = [documents.read(file.operators(env)) for file in files if file]
        own = documents.secrets_in([env, *settings_of(self.preset, env), *held])
        return own | documents.secrets_of(self.spec.mcp)
