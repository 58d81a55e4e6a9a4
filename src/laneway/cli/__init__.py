"""The `laneway` command. Each command imports what is heavy only when it runs."""

import gc
import io
import os
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

import typer

from laneway.cli import output
from laneway.cli.help import Command
from laneway.domain.errors import LanewayError

# Young objects are collected less often than by default, and old garbage no later.
GC_THRESHOLDS = (20_000, 2, 1)

_COMMANDS = {
    "init": "laneway.cli.init:init",
    "doctor": "laneway.cli.doctor:doctor",
    "serve": "laneway.cli.serve:serve",
    "console": "laneway.cli.console:console",
    "status": "laneway.cli.status:status",
    "chat": "laneway.cli.talk:chat",
    "ask": "laneway.cli.talk:ask",
    "open": "laneway.cli.open:open_thread",
    "pair": "laneway.cli.pair:pair",
    "why": "laneway.cli.why:why",
    "usage": "laneway.cli.usage:usage",
    "sessions": "laneway.cli.sessions:app",
    "workspaces": "laneway.cli.workspaces:app",
    "schedule": "laneway.cli.schedule:app",
    "db": "laneway.cli.db:app",
    "config": "laneway.cli.config:app",
    "import": "laneway.cli.import_openclaw:app",
}


def main() -> None:
    """An expected failure is a message and an exit code. Only a surprise shows a traceback."""
    gc.set_threshold(*GC_THRESHOLDS)
    # Loading a command leaves no garbage. `_laneway` enables it again, before the command runs.
    gc.disable()
    # The search for plugins reads every installed package, and a plugin would see the secrets.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    _prepare_streams()
    try:
        _app_for(sys.argv[1:])(prog_name="laneway")
    except LanewayError as error:
        output.warn(f"error: {error}")
        sys.exit(output.exit_code(error))


def _prepare_streams() -> None:
    # A closed stream's number would otherwise go to the next file or socket that is opened.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")


def _app_for(arguments: list[str]) -> typer.Typer:
    """Only the command that is named is loaded. Help and completion need them all."""
    app = typer.Typer(
        callback=_laneway,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # Rich's help puts `<bool>` after each flag, as if it took a value.
        rich_markup_mode=None,
    )
    for name in _COMMANDS.keys() & arguments[:1] or _COMMANDS:
        command = resolve_name(_COMMANDS[name])
        if isinstance(command, typer.Typer):
            for subcommand in command.registered_commands:
                subcommand.cls = Command
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.say(f"laneway {version('laneway')}")
        raise typer.Exit


def _laneway(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A gateway between team chat and coding agents."""
    gc.freeze()
    gc.enable()
