"""The files that come with a message: fetched into the lane's folder, and named to the agent."""

import asyncio
import logging
import os
import re
import secrets
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from msgspec import Struct, field
from msgspec.structs import replace

from laneway.domain.conversation import FROM_A_STRANGER, Attachment, Conversation
from laneway.domain.errors import LanewayError, PlatformError, RateLimitedError, UnreachableError
from laneway.domain.history import Entry
from laneway.domain.text import literal, one_line, quoted, safe_name
from laneway.domain.turns import Turn
from laneway.domain.work import Image
from laneway.ports import CarriesFiles
from laneway.runtime import directory
from laneway.runtime.registry import Registry
from laneway.store.chats import files, messages
from laneway.store.database import Database
from laneway.store.talk import history
from laneway.store.talk.erasing import message_prefix, turn_prefix

log = logging.getLogger(__name__)

# What all the large model providers accept. An image that one refuses stays in the agent's
# context, and fails every later turn too. So larger or other pictures go only as files.
_IMAGE_TYPES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
_LARGEST_IMAGE = 3_750_000
_MOST_EARLIER = 10
_ATTEMPTS = 3
_LONGEST_WAIT = 300


class Received(Struct):
    images: list[Image] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the agent. They name every file, so one that takes no images can still find them."""
    spoken: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """For the sender."""


async def receive_files(
    db: Database, registry: Registry, turn: Turn, background: Sequence[Entry]
) -> Received:
    """The turn's own, and those of the messages that it replies to or is told of."""
    received, missing = Received(), []
    for attachment in await _with_referred(db, turn, background):
        try:
            await _receive(db, registry, turn, attachment, received)
        except (LanewayError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            received.problems.append(f"I couldn't take {literal(attachment.name)}: {why}.")
            missing.append(f"Sent too, but not available to you: {one_line(attachment.name)}")
    # By themselves they are no reason to run.
    if turn.text.strip() or received.notes or received.spoken:
        received.notes += missing
    return received


async def _with_referred(db: Database, turn: Turn, background: Sequence[Entry]) -> list[Attachment]:
    here = str(turn.address)
    remarks = [e.id for e in background if e.turn_id is None and e.trusted and e.address == here]
    if not remarks:
        return list(turn.attachments)
    own = {turn.message_id, *(file.source for file in turn.attachments)}
    earlier = [file for file in await db.read(history.files_of, remarks) if file.source not in own]
    return [*earlier[-_MOST_EARLIER:], *turn.attachments]


async def _receive(
    db: Database, registry: Registry, turn: Turn, attachment: Attachment, received: Received
) -> None:
    source, transcribe = attachment.source, registry.config.files.transcribe
    if attachment.problem:
        raise LanewayError(attachment.problem)
    if attachment.author is not None:
        theirs = replace(
            turn.options.asked_in or Conversation.at(turn.address), sender=attachment.author
        )
        # An app's message names no user.
        may_ask = partial(directory.is_still_allowed, bot=not attachment.author)
        if not await db.read(may_ask, registry.config.rules, theirs):
            raise LanewayError(FROM_A_STRANGER)
    is_referred = source is not None or attachment.author is not None
    if attachment.voice and not transcribe:
        raise LanewayError("voice notes need `files.transcribe` in my config")
    # A folder for each file, so that equal names never overwrite each other.
    prefix = message_prefix(turn.address, source) if source else turn_prefix(turn.id)
    folder = registry.workspaces[turn.agent].files(turn.seat) / f"{prefix}{secrets.token_hex(4)}"
    path = folder / safe_name(attachment.name)
    await _fetch(db, registry, turn, attachment, path)
    # Checked afterwards, since an erasure meanwhile would have found no file to remove.
    if source and await _is_taken_back(db, turn, source):
        path.unlink()
    elif attachment.voice and transcribe:
        words = await _transcribe(transcribe, path)
        if is_referred:
            received.notes.append(f"An earlier voice note, as information:\n{quoted(words)}")
        else:
            received.spoken.append(words)
    else:
        received.notes.append(
            f"{'File of an earlier message' if is_referred else 'Attached file'}: {path}"
        )
        if path.stat().st_size <= _LARGEST_IMAGE and (media_type := _image_type(path)):
            received.images.append(Image(path, media_type))


async def _is_taken_back(db: Database, turn: Turn, message_id: str) -> bool:
    gone = await db.read(messages.taken_back, turn.address, [message_id])
    return bool(gone)


def _image_type(path: Path) -> str | None:
    """By its first bytes, because platforms mislabel files and models refuse a wrong label."""
    with path.open("rb") as file:
        start = file.read(12)
    return next((kind for kind, mark in _IMAGE_TYPES.items() if re.match(mark, start, re.S)), None)


async def _fetch(
    db: Database, registry: Registry, turn: Turn, attachment: Attachment, path: Path
) -> None:
    if attachment.stored is not None:
        content = await db.read(files.content, attachment.stored)
        path.parent.mkdir(parents=True)
        await asyncio.to_thread(path.write_bytes, content)
        return
    outlet = registry.outlets.get(turn.address.account)
    megabytes = registry.config.files.max_megabytes
    if outlet is None or not isinstance(outlet.platform, CarriesFiles):
        raise PlatformError("this account can't fetch files")
    _check_size(attachment.size or 0, megabytes)
    path.parent.mkdir(parents=True)
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            await _save(outlet.platform.download(attachment), path, megabytes)
            break
        except (UnreachableError, RateLimitedError) as error:
            if attempt == _ATTEMPTS:
                raise
            await asyncio.sleep(getattr(error, "retry_after", attempt))


async def _save(chunks: AsyncIterator[bytes], path: Path, megabytes: int) -> None:
    try:
        with path.open("xb") as file:
            async for chunk in chunks:
                _check_size(file.tell() + len(chunk), megabytes)
                file.write(chunk)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _check_size(size: int, megabytes: int) -> None:
    if size > megabytes * 1_000_000:
        raise LanewayError(f"it is larger than the limit of {megabytes} MB")


async def _transcribe(command: Sequence[str], path: Path) -> str:
    """Run the command on the file, which stands for `{file}` or else comes last."""
    arguments = [word.replace("{file}", str(path)) for word in command]
    if arguments == list(command):
        arguments.append(str(path))
    try:
        process = await asyncio.create_subprocess_exec(
            *arguments, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
        )
    except OSError as error:
        raise LanewayError(f"the transcription command can't start ({error.strerror})") from error
    try:
        async with asyncio.timeout(_LONGEST_WAIT):
            words, complaints = await process.communicate()
    except TimeoutError:
        raise LanewayError(f"the transcription took more than {_LONGEST_WAIT} s") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        log.error("the transcription command failed: %r", complaints[-500:])
        raise LanewayError(f"the transcription command failed with code {process.returncode}")
    if not (text := words.decode(errors="replace").strip()):
        raise LanewayError("the transcription found no words")
    return text
