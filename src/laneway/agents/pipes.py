"""A pipe that can be given to either event loop."""

import os
from contextlib import suppress
from typing import IO


class Pipe:
    """Takes over a file's descriptor, and closes it at most once.

    asyncio closes a pipe by its `close`. uvloop closes the descriptor itself and calls `close`
    afterwards, when another thread may have been given that number for a file or a socket.
    """

    def __init__(self, file: IO[bytes] | None) -> None:
        assert file is not None
        with file:
            self._fd = os.dup(file.fileno())
        self._identity = os.fstat(self._fd)

    def fileno(self) -> int:
        return self._fd

    def close(self) -> None:
        with suppress(OSError):
            if os.path.samestat(os.fstat(self._fd), self._identity):
                os.close(self._fd)
