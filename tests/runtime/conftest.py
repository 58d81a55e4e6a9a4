import logging
import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from laneway.store.database import Database
from tests.runtime.rig import Rig


@cache
def migrated_state():
    """A state folder with an empty SQLite database. Copying it is quicker than migrating."""
    folder = TemporaryDirectory(prefix="laneway-test-")
    with Database(Path(folder.name), None):
        return folder


@pytest.fixture
def migrated():
    return True


@pytest.fixture
async def rig(tmp_path, database_url, caplog):
    if database_url is None:
        shutil.copytree(migrated_state().name, tmp_path / "state")
    rig = Rig(tmp_path, database_url)
    yield rig
    if rig.gateway:
        rig.gateway.hurry()
        await rig.stop()
    records = caplog.get_records("call") + caplog.get_records("teardown")
    assert not [r.message for r in records if r.exc_info and r.levelno >= logging.ERROR]
