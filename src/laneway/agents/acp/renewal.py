"""Having an agent refresh the operator's login. Nothing from any chat reaches this process."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from laneway.agents.acp.connection import Connection
from laneway.agents.acp.rpc import RpcError, text_of
from laneway.agents.pool import Pool
from laneway.agents.presets import Preset
from laneway.agents.program import program_for
from laneway.agents.spec import AgentSpec
from laneway.domain.errors import AgentError

PATIENCE = 20.0

_PROMPT = [{"type": "text", "text": "Use no tools, and answer with the one word OK."}]


async def renew(spec: AgentSpec, preset: Preset, pool: Pool, renewed: Callable[[], bool]) -> None:
    """It runs with no sandbox, so it shares its lock on the login with the operator's own."""
    process = pool.launch(program_for(spec, preset), None)
    connection = Connection(process, preset.login, tokens=tuple, lost=lambda: None)
    try:
        await connection.ready()
        opened = await connection.call("session/new", {"cwd": str(pool.lobby), "mcpServers": []})
        prompts = preset.belongings.login and preset.belongings.login.needs_prompt
        if prompts:
            with suppress(RpcError):
                params = {"sessionId": text_of(opened.get("sessionId")), "prompt": _PROMPT}
                await connection.call("session/prompt", params)
        async with asyncio.timeout(0 if prompts else PATIENCE):
            while not renewed():
                await asyncio.sleep(0.1)
    except RpcError as error:
        raise connection.failure(error) from None
    except TimeoutError:
        raise AgentError(f"Agent {spec.name} did not refresh it. {preset.login}") from None
    finally:
        connection.end("The renewal is over.")
        await connection.ended()
