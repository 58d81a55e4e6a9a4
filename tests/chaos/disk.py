"""A disk that can be filled: a small one of our own where Linux allows, else a limit on size."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import psutil

_PRIVATE_MOUNTS = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]
_INSIDE = "LANEWAY_CHAOS_MOUNTS"


def enter_private_mounts():
    """Start this program again where its mounts are nobody else's, if that is allowed."""
    if _INSIDE in os.environ:
        return
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run([*_PRIVATE_MOUNTS, "true"], check=True, capture_output=True)
        os.execvpe("unshare", [*_PRIVATE_MOUNTS, *sys.orig_argv], {**os.environ, _INSIDE: "1"})


def disk_for(served):
    served.state.mkdir(mode=0o700)
    mount = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", served.state]
    if _INSIDE in os.environ and subprocess.run(mount, capture_output=True).returncode == 0:
        return SmallDisk(served.state)
    return SizeLimit(served)


class SmallDisk:
    name = "a full tmpfs"

    def __init__(self, folder):
        self._folder = folder
        self._ballast = folder / "ballast"

    def fill(self):
        # A log that has room left inside it would hide the full disk for a long while.
        with closing(sqlite3.connect(self._folder / "laneway.db", timeout=0.2)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError), self._ballast.open("wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(2**20))

    def free(self):
        self._ballast.unlink(missing_ok=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self._folder], check=True)


class SizeLimit:
    name = "a limit on file size"

    def __init__(self, served):
        self._served = served

    def fill(self):
        self._limit(1)

    def free(self):
        self._limit(psutil.RLIM_INFINITY)

    def close(self):
        pass

    def _limit(self, size):
        if self._served.running:
            process = psutil.Process(self._served.pid)
            process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))
