import pytest

from tests.e2e.rig import STANDINS, Office


@pytest.fixture(params=STANDINS)
async def office(request, tmp_path):
    async with STANDINS[request.param]() as standin:
        yield Office(standin, tmp_path)
