"""`laneway chat` and `laneway ask`."""

import os
import sys
from typing import Annotated

import typer

from laneway.cli.options import AsJson, ConfigPath, checked_id
from laneway.cli.output import UsageError, is_attended

ChatName = Annotated[
    str | None,
    typer.Option(
        "--chat",
        metavar="NAME",
        callback=checked_id,
        help="The terminal's channel, whose threads share a history. Default: main.",
    ),
]
ThreadName = Annotated[
    str | None,
    typer.Option(
        "--thread",
        metavar="NAME",
        callback=checked_id,
        help="Continue a thread, or name a new one.",
    ),
]
AgentName = Annotated[
    str | None,
    typer.Option("--agent", metavar="NAME", callback=checked_id, help="Talk to this agent."),
]
Session = Annotated[
    str | None,
    typer.Option("--session", metavar="KEY", help="Continue a chat's session from here."),
]


def chat(
    chat: ChatName = None,
    thread: ThreadName = None,
    agent: AgentName = None,
    session: Session = None,
    config_path: ConfigPath = None,
) -> None:
    """Talk to an agent in the terminal."""
    from laneway.cli.terminal.visit import Visit

    visit = Visit(config_path, chat, thread, agent, session)
    if is_attended():
        from laneway.cli.terminal.interactive import Interactive

        raise typer.Exit(visit.run(Interactive))
    from laneway.cli.terminal.piped import Piped

    raise typer.Exit(visit.run(Piped))


def ask(
    text: Annotated[
        list[str] | None,
        typer.Argument(help="The message. A - stands for standard input, as does no text."),
    ] = None,
    chat: ChatName = None,
    thread: ThreadName = None,
    agent: AgentName = None,
    session: Session = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Send one message, and print the answer."""
    from laneway.cli.terminal.one_shot import OneShot
    from laneway.cli.terminal.visit import Visit

    visit = Visit(config_path, chat, thread, agent, session)
    message = _message(text or ([] if sys.stdin.isatty() else ["-"]))
    raise typer.Exit(visit.run(lambda line: OneShot(line, message, as_json), one_shot=True))


def _message(words: list[str]) -> str:
    from laneway.domain.conversation import LONGEST_MESSAGE

    typed = os.fsencode(" ".join(word for word in words if word != "-"))
    # However long the characters are, this is enough to tell that a text is over the limit.
    piped = sys.stdin.buffer.read(4 * LONGEST_MESSAGE + 8) if "-" in words else b""
    pieces = [piece.decode("utf-8-sig", errors="replace") for piece in (typed, piped)]
    if not (message := "\n\n".join(piece for piece in pieces if piece.strip())):
        raise UsageError('There is nothing to ask. Try: laneway ask "What can you do?"')
    return message.removesuffix("\n")
