"""`laneway serve`."""

from __future__ import annotations

import logging
import signal
import threading
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from laneway.cli.options import ConfigPath, read_config

if TYPE_CHECKING:
    from laneway.cli.logs import LogFormatter
    from laneway.config.schema import Config

log = logging.getLogger(__name__)


def serve(
    config_path: ConfigPath = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log more.")] = False,
    log_format: Annotated[Literal["text", "json"], typer.Option(help="How to log.")] = "text",
    console: Annotated[bool, typer.Option("--console", help="Open the web console.")] = False,
) -> None:
    """Run the gateway."""
    import uvloop

    from laneway.cli.logs import log_for_gateway
    from laneway.config.advice import advise
    from laneway.config.load import find_config

    config = read_config(config_path)
    formatter = log_for_gateway(config, verbose=verbose, as_json=log_format == "json")
    log.info("config: %s; state: %s", find_config(config_path) or "none", config.state_dir)
    for advice in advise(config):
        log.warning("%s", advice)
    uvloop.run(_serve(config, console, formatter))
    log.info("stopped")


async def _serve(config: Config, console: bool, formatter: LogFormatter) -> None:
    import asyncio

    from laneway.app import serving
    from laneway.cli.console import invite
    from laneway.cli.logs import hide_secrets
    from laneway.web.door import published_url

    signals: asyncio.Queue[None] = asyncio.Queue()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, None)
    hangup = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
    hangup = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)

    async with serving(config) as gateway:
        gateway.before_reload(formatter.hide_secrets_of)
        gateway.core.tasks.spawn(gateway.reload_on(hangup))
        accounts = ", ".join(config.accounts) or "none"
        url = published_url(config.state_dir)
        log.info("listening at %s; `laneway console` signs in there", url)
        if console:
            threading.Thread(target=invite, args=(config, url), daemon=True).start()
        log.info("serving; agents: %s; accounts: %s", ", ".join(config.agents), accounts)
        await signals.get()
        log.info("stopping; a second signal interrupts the running turns")
        second = asyncio.create_task(signals.get())
        second.add_done_callback(lambda _: gateway.hurry())
    second.cancel()
