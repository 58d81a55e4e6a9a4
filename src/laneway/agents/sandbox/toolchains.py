"""The files that the programs on a PATH need, wherever they are installed.

The folder above a `bin` is not given whole, since ~/.cargo and ~/.local also hold credentials.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

SYSTEM = tuple(
    Path("/", name) for name in ("usr", "etc", "opt", "nix", "bin", "sbin", "lib", "lib32", "lib64")
)

# What lies here is in every sandbox, with all that it needs.
_DISTRIBUTION = (
    "/bin/",
    "/etc/",
    "/lib/",
    "/sbin/",
    "/usr/bin/",
    "/usr/lib",
    "/usr/sbin/",
    "/usr/share/",
)
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# A conda environment, a Go release and a JDK are needed whole, and hold nothing else.
_MARKS_OF_A_RELEASE = ("conda-meta", "pkg/tool", "lib/jrt-fs.jar")


def on_path(search_path: Iterable[str]) -> frozenset[Path]:
    folders = (Path(os.path.normpath(entry)) for entry in search_path)
    found = [folder for folder in folders if folder.is_absolute() and os.path.isdir(folder)]  # noqa: PTH112
    return _installed(tuple((folder, folder.stat().st_mtime_ns) for folder in found))


def named_in(command: Iterable[str]) -> frozenset[Path]:
    """What the program needs, and the scripts and other files among its arguments."""
    search = _Search()
    for word in command:
        if word.startswith("/") and os.path.isfile(word):  # noqa: PTH113
            search.add_program(Path(os.path.normpath(word)))
    return frozenset(search.found)


def links_in(folder: Path) -> Iterator[Path]:
    """Where the links in a folder lead, as far as they lead anywhere."""
    with suppress(OSError), os.scandir(folder) as entries:
        real = folder.resolve()
        for entry in entries:
            if entry.is_symlink() and os.path.exists(entry):  # noqa: PTH110
                yield _next_hop(entry, real)


@lru_cache(maxsize=32)
def _installed(folders: tuple[tuple[Path, int], ...]) -> frozenset[Path]:
    """Each folder comes with the time of its last change, so that a new program is noticed."""
    search = _Search()
    for folder, _ in folders:
        search.add_folder(folder)
    return frozenset(search.found)


class _Search:
    def __init__(self) -> None:
        self.found: set[Path] = set()
        self._seen: set[Path] = set()

    def add_folder(self, folder: Path) -> None:
        if folder in self._seen:
            return
        self._seen.add(folder)
        self._add(_installation(folder))
        if (real := folder.resolve()) != folder:
            self.add_folder(real)
            return
        for program in links_in(folder):
            self.add_program(program)

    def add_program(self, program: Path) -> None:
        if program.is_symlink() and os.path.exists(program):  # noqa: PTH110
            self.add_program(_next_hop(program, program.parent.resolve()))
        if str(program).startswith(_DISTRIBUTION) or not os.path.isfile(program):  # noqa: PTH113
            return
        if program.parent.name == "bin":
            self.add_folder(program.parent)
        else:
            self._add([_packages_around(program) or program])

    def _add(self, paths: Iterable[Path]) -> None:
        for path in filter(os.path.exists, paths):
            self.found |= {path, path.resolve()}


def _installation(folder: Path) -> list[Path]:
    parent = folder.parent
    if packages := _packages_around(folder):
        return [packages]
    if folder.name == "shims":
        return [folder, parent]
    if folder.name != "bin":
        return [folder]
    if any(os.path.exists(parent / mark) for mark in _MARKS_OF_A_RELEASE):  # noqa: PTH110
        return [parent]
    homebrew = ("Cellar", "opt") if os.path.exists(parent / "Cellar") else ()  # noqa: PTH110
    return [folder, *(parent / name for name in (*_BESIDE_BIN, *homebrew))]


def _packages_around(path: Path) -> Path | None:
    return next((one for one in reversed(path.parents) if one.name == "node_modules"), None)


def _next_hop(link: os.PathLike[str], real_folder: Path) -> Path:
    """With `os.path`, because a gateway's first turn waits for the thousand links of a system."""
    return Path(os.path.normpath(os.path.join(real_folder, os.readlink(link))))  # noqa: PTH115, PTH118
