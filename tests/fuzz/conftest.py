import pytest

from tests.runtime.rig import Rig


@pytest.fixture
async def rig(tmp_path, caplog):
    """The real runtime, which must meet nothing that it didn't expect."""
    rig = Rig(tmp_path, None)
    yield rig
    if rig.gateway:
        rig.gateway.hurry()
        await rig.stop()
    # A stand-in may choke on a spoiled id that comes back to it.
    ours = [record for record in caplog.get_records("call") if record.name != "aiohttp.server"]
    assert not [record.exc_info for record in ours if record.exc_info]
