"""`laneway serve`."""

from __future__ import annotations

import logging
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli.options import ConfigPath, read_config

if TYPE_CHECKING:
    from laneway.config.schema import Config

log = logging.getLogger(__name__)


def serve(
    config_path: ConfigPath = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log more.")] = False,
) -> None:
    """Run the gateway."""
    import uvloop

    from laneway.cli.logs import log_for_gateway
    from laneway.config.advice import advise
    from laneway.config.load import find_config

    config = read_config(config_path)
    log_for_gateway(config, verbose=verbose)
    log.info("config: %s; state: %s", find_config(config_path) or "none", config.state_dir)
    for advice in advise(config):
        log.warning("%s", advice)
    uvloop.run(_serve(config))
    log.info("stopped")


async def _serve(config: Config) -> None:
    import asyncio

    from laneway.app import serving

    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)

    async with serving(config) as gateway:
        accounts = ", ".join(config.accounts) or "none"
        log.info("serving; agents: %s; accounts: %s", ", ".join(config.agents), accounts)
        await signals.get()
        log.info("stopping; a second signal interrupts the running turns")
        second = asyncio.create_task(signals.get())
        second.add_done_callback(lambda _: gateway.hurry())
    second.cancel()
