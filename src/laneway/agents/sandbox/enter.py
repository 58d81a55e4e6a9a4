"""Changes a running sandbox from outside. PID is that of the sandbox's first process.

    enter.py PID mount [read|write SOURCE TARGET]...
    enter.py PID prepare SOCKET MAX_PROCESSES [PORT]...

`mount` is how a spare, which starts before anyone knows its session, gets that session's folders.
`prepare` limits the processes, listens on the sandbox's loopback, and sends the listening sockets
to the gateway over SOCKET.

Only a process with one thread may enter a namespace, so the gateway runs this file as a program.
It takes no privilege: a sandbox's namespaces belong to the user who made them.
"""

import ctypes
import fcntl
import os
import resource
import sys

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_NS_GET_USERNS = 0xB701
_CLONE_NEWNS = 0x20000
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 1, 4
_READ_ONLY, _NO_SUID, _NO_DEVICES = 1, 2, 4
_MS_PRIVATE = 1 << 18
# Linux hands out the lowest ids of a namespace only once.
_RESERVED_PIDS = 300

_libc = ctypes.CDLL(None, use_errno=True)


def can_limit_root() -> bool:
    """Before Linux 6.14, a namespace's `pid_max` is the whole machine's."""
    major, minor = os.uname().release.split(".")[:2]
    return (int(major), int(minor.partition("-")[0])) >= (6, 14)


def mount(pid: str, *words: str) -> None:
    sandbox = _namespace(pid, "mnt")
    _join_owner_of(sandbox)
    # Mounts can be copied only from a namespace that has this owner too.
    _checked(_libc.unshare(_CLONE_NEWNS))
    trees = list(map(_detached_copy, words[::3], words[1::3]))

    _checked(_libc.setns(sandbox, 0))
    for tree, target in zip(trees, map(os.fsencode, words[2::3]), strict=True):
        os.makedirs(target, exist_ok=True)  # noqa: PTH103
        _syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH)


def prepare(pid: str, gateway: str, max_processes: str, *ports: str) -> None:
    import socket  # It is slow to import, and a person is waiting whenever `mount` runs.

    limit, is_root = int(max_processes), os.geteuid() == 0
    network, processes = _namespace(pid, "net"), _namespace(pid, "pid")
    _join_owner_of(network)
    if limit:
        _, ceiling = resource.getrlimit(resource.RLIMIT_NPROC)
        allowed = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
        resource.prlimit(int(pid), resource.RLIMIT_NPROC, (allowed, allowed))
    if limit and is_root and can_limit_root():
        _limit_ids(processes, limit)

    _checked(_libc.setns(network, 0))
    both = socket.has_ipv6 and os.path.exists("/proc/self/net/if_inet6")  # noqa: PTH110
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.socket(fileno=int(gateway)) as channel:
        for port in ports:
            # On every address, since the loopback may not be up yet and is all there is.
            with socket.create_server(("", int(port)), family=family, dualstack_ipv6=both) as one:
                socket.send_fds(channel, [b"."], [one.fileno()])


def _limit_ids(processes: int, limit: int) -> None:
    """Root is exempt from RLIMIT_NPROC, but no process can start without a free id."""
    _checked(_libc.setns(processes, 0))
    # Only a child is in the namespace.
    if (child := os.fork()) == 0:
        try:
            os.write(
                os.open("/proc/sys/kernel/pid_max", os.O_WRONLY), b"%d" % (limit + _RESERVED_PIDS)
            )
        finally:
            # A container may have /proc/sys read only, and then has a limit of its own to offer.
            os._exit(0)
    os.waitpid(child, 0)


def _namespace(pid: str, kind: str) -> int:
    return os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)


def _join_owner_of(namespace: int) -> None:
    _checked(_libc.setns(fcntl.ioctl(namespace, _NS_GET_USERNS), 0))


def _detached_copy(kind: str, source: str) -> int:
    """A mount that is attached nowhere yet."""
    tree = _syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(source), _OPEN_TREE_CLONE | _AT_RECURSIVE)
    flags = _NO_SUID | _NO_DEVICES | (0 if kind == "write" else _READ_ONLY)
    # Private, or what is mounted on it later could show outside.
    settings = (ctypes.c_uint64 * 4)(flags, 0, _MS_PRIVATE, 0)
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    _syscall(_MOUNT_SETATTR, tree, b"", whole, settings, ctypes.sizeof(settings))
    return tree


def _syscall(*arguments: object) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return _checked(_libc.syscall(*words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    _, init, action, *rest = sys.argv
    try:
        (mount if action == "mount" else prepare)(init, *rest)
    except OSError as error:
        sys.exit(f"`{action}` failed in the sandbox: {error.strerror}")
