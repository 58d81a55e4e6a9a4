"""`laneway config`."""

import typer

from laneway.cli.config import change, check, show

app = typer.Typer(no_args_is_help=True, help="Work with laneway.toml.")
app.command()(show.get)
# A value may start with a dash, as a Telegram group's id does.
app.command("set", context_settings={"ignore_unknown_options": True})(change.set_key)
app.command()(change.unset)
app.command()(check.check)
app.command("trust")(change.trust_config)
app.command()(change.reload)
app.command()(show.schema)
