"""`laneway serve`."""

import logging
from typing import Annotated, Literal

import typer

from laneway.cli.options import ConfigPath, read_config

log = logging.getLogger(__name__)


def serve(
    config_path: ConfigPath = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log more.")] = False,
    log_format: Annotated[Literal["text", "json"], typer.Option(help="How to log.")] = "text",
    console: Annotated[bool, typer.Option("--console", help="Open the web console.")] = False,
) -> None:
    """Run the gateway."""
    import uvloop

    from laneway.cli.lifetime import keep_serving
    from laneway.cli.logs import log_for_gateway
    from laneway.config.advice import advise
    from laneway.config.load import find_config

    config = read_config(config_path)
    log_for_gateway(config, verbose=verbose, as_json=log_format == "json")
    log.info("config: %s; state: %s", find_config(config_path) or "none", config.state_dir)
    for advice in advise(config):
        log.warning("%s", advice)
    uvloop.run(keep_serving(config, console))
    log.info("stopped")
