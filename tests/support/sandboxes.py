"""The sandbox, on machines where it works."""

import os
import re
import secrets
import socket
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from laneway.agents.launch import Unconfined
from laneway.agents.sandbox.bubblewrap import Bubblewrap, SandboxError
from laneway.agents.sandbox.files import Secrets
from laneway.agents.sandbox.hiding import Sandbox
from laneway.agents.sandbox.launcher import Closed

try:
    BWRAP, FAULT = Bubblewrap.find(), None
except SandboxError as error:
    BWRAP, FAULT = None, str(error)

KIND = "bubblewrap" if BWRAP else "none"
"""The value for `agents.NAME.sandbox`."""

needs_sandbox = pytest.mark.skipif(BWRAP is None, reason=f"needs a sandbox: {FAULT}")


def launcher(*private):
    """The sandbox if it works. `private` are folders of laneway's own, such as the state's."""
    return Closed(BWRAP.path, Secrets(private)) if BWRAP else Unconfined()


def around(state_dir, *private):
    return BWRAP and Sandbox(BWRAP, state_dir, lambda: private)


def pid_flags():
    """With these, a scripted agent gives pids as this process sees them."""
    return ("--registrar", registrar()) if BWRAP else ()


@cache
def registrar():
    """The name of an abstract socket that answers a handle on a process with its pid."""
    name = f"laneway-test-{secrets.token_hex(8)}"
    listener = socket.create_server("\0" + name, family=socket.AF_UNIX)

    def serve():
        while True:
            with listener.accept()[0] as caller, suppress(OSError, ValueError):
                _, [handle], *_ = socket.recv_fds(caller, 1, 1)
                facts = Path(f"/proc/self/fdinfo/{handle}").read_bytes()
                os.close(handle)
                caller.sendall(re.search(rb"^Pid:\s*(\S+)", facts, re.MULTILINE)[1])

    threading.Thread(target=serve, daemon=True).start()
    return name
