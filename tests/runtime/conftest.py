import logging

import pytest

from tests.runtime.rig import Rig


@pytest.fixture
async def rig(tmp_path, database_url, caplog):
    rig = Rig(tmp_path, database_url)
    yield rig
    if rig.gateway:
        rig.gateway.hurry()
        await rig.stop()
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert not [r.message for r in records if r.exc_info and r.levelno >= logging.ERROR]
