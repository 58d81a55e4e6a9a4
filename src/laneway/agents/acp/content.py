"""A prompt as ACP content blocks."""

import asyncio
import base64

from laneway.agents.acp.rpc import Json
from laneway.agents.images import mention
from laneway.domain.work import Image, Prompt

# What all the large model providers accept. An image that one refuses stays in the agent's
# context, and fails every later turn too.
_MEDIA_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_LARGEST_IMAGE = 3_750_000


async def blocks_for(prompt: Prompt, *, takes_images: bool) -> list[Json]:
    blocks: list[Json] = []
    mentioned = []
    for image in prompt.images:
        if takes_images and (block := await asyncio.to_thread(_inline, image)):
            blocks.append(block)
        else:
            mentioned.append(image)
    return [*blocks, {"type": "text", "text": mention(mentioned, prompt.text)}]


def _inline(image: Image) -> Json | None:
    try:
        if image.media_type not in _MEDIA_TYPES or image.path.stat().st_size > _LARGEST_IMAGE:
            return None
        data = base64.b64encode(image.path.read_bytes()).decode()
    except OSError:
        return None
    return {"type": "image", "mimeType": image.media_type, "data": data}
