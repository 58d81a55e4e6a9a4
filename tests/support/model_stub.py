"""A loopback stand-in for a model provider, in the four formats that real agents speak.

    async with ModelStub() as stub:
        ...                                  # Point an agent at `stub.url`, and prompt it.
        request = await stub.arrival("do: wait A")
        stub.release("A")

It answers by content, never by order. The last line of the latest user request decides. As
with the scripted agent, what follows `do:` is a script of steps separated by ` ; `, and any
other line is answered with `echo: ` and that line.

    say TEXT         Say TEXT, with `\\n` for a line break.
    run COMMAND      Call the agent's shell tool, then say `result: ` and what came back.
    escalate COMMAND The same, but ask to leave the sandbox where the agent has one (Codex).
    mcp TOOL JSON    Call the tool whose name ends in TOOL, then say `result: ` likewise.
    wait NAME        Hold the answer back until `release(NAME)`.
    error TEXT       Fail with HTTP 400 and this message.
    cached N         Claim to have read N more tokens, from the cache.
    trouble KIND     Fail as the provider does: `rate`, `login`, `quota`, `overflow` and so on.

While `trouble` holds a function, it may name a kind for any request, side jobs included.

A request that offers no tools is a side job, such as a title, and gets a fixed answer.
"""

import asyncio
import json
import re
import time
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tests.support.model_stub_formats import FORMATS, Call

SCRIPT = re.compile(r"\bdo:(.*)")
# Agents add notes of their own to the user's side of a conversation.
AGENT_NOTE = re.compile(r"\s*(<([\w-]+)[^>]*>.*</\2>|\[Request interrupted.*\])\s*", re.DOTALL)
TOOL_STEPS = ("run", "escalate", "mcp")
SHELL_TOOLS = ("bash", "Bash", "run_shell_command")


@dataclass
class Request:
    time: float
    """When it arrived, by `time.time()`."""
    path: str
    body: dict
    entries: list
    """The conversation, as pairs of `user`, `assistant` or `tool`, and a text."""
    tools: dict
    """The name of each tool on offer, and its namespace if it has one."""
    line: str = ""
    """The last line of the latest user request."""
    results: tuple = ()
    """What tools have returned since that request."""
    aborted: bool = False
    """The agent hung up before it was answered."""

    def __post_init__(self):
        for role, text in reversed(self.entries):
            if role == "tool":
                self.results = (text, *self.results)
            elif role == "user" and text.strip() and not AGENT_NOTE.fullmatch(text):
                self.line = text.rstrip().rpartition("\n")[2]
                break

    @property
    def text(self):
        """The whole conversation, without the system prompt."""
        return "\n".join(text for _, text in self.entries)


class ModelStub:
    def __init__(self):
        self.url = None
        self.requests = []
        """In order of arrival, without side jobs."""
        self.side_jobs = 0
        self.trouble = None
        self.script = None
        """Obeyed in place of the request's own, for prompts that an agent writes itself."""
        self._released = defaultdict(asyncio.Event)
        self._changed = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_post("/{path:.*}", self._handle)
        app.router.add_get("/{path:.*}", self._get)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def release(self, name):
        self._released[name].set()

    async def arrival(self, text, *, aborted=False, timeout=60):
        """The first request whose deciding line holds this text, once there is one."""
        async with asyncio.timeout(timeout):
            while True:
                for request in self.requests:
                    if text in request.line and (request.aborted or not aborted):
                        return request
                self._changed.clear()
                await self._changed.wait()

    async def _get(self, http):
        raise web.HTTPNotFound

    async def _handle(self, http):
        arrived = time.time()
        form = next((form for end, form in FORMATS.items() if http.path.endswith(end)), None)
        if form is None:
            raise web.HTTPNotFound
        body = await http.json()
        request = Request(arrived, http.path, body, list(form.entries(body)), form.tools(body))
        if self.trouble and (kind := self.trouble(request)):
            raise _refusal(*form.trouble[kind])
        if not request.tools:
            self.side_jobs += 1
            return stream(form.events("A title", None))

        self.requests.append(request)
        self._changed.set()
        try:
            return stream(form.events(*await self._answer(request, form)))
        except asyncio.CancelledError:
            request.aborted = True
            self._changed.set()
            raise

    async def _answer(self, request, form):
        """The text to say, the tool to call after it, and the tokens read from the cache."""
        script = SCRIPT.search(self.script or request.line)
        if script is None:
            return f"echo: {request.line}", None
        said, results, cached = "", list(request.results), 0
        for step in script[1].split(" ; "):
            name, _, rest = step.strip().partition(" ")
            if name in TOOL_STEPS:
                if not results:
                    return said, _call(name, rest, request.tools), cached
                said = f"result: {results.pop(0)}"
            elif name == "say":
                said += rest.replace("\\n", "\n")
            elif name == "cached":
                cached = int(rest)
            elif name == "trouble":
                raise _refusal(*form.trouble[rest])
            elif name == "wait":
                await self._released[rest].wait()
            else:
                raise _bad_request(rest if name == "error" else f"unknown step {name!r}")
        return said, None, cached


def _call(step, rest, tools):
    if step == "mcp":
        wanted, _, arguments = rest.partition(" ")
        for name, namespace in tools.items():
            if name.endswith(wanted):
                return Call(name, json.loads(arguments or "{}"), namespace)
    elif "exec_command" in tools:
        leave = {"sandbox_permissions": "require_escalated", "justification": "The task needs it."}
        return Call("exec_command", {"cmd": rest, **(leave if step == "escalate" else {})})
    elif name := next((name for name in SHELL_TOOLS if name in tools), None):
        return Call(name, {"command": rest, "description": "Run a command"})
    raise _bad_request(f"no tool for `{step} {rest}` among {', '.join(tools)}")


def _bad_request(message):
    return _refusal(400, "invalid_request_error", message)


def _refusal(status, kind, message):
    # Google's errors name their kind as `status`, and OpenAI's as `code`.
    error = {"message": message, "type": kind, "status": kind}
    error["code"] = status if kind.isupper() else kind
    kinds = (web.HTTPBadRequest, web.HTTPUnauthorized, web.HTTPTooManyRequests)
    refusal = next((one for one in kinds if one.status_code == status), web.HTTPInternalServerError)
    return refusal(
        text=json.dumps({"type": "error", "error": error}), content_type="application/json"
    )


def stream(events):
    def frame(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    return web.Response(text="".join(map(frame, events)), content_type="text/event-stream")
