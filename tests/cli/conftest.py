import pytest

from tests.cli.harness import Home
from tests.standins.discord import DiscordStandIn
from tests.standins.slack import SlackStandIn
from tests.standins.telegram import TelegramStandIn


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


@pytest.fixture
def fresh(home):
    """A home with no config yet."""
    (home.path / "laneway.toml").unlink()
    home.config = home.path / ".config/laneway/laneway.toml"
    return home


@pytest.fixture(params=[TelegramStandIn, SlackStandIn, DiscordStandIn], ids=lambda s: s.platform)
async def chat(request):
    async with request.param() as standin:
        standin.bot = standin.add_bot("home")
        yield standin
        assert not standin.violations
