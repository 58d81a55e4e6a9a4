"""A prompt as ACP content blocks."""

import asyncio
import base64
from contextlib import suppress

from laneway.agents.acp.rpc import Json
from laneway.domain.work import Prompt


async def blocks_for(prompt: Prompt, *, takes_images: bool) -> list[Json]:
    blocks: list[Json] = []
    if takes_images:
        for image in prompt.images:
            # Another lane of the session may have deleted the file.
            with suppress(OSError):
                data = base64.b64encode(await asyncio.to_thread(image.path.read_bytes)).decode()
                blocks.append({"type": "image", "mimeType": image.media_type, "data": data})
    return [*blocks, {"type": "text", "text": prompt.text}]
