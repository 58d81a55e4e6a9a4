"""`laneway why`."""

from dataclasses import asdict
from typing import Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain.links import Link

Subject = Annotated[
    str, typer.Argument(metavar="TURN_OR_LINK", help="A turn's id, or a link to a message.")
]


def why(subject: Subject, config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Explain what became of a message."""
    from laneway.runtime.reports.explain import explain_subject, no_record

    named = parse_subject(subject)
    with existing_state(read_config_offline(config_path)) as tx:
        found = explain_subject(tx, named) if tx else []
    if not found:
        raise no_record(named)
    if as_json:
        output.say_json([asdict(one) for one in found])
    else:
        output.say("\n\n".join(map(str, found)))


def parse_subject(subject: str) -> int | Link:
    from laneway.runtime.reports import explain

    try:
        return explain.parse_subject(subject)
    except ValueError as error:
        raise output.UsageError(str(error)) from None
