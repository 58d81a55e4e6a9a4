"""An ACP agent that does what the prompt tells it to. It needs only the standard library.

Run it as a script: `command("--state", folder, "--log", file)` gives the command line, and
`requests(file)` reads the log. One process serves many sessions at once, and refuses a second
prompt in a session that is busy.

It obeys only the last line of a prompt's text. What follows the first `do:` in that line is a
script of steps separated by ` ; `, as in `alice: do: say one ; wait /tmp/go ; say two`. With
no `do:`, it answers `echo: ` and that line. Nothing is put between the things that it says.
In TEXT, `\\n` stands for a line break.

    say TEXT            Say TEXT.
    chunks N            Say `0 `, `1 `, ... as N updates.
    big N               Say N times `x` in one update.
    think TEXT          Send TEXT as a thought.
    sleep S             Pause for S seconds, or until cancelled.
    wait PATH           Pause until the file exists, or until cancelled.
    hang                Never end, and ignore any cancel.
    exit                Write `scripted exit` to stderr, and exit with status 3.
    error TEXT          Fail the prompt with a JSON-RPC error.
    stop REASON         End the prompt with this stop reason, such as `max_tokens`.
    tool TITLE          Report a tool call that starts, then completes.
    plan A,B            Report a plan: the first step in progress, the others pending.
    ask KIND COMMAND    Ask for permission, then say `allowed` or `refused`. With the kind
                        `edit`, COMMAND is a path, and the request holds a diff for it.
    write FILE TEXT     Write TEXT and a line break to FILE, relative to the session's cwd.
    read FILE           Say the file's text.
    sh COMMAND          Run COMMAND in a shell, in the session's cwd, and say its output.
    cwd                 Say the session's cwd.
    env                 Say the environment, as a JSON object.
    pid                 Say this process's id.
    child               Start a child that sleeps for five minutes, and say its pid.
    later PATH STEP     Do STEP once the file exists, without holding up the turn.
    usage IN OUT COST   Report the turn's tokens in its result. As real agents do, report the
                        cost in a `usage_update`, as the session's total in this process.
    recall              Say the whole text of all this session's prompts, this one included.
    settings            Say `mode=MODE model=MODEL`.
    nothing             Do nothing.
    mcp TOOL JSON       Call TOOL with these arguments on the session's first HTTP MCP server,
                        and say the result's text, or `mcp error: ` and the cause.
    shell COMMAND       Run COMMAND in the session's cwd with the prompt as its input, and say
                        what it prints.
    quietly STEP        Do STEP, and keep back what it would say.
    update JSON         Send this object as a session update.
    daemon              Like `child`, but an orphan in a session of its own that ignores SIGTERM.
    stderr TEXT         Write TEXT to stderr.
    fail CODE TEXT      Like `error`, with this code.
    permit JSON         Ask for permission with these parameters, by default with the usual
                        options. Say the id of the chosen option, or `cancelled`.
    form JSON           Ask for a form with these parameters, and say the result as JSON.
    withdraw PATH       Ask for permission, withdraw the request once the file exists, and say
                        the outcome.
    raw TEXT            Write TEXT to stdout as a line of its own.

Flags:

    --state DIR         Keep sessions here, so that load and resume work after a kill.
    --log FILE          Append a JSON line for each request and notification, with the keys
                        time, pid, method, session, cwd, mcp_servers, prompt (the blocks),
                        text (their text) and params.
    --no-resume         Don't offer `session/resume`.
    --no-load           Don't offer `session/load`.
    --no-close          Don't offer `session/close`.
    --refuse-load       Answer every load and resume with "not found" (-32002).
    --load-error CODE   Answer every load and resume with this error code.
    --null-load         Answer load and resume with a null result.
    --slow-load S       Take S seconds over each load and resume.
    --slow-start S      Take S seconds over `initialize`.
    --replay-on-resume  Replay the history on resume, as on load.
    --steering          Offer `_session/steering`. The running turn also obeys the new prompt.
    --name NAME         Give this name in the handshake.
    --images            Accept images.
    --modes A,B         Offer these modes. The first is the default, also after a load.
    --models A,B        Offer these models, as the config option `model`. Likewise.
    --registrar PATH    Say and log pids as seen outside the sandbox. It comes from
                        `tests.support.sandboxes.pid_flags()`.
    --linger            Outlive stdin by five minutes, and ignore SIGTERM.
"""

import argparse
import asyncio
import functools
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NOT_FOUND, INVALID, UNKNOWN_METHOD, INTERNAL = -32002, -32602, -32601, -32603
LONGEST_LIFE = 300
SYS_PIDFD_OPEN = 434
SCRIPT = re.compile(r"\bdo:(.*)")
OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]


@functools.cache
def outer_pid(pid):
    """A sandbox numbers its processes anew. With `--registrar`, give the one that a test sees."""
    if "--registrar" not in sys.argv:
        return pid
    import ctypes

    # A Python that was built for older kernels, such as conda's, has no `os.pidfd_open`.
    handle = ctypes.CDLL(None).syscall(SYS_PIDFD_OPEN, pid, 0)
    with socket.socket(socket.AF_UNIX) as registrar:
        registrar.connect(sys.argv[sys.argv.index("--registrar") + 1])
        socket.send_fds(registrar, [b"?"], [handle])
        os.close(handle)
        return int(registrar.recv(16))


def command(*flags):
    """The command line that starts this agent."""
    return [sys.executable, "-I", "-S", str(Path(__file__).resolve()), *map(str, flags)]


def requests(log, method=None):
    """What the agents with this `--log` have received so far."""
    lines = Path(log).read_text().split("\n")[:-1] if Path(log).exists() else []
    return [entry for entry in map(json.loads, lines) if method in (None, entry["method"])]


class RpcError(Exception):
    """Takes a code and a message."""


def write_line(line):
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def send(**message):
    write_line(json.dumps({"jsonrpc": "2.0", **message}))


def append(path, entry):
    with path.open("ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def text_of(blocks):
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def unescape(text):
    return text.replace("\\n", "\n")


def call_tool(server, tool, arguments):
    """One tool call over streamable HTTP, after the handshake."""
    import urllib.request  # Slow to import, and few scripts need it.

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {header["name"]: header["value"] for header in server["headers"]}
    headers["Content-Type"] = "application/json"
    headers["Accept"] = "application/json, text/event-stream"

    def post(**message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with opener.open(urllib.request.Request(server["url"], body, headers)) as response:
            if session := response.headers["Mcp-Session-Id"]:
                headers["Mcp-Session-Id"] = session
            if "id" not in message:
                return None
            if response.headers.get_content_type() == "text/event-stream":
                data = (line[5:] for line in response if line.startswith(b"data:"))
                events = (json.loads(item) for item in data if item.strip())
                reply = next(event for event in events if "method" not in event)
            else:
                reply = json.load(response)
        if "error" in reply:
            raise OSError(reply["error"]["message"])
        return reply["result"]

    client = {"name": "scripted", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    try:
        agreed = post(id=1, method="initialize", params=hello)
        headers["MCP-Protocol-Version"] = agreed["protocolVersion"]
        post(method="notifications/initialized")
        result = post(id=2, method="tools/call", params={"name": tool, "arguments": arguments})
    except OSError as error:
        return f"mcp error: {error}"
    return ("mcp error: " if result.get("isError") else "") + text_of(result["content"])


class Session:
    def __init__(self, agent, session_id, params):
        flags = agent.flags
        self.agent = agent
        self.id = session_id
        self.cwd = params["cwd"]
        self.mcp_servers = params.get("mcpServers", [])
        self.mode = flags.modes[0] if flags.modes else None
        self.model = flags.models[0] if flags.models else None
        self.file = flags.state / f"{session_id}.jsonl" if flags.state else None
        self.history = []
        self.cost = 0.0
        self.turn = None

    def remember(self, speaker, text):
        self.history.append([speaker, text])
        if self.file:
            append(self.file, [speaker, text])

    def update(self, kind, /, **fields):
        update = {"sessionUpdate": kind, **fields}
        send(method="session/update", params={"sessionId": self.id, "update": update})

    def chunk(self, kind, text):
        self.update(f"{kind}_chunk", content={"type": "text", "text": text})

    def say(self, text):
        self.remember("agent", text)
        self.chunk("agent_message", text)

    def settings(self):
        flags, settings = self.agent.flags, {}
        if flags.modes:
            modes = [{"id": mode, "name": mode} for mode in flags.modes]
            settings["modes"] = {"currentModeId": self.mode, "availableModes": modes}
        if flags.models:
            option = {"id": "model", "name": "Model", "category": "model", "type": "select"}
            models = [{"value": model, "name": model} for model in flags.models]
            settings["configOptions"] = [{**option, "currentValue": self.model, "options": models}]
        return settings


class Turn:
    """One prompt, and those that steer it. Each `do_` method is a step."""

    def __init__(self, session):
        self.session = session
        self.say = session.say
        self.result = {"stopReason": "end_turn"}
        self.scripts = []
        self.hung = False

    def obey(self, blocks):
        text = text_of(blocks)
        self.session.remember("user", text)
        self.scripts.append(asyncio.create_task(self.run(text.rstrip().rpartition("\n")[2])))

    def cancel(self):
        if not self.hung:
            self.result["stopReason"] = "cancelled"
            for script in self.scripts:
                script.cancel()

    async def finish(self):
        for script in self.scripts:
            await asyncio.wait([script])
            if not script.cancelled():
                script.result()
        return self.result

    async def run(self, line):
        script = SCRIPT.search(line)
        if script is None:
            self.say(f"echo: {line}")
            return
        for step in script[1].split(" ; "):
            name, _, rest = step.strip().partition(" ")
            if not hasattr(self, f"do_{name}"):
                raise RpcError(INVALID, f"unknown step {name!r}")
            await getattr(self, f"do_{name}")(rest)

    async def do_say(self, text):
        self.say(unescape(text))

    async def do_chunks(self, count):
        for number in range(int(count)):
            self.say(f"{number} ")

    async def do_big(self, count):
        self.say("x" * int(count))

    async def do_think(self, text):
        self.session.chunk("agent_thought", unescape(text))

    async def do_sleep(self, seconds):
        await asyncio.sleep(float(seconds))

    async def do_wait(self, path):
        while not Path(self.session.cwd, path).exists():
            await asyncio.sleep(0.01)

    async def do_hang(self, _):
        self.hung = True
        await asyncio.Event().wait()

    async def do_exit(self, _):
        print("scripted exit", file=sys.stderr, flush=True)
        os._exit(3)

    async def do_error(self, text):
        raise RpcError(INTERNAL, unescape(text))

    async def do_stop(self, reason):
        self.result["stopReason"] = reason

    async def do_tool(self, title):
        call = uuid.uuid4().hex
        update = self.session.update
        update("tool_call", toolCallId=call, title=title, kind="other", status="in_progress")
        update("tool_call_update", toolCallId=call, status="completed")

    async def do_plan(self, steps):
        entries = [
            {"content": step, "priority": "medium", "status": "pending" if later else "in_progress"}
            for later, step in enumerate(steps.split(","))
        ]
        self.session.update("plan", entries=entries)

    async def do_ask(self, rest):
        kind, _, subject = unescape(rest).partition(" ")
        call = {"toolCallId": uuid.uuid4().hex, "title": subject, "kind": kind, "status": "pending"}
        if kind == "edit":
            diff = {"type": "diff", "path": subject, "oldText": "old\n", "newText": "new\n"}
            call["content"] = [diff]
        else:
            call["rawInput"] = {"command": subject}
        self.session.update("tool_call", **call)
        params = {"sessionId": self.session.id, "toolCall": call, "options": OPTIONS}
        reply = await self.session.agent.request("session/request_permission", params)
        allowed = reply.get("result", {}).get("outcome", {}).get("optionId") in ("yes", "always")
        status = "completed" if allowed else "failed"
        self.session.update("tool_call_update", toolCallId=call["toolCallId"], status=status)
        self.say("allowed" if allowed else "refused")

    async def do_write(self, rest):
        name, _, text = rest.partition(" ")
        path = Path(self.session.cwd, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(unescape(text) + "\n")

    async def do_read(self, name):
        self.say(Path(self.session.cwd, name).read_text())

    async def do_sh(self, command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        self.say(
            subprocess.run(command, shell=True, cwd=self.session.cwd, text=True, **streams).stdout
        )

    async def do_cwd(self, _):
        self.say(self.session.cwd)

    async def do_env(self, _):
        self.say(json.dumps(dict(os.environ)))

    async def do_pid(self, _):
        self.say(str(outer_pid(os.getpid())))

    async def do_child(self, _):
        sleeper = [sys.executable, "-I", "-S", "-c", f"import time; time.sleep({LONGEST_LIFE})"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.say(str(outer_pid(subprocess.Popen(sleeper, **quiet).pid)))

    async def do_later(self, rest):
        path, _, step = rest.partition(" ")
        self.session.background = asyncio.create_task(self.run(f"do: wait {path} ; {step}"))

    async def do_usage(self, rest):
        used_in, used_out, cost = rest.split()
        tokens = {"inputTokens": int(used_in), "outputTokens": int(used_out)}
        total = sum(tokens.values())
        self.result["usage"] = {**tokens, "totalTokens": total}
        self.session.cost += float(cost)
        so_far = {"amount": self.session.cost, "currency": "USD"}
        self.session.update("usage_update", used=total, size=200_000, cost=so_far)

    async def do_recall(self, _):
        self.say("\n".join(text for speaker, text in self.session.history if speaker == "user"))

    async def do_settings(self, _):
        self.say(f"mode={self.session.mode} model={self.session.model}")

    async def do_nothing(self, _):
        pass

    async def do_mcp(self, rest):
        tool, _, arguments = rest.partition(" ")
        servers = [server for server in self.session.mcp_servers if server.get("type") == "http"]
        if not servers:
            self.say("mcp error: no server")
            return
        arguments = json.loads(arguments or "{}")
        self.say(await asyncio.to_thread(call_tool, servers[0], tool, arguments))

    async def do_shell(self, command):
        prompt = next(text for who, text in reversed(self.session.history) if who == "user")
        options = {"shell": True, "cwd": self.session.cwd, "input": prompt, "text": True}
        self.say(await asyncio.to_thread(subprocess.check_output, command, **options))

    async def do_quietly(self, step):
        self.say = lambda _: None
        await self.run(f"do: {step}")
        self.say = self.session.say

    async def do_update(self, update):
        update = json.loads(update)
        self.session.update(update.pop("sessionUpdate"), **update)

    async def do_daemon(self, _):
        script = f"trap '' TERM; sleep {LONGEST_LIFE} <&- >&- 2>&- & echo $!"
        daemon = int(subprocess.check_output(["sh", "-c", script], start_new_session=True))
        self.say(str(outer_pid(daemon)))

    async def do_stderr(self, text):
        print(unescape(text), file=sys.stderr, flush=True)

    async def do_fail(self, rest):
        code, _, text = rest.partition(" ")
        raise RpcError(int(code), text)

    async def do_permit(self, params):
        params = {"sessionId": self.session.id, "options": OPTIONS, **json.loads(params)}
        reply = await self.session.agent.request("session/request_permission", params)
        outcome = reply["result"]["outcome"]
        self.say(outcome.get("optionId", outcome["outcome"]))

    async def do_form(self, params):
        params = {"sessionId": self.session.id, "mode": "form", **json.loads(params)}
        reply = await self.session.agent.request("elicitation/create", params)
        self.say(json.dumps(reply["result"]))

    async def do_withdraw(self, path):
        asking = asyncio.create_task(self.do_permit('{"toolCall": {"toolCallId": "1"}}'))
        await self.do_wait(path)
        send(method="$/cancel_request", params={"requestId": max(self.session.agent.replies)})
        await asking

    async def do_raw(self, text):
        write_line(text)


class Agent:
    def __init__(self, flags):
        self.flags = flags
        self.sessions = {}
        self.request_ids = itertools.count()
        self.replies = {}
        offered = {
            "initialize": self.initialize,
            "session/new": self.new,
            "session/load": not flags.no_load and self.load,
            "session/resume": not flags.no_resume and self.resume,
            "session/close": not flags.no_close and self.close,
            "session/prompt": self.prompt,
            "session/cancel": self.cancel,
            "session/set_mode": flags.modes and self.set_mode,
            "session/set_config_option": flags.models and self.set_model,
            "_session/steering": flags.steering and self.steer,
        }
        self.methods = {name: method for name, method in offered.items() if method}

    async def serve(self):
        loop = asyncio.get_running_loop()
        # Tool calls wait on one another, so the default handful of threads could deadlock.
        loop.set_default_executor(ThreadPoolExecutor(256))
        stdin = asyncio.StreamReader(limit=2**30)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stdin), sys.stdin)
        async with asyncio.TaskGroup() as handlers:
            async for line in stdin:
                message = json.loads(line)
                if "method" in message:
                    handlers.create_task(self.handle(message))
                elif not (reply := self.replies.pop(message["id"])).done():
                    reply.set_result(message)
            if self.flags.linger:
                await asyncio.sleep(LONGEST_LIFE)
            await asyncio.sleep(0)
            os._exit(0)

    async def handle(self, message):
        method, params = message["method"], message.get("params") or {}
        if method == "session/new":
            params = {**params, "sessionId": uuid.uuid4().hex}
        if self.flags.log:
            self.log(method, params)
        try:
            if method not in self.methods:
                raise RpcError(UNKNOWN_METHOD, f"Method not found: {method}")
            reply = {"result": await self.methods[method](params)}
        except RpcError as error:
            reply = {"error": {"code": error.args[0], "message": error.args[1]}}
        except Exception as error:
            reply = {"error": {"code": INTERNAL, "message": repr(error)}}
        if "id" in message:
            send(id=message["id"], **reply)

    def log(self, method, params):
        session = self.sessions.get(params.get("sessionId"))
        entry = {
            "time": time.time(),
            "pid": outer_pid(os.getpid()),
            "method": method,
            "session": params.get("sessionId"),
            "cwd": params.get("cwd", session and session.cwd),
            "mcp_servers": params.get("mcpServers", session and session.mcp_servers),
            "prompt": params.get("prompt"),
            "text": text_of(params.get("prompt", [])),
            "params": params,
        }
        append(self.flags.log, entry)

    async def request(self, method, params):
        request_id = next(self.request_ids)
        reply = self.replies[request_id] = asyncio.get_running_loop().create_future()
        send(id=request_id, method=method, params=params)
        return await reply

    def session(self, params):
        if params["sessionId"] not in self.sessions:
            raise RpcError(NOT_FOUND, "Session not found")
        return self.sessions[params["sessionId"]]

    async def initialize(self, _):
        await asyncio.sleep(self.flags.slow_start)
        offered = [name for name in ("resume", "close") if f"session/{name}" in self.methods]
        return {
            "protocolVersion": 1,
            "agentInfo": {"name": self.flags.name, "version": "1"},
            "agentCapabilities": {
                "loadSession": not self.flags.no_load,
                "promptCapabilities": {"image": self.flags.images},
                "mcpCapabilities": {"http": True},
                "sessionCapabilities": {name: {} for name in offered},
            },
            "authMethods": [],
            "_meta": {"steering": {"supported": True}} if self.flags.steering else {},
        }

    async def new(self, params):
        session = self.sessions[params["sessionId"]] = Session(self, params["sessionId"], params)
        if session.file:
            session.file.touch()
        return {"sessionId": session.id, **session.settings()}

    async def load(self, params, replay=True):
        await asyncio.sleep(self.flags.slow_load)
        session = Session(self, params["sessionId"], params)
        if self.flags.refuse_load:
            raise RpcError(NOT_FOUND, "Session not found")
        if self.flags.load_error:
            raise RpcError(self.flags.load_error, "Can't load")
        if session.file and session.file.exists():
            session.history = list(map(json.loads, session.file.read_text().split("\n")[:-1]))
        else:
            session.history = self.session(params).history
        self.sessions[session.id] = session
        for speaker, text in session.history if replay else ():
            session.chunk(f"{speaker}_message", text)
        return None if self.flags.null_load else session.settings()

    async def resume(self, params):
        return await self.load(params, replay=self.flags.replay_on_resume)

    async def close(self, params):
        await self.cancel(params)
        del self.sessions[params["sessionId"]]
        return {}

    async def prompt(self, params):
        session = self.session(params)
        if session.turn:
            raise RpcError(INVALID, "A prompt is already running in this session")
        if not self.flags.images and any(block["type"] == "image" for block in params["prompt"]):
            raise RpcError(INVALID, "Images were not offered")
        session.turn = Turn(session)
        try:
            session.turn.obey(params["prompt"])
            return await session.turn.finish()
        finally:
            session.turn = None

    async def cancel(self, params):
        if turn := self.session(params).turn:
            turn.cancel()

    async def steer(self, params):
        if turn := self.session(params).turn:
            turn.obey(params["prompt"])
            return {"outcome": "injected"}
        return {"outcome": "promptRequired"}

    async def set_mode(self, params):
        if params["modeId"] not in self.flags.modes:
            raise RpcError(INVALID, "Unknown mode")
        self.session(params).mode = params["modeId"]
        return {}

    async def set_model(self, params):
        if params["configId"] != "model" or params["value"] not in self.flags.models:
            raise RpcError(INVALID, "Unknown model")
        session = self.session(params)
        session.model = params["value"]
        return {"configOptions": session.settings()["configOptions"]}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for flag in ("--state", "--log"):
        parser.add_argument(flag, type=Path)
    for flag in ("--slow-load", "--slow-start"):
        parser.add_argument(flag, type=float, default=0)
    for flag in ("--modes", "--models"):
        parser.add_argument(flag, type=lambda names: names.split(","), default=[])
    for flag in ("--no-resume", "--no-load", "--no-close", "--refuse-load", "--replay-on-resume"):
        parser.add_argument(flag, action="store_true")
    for flag in ("--steering", "--images", "--linger", "--null-load"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--registrar")
    parser.add_argument("--load-error", type=int)
    parser.add_argument("--name", default="scripted")
    flags = parser.parse_args()
    if flags.state:
        flags.state.mkdir(parents=True, exist_ok=True)
    if flags.linger:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    asyncio.run(Agent(flags).serve())


if __name__ == "__main__":
    main()
