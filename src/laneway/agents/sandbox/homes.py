"""Writing into a HOME. An agent may be changing it at that moment, so no link is followed."""

import json
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from laneway import atomic

Json = dict[str, object]

LINKS = ".laneway-links.json"
_LARGEST_DOCUMENT = 16 * 2**20


def link(home: Path, links: Mapping[PurePath, Path]) -> None:
    """Make these links, and remove those of an earlier call that are no longer wanted."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    made: Json = {str(name): str(target) for name, target in links.items()}
    earlier = _read(home / LINKS)
    for name in map(PurePath, earlier.keys() - made.keys()):
        if not name.is_absolute() and ".." not in name.parts:
            with suppress(OSError, ValueError), _folder(home, name.parent) as folder:
                if _target(name.name, folder) == earlier[str(name)]:
                    os.unlink(name.name, dir_fd=folder)
    for name, target in links.items():
        add_link(home, name, target)
    update(home, LINKS, lambda _: made)


def add_link(home: Path, name: PurePath, target: Path) -> None:
    home.mkdir(0o700, parents=True, exist_ok=True)
    with _folder(home, name.parent) as folder:
        if _target(name.name, folder) != str(target):
            _make_room(name.name, folder)
            with suppress(FileExistsError):
                os.symlink(target, name.name, dir_fd=folder)


def target_of(home: Path, name: PurePath) -> str | None:
    with _folder(home, name.parent) as folder:
        return _target(name.name, folder)


def update(home: Path, name: str, change: Callable[[Json], Json]) -> None:
    """Change a JSON file that lies directly in HOME, and that the agent may also write."""
    if (document := _read(home / name)) != (changed := change(document)):
        atomic.write(home / name, json.dumps(changed).encode(), durable=False)


@contextmanager
def _folder(home: Path, within: PurePath) -> Iterator[int]:
    """A descriptor of the folder, which is made if it is missing."""
    folder = os.open(home, os.O_DIRECTORY)
    try:
        for name in within.parts:
            if not stat.S_ISDIR(_mode(name, folder)):
                _make_room(name, folder)
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=folder)
            outer, folder = folder, os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(outer)
        yield folder
    finally:
        os.close(folder)


def _mode(name: str, folder: int) -> int:
    with suppress(FileNotFoundError):
        return os.lstat(name, dir_fd=folder).st_mode
    return 0


def _target(name: str, folder: int) -> str | None:
    return os.readlink(name, dir_fd=folder) if stat.S_ISLNK(_mode(name, folder)) else None


def _make_room(name: str, folder: int) -> None:
    """What the agent itself has put there is kept, under another name."""
    with suppress(FileNotFoundError):
        if stat.S_ISLNK(_mode(name, folder)):
            os.unlink(name, dir_fd=folder)
        else:
            aside = f"{name}.replaced-{secrets.token_hex(3)}"
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)


def _read(path: Path) -> Json:
    with suppress(OSError, ValueError, RecursionError):
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        fd = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            document = json.loads(os.read(fd, _LARGEST_DOCUMENT))
        finally:
            os.close(fd)
        if isinstance(document, dict):
            return document
    return {}
