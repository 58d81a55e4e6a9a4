"""The `bwrap` program: how it is called, and whether it works on this machine."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Self

from msgspec import Struct

from laneway.agents.sandbox.mounts import Mount, outermost_first

_GRAFT = (sys.executable, "-I", "-S", str(Path(__file__).with_name("graft.py")))
_TIMEOUT = 30
_CAP_SYS_ADMIN = 21
# What root needs to work on other users' files. None of these can undo or get round a mount.
_ROOT_KEEPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID")
_HARMLESS_DEVICES = ("shm", "fuse", "kvm", "dri", "nvidia*")


class SandboxError(OSError):
    """Its text is a clause that names the cause."""


class Bubblewrap(Struct, frozen=True):
    path: str

    @classmethod
    def find(cls) -> Self:
        """Prove that a sandbox starts and takes a further mount. This blocks for a moment."""
        if sys.platform != "linux":
            raise SandboxError("bubblewrap runs only on Linux")
        if (path := shutil.which("bwrap")) is None:
            raise SandboxError("bubblewrap (`bwrap`) is not on PATH")
        found = cls(str(Path(path).absolute()))
        try:
            _try_out(found)
        except OSError as error:
            raise SandboxError(f"bubblewrap doesn't work here ({error})") from None
        return found

    def options(self, mounts: Iterable[Mount]) -> list[str | Path]:
        """Everything stays as it is, but for the process ids, root's powers and these mounts."""
        options: list[str | Path] = ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]
        if maps_users():
            options += ["--unshare-user"]
        if os.geteuid() == 0:
            options += _taming_root()
        return options + [word for mount in outermost_first(mounts) for word in mount.arguments()]


@cache
def _try_out(bwrap: Bubblewrap) -> None:
    ours, theirs = socket.socketpair()
    ours.settimeout(_TIMEOUT)
    fd = theirs.fileno()
    command = [bwrap.path, "--info-fd", str(fd), *bwrap.options([])]
    with ours, ours.makefile() as heard:
        with theirs:
            trial = subprocess.Popen(
                [*command, "/bin/sh", "-c", "echo up; read _"],
                stdin=fd,
                stdout=fd,
                stderr=fd,
                pass_fds=[fd],
                env={},
            )
        try:
            said = ""
            for line in heard:
                if line == "up\n":
                    return graft(json.loads(said)["child-pid"], [Mount("read", Path("/etc"))])
                said += line
        finally:
            trial.kill()
            trial.wait()
    raise SandboxError(" ".join(said.rpartition("}")[2].split()) or "it gave no reason")


def graft(init: int, mounts: Iterable[Mount]) -> None:
    """Add mounts to the running sandbox whose first process this is. This blocks."""
    words = [word for one in outermost_first(mounts) for word in (one.kind, one.origin, one.target)]
    try:
        done = subprocess.run(
            [*_GRAFT, str(init), *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=_TIMEOUT,
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"a mount took more than {_TIMEOUT} s") from None
    if done.returncode:
        raise SandboxError(done.stderr.decode(errors="replace").strip())


@cache
def maps_users() -> bool:
    """Whether sandboxes need a user namespace, in which other users' files belong to nobody."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return os.geteuid() != 0 or not int(status["CapEff"], 16) >> _CAP_SYS_ADMIN & 1


def _taming_root() -> list[str | Path]:
    options: list[str | Path] = ["--cap-drop", "ALL"]
    # Without SETFCAP, root can't start a sandbox of its own inside this one.
    for capability in (*_ROOT_KEEPS, "NET_BIND_SERVICE", "SETFCAP"):
        options += ["--cap-add", f"CAP_{capability}"]
    # Root could read any file straight from the disk's device.
    options += ["--dev", "/dev"]
    for device in (found for name in _HARMLESS_DEVICES for found in Path("/dev").glob(name)):
        options += ["--dev-bind", device, device]
    return options
