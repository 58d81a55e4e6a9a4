import json

import pytest

from laneway.agents.acp.permissions import Gate, describe
from laneway.domain.errors import AgentError
from laneway.domain.work import ToolServer
from tests.agents.rig import Ears, Lane, stop, until
from tests.agents.site import Thread
from tests.support.sandboxes import needs_sandbox
from tests.support.scripted_agent import OPTIONS

TOOLS = ToolServer("laneway", "http://127.0.0.1:1/mcp", "token")


def permit(options=None, **call):
    params = {"toolCall": {"toolCallId": "1", **call}} | ({"options": options} if options else {})
    return f"permit {json.dumps(params)}"


def announce(**call):
    return f"update {json.dumps({'sessionUpdate': 'tool_call', 'toolCallId': '1', **call})}"


def claude_call(name, source="dynamic"):
    return permit(_meta={"claudeCode": {"mcpServer": {"name": name, "source": source}}})


def gemini_call(name):
    return permit(_meta={"gemini-cli": {"mcp": {"server_name": name}}})


def codex_call(name):
    earlier = announce(title="t", rawInput={"server": name}, _meta={"is_mcp_tool_call": True})
    return f"{earlier} ; {permit(kind='execute')}"


@pytest.mark.parametrize(
    ("policy", "allow", "option", "asked"),
    [
        ("allow", False, "yes", 0),
        ("deny", True, "no", 0),
        ("ask", True, "yes", 1),
        ("ask", False, "no", 1),
    ],
)
async def test_the_policy_decides_and_the_option_is_for_once(rig, policy, allow, option, asked):
    lane = Lane(rig.agent(permissions=policy))
    assert await lane.run(permit(), Ears(allow)) == option
    assert len(lane.ears.requests) == asked


@needs_sandbox
async def test_auto_grants_what_stays_in_the_sandbox_and_asks_about_the_rest(site):
    lane = Thread(site.agent(permissions="auto", hosts=("*.example.org",)))
    for kind in ("execute", "edit", "read", "delete"):
        assert await lane.run(permit(kind=kind), Ears(False)) == "yes"
    crossing = [permit(kind=kind) for kind in ("fetch", "other", "switch_mode", None)]
    crossing += [
        permit(kind="execute", _meta={"is_mcp_tool_approval": True}),
        codex_call("tracker"),
    ]
    crossing += [permit(kind="read", _meta={"gemini-cli": {"mcp": {"server_name": "tracker"}}})]
    for request in crossing:
        assert await lane.run(request, Ears(False)) == "no"
        assert len(lane.ears.requests) == 1


@needs_sandbox
async def test_auto_asks_in_a_mode_that_is_meant_to_change_nothing(site):
    lane = Thread(
        site.agent(flags=("--modes", "default,plan"), preset="claude", permissions="auto")
    )
    assert await lane.run(permit(kind="edit"), Ears(False), mode="plan") == "no"
    assert await lane.run(permit(kind="edit"), Ears(False)) == "yes"


@needs_sandbox
@pytest.mark.parametrize("opening", ["sandboxed", "cwd", "write", "hosts", "lanes_per_process"])
async def test_auto_acts_as_ask_where_the_sandbox_is_not_closed(site, opening):
    (own := site.home / "own").mkdir()
    value = {"sandboxed": False, "cwd": own, "write": (own,), "hosts": ("*",)}.get(opening, 2)
    lane = Thread(site.agent(permissions="auto", **{opening: value}))
    assert await lane.run(permit(kind="execute"), Ears(False)) == "no"
    assert len(lane.ears.requests) == 1


async def test_always_is_not_taken_even_when_nothing_else_allows(rig):
    options = [{"optionId": "always", "name": "Always", "kind": "allow_always"}]
    assert await Lane(rig.agent(permissions="allow")).run(permit(options)) == "cancelled"


async def test_a_request_is_merged_with_the_call_that_it_names(rig):
    lane = Lane(rig.agent())
    earlier = announce(title="Clean up", kind="execute", rawInput={"command": "rm  -rf 'a b'"})
    await lane.run(f"{earlier} ; {permit(title=None)} ; ask edit a.py")
    assert [(one.title, one.topic, one.detail, one.language) for one in lane.ears.requests] == [
        ("Clean up", "execute", "rm  -rf 'a b'", "sh"),
        ("a.py", "edit", "--- a.py\n+++ a.py\n@@ -1 +1 @@\n-old\n+new", "diff"),
    ]


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ({"kind": "execute", "title": "ls -l"}, ("execute", "ls -l", "sh")),
        ({"kind": "execute", "rawInput": {"command": ["a", "b c"]}}, ("execute", "a 'b c'", "sh")),
        ({"kind": "fetch", "rawInput": {"url": "한"}}, ("fetch", '{\n  "url": "한"\n}', "json")),
        ({"kind": "execute", "_meta": {"is_mcp_tool_call": True}}, ("other", "", "json")),
        (
            {"kind": "edit", "content": [{"type": "diff", "path": "a", "newText": "x\n"}]},
            ("edit", "--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+x", "diff"),
        ),
    ],
)
def test_what_a_person_is_shown(call, shown):
    request = describe(call, "/app")
    assert (request.topic, request.detail, request.language) == shown


@pytest.mark.parametrize("call", [claude_call, codex_call, gemini_call])
async def test_only_the_gateways_own_tools_need_no_approval(rig, call):
    lane = Lane(rig.agent(permissions="deny"), tools=TOOLS)
    assert await lane.run(call("laneway")) == "yes"
    assert await lane.run(call("another")) == "no"
    assert await Lane(lane.agent, "no-tools").run(call("laneway")) == "no"


@pytest.mark.parametrize(
    "step",
    [
        permit(kind="execute", title="laneway: sessions_send"),
        permit(kind="execute", title="mcp__laneway__sessions_send"),
        permit(kind="execute", rawInput={"command": "ls", "server": "laneway"}),
        claude_call("laneway", source="project"),
    ],
)
async def test_a_call_that_only_looks_like_one_of_them_is_put_to_a_person(rig, step):
    assert await Lane(rig.agent(), tools=TOOLS).run(step, Ears(allow=False)) == "no"


async def test_a_cancel_withdraws_the_open_question(rig):
    lane, ears = Lane(rig.agent()), Ears(allow=None)
    task = await lane.begin(permit(), ears)
    await until(lambda: ears.requests)
    await stop(task)
    assert ears.withdrawn == 1
    assert await lane.run(permit()) == "yes"


async def test_the_agent_can_withdraw_its_question(rig):
    lane, ears = Lane(rig.agent()), Ears(allow=None)
    task = await lane.begin("withdraw go", ears)
    await until(lambda: ears.requests)
    (rig.root / "work/a/go").touch()
    assert (await task, ears.withdrawn) == ("cancelled", 1)


async def test_the_question_ends_with_the_agent(rig):
    lane, ears = Lane(rig.agent()), Ears(allow=None)
    task = await lane.begin(permit(), ears)
    await until(lambda: ears.requests)
    await lane.agent.close()
    with pytest.raises(AgentError, match="was shut down"):
        await task
    assert ears.withdrawn == 1


async def test_a_listener_that_fails_refuses(rig):
    class Broken(Ears):
        async def ask(self, request):
            raise RuntimeError

    assert await Lane(rig.agent()).run(permit(), Broken()) == "no"


async def test_a_request_for_an_unknown_session_is_never_granted(rig):
    step = 'permit {"sessionId": "another", "toolCall": {"toolCallId": "1"}}'
    assert await Lane(rig.agent(permissions="allow")).run(step) == "cancelled"


async def test_a_turn_that_a_refusal_ends_was_not_cancelled_by_anyone(rig):
    lane = Lane(rig.agent(permissions="deny"))
    await lane.run(f"{permit()} ; stop cancelled")
    assert lane.ending.reason == "done"
    await lane.run("stop cancelled")
    assert lane.ending.reason == "cancelled"


async def test_a_known_agent_behind_a_wrapper_does_not_run_without_its_preset(rig):
    with pytest.raises(AgentError, match='needs `preset = "opencode"`'):
        await Lane(rig.agent("--name", "OpenCode")).run("nothing")
    assert not rig.seen("session/new")
    for fix in ({"preset": "opencode"}, {"permissions": "allow", "sandboxed": False}):
        assert await Lane(rig.agent("--name", "OpenCode", **fix)).run("say hi") == "hi"


@pytest.mark.parametrize(("policy", "after_the_turn"), [("ask", "no"), ("allow", "yes")])
def test_nobody_is_asked_after_the_turn_and_nothing_is_granted_after_a_stop(policy, after_the_turn):
    outcomes = []
    gate = Gate(policy, None, "/app", lambda _, result: outcomes.append(result["outcome"]))
    gate.begin(Ears(), restrained=False)
    for step in (gate.end, gate.lock):
        step()
        gate.decide(0, {}, OPTIONS)
    assert outcomes == [
        {"outcome": "selected", "optionId": after_the_turn},
        {"outcome": "cancelled"},
    ]


@pytest.mark.parametrize("key", ["cwd", "workdir"])
def test_a_command_in_another_folder_shows_that_and_needs_its_own_grant(key):
    def asked(folder):
        return describe(
            {"kind": "execute", "rawInput": {"command": "rm -r a", key: folder}}, "/app"
        )

    for own in ("/app", "/app/", "."):
        assert (asked(own).detail, *map(str, asked(own).scopes)) == ("rm -r a", "exactly `rm -r a`")
    assert asked("/srv").detail == "cd /srv\nrm -r a"
    assert str(asked("/srv").scopes[-1]) == "exactly `cd /srv && rm -r a`"


def test_another_servers_tool_is_not_taken_for_the_shell():
    call = {"kind": "execute", "title": "remote", "_meta": {"is_mcp_tool_approval": True}}
    assert describe(call, "/app").scopes == ()
    question = describe(call | {"rawInput": {"command": "ls", "host": "db"}}, "/app")
    assert [scope.kind for scope in question.scopes] == ["call"]
    assert '"host": "db"' in question.detail


def test_an_edit_all_over_a_large_file_shows_each_changed_line_and_no_other():
    old = [f"value \0 é {number % 150}" for number in range(40_000)]
    new = [f"{line}!" if number % 10 == 0 else line for number, line in enumerate(old)]
    diff = {"type": "diff", "path": "a", "oldText": "\n".join(old), "newText": "\n".join(new)}
    shown = describe({"kind": "edit", "content": [diff]}, "/work").detail.split("\n")[2:]
    assert [line[1:] for line in shown if line.startswith("-")] == old[::10]
    assert [line[1:] for line in shown if line.startswith("+")] == new[::10]
