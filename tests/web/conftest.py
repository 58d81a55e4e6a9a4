from contextlib import asynccontextmanager

import pytest

from laneway import app
from laneway.domain.conversation import TERMINAL_ACCOUNT
from laneway.platforms.local.adapter import Terminals
from tests.runtime.conftest import migrated, rig  # noqa: F401
from tests.web.client import Api


@pytest.fixture
def with_terminals(monkeypatch):
    """The rig's gateway also takes terminals, as `serve` does."""

    @asynccontextmanager
    async def running(config, platforms, **options):
        with app.prepare_state(config.state_dir).listening() as listener:
            platforms = {**platforms, TERMINAL_ACCOUNT: Terminals(listener)}
            async with app.running(config, platforms, **options) as gateway:
                yield gateway

    monkeypatch.setattr("tests.runtime.rig.running", running)


@pytest.fixture
async def api(rig, with_terminals):  # noqa: F811
    """A client of the rig's gateway, once that is started."""
    async with Api(rig) as api:
        yield api
