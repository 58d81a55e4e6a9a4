"""The MCP SDK's low-level server, without the rest of the SDK and without its idle polling.

The packages `mcp` and `mcp.server` import the client, the framework and their cryptography as
they start, which costs 11 MiB. So their own code is put off until something asks them for a name.
"""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from sse_starlette import EventSourceResponse

__all__ = ["Server", "ServerRequestContext", "StreamableHTTPSessionManager"]


@contextmanager
def _put_off(name: str) -> Iterator[None]:
    if name in sys.modules or (spec := find_spec(name)) is None:
        yield
        return
    sys.modules[name] = package = module_from_spec(spec)
    if parent := sys.modules.get(name.rpartition(".")[0]):
        setattr(parent, name.rpartition(".")[2], package)
    try:
        yield
    finally:
        vars(package)["__getattr__"] = partial(_catch_up, package)


def _catch_up(package: ModuleType, name: str) -> object:
    # Tools that look through all modules ask each for names such as `__wrapped__`.
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    del vars(package)["__getattr__"]
    assert package.__spec__ and package.__spec__.loader
    package.__spec__.loader.exec_module(package)
    return getattr(package, name)


with _put_off("mcp"), _put_off("mcp.server"):
    from mcp.server.context import ServerRequestContext
    from mcp.server.lowlevel import Server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


async def _wait_forever() -> None:
    await asyncio.Event().wait()


# From the SDK's first stream on, this would poll twice a second for a flag that is never set here.
EventSourceResponse._listen_for_exit_signal = staticmethod(_wait_forever)  # type: ignore[method-assign]
