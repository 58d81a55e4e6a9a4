"""`status`, `console`, and the API of a real `serve`."""

import asyncio
import json
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from tests.cli.harness import eventually, finish, read_until
from tests.standins.telegram import TelegramStandIn


def post(url, token):
    with urlopen(Request(url, b"", {"authorization": f"Bearer {token}"}), timeout=60) as response:
        return json.load(response)


def log_in(link):
    url, _, ticket = link.strip().partition("/#ticket=")
    return post(f"{url}/api/login", ticket)["token"]


def test_status_needs_no_gateway_and_creates_nothing(home):
    assert "not running" in home.run("status").stdout
    assert "serve --console" in home.run("console", code=1).stderr
    assert not home.state.exists()


async def test_status_tells_a_running_gateway_from_a_killed_one(home):
    async with TelegramStandIn() as telegram:
        keys = telegram.add_bot("home").config.items()
        home.configure("[accounts.home]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys))

        def look():
            gateway = home.serve()
            home.start_held("ask")
            eventually(lambda: "home (telegram): connected" in home.run("status").stdout)
            running = home.json("status")
            gateway.kill()
            gateway.wait()
            return running, home.json("status")

        running, killed = await asyncio.to_thread(look)
    assert (running["running"], running["load"]["running"]) == (True, 1)
    assert running["url"].startswith("http://127.0.0.1:")
    assert (killed["running"], killed["accounts"][0]["problem"]) == (False, "not connected")


def test_serve_prints_one_link_and_opens_another(home):
    browser, opened = home.path / "browser", home.path / "opened"
    browser.write_text(
        f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])"
    )
    browser.chmod(0o700)
    home.env["BROWSER"] = str(browser)
    gateway = home.start("serve", "--console")
    links = [
        read_until(gateway.stdout, "\n"),
        eventually(lambda: opened.exists() and opened.read_text()),
    ]
    links.append(home.run("console", "--no-browser").stdout)
    token = (home.state / "token").read_text().strip()
    assert len({log_in(link) for link in links} - {token}) == 3
    assert opened.read_text() == links[1]
    gateway.terminate()
    assert token not in "".join([*links, finish(gateway).stderr])


def test_the_api_reloads_the_config_and_keeps_the_old_one_over_a_bad_one(home):
    home.serve()
    found = home.json("console")
    url, token = f"{found['url']}/api/reload", log_in(found["link"])
    home.configure("turns.max_concurrent = 7")
    assert post(url, token) == {"changed": ["turns"], "needs_restart": []}
    home.configure("turns.max_concurent = 9")
    with pytest.raises(HTTPError, match="409") as refusal:
        post(url, token)
    assert "max_concurrent" in json.load(refusal.value)["detail"]


def test_a_gateway_that_nobody_calls_loads_no_web_library(home):
    home.env["PYTHONPROFILEIMPORTTIME"] = "1"
    with (home.path / "imports").open("w") as imports:
        gateway = home.start("serve", stderr=imports)
    eventually(lambda: home.json("status")["running"])
    assert home.run("ask", "hi").stdout == "echo: hi\n"
    gateway.terminate()
    finish(gateway)
    loaded = {line.rpartition("|")[2].strip() for line in (home.path / "imports").open()}
    assert "sqlalchemy" in loaded
    assert not loaded & {"uvicorn", "fastapi", "starlette", "mcp", "prometheus_client"}
