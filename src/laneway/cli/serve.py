"""`laneway serve`."""

import gc
import logging
import threading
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
    # Nearly all that the start loads stays for good, so no collection need ever walk it.
    gc.disable()

    import uvloop

    from laneway.cli.lifetime import keep_serving
    from laneway.cli.logs import log_for_gateway
    from laneway.config.advice import advise
    from laneway.config.load import find_config
    from laneway.web.door import published_url

    def on_first_start() -> None:
        gc.freeze()
        gc.enable()
        if console:
            from laneway.cli.console import invite

            url = published_url(config.state_dir)
            threading.Thread(target=invite, args=(config, url), daemon=True).start()

    config = read_config(config_path)
    log_for_gateway(config, verbose=verbose, as_json=log_format == "json")
    log.info("config: %s; state: %s", find_config(config_path) or "none", config.state_dir)
    for advice in advise(config):
        log.warning("%s", advice)
    uvloop.run(keep_serving(config, on_first_start))
    log.info("stopped")
