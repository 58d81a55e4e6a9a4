"""What a sandbox can reach. Every server here is the test's own."""

import asyncio
import base64
import os
import ssl
from contextlib import suppress

import pytest
import trustme
from aiohttp import web

from laneway.agents.sandbox.enter import can_limit_root
from laneway.agents.sandbox.network import PROXY_PORT, PROXY_URL
from laneway.domain.errors import AgentError
from laneway.domain.work import Prompt, RefusedHost, ToolServer
from tests.agents.rig import Ears, until
from tests.agents.site import Thread
from tests.support import island

CURL = "curl -sm 20"


class Web:
    """Answers at every address, on the web's ports and on 8080."""

    def __init__(self, authority):
        self.authority = authority
        self.requests = []
        self.abandoned = False

    async def handle(self, request):
        self.requests.append(request)
        if request.path == "/slow":
            try:
                await asyncio.Event().wait()
            finally:
                self.abandoned = True
        size = len(await request.read())
        return web.Response(text=f"{request.host}{request.path_qs} {size}")


@pytest.fixture
async def server(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("*.example.com", "*.example.org").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    server = Web(str(tmp_path / "company.pem"))
    app = web.Application(client_max_size=2**26)
    app.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    for port in (80, 8080, 443):
        await web.TCPSite(runner, "0.0.0.0", port, ssl_context=tls if port == 443 else None).start()
    yield server
    await runner.cleanup()


def refused(lane):
    return [update.host for update in lane.ears.updates if isinstance(update, RefusedHost)]


async def test_listed_hosts_are_reached_with_the_companys_authority(site, server, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", server.authority)
    lane = Thread(site.agent(hosts=("docs.example.com", "*.example.org")))
    assert await lane.sh(f"{CURL} https://docs.example.com/a?b") == "docs.example.com/a?b 0"
    upload = f"head -c 5000000 /dev/zero | {CURL} -T - http://a.example.org/up"
    assert await lane.sh(upload) == "a.example.org/up 5000000"
    assert refused(lane) == []


async def test_other_hosts_are_refused_and_named_once_in_a_turn(site, server):
    lane = Thread(site.agent(hosts=("docs.example.com",)))
    urls = "https://other.example.com http://other.example.com http://docs.example.com:8080"
    said = await lane.sh(f"{CURL} {urls}")
    assert "has not opened other.example.com. Call the tool request_access" in said
    assert refused(lane) == ["other.example.com", "docs.example.com:8080"]
    for url in (f"http://{island.PUBLIC}", "http://docs.example.com", "http://localhost:8080"):
        assert not await lane.can(f"{CURL} --noproxy '*' {url}")
    assert server.requests == []


@pytest.mark.parametrize("hosts", [("*",), ("*.example.org",)])
async def test_no_pattern_opens_a_private_address(site, server, hosts):
    lane = Thread(site.agent(hosts=hosts))
    names = [f"{name}.example.org" for name in ("loop", "self", "intranet", "metadata")]
    names += ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", island.PRIVATE, island.METADATA]
    said = await lane.sh(f"{CURL} --noproxy '' {' '.join(f'http://{name}' for name in names)}")
    assert said.count("has not opened") == len(names)
    assert server.requests == []
    assert await lane.can(f"{CURL} -f http://a.example.org")


async def test_the_operator_can_list_a_private_host_and_a_local_port(site, server):
    lane = Thread(site.agent(hosts=("intranet.example.org", "localhost:8080")))
    assert await lane.can(f"{CURL} -f http://intranet.example.org")
    assert await lane.can(f"{CURL} -f --noproxy '*' http://localhost:8080")
    assert not await lane.can(f"{CURL} -f http://localhost")


async def test_a_variable_or_a_setting_moves_the_model(site, server):
    (site.home / ".codex").mkdir()
    config = '[model_providers.own]\nbase_url = "http://intranet.example.org/v1"'
    (site.home / ".codex/config.toml").write_text(config)
    lane = Thread(site.agent(preset="codex", env={"OLLAMA_BASE_URL": "http://127.0.0.1:8080/v1"}))
    assert await lane.can(f"{CURL} -f http://127.0.0.1:8080 && {CURL} -f intranet.example.org")


async def test_a_grant_opens_a_public_host_at_once_and_for_one_audience(site, server):
    agent, fetch = site.agent(preset="claude"), f"{CURL} -f http://other.example.com"
    lane, stranger, gate = Thread(agent), Thread(agent, "C2"), site.memory / "gate"
    turn = await lane.begin(f"wait {gate} ; sh {fetch}")
    lane.context.open_hosts(["other.example.com"])
    assert not await stranger.can(fetch)
    gate.touch()
    assert await turn == "other.example.com/ 0"
    assert refused(lane) == []

    assert await lane.can(fetch, hosts=("other.example.com",))
    assert not await lane.can(fetch)
    assert not await lane.can(f"{CURL} -f intranet.example.org", hosts=("intranet.example.org",))


async def test_a_shared_process_takes_no_grant_and_names_no_host(site, server):
    lane = Thread(site.agent(lanes_per_process=2))
    assert not await lane.can(f"{CURL} -f http://other.example.com", hosts=("other.example.com",))
    assert refused(lane) == []
    with pytest.raises(AgentError, match="only its `hosts` in the config"):
        lane.context.open_hosts(["other.example.com"])


async def test_a_plain_agent_has_the_same_network_from_its_first_moment(site, server):
    lane, ears = Thread(site.agent(protocol="plain", command=("sh",))), Ears()
    async with lane.agent.open(lane.seat, None) as context:
        script = f"{CURL} -f other.example.com; {CURL} docs.example.com"
        await context.prompt(Prompt(script, hosts=("docs.example.com",)), ears)
    assert ears.text == "docs.example.com/ 0"
    assert RefusedHost("other.example.com") in ears.updates


async def test_of_the_gateway_only_the_tools_are_served(site, server):
    lane = Thread(site.agent(), tools=ToolServer("laneway", "http://127.0.0.1:8080/mcp", "token"))
    assert await lane.sh(f"{CURL} -d abc {PROXY_URL}/mcp") == "127.0.0.1:8080/mcp 3"
    for url in (f"{PROXY_URL}/api", f"{PROXY_URL}/mcp/../api", "http://127.0.0.1:8080/mcp"):
        assert not await lane.can(f"{CURL} -f --path-as-is {url}")
    assert len(server.requests) == 1


async def test_a_server_hears_when_its_client_has_gone(site, server):
    lane = Thread(site.agent(hosts=("docs.example.com",)))
    assert not await lane.can("curl -m 0.5 http://docs.example.com/slow")
    await until(lambda: server.abandoned)


async def test_clients_that_hang_up_at_any_point_use_up_nothing(site, server):
    script = """
import socket, struct
asks = b"CONNECT docs.example.com:80 HTTP/1.1", b"GET http://docs.example.com/slow HTTP/1.1"
for number in range(600):
    with socket.create_connection(("127.0.0.1", %d)) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", number %% 2, 0))
        client.sendall((asks[number %% 3 == 0] + b"\\r\\nHost: a\\r\\n\\r\\n")[: 40 + number %% 20])
"""
    (site.memory / "rude.py").write_text(script % PROXY_PORT)
    lane = Thread(site.agent(hosts=("docs.example.com",)))
    assert await lane.can(f"python3 {site.memory}/rude.py")
    assert await lane.can(f"{CURL} -f --retry 5 --retry-all-errors http://docs.example.com")


async def test_a_companys_proxy_gets_what_is_open_and_nothing_else(site, server):
    heard = []

    async def proxy(reader, writer):
        heard.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    url = f"http://ann:p%40ssword@{island.PRIVATE}:3128"
    env = {"HTTPS_PROXY": url, "http_proxy": url, "NO_PROXY": "a.example.org"}
    hosts = ("docs.example.com", "*.example.org", "localhost:8080")
    tools = ToolServer("laneway", "http://127.0.0.1:8080/mcp", "token")
    lane = Thread(site.agent(env=env, hosts=hosts), tools=tools)
    async with await asyncio.start_server(proxy, island.PRIVATE, 3128):
        through = "https://unknown.example.org http://docs.example.com/a"
        past = f"http://a.example.org http://localhost:8080 {PROXY_URL}/mcp"
        await lane.sh(f"{CURL} {through} {past} http://other.example.com intranet.example.org")

    lines = [head.partition(" HTTP/")[0] for head in heard]
    assert lines == ["CONNECT unknown.example.org:443", "GET http://docs.example.com/a"]
    assert all(base64.b64encode(b"ann:p@ssword").decode() in head for head in heard)
    assert len(server.requests) == 3
    assert "ssword" not in await lane.run("env")


async def test_a_refusal_by_the_companys_proxy_leaves_no_way_to_ask_it_again(site):
    heard = []

    async def proxy(reader, writer):
        while line := await reader.readline():
            heard.append(line)
            if line == b"\r\n":
                writer.write(b"HTTP/1.1 403 Not today\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    script = f"""
import socket
client = socket.create_connection(("127.0.0.1", {PROXY_PORT}))
ask = b"CONNECT %s.example.com:443 HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n"
client.sendall(ask % b"docs" + ask % b"other")
print(client.recv(4096))
"""
    (site.memory / "twice.py").write_text(script)
    env = {"HTTPS_PROXY": f"http://{island.PRIVATE}:3128"}
    lane = Thread(site.agent(env=env, hosts=("docs.example.com",)))
    async with await asyncio.start_server(proxy, island.PRIVATE, 3128):
        assert "proxy answered 403 Not today" in await lane.sh(f"python3 {site.memory}/twice.py")
    assert b"other" not in b"".join(heard)


async def test_https_passes_through_the_companys_proxy(site, server):
    async def proxy(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        onward = await asyncio.open_connection(island.PUBLIC, 443)
        await asyncio.gather(copy(reader, onward[1]), copy(onward[0], writer))

    async def copy(reader, writer):
        with suppress(OSError, RuntimeError):
            while chunk := await reader.read(4096):
                writer.write(chunk)
        writer.close()

    env = {"HTTPS_PROXY": f"{island.PRIVATE}:3128", "CURL_CA_BUNDLE": server.authority}
    lane = Thread(site.agent(env=env, hosts=("unknown.example.org",)))
    async with await asyncio.start_server(proxy, island.PRIVATE, 3128):
        assert await lane.sh(f"{CURL} https://unknown.example.org") == "unknown.example.org/ 0"


async def test_nonsense_gets_an_answer_and_harms_nothing(site, server):
    lane = Thread(site.agent(hosts=("*",)))
    for target in ("ftp://docs.example.com/", "http://[/", "http://a:99999/", "/", "http://*/"):
        asked = f"{CURL} -o /dev/null -w '%{{http_code}}' --request-target '{target}' {PROXY_URL}"
        assert await lane.sh(asked) in ("400", "403"), target
    assert "can't be reached" in await lane.sh(f"{CURL} http://unknown.example.org")
    assert await lane.can(f"{CURL} -f docs.example.com")


async def test_each_sandbox_has_its_own_limit_on_processes(site):
    agent = site.agent(max_processes=40)
    lane, other = Thread(agent), Thread(agent, "C2")
    start = "for n in $(seq 400); do sleep 60 >/dev/null 2>&1 & echo $n; done 2>/dev/null"
    started = [int((await one.sh(start)).split()[-1]) for one in (lane, other)]
    most = 40 if os.geteuid() else 340 if can_limit_root() else 400
    assert all(20 < count <= most for count in started), started
