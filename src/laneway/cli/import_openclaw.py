"""`laneway import openclaw`."""

from pathlib import Path
from typing import Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath
from laneway.config.problems import dotted
from laneway.domain.text import counted

app = typer.Typer(no_args_is_help=True, help="Make a config from another gateway's.")


@app.command()
def openclaw(
    file: Annotated[
        Path, typer.Argument(readable=False, help="Usually ~/.openclaw/openclaw.json.")
    ],
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Write a new config from OpenClaw's, and list what was left out."""
    from laneway.app import default_preset
    from laneway.config import writing
    from laneway.config.load import path_for_config, trust_own
    from laneway.config.openclaw.convert import convert
    from laneway.config.variables import secrets_file

    path = path_for_config(config_path)
    writing.require_new(path)
    imported = convert(file, path, default_preset())
    config = writing.create(path, imported.document, imported.secrets)
    trust_own(path)

    agents, secrets = list(imported.document["agents"]), secrets_file(path)
    if as_json:
        output.say_json(
            {
                "path": str(path),
                "secrets": str(secrets) if imported.secrets else None,
                "dm_scope": config.sessions.dm_scope,
                "agents": agents,
                "accounts": {name: account.platform for name, account in config.accounts.items()},
                "left_over": [{"key": dotted(p.key), "text": p.text} for p in imported.left_over],
            }
        )
        return
    sizes = {"agent": agents, "account": config.accounts, "binding": config.bindings}
    output.say(f"Wrote {path}: {', '.join(counted(len(of), what) for what, of in sizes.items())}.")
    output.say(f'Direct messages use dm_scope = "{config.sessions.dm_scope}".')
    if imported.secrets:
        output.say(f"The tokens are in {secrets}, which only you can read.")
    if imported.left_over:
        output.say("\nNot carried over as it was:")
        output.say("\n".join(f"  {problem}" for problem in imported.left_over))
    output.say("\nStop OpenClaw before you serve the same bots. `laneway doctor` checks the rest.")
