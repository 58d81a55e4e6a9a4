"""The tool server itself: who a caller is, and what it is offered."""

import subprocess
import sys

import jsonschema
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from tests.runtime.team import call, do, mcp, posted, result_of, start, tokens

TOOLS = {
    "push",
    "request_access",
    "sessions_send",
    "sessions_spawn",
    "sessions_list",
    "sessions_history",
    "sessions_search",
    "remember",
    "send_file",
    "schedule",
}


async def status_with(rig, token):
    async with posted(rig, token, "tools/list", id=1) as response:
        return response.status


async def test_only_a_lanes_own_token_gets_in(rig):
    await rig.start()
    await rig.hold("one")
    (token,) = tokens(rig)
    api_token = (rig.folder / "state/token").read_text().strip()
    for wrong in (None, "", "guess", token[:-1], api_token):
        assert await status_with(rig, wrong) == 401
    assert await status_with(rig, token) == 200


async def test_a_token_works_only_during_its_lanes_turns_and_ends_with_the_lane(rig):
    await rig.start()
    await rig.ask("hello")
    (token,) = tokens(rig)
    await rig.hold("other", by="bob")
    assert "only while your turn is running" in await call(rig, token, "sessions_list")
    rig.skip(73 * 3600)
    await rig.gateway.upkeep.reclaim_idle_lanes()
    assert await status_with(rig, token) == 401


async def test_a_resumed_context_gets_a_new_token(rig):
    await rig.start()
    message = await rig.ask("hello")
    await rig.restart()
    assert await status_with(rig, tokens(rig)[0]) == 401
    assert "(yours)" in await rig.reply_to(do(mcp("sessions_list")), message)


async def test_two_lanes_in_one_process_each_act_as_themselves(rig):
    await rig.start()
    anns = await rig.hold("ann", chat="dm")
    bobs = await rig.hold("bob", chat="dm", by="bob")
    assert len({request["pid"] for request in rig.requests("session/new")}) == 1
    ann, bob = tokens(rig)
    assert "direct:ann (yours)" in await call(rig, ann, "sessions_list")
    assert "direct:bob (yours)" in await call(rig, bob, "sessions_list")

    claim = {"task": "x", "lane": "lane:coder:discord:work:direct:ann"}
    assert "lane: Extra inputs" in await call(rig, bob, "sessions_spawn", **claim)
    await call(rig, bob, "sessions_spawn", task=do("say for bob"))
    rig.release("ann")
    rig.release("bob")
    await rig.settle(anns, bobs)
    assert rig.texts(anns) == ["ann"]
    assert any(text.endswith("for bob") for text in rig.texts(bobs, "answer"))


async def test_the_tools_say_whom_the_agent_can_reach(rig):
    coder, reviewer = {"send_to": ["reviewer", "docs"]}, {"description": "Reviews diffs."}
    await start(rig, "coder", "reviewer", "docs", "ops", coder=coder, reviewer=reviewer)
    await rig.ask("hello")
    async with posted(rig, tokens(rig)[0], "tools/list", id=1) as response:
        tools = {tool["name"]: tool for tool in (await result_of(response))["tools"]}
    assert tools.keys() == TOOLS
    assert tools["sessions_send"]["description"].endswith("\n- reviewer: Reviews diffs.\n- docs")
    arguments = tools["sessions_send"]["inputSchema"]["properties"]
    assert list(arguments) == ["agent", "message", "files", "wait"]
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool["inputSchema"])
        # Some model providers refuse unions and references.
        assert all("type" in argument for argument in tool["inputSchema"]["properties"].values())


async def test_the_sdks_own_client_can_call(rig):
    await start(rig, "a", "b")
    await rig.hold("caller")
    async with (
        create_mcp_http_client({"Authorization": f"Bearer {tokens(rig)[0]}"}) as http,
        Client(streamable_http_client(f"{rig.url}/mcp", http_client=http)) as client,
    ):
        assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
        result = await client.call_tool("sessions_send", {"agent": "b", "message": do("say 42")})
    assert (result.is_error, result.content[0].text) == (False, "42")


async def test_bad_arguments_get_an_error_that_names_the_cause(rig):
    await start(rig, "a", "b")
    await rig.hold("caller")
    (token,) = tokens(rig)
    cases = [
        ("nope", {}, "There is no tool 'nope'"),
        ("sessions_send", {"agent": "b"}, "message: Field required"),
        ("sessions_send", {"agent": "b", "message": " "}, "between 1 and 1,000,000 characters"),
        ("sessions_send", {"agent": "b", "message": "😀" * 1_000_001}, "between 1 and"),
        ("sessions_send", {"agent": "b", "message": "x", "files": "a"}, "files: Input should"),
        ("sessions_history", {"limit": 1000}, "limit: Input should be less"),
        ("sessions_history", {"before": 10**30}, "before: Input should be less"),
        ("sessions_history", {"session": "\0"}, "No session that you may read"),
        ("sessions_search", {"query": "x" * 501}, "query: String should have at most"),
    ]
    for tool, arguments, cause in cases:
        answer = await call(rig, token, tool, **arguments)
        assert answer.startswith("mcp error: ")
        assert cause in answer
    assert len(rig.prompts()) == 1


@pytest.mark.parametrize("module", ["laneway.web.server", "laneway.web.site", "laneway.cli"])
def test_nothing_but_the_tool_server_imports_the_sdk(module):
    code = f"import sys, {module}; sys.exit('mcp_types' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
