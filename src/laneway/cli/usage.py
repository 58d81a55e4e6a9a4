"""`laneway usage`."""

from dataclasses import asdict
from typing import Annotated, Literal
from urllib.parse import unquote

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain.text import counted


def usage(
    by: Annotated[
        Literal["agent", "person", "day"], typer.Option(help="What each row adds up.")
    ] = "agent",
    days: Annotated[
        int, typer.Option(min=1, max=366, metavar="N", help="How far back, today included.")
    ] = 30,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Show the tokens and the cost that agents have reported."""
    from laneway.store.work import usage as store

    with existing_state(read_config_offline(config_path)) as tx:
        rows = store.grouped(tx, by, store.last_days(tx, days)[0]) if tx else {}
    if as_json:
        output.say_json([{by: name, **asdict(spent)} for name, spent in rows.items()])
        return
    if not rows:
        output.say(f"Nothing was used in the last {counted(days, 'day')}.")
        return
    named = [(unquote(name) or "(unattended)", spent) for name, spent in rows.items()]
    cells = [
        (name, f"{spent.tokens:,}", f"{spent.cached:,}", spent.price)
        for name, spent in [*named, ("total", store.Spent.total(rows.values()))]
    ]
    output.say_table([(by.upper(), "TOKENS", "OF THEM CACHED", "COST"), *cells])
