"""`laneway init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath
from laneway.platforms import NAMES

if TYPE_CHECKING:
    _Platform = str
else:
    _Platform = Literal[(*NAMES, "none")]


def init(
    agent: Annotated[
        Literal["claude", "codex", "gemini", "opencode", "demo"] | None,
        typer.Option(help="Default: the first that is installed."),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(metavar="URL_OR_FOLDER", help="The repository that threads work on."),
    ] = None,
    setup: Annotated[
        str | None, typer.Option(metavar="LINE", help="What prepares a checkout of the project.")
    ] = None,
    cwd: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The agent's own, in place of a project.")
    ] = None,
    platform: Annotated[
        _Platform | None,
        typer.Option(
            help="Its secrets come from variables, such as TELEGRAM_BOT_TOKEN, or are asked for.",
        ),
    ] = None,
    admin: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="The first user, in place of pairing.")
    ] = None,
    pair: Annotated[
        bool | None, typer.Option(help="Wait for the first user's message. Default: on a terminal.")
    ] = None,
    check: Annotated[bool, typer.Option(help="Try the tokens, and the project's URL.")] = True,
    api_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Replaces the platform's API address.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing.")] = False,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Set up an agent and a bot, and write a new config."""
    from laneway.cli.init.interview import Interview
    from laneway.config import writing
    from laneway.config.load import path_for_config
    from laneway.config.variables import secrets_file

    path = path_for_config(config_path)
    writing.require_new(path)
    if platform in (None, "none") and (admin or pair) and (yes or not output.is_attended()):
        raise output.UsageError("--admin and --pair need a bot. Add --platform.")
    if project and cwd:
        raise output.UsageError("Give either --project or --cwd.")
    if setup and not project:
        raise output.UsageError("--setup needs a --project.")
    interview = Interview(path, asks=output.is_attended() and not (yes or as_json), quiet=as_json)
    interview.choose_agent(agent, cwd)
    interview.choose_project(project, setup, check=check)
    if interview.choose_account(platform, api_url, check=check):
        interview.choose_admins(admin or [], interview.asks if pair is None else pair)
    config = interview.plan.write()

    secrets = secrets_file(path) if interview.plan.secrets else None
    if as_json:
        output.say_json(
            {
                "path": str(path),
                "secrets": secrets and str(secrets),
                "agents": {name: table.preset for name, table in config.agents.items()},
                "accounts": {name: list(table.admins) for name, table in config.accounts.items()},
            }
        )
        return
    output.say(f"\nWrote {path}.")
    if secrets:
        output.say(f"The secrets are in {secrets}, which only you can read.")
    interview.say_what_is_next(config_path)
