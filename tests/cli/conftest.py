import pytest

from tests.cli.harness import Home


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    home.close()


@pytest.fixture(params=["alone", "beside serve"])
def anywhere(request, home):
    """A home in which terminals run their own lanes, and then one in which a gateway does."""
    if request.param == "beside serve":
        home.serve()
    return home
