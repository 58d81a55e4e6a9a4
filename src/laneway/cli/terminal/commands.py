"""What a line typed into `chat` does. Two commands are the terminal's own."""

from laneway.cli.options import ID_RULE, is_id
from laneway.cli.terminal.visit import Line
from laneway.domain.errors import LanewayError

OWN_COMMANDS = {
    "thread": "Go to a thread by name, or begin a new one; this one keeps running",
    "quit": "Leave",
}


def is_quit(text: str) -> bool:
    return text.strip().lower() in ("/quit", "!quit", "/exit", "!exit")


def is_thread_command(text: str) -> bool:
    return text.lower().split(maxsplit=1)[:1] in (["/thread"], ["!thread"])


def enter(line: Line, text: str) -> None:
    """Say the text in the current thread, or move to the thread that it names."""
    if not is_thread_command(text):
        line.client.say(line.thread, text)
        return
    name = text.strip()[len("/thread") :].strip()
    if name and not is_id(name):
        raise LanewayError(f"A thread's name {ID_RULE}.")
    line.thread = line.client.open(name or None)
