"""Runs tests in a network namespace of their own, as root or as an ordinary user.

Nothing in there can reach the machine's network. Its loopback also answers at addresses that
look public, private and like a cloud's metadata service, and `NAMES` are all that it can look up.
"""

import ctypes
import fcntl
import os
import socket
import stat
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PUBLIC, OWN, PRIVATE, METADATA = "93.184.216.34", "93.184.216.1", "10.9.8.7", "169.254.169.254"
_PROVIDERS = "api.anthropic.com platform.claude.com auth.openai.com chatgpt.com"
NAMES = {
    "127.0.0.1": "localhost loop.example.org",
    PUBLIC: f"docs.example.com other.example.com a.example.org {_PROVIDERS}",
    OWN: "self.example.org",
    PRIVATE: "intranet.example.org",
    METADATA: "metadata.example.org",
}
USERS = ("root", "ordinary")

_PROJECT = Path(__file__).resolve().parents[2]
_MARK = "LANEWAY_TEST_ISLAND"
_NOBODY = 65534
_SIOCSIFADDR, _SIOCSIFNETMASK = 0x8916, 0x891C
_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL = 47, 4


def is_here():
    return _MARK in os.environ


def run(user, path, *options):
    """Run pytest on a file, and fail unless all its tests pass."""
    import pytest

    from tests.support.sandboxes import BWRAP

    if user == "root" and os.geteuid() != 0:
        pytest.skip("needs root")
    with TemporaryDirectory(prefix="island-", ignore_cleanup_errors=True) as folder:
        Path(folder).chmod(0o777)
        hosts = Path(folder, "hosts")
        hosts.write_text("".join(f"{address} {names}\n" for address, names in NAMES.items()))
        hosts.chmod(0o644)
        command = [BWRAP, "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        command += ["--ro-bind", hosts, "/etc/hosts"]
        command += _opened_to_others() if os.geteuid() == 0 else ["--cap-add", "CAP_NET_ADMIN"]
        command += [sys.executable, __file__, user, path, "-q", "--tb=short", *options]
        command += ["-p", "no:cacheprovider", "--basetemp", Path(folder, "t")]
        env = {name: value for name, value in os.environ.items() if name.startswith("LANEWAY_TEST")}
        env |= {"PATH": os.defpath, "HOME": folder, _MARK: "1", "LANEWAY_TEST_EVERYTHING": "1"}
        done = subprocess.run(command, cwd=_PROJECT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _opened_to_others():
    """Python or the project may lie in a folder such as /root, which only its owner can enter."""
    needed = sorted({Path(one).resolve() for one in (sys.base_prefix, sys.prefix, _PROJECT)})
    closed = {
        one for path in needed for one in path.parents if not one.stat().st_mode & stat.S_IXOTH
    }
    options = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in needed:
        if closed.intersection(path.parents):
            options += ["--dir", path, "--bind", path, path]
    return options


def _settle(user):
    with socket.socket() as handle:
        for number, address in enumerate((OWN, PRIVATE, METADATA)):
            # On the loopback, an address brings its whole network along.
            for request, value in ((_SIOCSIFADDR, address), (_SIOCSIFNETMASK, "255.255.255.0")):
                packed = socket.AF_INET, 0, socket.inet_aton(value)
                fcntl.ioctl(handle, request, struct.pack("16sHH4s16x", b"lo:%d" % number, *packed))
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    ctypes.CDLL(None).prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
    if user == "ordinary" and os.geteuid() == 0:
        os.setgroups([])
        os.setgid(_NOBODY)
        os.setuid(_NOBODY)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))] == []
    _settle(sys.argv[1])
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *sys.argv[2:]])
