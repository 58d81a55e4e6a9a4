"""The chat commands, and how one is told from an ordinary message."""

import re

from msgspec import Struct

COMMANDS = {
    "help": "List these commands",
    "status": "Show what is running and allowed here, and today's usage",
    "stop": "Stop your turns here; an admin's `stop all` stops everyone's",
    "retry": "Continue the last turn that was interrupted, stopped or failed",
    "new": "Start afresh, and keep the old history",
    "sessions": "List this conversation's earlier sessions",
    "switch": "Go back to one of them, by number",
    "agent": "Show the agents on offer, or hand over to one",
    "model": "Show the agent's models, or pick one",
    "mode": "Show the agent's modes, or pick one",
    "queue": "Show the queue, or pick followup, collect, steer or interrupt",
    "progress": "Pick quiet, normal or verbose progress",
    "diff": "Show what the agent has changed here",
    "allow": "Grant the open request; `allow thread` grants the scope that it names from now on",
    "deny": "Refuse the open request",
    "answer": "Answer the open question, by number or in words",
    "grants": "Show the tools and hosts allowed here; `grants end NUMBER` withdraws one",
    "forget": "Erase the message that you reply to, or link to, from all that I keep",
    "why": "Explain what became of the last message here, a link or a turn",
    "whoami": "Show your id and what you may do",
}

_COMMAND = re.compile(r"\s*[/!]([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


class Command(Struct, frozen=True):
    name: str
    argument: str


def parse_command(text: str) -> Command | None:
    """Anything else that starts with a slash, such as a path, is a message for the agent."""
    match = _COMMAND.fullmatch(text)
    # Phones capitalise the first word.
    if match is None or match[1].lower() not in COMMANDS:
        return None
    return Command(match[1].lower(), (match[2] or "").strip())
