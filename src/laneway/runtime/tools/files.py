"""Files out of a lane's workspace, and from nowhere else: `send_file`."""

import asyncio
import errno
import mimetypes
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from laneway.domain.conversation import Attachment
from laneway.domain.text import one_line
from laneway.ports import CarriesFiles
from laneway.runtime.component import Component
from laneway.runtime.outbound.delivery import Delivery
from laneway.runtime.registry import Registry
from laneway.runtime.tools.caller import Caller, ToolError
from laneway.store.chats import files
from laneway.store.chats.outbox import Letter
from laneway.store.database import Database
from laneway.store.transaction import Tx

_MOST_FILES = 20
# Linux can pass through a folder that it may not list.
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW

NamedBytes = tuple[str, bytes]


class Files(Component):
    db: Database
    registry: Registry
    delivery: Delivery

    async def send(self, caller: Caller, path: str) -> str:
        live, turn = caller.live, caller.turn
        contents = await read_files(caller, [path])
        if next_stage := self.registry.next_stage(turn):
            stored = await self.db.write(store_files, contents)
            live.turn = replace(live.turn, attachments=live.turn.attachments + stored)
            return f"It will go to {next_stage} with your answer."
        outlet = self.registry.outlets.get(turn.address.account)
        if outlet is None or not isinstance(outlet.platform, CarriesFiles):
            raise ToolError("This chat takes no files. Give the file's full path in your answer.")

        def post(tx: Tx) -> None:
            (file,) = store_files(tx, contents)
            letter = Letter(turn.address, file.name, "answer", turn_id=turn.id, file_id=file.stored)
            self.delivery.post(tx, letter)

        await self.db.write(post)
        return "It is on its way to the thread."


async def read_files(caller: Caller, paths: Sequence[str]) -> list[NamedBytes]:
    if not paths:
        return []
    if len(paths) > _MOST_FILES:
        raise ToolError(f"Send at most {_MOST_FILES} files at once.")
    workspaces, seat = caller.prompted.workspaces, caller.turn.seat
    roots = (await workspaces.prepare(seat), workspaces.files(seat))
    megabytes = caller.config.files.max_megabytes
    # A workspace such as a home folder may hold the gateway's own state and config.
    hidden = [path.resolve() for path in caller.config.private_paths]
    room, contents = megabytes * 1_000_000, []
    for path in paths:
        try:
            name, content = await asyncio.to_thread(_read_inside, roots, hidden, path, room + 1)
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", "Not a path")
            raise ToolError(f"Can't read {one_line(path, 200)!r}: {why}.") from error
        if (room := room - len(content)) < 0:
            raise ToolError(f"That is more than the limit of {megabytes} MB.")
        contents.append((name, content))
    return contents


def store_files(tx: Tx, contents: Sequence[NamedBytes]) -> tuple[Attachment, ...]:
    def kind(name: str) -> str:
        return mimetypes.guess_type(name)[0] or "application/octet-stream"

    return tuple(
        Attachment(name, kind(name), "", len(content), stored=files.add(tx, content))
        for name, content in contents
    )


def _read_inside(roots: Sequence[Path], hidden: Sequence[Path], path: str, most: int) -> NamedBytes:
    # Not strict, so that the answer doesn't tell which files exist outside.
    real = Path(os.path.realpath(roots[0] / path))

    def holds(root: Path) -> bool:
        hides = (part for part in hidden if part.is_relative_to(root))
        return real.is_relative_to(root) and not any(map(real.is_relative_to, hides))

    if not any(map(holds, roots)):
        raise ToolError(f"{one_line(path, 200)!r} is outside your workspace.")
    with open(real, "rb", opener=_open_without_links) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return real.name, file.read(most)


def _open_without_links(path: str, flags: int) -> int:
    """Step by step, so that a link put in since the path was checked leads nowhere."""
    top, *folders, name = Path(path).parts
    with ExitStack() as opened:
        parent = None
        for folder in (top, *folders):
            parent = os.open(folder, _PASS_THROUGH, dir_fd=parent)
            opened.callback(os.close, parent)
        # A named pipe would block until something wrote to it.
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
