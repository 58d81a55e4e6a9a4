import asyncio
import socket
import stat

import aiohttp
import pytest

from laneway.config.schema import Config, Server
from laneway.domain.errors import LanewayError
from laneway.web.door import api_token, front_door, published_url, tools_door
from laneway.web.server import Server as WebServer
from tests.runtime.rig import until
from tests.web.client import sqlite_only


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


@sqlite_only
async def test_an_agent_can_first_call_its_tools_during_the_drain(rig):
    await rig.start()
    message = await rig.say(f"do: wait {rig.folder / 'gate'} ; mcp sessions_list {{}}")
    await until(lambda: rig.prompts(message.text))
    stopping = asyncio.create_task(rig.stop())
    await asyncio.sleep(0.1)
    rig.release("gate")
    await stopping
    [answer] = rig.texts(message, "answer")
    assert "agent:coder:discord:work:chat:C1" in answer


@sqlite_only
async def test_a_terminals_own_door_has_only_the_tools(rig):
    await rig.start()
    with tools_door() as door:
        async with WebServer(door, rig.gateway) as server:
            server.open()
            for path, status in (
                ("/mcp", 401),
                ("/api/status", 404),
                ("/", 404),
                ("/healthz", 404),
            ):
                async with aiohttp.request("POST", door.url + path) as response:
                    assert response.status == status
