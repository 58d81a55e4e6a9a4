"""Large answers, each beside one a tenth of its size."""

import gc
import time
from importlib import import_module

from bench import probes
from bench.load import PATIENCE
from bench.rig import STANDINS, serving
from laneway.cli import GC_THRESHOLDS

SAMPLE = """\
## What changed

The **scheduler** now hands out `slots` in turn, so [no lane](https://example.com/a?b=c) starves.
배포는 내일입니다 🚀, and *a < b && c > d* still holds.

- One item, with ~~old~~ new words
  1. and a step within it

> Somebody said this.

```python
def share(slots: int) -> list[int]:
    return [n for n in range(slots) if n < 3]
```

| Lane | Turns |
| --- | --: |
| first | 12 |

"""


async def rendering(run):
    """Turning 100 KB and 1 MB of mixed Markdown into messages. The least CPU time of three."""
    gc.set_threshold(*GC_THRESHOLDS)
    for platform in run.among(STANDINS):
        split = import_module(f"laneway.platforms.{platform}.markup").split
        small, large = (
            min(_cpu_ms(split, size) for _ in range(run.size(3, 1))) for size in (10**5, 10**6)
        )
        yield platform, {"100_kb_ms": small, "1_mb_ms": large, "ratio": large / small}


def _cpu_ms(split, size):
    text, began = SAMPLE * (size // len(SAMPLE.encode())), time.process_time()
    split(text)
    return (time.process_time() - began) * 1000


async def answers(run):
    """A 1 MB answer, and 10,000 chunks of 20 characters, from the question to the last post.

    Each is so long that it is posted as its opening and a file.
    """
    orders = {
        "100 KB": "stream 1 100000",
        "1 MB": "stream 1 1000000",
        "1,000 chunks": "stream 1000 20",
        "10,000 chunks": "stream 10000 20",
    }
    for platform in run.among(STANDINS):
        async with serving(run, platform) as (gateway, on):
            (seat,) = on.chats(1)
            await on.load.ask(seat, "stream 1 100")
            for name, order in orders.items():
                with probes.cost(gateway.pid) as used:
                    await _ask_for_a_file(on.standin, seat, order)
                figures = {"total_ms": used.seconds * 1000, "cpu_ms": used.cpu * 1000}
                yield f"{platform}, {name}", figures | {"posts": len(on.standin.posts)}


async def _ask_for_a_file(standin, seat, order):
    standin.posts.clear()
    await standin.say(seat.bot, seat.chat, seat.user, f"ping 0 {order}", thread=seat.thread)
    await standin.until(lambda: any("answer.md" in post.text for post in standin.posts), PATIENCE)


async def attachments(run):
    """A message with ten files of 100 KB, and of 10 MB, until its answer."""
    for platform in run.among(STANDINS):
        async with serving(run, platform) as (gateway, on):
            (seat,) = on.chats(1)
            await on.load.ask(seat)
            for name, size in {"100 KB": 10**5, "10 MB": 10**7}.items():
                files = [(f"{n}.bin", "application/zip", bytes(size)) for n in range(10)]
                with probes.cost(gateway.pid) as used:
                    await on.load.ask(seat, files=files)
                figures = {"total_ms": used.seconds * 1000, "cpu_ms": used.cpu * 1000}
                memory = probes.memory_mib(probes.tree(gateway.pid)[:1])
                yield f"{platform}, {name}", figures | {"memory_mib": memory}
