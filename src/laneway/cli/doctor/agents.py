"""One agent, started as the gateway would start it, but in a scratch folder of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from laneway.agents.build import build_agent
from laneway.agents.launch import Launcher
from laneway.agents.pool import Pool
from laneway.agents.presets import preset_for
from laneway.agents.program import program_for
from laneway.agents.spec import AgentSpec
from laneway.agents.workspaces import Folders
from laneway.app import agent_spec, workspaces_of
from laneway.cli.doctor.reach import check_reach
from laneway.config.schema import Config
from laneway.domain import keys
from laneway.domain.errors import AgentError
from laneway.domain.findings import Finding
from laneway.domain.questions import Answer, Question
from laneway.domain.text import one_line
from laneway.domain.work import Prompt, Seat, Text, Update
from laneway.isolation import launcher_for
from laneway.ports import Agent

PATIENCE = 60
_PROMPT = Prompt("This is a connection test. Use no tools, and answer with the one word OK.")


async def check_agent(config: Config, name: str, *, ask: bool) -> list[Finding]:
    spec, launcher = agent_spec(name, config.agents[name]), launcher_for(config, name)
    reach = await asyncio.to_thread(check_reach, spec, launcher, workspaces_of(config, name).shared)
    return [*await _try_out(spec, launcher, ask=ask), *reach]


async def _try_out(spec: AgentSpec, launcher: Launcher, *, ask: bool) -> list[Finding]:
    preset = preset_for(spec)
    try:
        program = program_for(spec, preset)
    except AgentError as error:
        text, _, fix = str(error).rpartition(". ")
        return [Finding("problem", text, fix)]
    if spec.protocol == "plain":
        # Nothing tells what such a command would do with a prompt.
        return [Finding("ok", f"{program.command[0]} is installed; a plain command isn't run")]

    findings, listener = [], _Listener()
    audience = keys.Audience("doctor")
    seat = Seat(keys.session_key(spec.name, audience), keys.lane_key(spec.name, audience))
    try:
        async with (
            _in_scratch_folder(spec, launcher) as agent,
            asyncio.timeout(PATIENCE),
            agent.open(seat, None) as context,
        ):
            findings.append(Finding("ok", "it starts, and opens a session"))
            if ask:
                await context.prompt(_PROMPT, listener)
    except (AgentError, TimeoutError) as error:
        text = str(error) or f"it gave no answer in {PATIENCE} s"
        by_hand = f"Run `{program.command[0]}` yourself to see why."
        fix = preset.login if findings or preset.login in text else by_hand
        return [*findings, Finding("problem", text.replace(preset.login, ""), fix)]

    if spec.preset == "demo":
        fix = "Install Claude, Codex, Gemini or OpenCode, and name it as this agent's preset."
        return [Finding("warning", "this is the demo agent, which has no model", fix)]
    if ask and "OK" in listener.answer.upper().replace(".", " ").replace("*", " ").split():
        findings.append(Finding("ok", "it is logged in, and answers"))
    elif ask:
        # Some agents give a provider's refusal as their answer.
        said = one_line(program.mask(listener.answer), 200) or "nothing"
        findings.append(Finding("warning", f"asked for OK, it said: {said}", preset.login))
    return findings


@asynccontextmanager
async def _in_scratch_folder(spec: AgentSpec, launcher: Launcher) -> AsyncIterator[Agent]:
    with TemporaryDirectory(prefix="laneway-doctor-", ignore_cleanup_errors=True) as folder:
        pool = Pool(Path(folder), size=1, close_after=PATIENCE, spare=False)
        agent = build_agent(spec, Folders(Path(folder), spec.name, None, False), pool, launcher)
        try:
            yield agent
        finally:
            await agent.close()
            await pool.close()


class _Listener:
    answer = ""

    def update(self, update: Update) -> None:
        if isinstance(update, Text) and len(self.answer) < 10_000:
            self.answer += update.text

    async def ask(self, question: Question) -> Answer:
        return Answer(missing="withdrawn")
