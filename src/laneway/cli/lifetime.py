"""The life of `laneway serve`: one gateway, and another each time that a node loses its lease."""

from __future__ import annotations

import asyncio
import logging
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING

from laneway.app import serving
from laneway.cli.logs import hide_secrets
from laneway.config.schema import Config
from laneway.domain.errors import StoreError
from laneway.runtime.tasks import at_most
from laneway.web.door import published_url

# The runtime and the store are imported once `serving` listens, so that no terminal misses it.
if TYPE_CHECKING:
    from laneway.runtime.gateway import Gateway

log = logging.getLogger(__name__)

_BETWEEN_ATTEMPTS = 0.5


async def keep_serving(config: Config, on_first_start: Callable[[], None]) -> None:
    signals, has_served = _Signals(), False
    while True:
        try:
            async with serving(config) as gateway:
                gateway.reloader.listeners.append(hide_secrets)
                if not has_served:
                    on_first_start()
                has_served = True
                _announce(config)
                await signals.obey(gateway)
            config = gateway.config
        except StoreError as error:
            # At the first start it is most likely the config that is wrong.
            if not has_served:
                raise
            log.warning("%s", error)
        if not signals.stop.is_set():
            log.info("this node joins again as soon as the database answers")
            await at_most(None, signals.stop.wait(), _database_answers(config))
        if signals.stop.is_set():
            return


class _Signals:
    """They outlast a gateway, because a node that loses its lease starts another."""

    def __init__(self) -> None:
        self.stop = asyncio.Event()
        self._reload = asyncio.Event()
        self._gateway: Gateway | None = None
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, self._on_stop)
        loop.add_signal_handler(signal.SIGINT, self._on_stop)
        loop.add_signal_handler(signal.SIGHUP, self._reload.set)

    async def obey(self, gateway: Gateway) -> None:
        """Return when the gateway is to end."""
        self._gateway = gateway
        gateway.tasks.spawn(gateway.reload_on(self._reload))
        await at_most(None, self.stop.wait(), gateway.coordination.lost.wait())
        if self.stop.is_set():
            log.info("stopping; a second signal interrupts the running turns")

    def _on_stop(self) -> None:
        if self.stop.is_set() and self._gateway:
            self._gateway.hurry()
        self.stop.set()


def _announce(config: Config) -> None:
    accounts = ", ".join(config.accounts) or "none"
    url = published_url(config.state_dir)
    log.info("listening at %s; `laneway console` signs in there", url)
    log.info("serving; agents: %s; accounts: %s", ", ".join(config.agents), accounts)


async def _database_answers(config: Config) -> None:
    from laneway.store.cluster.signals import is_answering

    assert config.database_url
    await asyncio.sleep(_BETWEEN_ATTEMPTS)
    while not await is_answering(config.database_url):
        await asyncio.sleep(_BETWEEN_ATTEMPTS)
