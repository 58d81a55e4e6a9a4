"""The chat commands, and how one is told from an ordinary message."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from msgspec import Struct

COMMANDS = {
    "help": "List these commands and the agent's own, or explain one",
    "status": "Show what is running and allowed here, and today's usage",
    "stop": "Stop your turns and background work here; an admin's `stop all` stops everyone's",
    "retry": "Continue the last turn that was interrupted, stopped or failed",
    "new": "Start afresh, and keep the old history",
    "sessions": "List this conversation's earlier sessions",
    "switch": "Go back to one of them, by number",
    "agent": "Show the agents on offer, or hand over to one",
    "model": "Show the agent's models, or pick one",
    "mode": "Show the agent's modes, or pick one",
    "effort": "Show how hard the agent can think, or pick a level",
    "queue": "Show the queue, or pick followup, collect, steer or interrupt",
    "progress": "Pick quiet, normal or verbose progress",
    "project": "Show what this thread works on, or pick a project, with a branch or a pull request",
    "done": "Release this thread's checkout. No work is lost",
    "diff": "Show what the agent has changed here, or in one file or folder",
    "pr": "Push this thread's branch, and open or update its pull request, with a title or none",
    "allow": "Allow what the agent asks to do; `allow thread` allows its scope from now on",
    "deny": "Refuse what the agent asks to do, with any feedback, or skip its question",
    "answer": "Answer the open question, by number or in words",
    "hand": "Hand the open question to a colleague who has written here",
    "grants": "Show the tools and hosts allowed here; `grants end NUMBER` withdraws one",
    "remember": "Keep a note, which every agent and thread here is told",
    "memory": "List the notes",
    "forget": "Remove a note by its number, or erase the message that you reply or link to",
    "why": "Explain what became of the last message here, a link or a turn",
    "whoami": "Show your id and what you may do",
}

COMMAND_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_:-]{0,63}")
_COMMAND = re.compile(rf"\s*([/!])({COMMAND_NAME.pattern})(?:\s+(.*))?", re.DOTALL)


class Command(Struct, frozen=True):
    name: str
    argument: str
    sign: str = "!"
    """With a slash it may as well be a path, which is a message for the agent."""


def parse_any_command(text: str) -> Command | None:
    match = _COMMAND.fullmatch(text)
    # Phones capitalise the first word.
    return match and Command(match[2].lower(), (match[3] or "").strip(), match[1])


def parse_command(text: str) -> Command | None:
    """Only laneway's own."""
    command = parse_any_command(text)
    return Command(command.name, command.argument) if command and command.name in COMMANDS else None


def hint_for(unknown: str, agents_own: Iterable[str]) -> str:
    close = get_close_matches(unknown, [*COMMANDS, *agents_own], n=1)
    advice = f"Did you mean `!{close[0]}`?" if close else "`!help` lists the commands."
    return f"There is no command `!{unknown}` here. {advice}"
