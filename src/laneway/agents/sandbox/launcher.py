"""The `Launcher` that closes a program in with bubblewrap."""

import os

from laneway.agents.launch import Launch, Mount
from laneway.agents.sandbox import files
from laneway.agents.sandbox.files import Cover, Secrets

_NAMESPACES = ("user", "pid", "net", "ipc", "uts")


class Closed:
    confines = True

    def __init__(self, path: str, secrets: Secrets) -> None:
        self._path = path
        self._secrets = secrets

    def command_line(self, launch: Launch) -> list[str]:
        variables = [word for pair in launch.env.items() for word in ("--setenv", *pair)]
        job = ["--die-with-parent", "--new-session", "--clearenv", *variables]
        return [self._path, *job, *self._options(launch), "--", *launch.command]

    def _options(self, launch: Launch) -> list[str]:
        options = [*(f"--unshare-{name}" for name in _NAMESPACES), "--cap-drop", "ALL"]
        # Root can write to /proc/sys without any capability.
        options += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
        options += ["--tmpfs", "/tmp", "--symlink", "../tmp", "/var/tmp"]
        for link in files.system_links():
            options += ["--symlink", str(link.readlink()), str(link)]
        for mount in files.plan(launch, self._secrets):
            options += _mounting(mount)
        return [*options, "--remount-ro", "/", "--chdir", str(launch.cwd)]


def _mounting(mount: Mount | Cover) -> list[str]:
    path = str(mount.path)
    if isinstance(mount, Cover):
        return ["--tmpfs", path] if mount.is_folder else ["--ro-bind", os.devnull, path]
    writable = "--dev-bind" if mount.path.is_relative_to("/dev") else "--bind"
    return [writable if mount.writable else "--ro-bind", str(mount.source or path), path]
