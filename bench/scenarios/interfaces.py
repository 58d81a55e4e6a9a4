"""The terminal and the HTTP API, for talking and for reports."""

import asyncio
import os
import statistics
import sys
from functools import partial
from urllib.parse import quote

import aiohttp

from bench import probes, seed
from bench.rig import CHATS, INSTANT, laneway

_OPEN = """async ([path, selector]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const [began, old] = [performance.now(), document.querySelector(".view")];
    location.hash = `#/${path}`;
    do await frame();
    while (old.isConnected || !document.querySelector(`main ${selector}`));
    // A frame's callbacks run before it is painted, and a timer after.
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now() - began;
}"""


async def terminal(run):
    """`laneway ask`, from launch to exit, beside a running gateway and without one."""

    async def ask():
        assert "pong 1" in (await gateway.run("ask", "ping 1")).stdout

    async with laneway(run) as gateway:
        await ask()
        yield "beside a gateway", await probes.repeated(ask, run.seconds)
    yield "alone", await probes.repeated(ask, run.seconds)


async def api(run):
    """Turns through `POST /api/chat`, which the console uses: one at a time, and in 50 threads."""

    async def ask(thread=None):
        body = {"text": "ping 1", "thread": thread, "wait": True}
        async with http.post("/api/chat", json=body) as response:
            update = await response.json()
        assert "pong 1" in (message["text"] for message in update["messages"]), update
        return update["thread"]

    async with laneway(run) as gateway, _client(gateway) as http:
        threads = [partial(ask, await ask()) for _ in range(CHATS)]
        figures = await probes.repeated(threads[0], run.seconds)
        figures |= await probes.flood(threads, run.seconds, gateway.pid)
        yield "chat", figures | {"memory_mib": probes.memory_mib(probes.without_agent(gateway.pid))}


async def reports(run):
    """API calls and commands on a million turns in 100,000 sessions, made by `bench/seed.py`.

    The huge session has 30% of the turns. A command's time is from launch to exit.
    """
    gateway = await _seeded(run)
    huge = f"agent:{seed.AGENT}:{seed.HUGE}"
    paths = {
        "search, common word": f"/api/search?q={seed.COMMON}",
        "search, rare word": f"/api/search?q={seed.RARE}",
        "search, both": f"/api/search?q={seed.COMMON}+{seed.RARE}",
        "search, common Korean": f"/api/search?q={seed.COMMON_KOREAN}",
        "search, rare Korean": f"/api/search?q={seed.RARE_KOREAN}",
        "search, huge session": f"/api/search?q={seed.RARE}&session={quote(huge)}",
        "huge session": f"/api/sessions/{huge}",
        "huge transcript": f"/api/sessions/{huge}/transcript",
    }
    listings = (
        "sessions",
        "sessions?scope=shared",
        "sessions?q=nobody",
        "turns",
        "status",
        "usage",
        "usage/people",
    )
    listings += ("approvals", "pairings", "schedules", "chat/threads")
    paths |= {f"/api/{name}": f"/api/{name}" for name in listings} | {"/metrics": "/metrics"}
    commands = {
        "status": [],
        "sessions list": [],
        "sessions show": [huge],
        "sessions search": [seed.RARE],
        "sessions resolve": ["--ref", "slack:work:U0"],
        "why": ["1"],
        "db stats": [],
    }

    async def get(path):
        async with http.get(path) as response:
            await response.read()

    async with gateway, _client(gateway) as http:
        await get("/api/status")
        for name, path in paths.items():
            yield name, await probes.repeated(partial(get, path), run.size(2, 0.1))
        for name, more in commands.items():
            command = partial(gateway.run, *name.split(), *more)
            yield f"laneway {name}", await probes.repeated(command, run.size(4, 0))


async def console(run):
    """From a click on a link until the frame that shows the view's data, in Chromium.

    The data is that of `reports`. Each view is opened five times, coming from another one. `cpu_ms`
    is that of the browser and the gateway together.
    """
    from tests.web.browser import browser_page, sign_in

    huge = quote(f"agent:{seed.AGENT}:{seed.HUGE}", safe="")
    views = {
        "live": ("", ".figure"),
        "huge session": (f"sessions/{huge}", "article"),
        "search, common word": (f"search?q={seed.COMMON}", ".hit"),
        "search, rare word": (f"search?q={seed.RARE}", ".hit"),
        "turn": ("turns/1", ".facts"),
        "chat": ("chat", ".composer"),
        "why": ("why", "section.card"),
    }
    plain = ("route", "pairing", "schedules", "projects", "notes", "permissions")
    views |= {name: (name, ".card") for name in plain}
    # Last, because the gateway goes on adding up people after the chart is drawn.
    views |= {"usage, people": ("usage", "[data-key=Person]"), "usage": ("usage", ".chart")}

    async def open_view(view):
        await page.evaluate(_OPEN, ["notes?between", ".empty"])
        groups = probes.tree(os.getpid())[1:], probes.without_agent(gateway.pid)
        before = [*map(probes.cpu_seconds, groups)]
        waited = await page.evaluate(_OPEN, list(view))
        after = map(probes.cpu_seconds, groups)
        return waited, *((end - start) * 1000 for start, end in zip(before, after, strict=True))

    async with await _seeded(run) as gateway, browser_page(gateway.url) as page:
        await sign_in(page, gateway.url, gateway.headers["Authorization"].split()[1])
        for name, view in views.items():
            samples = [await open_view(view) for _ in range(run.size(5, 1))]
            medians = map(statistics.median, zip(*samples, strict=True))
            yield name, dict(zip(("median_ms", "cpu_ms", "gateway_cpu_ms"), medians, strict=True))


async def _seeded(run):
    gateway = laneway(run, agents={seed.AGENT: INSTANT})
    size = run.size([], ["--turns=20000", "--sessions=2000"])
    seeding = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.seed", gateway.state, *size
    )
    assert await seeding.wait() == 0
    return gateway


def _client(gateway):
    return aiohttp.ClientSession(gateway.url, headers=gateway.headers, raise_for_status=True)
