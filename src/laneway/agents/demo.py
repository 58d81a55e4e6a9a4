"""The agent that answers when no real one is installed: `python -m laneway.agents.demo`.

It speaks just enough ACP, and imports no other package, so that it starts at once. It offers
no way to resume a session, so laneway rebuilds its context from history.
"""

import json
import os
import sys
from typing import Any

from laneway.domain.text import fenced

MAX_SHOWN_CHARS = 3000

_METHOD_NOT_FOUND = -32601
_INTRODUCTION = """\
I am laneway's demo agent. I have no model, so I can only show what an agent would be given.

For a real one, install OpenCode (`npm install -g opencode-ai`), Claude \
(`npm install -g @agentclientprotocol/claude-agent-acp`), Codex \
(`npm install -g @agentclientprotocol/codex-acp`) or Gemini (`npm install -g @google/gemini-cli`). \
With no config, laneway finds it on PATH. In `laneway.toml`, name it as the agent's `preset`."""
_REMINDER = "Still the demo agent, with no model."


def answer(prompt: str, first: bool) -> str:
    # The request comes last, so the end is the part to keep.
    shown = prompt[-MAX_SHOWN_CHARS:]
    lead = "This is what I was given"
    if len(shown) < len(prompt):
        lead += f" (the last {len(shown):,} of {len(prompt):,} characters)"
    return f"{_INTRODUCTION if first else _REMINDER}\n\n{lead}:\n\n{fenced(shown)}"


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main() -> None:
    introduced: set[str] = set()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" not in request:
            continue
        result: dict[str, Any]
        match request.get("method"):
            case "initialize":
                result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": False}}
            case "session/new":
                result = {"sessionId": os.urandom(16).hex()}
            case "session/prompt":
                session, blocks = request["params"]["sessionId"], request["params"]["prompt"]
                prompt = "\n".join(block.get("text", f"[{block['type']}]") for block in blocks)
                content = {"type": "text", "text": answer(prompt, session not in introduced)}
                introduced.add(session)
                update = {"sessionUpdate": "agent_message_chunk", "content": content}
                send(method="session/update", params={"sessionId": session, "update": update})
                result = {"stopReason": "end_turn"}
            case _:
                error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
                send(id=request["id"], error=error)
                continue
        send(id=request["id"], result=result)


if __name__ == "__main__":
    main()
