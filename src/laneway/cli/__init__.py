"""The `laneway` command. Each command imports what is heavy only when it runs."""

import gc
import io
import sys
from typing import Annotated

import typer

from laneway.cli import (
    config,
    console,
    db,
    doctor,
    import_openclaw,
    init,
    output,
    pair,
    schedule,
    serve,
    sessions,
    status,
    talk,
    why,
)
from laneway.domain.errors import LanewayError

# Young objects are collected less often than by default, and old garbage no later.
GC_THRESHOLDS = (20_000, 2, 1)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(init.init)
app.command()(doctor.doctor)
app.command()(serve.serve)
app.command()(console.console)
app.command()(status.status)
app.command()(talk.chat)
app.command()(talk.ask)
app.command()(pair.pair)
app.command()(why.why)
app.add_typer(sessions.app, name="sessions")
app.add_typer(schedule.app, name="schedule")
app.add_typer(db.app, name="db")
app.add_typer(config.app, name="config")
app.add_typer(import_openclaw.app, name="import")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"laneway {version('laneway')}")
        raise typer.Exit


@app.callback()
def _laneway(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A gateway between team chat and coding agents."""


def main() -> None:
    """An expected failure is a message and an exit code. Only a surprise shows a traceback."""
    gc.set_threshold(*GC_THRESHOLDS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="laneway")
    except LanewayError as error:
        output.warn(f"error: {error}")
        sys.exit(output.exit_code(error))
