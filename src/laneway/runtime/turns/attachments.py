"""The files that come with a message: fetched into the lane's folder, and named to the agent."""

import asyncio
import logging
import os
import secrets
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

from laneway.domain.conversation import Attachment
from laneway.domain.errors import LanewayError, PlatformError, RateLimitedError, UnreachableError
from laneway.domain.text import literal, safe_name
from laneway.domain.turns import Turn
from laneway.domain.work import Image
from laneway.ports import CarriesFiles
from laneway.runtime.registry import Registry
from laneway.store.chats import files
from laneway.store.database import Database

log = logging.getLogger(__name__)

# What all the large model providers accept. An image that one refuses stays in the agent's
# context, and fails every later turn too. So larger or other pictures go only as files.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LARGEST_IMAGE = 3_750_000
_ATTEMPTS = 3
_LONGEST_WAIT = 300


@dataclass(slots=True)
class Received:
    images: list[Image] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the agent. They name every file, so one that takes no images can still find them."""
    spoken: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """For the sender."""


def files_prefix(turn_id: int) -> str:
    """How the names start of the folders that hold a turn's files."""
    return f"{turn_id}-"


async def receive_files(db: Database, registry: Registry, turn: Turn) -> Received:
    received, settings = Received(), registry.config.files
    for attachment in turn.attachments:
        try:
            if attachment.voice and not settings.transcribe:
                raise LanewayError("voice notes need `files.transcribe` in my config")
            # A folder for each file, so that equal names never overwrite each other.
            name = f"{files_prefix(turn.id)}{secrets.token_hex(4)}"
            folder = registry.workspaces[turn.agent].files(turn.seat) / name
            path = folder / safe_name(attachment.name)
            await _fetch(db, registry, turn, attachment, path)
            if attachment.voice and settings.transcribe:
                received.spoken.append(await _transcribe(settings.transcribe, path))
                continue
            received.notes.append(f"Attached file: {path}")
            if attachment.media_type in _IMAGE_TYPES and path.stat().st_size <= _LARGEST_IMAGE:
                received.images.append(Image(path, attachment.media_type))
        except (LanewayError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            received.problems.append(f"I couldn't take {literal(attachment.name)}: {why}.")
    return received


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
