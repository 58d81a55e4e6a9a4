"""What an agent fetches through its sandbox's proxy, beside the same with no sandbox."""

import asyncio
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench import probes
from bench.rig import INSTANT, serving

_BLOCK = bytes(probes.MIB)


class _Zeros(BaseHTTPRequestHandler):
    """The path is the number of bytes to send."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", size := int(self.path[1:]))
        self.end_headers()
        for sent in range(0, size, len(_BLOCK)):
            self.wfile.write(_BLOCK[: size - sent])

    def log_message(self, *_):
        pass


@contextmanager
def _server():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Zeros) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"localhost:{server.server_port}"
        server.shutdown()


async def proxy(run):
    """One download of 2 GiB, and 2,000 of 1 KB in a row, from a server on loopback.

    Each has a connection of its own, which in the sandbox is a tunnel, as for HTTPS. During the
    large one, another chat goes on asking. CPU and memory are the gateway's.
    """
    size, count = run.size(2048, 100) * probes.MIB, run.size(2000, 100)
    with _server() as host:
        variants = {"sandbox": {"hosts": [host]}, "no sandbox": {"sandbox": "none"}}
        for variant, keys in variants.items():
            agents = {"instant": INSTANT | keys}
            async with serving(run, "telegram", agents=agents) as (gateway, on):
                seat, other = on.chats(2)
                await on.load.once_each([seat, other])
                with probes.cost(gateway.pid) as used:
                    fetching = asyncio.create_task(on.load.ask(seat, f"fetch 1 {host}/{size}"))
                    waits = []
                    while not (await asyncio.wait([fetching], timeout=0.05))[0] or not waits:
                        waits.append(await on.load.ask(other))
                figures = {
                    "mib_per_s": size / probes.MIB / fetching.result(),
                    "cpu_per_gib_s": used.cpu / (size / 2**30),
                    "other_chat_ms": probes.spread(waits)["median_ms"],
                    "memory_mib": probes.memory_mib(probes.tree(gateway.pid)[:1]),
                }
                took = await on.load.ask(seat, f"fetch {count} {host}/1000")
                yield variant, figures | {"small_request_ms": took / count * 1000}
