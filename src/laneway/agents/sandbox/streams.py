"""Carrying bytes between a program in a sandbox and a server outside."""

import asyncio

from laneway.agents.launch import Service

CHUNK = 2**18

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ClosedHostError(Exception):
    """Its text is for the program that asked."""


def write(writer: asyncio.StreamWriter, data: bytes) -> None:
    """uvloop takes writing to a closed connection for a mistake in the program."""
    if not writer.is_closing():
        writer.write(data)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(CHUNK):
        write(writer, chunk)
        await writer.drain()
    if writer.can_write_eof() and not writer.is_closing():
        writer.write_eof()


async def splice(client: Stream, server: Stream, upload: Service = _copy) -> None:
    """Until both sides have finished, or the client's connection is gone."""
    try:
        async with asyncio.TaskGroup() as tasks:
            gone = tasks.create_task(client[1].wait_closed())
            gone.add_done_callback(lambda _: server[1].transport.abort())
            download = tasks.create_task(_copy(server[0], client[1]))
            await upload(client[0], server[1])
            await download
            client[1].close()
    except* OSError:
        client[1].transport.abort()
    finally:
        server[1].close()
