"""`laneway status`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, existing_state, read_config_offline
from laneway.domain.text import counted

if TYPE_CHECKING:
    from laneway.runtime.reports.status import Status


def status(config_path: ConfigPath = None, as_json: AsJson = False) -> None:
    """Show whether the gateway is running, and what it is doing."""
    from laneway.runtime.reports.status import status
    from laneway.web.door import serving_at

    config = read_config_offline(config_path)
    url = serving_at(config.state_dir)
    with existing_state(config) as tx:
        found = status(tx, config, serving=url is not None)
    if as_json:
        output.say_json({"running": url is not None, "url": url, **asdict(found)})
    else:
        output.say_table(
            [("gateway", f"running at {url}" if url else "not running"), *_rows(found)]
        )


def _rows(found: Status) -> Iterator[tuple[str, str]]:
    load = found.load
    if found.nodes:
        yield "nodes", ", ".join(found.nodes)
    slots = f"{load.running:,} of {counted(found.max_concurrent, 'slot')} in use"
    yield "turns", f"{slots}, {load.waiting:,} waiting, {load.queued:,} queued"
    yield "outbox", f"{counted(load.unsent, 'post')} to send, {load.refused:,} refused"
    yield "agents", ", ".join(found.agents)
    for account in found.accounts:
        yield "account", f"{account.name} ({account.platform}): {account.problem or 'connected'}"
    if found.approvals:
        yield "approvals", f"{counted(found.approvals, 'request')} to answer"
    if found.pairing_requests:
        yield "pairing", f"{counted(found.pairing_requests, 'request')}; see `laneway pair`"
