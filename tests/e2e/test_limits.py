"""Endless input of each kind is refused by a gateway that has little memory to spare."""

import asyncio
import sys
from urllib.parse import urlsplit

import psutil
import pytest

from tests.e2e.rig import Office
from tests.standins.telegram import TelegramStandIn
from tests.support import sandboxes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's prlimit")

SPARE_BYTES = 400 * 2**20


async def post_endlessly(served, path):
    """Send a body of a gigabyte for as long as it is read, and give the reply's first line."""
    url = urlsplit(served.url)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    headers = {"Host": url.netloc, "Transfer-Encoding": "chunked", **served.headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    writer.write(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode())
    reply = asyncio.create_task(reader.readline())
    for _ in range(1024):
        if reply.done():
            break
        writer.write(b"100000\r\n" + b" " * 2**20 + b"\r\n")
        await asyncio.wait([reply], timeout=0.02)
    writer.transport.abort()
    return await reply


async def test_floods_are_refused_under_a_cap_on_memory(tmp_path):
    async with TelegramStandIn(strict=False) as standin:
        office = Office(standin, tmp_path)
        office.config["agents"] |= {
            "talker": {"command": ["yes"], "protocol": "plain", "sandbox": sandboxes.KIND},
            "one-liner": {"command": ["cat", "/dev/zero"], "sandbox": sandboxes.KIND},
        }
        office.config["bindings"] = [{"account": "work", "on_call": ["talker", "one-liner"]}]
        async with office.open(progress="quiet", drain_timeout=0):
            gateway = psutil.Process(office.served.pid)
            cap = gateway.memory_info().data + SPARE_BYTES
            gateway.rlimit(psutil.RLIMIT_DATA, (cap, cap))

            await office.say("talker: go")
            await office.answer("passed the limit of 4,000,000 characters")
            await office.say("one-liner: go")
            await office.answer("32 MiB")
            assert b" 413 " in await post_endlessly(office.served, "/api/chat")

            await office.say(f"do: wait {office.gate}")
            for number in range(600):
                await office.say(f"flood {number}")
            await office.answer("The limit of 500 waiting messages")
            bobs_chat = standin.direct(office.bot, office.bob)
            await office.exchange("still there?", chat=bobs_chat, user=office.bob)
        assert "MemoryError" not in office.served.whole_log
