"""`laneway pair`."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, checked_id, existing_state, read_config_offline
from laneway.domain.errors import LanewayError
from laneway.domain.text import duration, one_line

if TYPE_CHECKING:
    from laneway.store.chats.pairing import Pairing


def pair(
    code: Annotated[
        str | None, typer.Argument(callback=checked_id, help="The code that the bot gave them.")
    ] = None,
    revoke: Annotated[
        str | None,
        typer.Option(metavar="ACCOUNT:SENDER", callback=checked_id, help="Undo a pairing."),
    ] = None,
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Let in someone who wrote to a bot. With no code, list requests and paired people."""
    from laneway.platforms.local.control import announce
    from laneway.store.chats import pairing

    account, _, sender = (revoke or "").partition(":")
    if revoke and (code or not account or not sender):
        raise output.UsageError("--revoke takes ACCOUNT:SENDER, as `laneway pair` lists it, alone.")
    result: object
    config = read_config_offline(config_path)
    with existing_state(config, writing=bool(code or revoke)) as tx:
        if code:
            if not (accepted := tx and pairing.accept(tx, code)):
                raise LanewayError(
                    f"No request has that code. A code lasts {duration(pairing.CODE_LIFETIME)}, "
                    "and writing to the bot again gives a new one. `laneway pair` lists them."
                )
            result = asdict(accepted)
            text = f"Paired {_who(accepted)} ({one_line(accepted.name)}). They can write now."
        elif revoke:
            if not (tx and pairing.revoke(tx, account, sender)):
                raise LanewayError(f"{revoke} isn't paired. `laneway pair` lists who is.")
            result = {"account": account, "sender": sender, "revoked": True}
            text = f"{revoke} is no longer paired."
        else:
            _list(pairing.listing(tx) if tx else [], as_json)
            return
    if revoke:
        # So that their turns end at once. A gateway also looks by itself, every minute.
        announce(config.state_dir, "pairings")
    output.report(as_json, result, text)


def _list(pairings: list[Pairing], as_json: bool) -> None:
    pending = [one for one in pairings if one.accepted_at is None]
    paired = [one for one in pairings if one.accepted_at is not None]
    if as_json:
        output.say_json({"pending": [*map(asdict, pending)], "paired": [*map(asdict, paired)]})
    elif pairings:
        output.say_table([("WHO", "STATE", "SINCE", "NAME"), *map(_row, pending + paired)])
    else:
        output.say("Nobody is paired or waiting. A stranger who writes to a bot gets a code.")


def _row(one: Pairing) -> tuple[str, ...]:
    state = f"waiting with code {one.code}" if one.accepted_at is None else "paired"
    since = duration(max(0, time.time() - (one.accepted_at or one.requested_at)))
    return _who(one), state, f"{since} ago", one_line(one.name)


def _who(one: Pairing) -> str:
    return f"{one.account}:{one.sender}"
