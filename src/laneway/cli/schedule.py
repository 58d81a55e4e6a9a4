"""`laneway schedule`."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, checked_id, existing_state, read_config_offline
from laneway.domain.errors import LanewayError
from laneway.domain.text import counted, one_line

if TYPE_CHECKING:
    from laneway.store.work.schedules import Schedule

app = typer.Typer(no_args_is_help=True, help="List, add and remove work that starts by the clock.")


@app.command("list")
def list_schedules(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """List every schedule, the soonest first."""
    from laneway.runtime.automation.schedule_edits import from_config
    from laneway.store.work import schedules

    config = read_config_offline(config_path)
    with existing_state(config) as tx:
        found = schedules.listing(tx) if tx else []
    # A gateway stores those of the config when it starts.
    stored = {one.name for one in found}
    for entry in (from_config(entry) for entry in config.schedules if entry.name not in stored):
        found.append(replace(entry, next_at=entry.timetable.next_after(time.time())))
    found.sort(key=lambda one: one.next_at or 0)
    if as_json:
        output.say_json(list(map(_as_json, found)))
    elif found:
        output.say_table([("NAME", "FROM", "WHEN", "STATE", "TO", "PROMPT"), *map(_row, found)])
    else:
        output.say("There are no schedules. `laneway schedule add` makes one.")


@app.command()
def add(
    prompt: Annotated[str, typer.Argument(help="What the agent is asked.")],
    to: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            callback=checked_id,
            help="PLATFORM:ACCOUNT:CHAT, with :THREAD if wanted.",
        ),
    ],
    cron: Annotated[
        str, typer.Option(metavar="FIELDS", help='Five fields, as in "0 9 * * 1-5".')
    ] = "",
    every: Annotated[str, typer.Option(metavar="DURATION", help="An interval, as in 30m.")] = "",
    at: Annotated[
        str, typer.Option(metavar="TIME", help='Once, at a time such as "2030-01-31 09:00".')
    ] = "",
    after: Annotated[
        str, typer.Option("--in", metavar="DURATION", help="Once, after a delay such as 2h.")
    ] = "",
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="For --cron and --at. Default: the local one.")
    ] = "",
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", callback=checked_id, help="Default: made up."),
    ] = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the chat's own.")
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Add a schedule, with one of --cron, --every, --at and --in."""
    from laneway.app import prepare_state
    from laneway.domain.timetable import Timetable
    from laneway.platforms.local.control import announce
    from laneway.runtime.automation.schedule_edits import from_operator
    from laneway.store.database import Database
    from laneway.store.work import schedules

    config, name = read_config_offline(config_path), name or schedules.new_name()
    interval, delay = _seconds("--every", every), _seconds("--in", after)
    try:
        when = Timetable.asked_for(time.time(), cron, interval, at, delay, timezone)
        wanted = from_operator(config, name, to, prompt, agent, when)
    except ValueError as error:
        raise output.UsageError(f"Nothing was scheduled: {str(error).rstrip('.')}.") from None

    prepare_state(config.state_dir)
    with Database(config.state_dir, config.database_url) as db, db.transaction() as tx:
        in_config = any(entry.name == name for entry in config.schedules)
        if in_config or not (added := schedules.add(tx, wanted)):
            raise LanewayError(f"There is a schedule named {name} already. Choose another --name.")
    heard = announce(config.state_dir, "schedules")
    if as_json:
        output.say_json(_as_json(added))
        return
    output.say(f"Added {name}: {added.timetable}, {added.next_run}.")
    if not heard:
        output.hint("No gateway is running here. A schedule runs only while `laneway serve` does.")


@app.command()
def remove(
    name: Annotated[str, typer.Argument(callback=checked_id, help="As `schedule list` shows it.")],
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Remove a schedule. A run that has started goes on."""
    from laneway.store.work import schedules

    config = read_config_offline(config_path)
    if any(entry.name == name for entry in config.schedules):
        raise LanewayError(f"{name} is in the config. Remove it from {config.source}.")
    with existing_state(config, writing=True) as tx:
        if not (tx and schedules.remove(tx, name)):
            raise LanewayError(f"There is no schedule {name}. `laneway schedule list` shows them.")
    output.report(as_json, {"name": name, "removed": True}, f"Removed {name}.")


def _seconds(option: str, text: str) -> float | None:
    from laneway.values import seconds

    try:
        return seconds(text) if text else None
    except ValueError as error:
        raise output.UsageError(f"{option} {error}.") from None


def _as_json(one: Schedule) -> dict[str, object]:
    from laneway.runtime.automation.schedule_edits import ScheduleSummary

    return asdict(ScheduleSummary.of(one))


def _row(one: Schedule) -> tuple[object, ...]:
    from laneway.config.platforms import as_typed

    state = one.next_run + (f", after {counted(one.failures, 'failure')}" if one.failures else "")
    source = f"{one.source} ({one.sender})" if one.sender else one.source
    return one.name, source, one.timetable, state, as_typed(one.address), one_line(one.prompt, 50)
