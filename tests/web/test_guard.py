import re
import time
from urllib.parse import urlsplit

from laneway.web import logins, tickets
from laneway.web.api import build_api
from tests.web.client import sqlite_only

pytestmark = sqlite_only


def every_route():
    for path, methods in build_api().openapi()["paths"].items():
        for method in methods:
            yield method, re.sub(r"\{\w+\}", "1", path)
    for path in ("/", "/console/main.js", "/api/openapi.json", "/docs", "/nothing"):
        yield "get", path


def ticket_for(rig, token):
    return urlsplit(tickets.login_link(rig.url, token)).fragment.removeprefix("ticket=")


async def test_everything_needs_the_token(rig, api):
    await rig.start()
    for method, path in every_route():
        for given in (None, "Bearer", "Bearer wrong", "Bearer é", f"Basic {api.token}"):
            assert await api.status(method, path, authorization=given) == 401, (path, given)
    assert await api.status("GET", f"/api/status?token={api.token}", authorization=None) == 401
    for path in ("/", "/console/main.js", "/api/openapi.json", "/metrics"):
        assert await api.status("GET", path) == 200


async def test_only_the_gateways_own_names_and_pages_are_served(rig, api):
    await rig.start(server={"listen": "127.0.0.1:0", "hosts": ["Laneway.example.com"]})
    for host in ("localhost:1", "[::1]:7677", "10.0.0.5", "laneway.example.com"):
        assert await api.status("GET", "/api/status", host=host) == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "[", ""):
        assert await api.status("GET", "/api/status", host=host) == 403
    for origin in (rig.url, "https://laneway.example.com"):
        assert await api.status("POST", "/api/login", origin=origin) == 200
    for origin in ("null", "https://other.example", "http://127.0.0.1:1", "http://["):
        assert await api.status("POST", "/api/login", origin=origin) == 403


async def test_a_ticket_signs_in_once_and_does_nothing_else(rig, api, monkeypatch):
    await rig.start()
    ticket = {"authorization": f"Bearer {ticket_for(rig, api.token)}"}
    assert api.token not in ticket["authorization"]
    assert await api.status("GET", "/api/status", **ticket) == 401
    assert await api.status("DELETE", "/api/login", **ticket) == 401
    login = (await api.call("POST", "/api/login", 200, headers=ticket))["token"]
    assert api.token not in login
    await rig.restart()
    assert await api.status("POST", "/api/login", **ticket) == 401
    assert await api.status("GET", "/api/status", authorization=f"Bearer {login}") == 200

    monkeypatch.setattr(tickets, "LIFETIME", -1)
    expired = ticket_for(rig, api.token)
    extended = f"{int(time.time()) + 99}.{expired.partition('.')[2]}"
    for bad in (expired, extended, ticket_for(rig, "another gateway's")):
        assert await api.status("POST", "/api/login", authorization=f"Bearer {bad}") == 401


async def test_a_login_ends_with_a_sign_out_with_age_and_with_the_token(rig, api):
    async def log_in():
        return {"authorization": f"Bearer {(await api.post('/api/login'))['token']}"}

    await rig.start()
    one, other = await log_in(), await log_in()
    again = await api.call("POST", "/api/login", 200, headers=one)
    assert one["authorization"].endswith(again["token"])
    await api.call("DELETE", "/api/login", 204, headers=one)
    assert [await api.status("GET", "/api/status", **each) for each in (one, other)] == [401, 200]

    async with api.request("GET", "/api/chat/threads/t/events", other) as stream:
        await stream.content.readline()
        await api.delete("/api/login?everywhere=true")
        await api.post("/api/chat", text="not for them", thread="t", wait=True)
        assert b"not for them" not in await stream.read()

    old = await log_in()
    rig.skip(logins.LIFETIME)
    assert await api.status("GET", "/api/status", **old) == 401
    old = await log_in()
    await rig.restart(server={"listen": "127.0.0.1:0", "token": "another-long-enough-token"})
    assert await api.status("GET", "/api/status", **old) == 401


async def test_the_cookie_opens_the_consoles_files_and_nothing_more(rig, api):
    await rig.start()
    async with api.request("POST", "/api/login") as response:
        cookie, _, attributes = response.headers["set-cookie"].partition(";")
    assert "HttpOnly" in attributes
    assert api.token not in cookie
    for method, path in every_route():
        status = await api.status(method, path, authorization=None, cookie=cookie)
        assert status == (200 if path in ("/", "/console/main.js") else 401), path
    assert await api.status("GET", "/console/..%2Fguard.py") == 404


async def test_every_answer_has_a_strict_policy(rig, api):
    await rig.start()
    for headers in ({}, {"authorization": None, "accept": "text/html"}):
        async with api.request("GET", "/", headers) as response:
            policy = response.headers["content-security-policy"]
            assert response.content_type == "text/html"
            assert response.headers["referrer-policy"] == "no-referrer"
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


async def test_bad_bodies_are_refused_without_being_repeated(rig, api):
    await rig.start()
    as_json = {"content-type": "application/json"}

    async def endless():
        for _ in range(9):
            yield b" " * 2**20

    await api.call("POST", "/api/chat", 413, data=endless(), headers=as_json)
    for body in (b"{", b"[]", b'{"text": "private \\ud800"}', b'{"text": ["private"]}'):
        problem = await api.call("POST", "/api/chat", 422, data=body, headers=as_json)
        assert "private" not in problem["detail"]
        assert problem["detail"].startswith(("body: ", "text: "))
    for body in (b"\xff", b"[" * 100_000):
        await api.call("POST", "/api/chat", 400, data=body, headers=as_json)
    assert "1000000" in (await api.post("/api/chat", 422, text="x" * 1_000_001))["detail"]
    assert await api.get("/api/turns") == []
