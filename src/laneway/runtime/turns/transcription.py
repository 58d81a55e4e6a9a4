"""Turning a voice note into text, with the operator's own command."""

import asyncio
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from laneway.domain.errors import LanewayError

log = logging.getLogger(__name__)

_SECONDS = 300


async def transcribe(command: Sequence[str], path: Path) -> str:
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
        async with asyncio.timeout(_SECONDS):
            words, complaints = await process.communicate()
    except TimeoutError:
        raise LanewayError(f"the transcription took more than {_SECONDS} s") from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        log.error("the transcription command failed: %r", complaints[-500:])
        raise LanewayError(f"the transcription command failed with code {process.returncode}")
    if not (text := words.decode(errors="replace").strip()):
        raise LanewayError("the transcription found no words")
    return text
