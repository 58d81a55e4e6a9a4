"""`laneway console`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from laneway.cli import output
from laneway.cli.options import AsJson, ConfigPath, read_config_offline
from laneway.domain.errors import LanewayError

if TYPE_CHECKING:
    from laneway.config.schema import Config


def console(
    config_path: ConfigPath = None,
    browser: Annotated[bool, typer.Option(help="Open the console, where there is one.")] = True,
    as_json: AsJson = False,
) -> None:
    """Open the web console, and print a link that signs in to it."""
    from laneway.web.door import serving_at

    config = read_config_offline(config_path)
    if not (url := serving_at(config.state_dir)):
        raise LanewayError(
            f"No gateway is running on {config.state_dir}. `laneway serve --console` starts one."
        )
    if as_json:
        output.say_json({"url": url, "link": _link(config, url)})
    else:
        invite(config, url, browser=browser)


def invite(config: Config, url: str, *, browser: bool = True) -> None:
    """Print a login link and open another. This can block for as long as the browser runs."""
    import webbrowser

    output.say(_link(config, url))
    if sys.stdout.isatty():
        output.hint("That link signs in to the console. It works once, within an hour.")
    if browser and _has_a_screen():
        webbrowser.open(_link(config, url))


def _link(config: Config, url: str) -> str:
    from laneway.web.door import api_token
    from laneway.web.tickets import login_link

    return login_link(url, api_token(config))


def _has_a_screen() -> bool:
    """Elsewhere, Python would start a text browser, which can't show the console."""
    return sys.platform == "darwin" or any(
        map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
