"""`laneway why`."""

from dataclasses import asdict
from typing import Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain.errors import LanewayError
from laneway.domain.links import Link, parse_turn_id
from laneway.domain.text import duration

Subject = Annotated[
    str, typer.Argument(metavar="TURN_OR_LINK", help="A turn's id, or a link to a message.")
]


def why(subject: Subject, config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Explain what became of a message."""
    from laneway.runtime.reports.explain import explain_message, explain_turn
    from laneway.store.work import traces

    named = parse_subject(subject)
    found = []
    with existing_state(read_config_offline(config_path)) as tx:
        if tx and isinstance(named, Link):
            found = [
                one for heard in traces.linked(tx, named) for one in explain_message(tx, heard)
            ]
        elif tx and isinstance(named, int) and (one := explain_turn(tx, named)):
            found = [one]
    if not found:
        raise no_record(named)
    if as_json:
        output.say_json([asdict(one) for one in found])
    else:
        output.say("\n\n".join(map(str, found)))


def parse_subject(subject: str) -> int | Link:
    from laneway.config.platforms import DESCRIPTORS, either, parse_link

    if (turn_id := parse_turn_id(subject)) is not None:
        return turn_id
    if link := parse_link(subject):
        return link
    platforms = either(descriptor.label for descriptor in DESCRIPTORS.values())
    raise output.UsageError(f"Give a turn's id, or the link to a message on {platforms}.")


def no_record(named: int | Link) -> LanewayError:
    from laneway.store.upkeep.retention import EXPLAINED_FOR

    kept = f"Records are kept for {duration(EXPLAINED_FOR)}."
    if isinstance(named, int):
        return LanewayError(f"There is no record of turn {named}. {kept}")
    return LanewayError(
        "There is no record of that message. Either the platform never passed it on, as when the "
        f"bot isn't in that chat, or it is one of the bot's own, or it is too old. {kept}"
    )
