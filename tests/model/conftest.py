import asyncio
import logging
import sys
import time

import pytest

import laneway.runtime.gateway  # noqa: F401
from laneway.runtime import directory


@pytest.fixture(autouse=True)
def no_remembered_routes():
    """Those of a test that planted a fault in routing would carry it into the next."""
    directory._route.cache_clear()


@pytest.fixture(autouse=True)
def stepped_clock(monkeypatch):
    """The runtime's stopwatches follow the event loop's clock, which the model moves."""
    for name, module in list(sys.modules.items()):
        if name.startswith("laneway.runtime") and vars(module).get("monotonic") is time.monotonic:
            monkeypatch.setattr(module, "monotonic", lambda: asyncio.get_running_loop().time())
    monkeypatch.setattr(logging.getLogger("laneway"), "propagate", False)
