import socket
import stat

import aiohttp
import pytest

from laneway.config.schema import Config, Server
from laneway.domain.errors import LanewayError
from laneway.web.door import api_token, front_door, published_url


def config_in(folder, **server):
    return Config.model_validate({"state_dir": folder, "server": server})


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as other:
        yield f"127.0.0.1:{other.getsockname()[1]}"


def test_a_chosen_port_that_is_in_use_is_an_error_that_names_the_key(tmp_path, taken):
    with (
        pytest.raises(LanewayError, match=r"already in use\. Set server\.listen"),
        front_door(config_in(tmp_path, listen=taken)),
    ):
        pass


def test_a_default_port_that_is_in_use_gives_way_to_a_free_one(tmp_path, taken, caplog):
    caplog.set_level("INFO")
    unset = Server.model_construct(set(), listen=taken)
    with front_door(Config(state_dir=tmp_path, server=unset)) as door:
        assert published_url(tmp_path) == door.url != f"http://{taken}"
    assert f"{taken} is taken" in caplog.text
    assert published_url(tmp_path) is None


def test_the_token_is_made_once_for_its_owner_alone(tmp_path):
    token = api_token(config_in(tmp_path))
    assert len(token) > 40
    assert api_token(config_in(tmp_path)) == token
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
    assert api_token(config_in(tmp_path, token="x" * 16)) == "x" * 16


async def test_health_is_open_and_says_nothing(rig):
    await rig.start()
    async with aiohttp.request("GET", f"{rig.url}/healthz") as response:
        assert (response.status, await response.text()) == (200, "ok")
        assert "server" not in response.headers
