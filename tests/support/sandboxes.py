"""The sandbox, on machines where it works."""

import os
import re
import socket
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from laneway.agents.sandbox.bubblewrap import Bubblewrap, find_bwrap
from laneway.agents.sandbox.files import OutOfSight, SandboxError
from laneway.agents.unconfined import Unconfined

try:
    BWRAP, FAULT = find_bwrap(), None
except SandboxError as error:
    BWRAP, FAULT = None, str(error)

KIND = "bubblewrap" if BWRAP else "none"
"""The value for `agents.NAME.sandbox`."""

_SCRATCH = TemporaryDirectory(prefix="laneway-test-")
PIDS = Path(_SCRATCH.name)

needs_sandbox = pytest.mark.skipif(BWRAP is None, reason=f"needs a sandbox: {FAULT}")


def launcher(*private):
    """The sandbox if it works. `private` are folders of laneway's own, such as the state's."""
    return Bubblewrap(BWRAP, OutOfSight(private, (Path.home(),))) if BWRAP else Unconfined()


def pid_flags():
    """With these, a scripted agent gives pids as this process sees them, if it may read `PIDS`."""
    return ("--registrar", _registrar()) if BWRAP else ()


@cache
def _registrar():
    """The path of a socket that answers a handle on a process with its pid."""
    name = str(PIDS / "socket")
    listener = socket.create_server(name, family=socket.AF_UNIX)

    def serve():
        while True:
            with listener.accept()[0] as caller, suppress(OSError, ValueError):
                _, [handle], *_ = socket.recv_fds(caller, 1, 1)
                facts = Path(f"/proc/self/fdinfo/{handle}").read_bytes()
                os.close(handle)
                caller.sendall(re.search(rb"^Pid:\s*(\S+)", facts, re.MULTILINE)[1])

    threading.Thread(target=serve, daemon=True).start()
    return name
