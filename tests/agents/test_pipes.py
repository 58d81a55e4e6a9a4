import asyncio
import os

import pytest
import uvloop

from laneway.agents.pipes import Pipe


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_closing_a_pipe_spares_a_file_that_took_its_number(run):
    opened = []

    class Raced(Pipe):
        def close(self):
            # As another thread might, until the pipe's number is taken if it is free.
            while not opened or opened[-1] < self.fileno():
                opened.append(os.open(os.devnull, os.O_RDONLY))
            super().close()

    async def connect_and_close(pipe):
        loop = asyncio.get_running_loop()
        transport, _ = await loop.connect_read_pipe(asyncio.Protocol, pipe)
        transport.close()
        await asyncio.sleep(0.01)

    reading, writing = os.pipe()
    run(connect_and_close(Raced(os.fdopen(reading, "rb"))))

    assert opened
    for descriptor in opened:
        assert os.path.samestat(os.fstat(descriptor), os.stat(os.devnull))  # noqa: PTH116
        os.close(descriptor)
    with pytest.raises(BrokenPipeError):
        os.write(writing, b"nobody reads")
    os.close(writing)
