"""Writing into a HOME. An agent may be changing it at that moment, so no link is followed."""

import json
import os
import secrets
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

Json = dict[str, object]

_LINKS = PurePath(".laneway-links.json")
_LARGEST_DOCUMENT = 16 * 2**20


def link(home: Path, links: Mapping[PurePath, Path]) -> None:
    """Make these links, and remove those of an earlier call that are no longer wanted."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    made = {str(name): str(target) for name, target in links.items()}
    earlier = _read(home, _LINKS)
    for name in map(PurePath, earlier.keys() - made.keys()):
        if not name.is_absolute() and ".." not in name.parts:
            with suppress(OSError, ValueError), _folder(home, name.parent) as folder:
                if _target(name.name, folder) == earlier[str(name)]:
                    os.unlink(name.name, dir_fd=folder)
    for name, target in links.items():
        with _folder(home, name.parent) as folder:
            if _target(name.name, folder) != str(target):
                _make_room(name.name, folder)
                with suppress(FileExistsError):
                    os.symlink(target, name.name, dir_fd=folder)
    if made != earlier:
        _write(home, _LINKS, made)


def update(home: Path, name: PurePath, change: Callable[[Json], Json]) -> None:
    """Change a JSON file that the agent also writes."""
    if (document := _read(home, name)) != (changed := change(document)):
        _write(home, name, changed)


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


def _read(home: Path, name: PurePath) -> Json:
    with suppress(OSError, ValueError, RecursionError), _folder(home, name.parent) as folder:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        fd = os.open(name.name, os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            document = json.loads(os.read(fd, _LARGEST_DOCUMENT))
        finally:
            os.close(fd)
        if isinstance(document, dict):
            return document
    return {}


def _write(home: Path, name: PurePath, document: Mapping[str, object]) -> None:
    draft = f"{name.name}.{secrets.token_hex(6)}"
    with _folder(home, name.parent) as folder:
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with os.fdopen(fd, "w") as file:
            json.dump(document, file)
        os.rename(draft, name.name, src_dir_fd=folder, dst_dir_fd=folder)
