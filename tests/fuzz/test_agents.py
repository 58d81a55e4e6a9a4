"""Whatever an agent sends, its turn gets an outcome and its lane goes on."""

import json

import pytest

from tests.fuzz.mutations import ODD, spoiled

TEXT = {"type": "text", "text": "."}
DIFF = {"type": "diff", "path": "a", "oldText": "a", "newText": "b"}
CALL = {"toolCallId": "1", "title": "t", "kind": "edit", "status": "pending", "content": [DIFF]}
OPTION = {"id": "model", "currentValue": "a", "options": [{"value": "a"}]}
UPDATES = {
    "agent_message_chunk": {"content": TEXT, "messageId": "1"},
    "agent_thought_chunk": {"content": {"type": "resource", "resource": TEXT}},
    "tool_call": {**CALL, "rawInput": {"command": ["ls"]}, "_meta": {"is_mcp_tool_call": False}},
    "plan": {"entries": [{"content": "step", "status": "pending"}]},
    "notice": {"title": "t", "description": "d"},
    "usage_update": {"cost": {"amount": 1, "currency": "USD"}},
    "config_option_update": {"configOptions": [OPTION]},
    "current_mode_update": {"currentModeId": "a"},
}
FRAMES = (
    {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": {}}},
    {"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 1}},
)
REQUEST = {"toolCall": CALL, "options": [{"optionId": "yes", "kind": "allow_once"}]}


async def survives(rig, steps):
    message = await rig.ask(f"do: {' ; '.join(steps)} ; say the end")
    assert not rig.texts(message, "failure")
    assert rig.texts(message, "answer")[-1].endswith("the end")
    assert await rig.reply_to("next", message) == "echo: next"


async def test_spoiled_updates_and_frames(rig):
    await rig.start()
    updates = [
        {"sessionUpdate": k, **odd} for k, fields in UPDATES.items() for odd in spoiled(fields)
    ]
    steps = [f"update {json.dumps(update)}" for update in updates]
    lines = [*ODD, *(odd for frame in FRAMES for odd in spoiled(frame))]
    await survives(
        rig, [*steps, *(f"raw {json.dumps(line)}" for line in lines), "raw " + "[" * 9999]
    )


async def test_spoiled_requests_for_permission(rig):
    await rig.start(turns={"approval_timeout": 0.001})
    await survives(rig, [f"permit {json.dumps(odd)}" for odd in spoiled(REQUEST)])


@pytest.mark.parametrize("usage", [f"{10**30} 1 0", f"{2**63 - 1} {2**63 - 1} 1e308", "-1 -1 nan"])
async def test_absurd_usage_costs_no_answer(rig, usage):
    await rig.start()
    for _ in range(2):
        await survives(rig, [f"usage {usage}"])


async def test_a_runaway_answer_is_stopped_and_only_its_ends_are_posted(rig):
    await rig.start()
    message = await rig.ask("do: big 4000001 ; sleep 60")
    (answer,), (failure,) = rig.texts(message, "answer"), rig.texts(message, "failure")
    assert len(answer) == 3000
    assert "passed the limit" in failure
