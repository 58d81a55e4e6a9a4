"""`laneway sessions`."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import Annotated, get_args

import typer

from laneway.cli import output, transcripts
from laneway.cli.options import AsJson, ConfigPath, checked_id, existing_state, read_config_offline
from laneway.cli.output import UsageError
from laneway.config.problems import unknown
from laneway.domain.text import duration

app = typer.Typer(no_args_is_help=True, help="Find, read and delete conversations' histories.")

_MOST_IN_A_TABLE = 1000


def _id_option(help: str, metavar: str = "ID") -> object:
    return typer.Option(metavar=metavar, callback=checked_id, help=help)


@app.command()
def resolve(
    ref: Annotated[str, _id_option("Who writes, to which bot.", "PLATFORM:ACCOUNT:PEER")],
    chat: Annotated[str | None, _id_option("The channel. Default: a direct message.")] = None,
    thread: Annotated[str | None, _id_option("The thread. Default: the top level.")] = None,
    category: Annotated[str | None, _id_option("The channel's Discord category.")] = None,
    private: Annotated[bool, typer.Option("--private", help="The thread is private.")] = False,
    agent: Annotated[str | None, _id_option("Show this agent's keys.", "NAME")] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Show where a message would go, and why."""
    from laneway.runtime.reports.directions import directions, imagine

    config = read_config_offline(config_path)
    parts = ref.split(":", 2)
    if len(parts) < 3 or not all(parts):
        raise UsageError("--ref must be PLATFORM:ACCOUNT:PEER, as in slack:work:U024BE7LH.")
    if private and not (chat and thread):
        raise UsageError("--private describes a thread in a channel. Add --chat and --thread.")
    platform, account, peer = parts
    try:
        conversation = imagine(config, platform, account, peer, chat, thread, category, private)
    except ValueError as error:
        raise UsageError(str(error)) from None
    with existing_state(config) as tx:
        found = asdict(directions(tx, config, conversation, agent))
    if as_json:
        output.say_json(found)
        return
    for name, reason in found["why"].items():
        output.say(f"{name:<9}{found[name]}\n{'':<11}{reason}")
    for other in found["also"]:
        output.say(f"{'also':<9}{'  '.join(other.values())}")


@app.command("list")
def list_sessions(
    scope: Annotated[
        str | None, _id_option("Only those of this dm_scope or threads value.", "SCOPE")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, max=10**9, metavar="N", help="List at most this many; 0 for all."),
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """List the sessions, the most recently active first."""
    from laneway.domain.rules import DmScope, Threads

    scopes = (*get_args(DmScope), *get_args(Threads))
    if scope and scope not in scopes:
        raise UsageError(unknown("scope", scope, scopes))
    if limit is None:
        limit = 0 if as_json else _MOST_IN_A_TABLE
    found = []
    with existing_state(read_config_offline(config_path)) as tx:
        if tx:
            from laneway.store.talk import sessions

            found = sessions.listing(tx, scope, limit=limit + 1 if limit else None)
    if 0 < limit < len(found):
        del found[limit:]
        output.hint(f"These are the {limit:,} most recently active. --limit 0 lists them all.")
    if as_json:
        from pydantic_core import to_json

        # `say_json` would take most of a second for 100,000 sessions.
        print(to_json(found, indent=2, ensure_ascii=True).decode(), flush=True)
    elif found:
        now = time.time()
        rows = [
            (s.key, s.scope, s.lanes, s.turns, f"{duration(max(0, now - s.last_active))} ago")
            for s in found
        ]
        output.say_table([("SESSION", "SCOPE", "LANES", "TURNS", "ACTIVE"), *rows])
    else:
        output.say(f"No sessions have the scope {scope}." if scope else "No sessions yet.")


app.command()(transcripts.show)
app.command()(transcripts.search)
app.command()(transcripts.export)
app.command()(transcripts.delete)
