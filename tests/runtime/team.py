"""Several scripted agents on the rig, scripts that call their tools, and an MCP client."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from laneway.domain.conversation import Address
from tests.runtime.rig import until

C1 = Address("discord", "work", "C1")


def do(*steps):
    return "do: " + " ; ".join(steps)


def mcp(tool, **arguments):
    """A step. A script inside its arguments stays whole until the next agent reads it."""
    return f"mcp {tool} " + json.dumps(arguments).replace(";", "\\u003b")


def send(agent, *steps, **more):
    return mcp("sessions_send", agent=agent, message=do(*steps), **more)


def gate(rig, name):
    """A step that lasts until `rig.release(name)`."""
    return f"wait {rig.folder / name}"


async def start(rig, *names, **settings):
    """Start with these agents. A setting named after one holds its keys."""
    agents = {name: rig.agent(**settings.pop(name, {})) for name in names}
    await rig.start(agents=agents, **settings)


def phases(rig):
    return sorted((t.turn.agent, t.phase) for t in rig.gateway.lifecycle.queue.open_turns())


async def reach(rig, **wanted):
    """Wait until each of these agents has one turn in this phase, prompted unless it is queued."""

    def reached():
        open_turns = rig.gateway.lifecycle.queue.open_turns()
        ready = all(t.prompted.done() for t in open_turns if t.phase != "queued")
        return ready and phases(rig) == sorted(wanted.items())

    await until(reached)


async def calm(rig):
    """Wait for all work at every address."""
    async with asyncio.timeout(20):
        await rig.gateway.tasks.all_settled()


def said_at(rig, address, *kinds):
    kinds = kinds or ("answer", "notice", "failure")
    sent = rig.rooms[address.account].sent
    return [s.text for s in sent if s.post.address == address and s.post.kind in kinds]


def attached(prompt):
    return [Path(path) for path in re.findall(r"^Attached file: (.*)$", prompt, re.MULTILINE)]


def tokens(rig):
    """The bearer token that each new agent session was given, in order."""
    servers = [request["mcp_servers"][0] for request in rig.requests("session/new")]
    return [server["headers"][0]["value"].removeprefix("Bearer ") for server in servers]


@asynccontextmanager
async def posted(rig, token, method, params=None, **more):
    """One JSON-RPC message to the tool server. Leaving the block hangs up."""
    headers = {"Accept": "application/json, text/event-stream"}
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    message = {"jsonrpc": "2.0", "method": method, "params": params or {}, **more}
    async with (
        aiohttp.ClientSession() as client,
        client.post(f"{rig.url}/mcp", json=message, headers=headers) as response,
    ):
        yield response


async def events(response):
    async for line in response.content:
        if line.startswith(b"data:") and line[5:].strip():
            yield json.loads(line[5:])


async def result_of(response):
    (reply,) = [event async for event in events(response) if "id" in event]
    return reply["result"]


async def call(rig, token, tool, **arguments):
    """A tool's text, as the scripted agent would say it."""
    params = {"name": tool, "arguments": arguments}
    async with posted(rig, token, "tools/call", params, id=1) as response:
        result = await result_of(response)
    return ("mcp error: " if result.get("isError") else "") + result["content"][0]["text"]
