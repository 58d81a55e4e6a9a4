"""Adds mounts to a sandbox that is already running: `graft.py PID [KIND SOURCE TARGET]...`.

A spare process starts before anyone knows its session, and gets that session's folders this way.
Only a process with one thread may enter a namespace, so the gateway runs this file as a program.
It takes no privilege: a sandbox's namespaces belong to the user who made them.
"""

import ctypes
import fcntl
import os
import sys

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_NS_GET_USERNS = 0xB701
_CLONE_NEWNS = 0x20000
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 1, 4
_READ_ONLY, _NO_SUID, _NO_DEVICES = 1, 2, 4
_MS_PRIVATE = 1 << 18

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _syscall(*arguments: object) -> int:
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return _checked(_libc.syscall(*words))


def _detached_copy(kind: str, source: str) -> int | None:
    """A mount that is attached nowhere yet. None stands for an empty folder."""
    if kind == "hide" and os.path.isdir(source):  # noqa: PTH112
        return None
    path = os.fsencode(os.devnull if kind == "hide" else source)
    tree = _syscall(_OPEN_TREE, _AT_FDCWD, path, _OPEN_TREE_CLONE | _AT_RECURSIVE)
    flags = _NO_SUID | _NO_DEVICES | (0 if kind == "write" else _READ_ONLY)
    # Private, or what is mounted on it later could show outside.
    settings = (ctypes.c_uint64 * 4)(flags, 0, _MS_PRIVATE, 0)
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    _syscall(_MOUNT_SETATTR, tree, b"", whole, settings, ctypes.sizeof(settings))
    return tree


def main(pid: str, words: list[str]) -> None:
    sandbox = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    owner = fcntl.ioctl(sandbox, _NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
        _checked(_libc.setns(owner, 0))
        # Mounts can be copied only from a namespace that has this owner too.
        _checked(_libc.unshare(_CLONE_NEWNS))
    trees = list(map(_detached_copy, words[::3], words[1::3]))

    _checked(_libc.setns(sandbox, 0))
    for kind, tree, target in zip(words[::3], trees, map(os.fsencode, words[2::3]), strict=True):
        if not os.path.lexists(target):
            if kind == "hide":
                continue
            os.makedirs(target)  # noqa: PTH103
        if tree is None:
            _checked(_libc.mount(b"tmpfs", target, b"tmpfs", 0, None))
        else:
            _syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, target, _MOVE_MOUNT_F_EMPTY_PATH)


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2:])
    except OSError as error:
        sys.exit(f"can't mount in the sandbox: {error.strerror}")
