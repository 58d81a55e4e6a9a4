"""The `Launcher` that closes a program in with `bwrap`, and whether it works on this machine."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

from laneway.agents.launch import Launch, Mount, Tree
from laneway.agents.sandbox import files, tree
from laneway.agents.sandbox.files import Cover, Link, OutOfSight, SandboxError

_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# AppArmor lets the namespace be made, and refuses bubblewrap's first step inside it.
_APPARMOR_SIGNS = re.compile("setting up uid map|RTM_NEWADDR")
_NAMESPACES = ("user", "pid", "net", "ipc", "uts")


class Bubblewrap:
    confines = True

    def __init__(self, path: str, out_of_sight: OutOfSight) -> None:
        """`path` comes from `find_bwrap`."""
        self._path = path
        self._out_of_sight = out_of_sight

    def start(self, launch: Launch) -> Tree:
        return tree.SandboxedTree(self._path, _options(launch, self._out_of_sight), launch)

    def command_line(self, launch: Launch) -> list[str]:
        variables = [word for pair in launch.env.items() for word in ("--setenv", *pair)]
        job = ["--die-with-parent", "--new-session", "--clearenv", *variables]
        return [self._path, *job, *_options(launch, self._out_of_sight), "--", *launch.command]


def find_bwrap() -> str:
    """Prove that a sandbox starts and can be added to. The first call blocks for a moment."""
    if sys.platform != "linux":
        raise SandboxError("bubblewrap runs only on Linux")
    if (found := shutil.which("bwrap")) is None:
        raise SandboxError("bubblewrap (`bwrap`) is not on PATH")
    try:
        _try_out(path := str(Path(found).absolute()))
    except OSError as error:
        raise SandboxError(f"bubblewrap doesn't work here ({error})") from None
    return path


def remedy(fault: str) -> str:
    """What makes bubblewrap work, after `find_bwrap` has failed with this."""
    bwrap = shutil.which("bwrap")
    if bwrap and _APPARMOR_SIGNS.search(fault) and _apparmor_restricts():
        profile = (
            f'abi <abi/4.0>, profile laneway-bwrap "{Path(bwrap).resolve()}" '
            "flags=(unconfined) { userns, }"
        )
        file = "/etc/apparmor.d/laneway-bwrap"
        command = f"echo {shlex.quote(profile)} | sudo tee {file} && sudo apparmor_parser -r {file}"
        return f"Have AppArmor allow bubblewrap its user namespaces with `{command}`"
    if bwrap:
        return "Allow user namespaces (on Linux 5.14 or later; for Docker, see docs/running.md)"
    return "Install bubblewrap (on Linux 5.14 or later, with user namespaces allowed)"


def _apparmor_restricts() -> bool:
    return _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_bytes().strip() == b"1"


def _options(launch: Launch, out_of_sight: OutOfSight) -> list[str]:
    options = [*(f"--unshare-{name}" for name in _NAMESPACES), "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        # Without it, root can't start a sandbox inside this one, as Codex does.
        options += ["--cap-add", "CAP_SETFCAP"]
    # Root can write to /proc/sys without any capability.
    options += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
    options += ["--tmpfs", "/tmp", "--symlink", "../tmp", "/var/tmp"]
    for mount in files.plan(launch, out_of_sight):
        options += _mounting(mount)
    return [*options, "--remount-ro", "/", "--chdir", str(launch.cwd)]


def _mounting(mount: Mount | Cover | Link) -> list[str]:
    path = str(mount.path)
    if isinstance(mount, Link):
        return ["--symlink", str(mount.target), path]
    if isinstance(mount, Cover):
        return ["--tmpfs", path] if mount.is_folder else ["--ro-bind", os.devnull, path]
    writable = "--dev-bind" if mount.path.is_relative_to("/dev") else "--bind"
    return [writable if mount.writable else "--ro-bind", str(mount.source or path), path]


@cache
def _try_out(bwrap: str) -> None:
    ours, theirs = socket.socketpair()
    ours.settimeout(tree.TIMEOUT)
    fd = theirs.fileno()
    launch = Launch(("/bin/sh", "-c", "echo up; read _"), Path("/"), {})
    command = [bwrap, "--info-fd", str(fd), *_options(launch, OutOfSight()), *launch.command]
    with ours, ours.makefile() as heard:
        with theirs:
            trial = subprocess.Popen(command, stdin=fd, stdout=fd, stderr=fd, pass_fds=[fd], env={})
        try:
            said = ""
            for line in heard:
                if line == "up\n":
                    return tree.mount(json.loads(said)["child-pid"], [Mount(Path("/usr"))])
                said += line
        finally:
            trial.kill()
            trial.wait()
    raise SandboxError(" ".join(said.rpartition("}")[2].split()) or "it gave no reason")
