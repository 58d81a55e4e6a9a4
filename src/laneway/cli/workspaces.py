"""`laneway workspaces`."""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain import keys
from laneway.domain.errors import AgentError
from laneway.domain.keys import LaneKey
from laneway.domain.text import counted, duration, in_bytes
from laneway.domain.work import Seat

if TYPE_CHECKING:
    from laneway.config.schema import Config

app = typer.Typer(no_args_is_help=True, help="See the lanes' checkouts, and free their room.")


@app.command("list")
def list_(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """List each lane's clone with its size, the latest used first."""
    from laneway.agents.workspaces import inventory

    state_dir = read_config_offline(config_path).state_dir.resolve()
    clones, shared = inventory.clones(state_dir), inventory.shared_sizes(state_dir)
    if as_json:
        listed = [asdict(clone) | {"path": str(clone.path)} for clone in clones]
        output.say_json({"workspaces": listed, "shared_bytes": shared})
        return
    rows = [
        (
            c.project or "",
            c.state,
            in_bytes(c.bytes),
            duration(time.time() - c.used_at),
            c.branch or c.path,
        )
        for c in clones
    ]
    if rows:
        output.say_table([("PROJECT", "STATE", "SIZE", "IDLE", "BRANCH"), *rows])
    others = ", ".join(f"{name} {in_bytes(taken)}" for name, taken in shared.items())
    total = in_bytes(sum(clone.bytes for clone in clones))
    output.say(f"{counted(len(clones), 'clone')} in {total}. Beside them: {others}.")


@app.command()
def prune(
    idle: Annotated[
        str,
        typer.Option(metavar="DURATION", help='Only lanes that are idle this long, as in "1d".'),
    ] = "0s",
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Give up what git can restore, in every lane that has no open turn. No work is lost."""
    import asyncio

    from laneway.agents.workspaces import inventory
    from laneway.values import seconds

    try:
        since = time.time() - seconds(idle)
    except ValueError as error:
        raise output.UsageError(f"--idle {error}.") from None
    config = read_config_offline(config_path)
    state_dir = config.state_dir.resolve()

    def size(clones: list[inventory.Entry]) -> int:
        return sum(one.bytes for one in clones) + sum(inventory.shared_sizes(state_dir).values())

    before = size(inventory.clones(state_dir))
    asyncio.run(_prune(config, since))
    after = inventory.clones(state_dir)
    freed = max(0, before - size(after))
    whole = sum(one.state == "checked out" for one in after)
    text = f"Freed {in_bytes(freed)}."
    if after:
        text += (
            f" Still checked out: {whole}. Released, with their work kept: {len(after) - whole}."
        )
    output.report(as_json, {"freed_bytes": freed, "checked_out": whole, "clones": len(after)}, text)


async def _prune(config: Config, since: float) -> None:
    from laneway.agents.workspaces import inventory
    from laneway.app import workspaces_of
    from laneway.runtime.turns.desks import Desk
    from laneway.store.work import background, turns

    state_dir = config.state_dir.resolve()
    seats = {seat.lane: seat for seat in inventory.seats(state_dir)}
    busy: dict[LaneKey, Seat] = {}
    with existing_state(config) as tx:
        if tx:
            # A worktree of laneway 0.1 has no note that names its seat.
            seats |= {seat.lane: seat for seat in turns.seats_idle_since(tx, since)}
            # A command that runs on in the background may still write to its checkout.
            left_running = (turns.find(tx, one.turn_id) for one in background.listing(tx))
            records = filter(None, (*turns.all_open(tx), *left_running))
            busy = {record.turn.lane: record.turn.seat for record in records}
    workspaces = {name: workspaces_of(config, name) for name in config.agents}
    for seat in seats.values():
        agent = keys.split(seat.lane)[1]
        is_in_use = seat.lane in busy or Desk(state_dir, seat.lane).is_taken
        if agent in workspaces and not is_in_use:
            try:
                # A turn that starts meanwhile uses its clone after `since`, which then stays.
                await workspaces[agent].reclaim(Seat(seat.session, seat.lane), unused_since=since)
            except AgentError as error:
                output.warn(f"warning: {error}")
    _prune_shared(config, since, busy.values())


def _prune_shared(config: Config, since: float, busy: Iterable[Seat]) -> None:
    """Reserves that the config has no use for, and caches that no checkout uses."""
    from laneway.agents.shell import drop_caches
    from laneway.agents.workspaces import disk, inventory, layout

    state_dir = config.state_dir.resolve()
    wanted = {
        layout.reserve_folder(state_dir, a, p) for a in config.agents for p in config.projects
    }
    for reserve in set(layout.reserves_folder(state_dir).glob("*")) - wanted:
        disk.throw_away(reserve, layout.trash_folder(state_dir))
    in_use = {layout.audience_of(seat.session) for seat in busy} | {
        clone.audience
        for clone in inventory.clones(state_dir, lambda *_: 0)
        if clone.state == "checked out" or clone.used_at > since
    }
    for home in state_dir.glob("homes/[0-9a-f]*/*"):
        if home.parent.name not in in_use:
            drop_caches(home, layout.trash_folder(state_dir))
    disk.empty(layout.trash_folder(state_dir))
