"""An ACP agent that costs next to nothing, so that what is measured is the gateway.

It reads the last `ping N` of a prompt, or `pong N` in a pipeline, and answers `pong N`. An order
may follow the number:

    ping N sleep S           Answer after S seconds.
    ping N stream C SIZE     First say C chunks of SIZE characters.
    ping N work S ASKS       Say a word each second for S seconds, and if ASKS is 1, ask halfway.
                             The answer and the request say when they were ready.
    ping N fetch C HOST/PATH First download that C times, through a tunnel if there is a proxy.
    ping N call TOOL JSON    First call one of the gateway's tools.
"""

import json
import os
import re
import sys
import threading
import time

COMMAND = [sys.executable, "-I", "-S", __file__]
PING = re.compile(r"p[io]ng (\d+) ?(.*)")
HELLO = {
    "protocolVersion": 1,
    "agentCapabilities": {
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {"resume": {}},
    },
}
PROSE = "The **scheduler** hands `slots` round, so that [no lane](https://example.com) starves.\n\n"

writing = threading.Lock()
answered = {}


def send(*messages):
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    with writing:
        sys.stdout.write(lines)
        sys.stdout.flush()


def chunk(session, text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
    return {"method": "session/update", "params": {"sessionId": session, "update": update}}


def answer(request, text):
    end = {"id": request["id"], "result": {"stopReason": "end_turn"}}
    send(chunk(request["params"]["sessionId"], text), end)


class Tools:
    """One session's connection to the gateway's MCP server, which stays open."""

    def __init__(self, server):
        self._url = server["url"]
        self._headers = {header["name"]: header["value"] for header in server["headers"]}
        self._headers["Content-Type"] = "application/json"
        self._headers["Accept"] = "application/json, text/event-stream"
        self._http = None

    def call(self, tool, arguments):
        if self._http is None:
            self._connect()
        reply = self._post(id=2, method="tools/call", params={"name": tool, "arguments": arguments})
        if '"result"' not in reply or '"isError":true' in reply:
            raise RuntimeError(reply)

    def _connect(self):
        from http.client import HTTPConnection

        self._http = HTTPConnection(self._url.split("/")[2])
        version = self._headers["MCP-Protocol-Version"] = "2025-06-18"
        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
        self._post(id=1, method="initialize", params=hello)
        self._post(method="notifications/initialized")

    def _post(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._http.request("POST", "/mcp", body, self._headers)
        return self._http.getresponse().read().decode()


def ask(session):
    key = f"ready at {time.monotonic():.3f}"
    call = {"toolCallId": key, "kind": "execute", "title": key, "rawInput": {"command": key}}
    options = [
        {"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")
    ]
    params = {"sessionId": session, "toolCall": call, "options": options}
    answered[key] = threading.Event()
    send({"id": key, "method": "session/request_permission", "params": params})
    answered[key].wait()


def work(session, seconds, asks):
    for second in range(seconds):
        if asks and second == seconds // 2:
            ask(session)
        send(chunk(session, "word "))
        time.sleep(1)


def fetch(host, path):
    from http.client import HTTPConnection

    proxy = os.environ.get("HTTPS_PROXY", "").removeprefix("http://")
    http = HTTPConnection(proxy or host)
    if proxy:
        http.set_tunnel(host)
    http.request("GET", f"/{path}")
    with http.getresponse() as response:
        room = bytearray(min(response.length, 2**20))
        while response.readinto(room):
            pass
        if response.status != 200 or response.length:
            raise RuntimeError(f"status {response.status}, with {response.length} bytes missing")
    http.close()


def obey(request, number, order, tools):
    text = f"pong {number}"
    try:
        match order.split(" ", 2):
            case ["sleep", seconds]:
                time.sleep(float(seconds))
            case ["stream", count, size]:
                count, size = int(count), int(size)
                whole = PROSE * (count * size // len(PROSE) + 1)
                for start in range(0, count * size, size):
                    send(chunk(request["params"]["sessionId"], whole[start : start + size]))
                text = f"\n\n{text}"
            case ["work", seconds, asks]:
                work(request["params"]["sessionId"], int(seconds), int(asks))
                text += f" ready at {time.monotonic():.3f}"
            case ["fetch", count, url]:
                for _ in range(int(count)):
                    fetch(*url.split("/"))
            case ["call", tool, arguments]:
                tools.call(tool, json.loads(arguments))
    except Exception as error:
        send({"id": request["id"], "error": {"code": -32603, "message": str(error)}})
    else:
        answer(request, text)


def main():
    tools = {}
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request.get("method"), request.get("params", {})
        if method == "session/prompt":
            text = "\n".join(block.get("text", "") for block in params["prompt"])
            number, order = PING.findall(text[-1000:])[-1]
            if order:
                job = (request, number, order, tools.get(params["sessionId"]))
                threading.Thread(target=obey, args=job, daemon=True).start()
            else:
                answer(request, f"pong {number}")
        elif method in ("session/new", "session/resume"):
            session = params.get("sessionId") or os.urandom(16).hex()
            for server in params.get("mcpServers", ()):
                if server.get("type") == "http":
                    tools[session] = Tools(server)
            send({"id": request["id"], "result": {"sessionId": session}})
        elif not method:
            answered[request["id"]].set()
        elif "id" in request:
            send({"id": request["id"], "result": HELLO if method == "initialize" else {}})


if __name__ == "__main__":
    main()
