"""`laneway why`."""

from dataclasses import asdict
from typing import Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain.errors import LanewayError
from laneway.domain.text import duration


def why(
    subject: Annotated[
        str, typer.Argument(metavar="TURN_OR_LINK", help="A turn's id, or a link to a message.")
    ],
    config_path: ConfigPath = None,
    as_json: AsJson = False,
) -> None:
    """Explain what became of a message."""
    from laneway.config.platforms import DESCRIPTORS, either, parse_link
    from laneway.domain.links import parse_turn_id
    from laneway.runtime.reports.explain import explain_message, explain_turn
    from laneway.store.work import traces

    turn_id, link = parse_turn_id(subject), parse_link(subject)
    if turn_id is None and link is None:
        platforms = either(descriptor.label for descriptor in DESCRIPTORS.values())
        raise output.UsageError(f"Give a turn's id, or the link to a message on {platforms}.")
    found = []
    with existing_state(read_config_offline(config_path)) as tx:
        if tx and link:
            found = [one for heard in traces.linked(tx, link) for one in explain_message(tx, heard)]
        elif tx and turn_id and (one := explain_turn(tx, turn_id)):
            found = [one]
    if not found:
        raise LanewayError(_unknown(turn_id))
    if as_json:
        output.say_json([asdict(one) for one in found])
    else:
        output.say("\n\n".join(map(str, found)))


def _unknown(turn_id: int | None) -> str:
    from laneway.store.upkeep.retention import EXPLAINED_FOR

    kept = f"Records are kept for {duration(EXPLAINED_FOR)}."
    if turn_id is not None:
        return f"There is no record of turn {turn_id}. {kept}"
    return (
        "There is no record of that message. Either the platform never passed it on, as when the "
        f"bot isn't in that chat, or it is one of the bot's own, or it is too old. {kept}"
    )
