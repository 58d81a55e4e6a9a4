"""Files, which in an encrypted room are encrypted too, each with a key of its own."""

import asyncio
import hashlib
import json
import mimetypes
import re
from collections.abc import AsyncIterator
from pathlib import Path

from Crypto.Cipher import AES
from nio.crypto import encrypt_attachment
from unpaddedbase64 import decode_base64

from laneway.domain.conversation import Attachment
from laneway.domain.errors import RefusedError
from laneway.platforms.matrix.api import Homeserver, path
from laneway.platforms.matrix.markup import without_ping
from laneway.platforms.payloads import Json

_MXC = re.compile(r"\Amxc://([\w\[][\w.:\[\]-]*)/([\w-]+)\Z", re.ASCII)
_UNKNOWN_TYPE = "application/octet-stream"
_SHOWN_INLINE = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def download(server: Homeserver, attachment: Attachment) -> AsyncIterator[bytes]:
    """It is decrypted as it comes, so that the caller can stop at its limit on size."""
    try:
        file = json.loads(attachment.ref)
        host, media_id = _MXC.findall(file["url"])[0]
        cipher, expected, digest = None, b"", hashlib.sha256()
        if "key" in file:
            key, counter = decode_base64(file["key"]["k"]), decode_base64(file["iv"])
            cipher = AES.new(key, AES.MODE_CTR, nonce=counter[:8], initial_value=counter[8:])
            expected = decode_base64(file["hashes"]["sha256"])
    except (LookupError, TypeError, ValueError, AttributeError):
        raise RefusedError("its address or its key is malformed") from None
    async for chunk in server.download(host, media_id):
        digest.update(chunk)
        yield cipher.decrypt(chunk) if cipher else chunk
    if cipher and digest.digest() != expected:
        raise RefusedError("it was changed after it was encrypted")


async def upload(server: Homeserver, source: Path, name: str, *, encrypted: bool) -> Json:
    """Store a file on the homeserver, and give the content of the message that shows it."""
    # Synapse hangs up on a file that is too large, which would look like a fault that may pass.
    if (limit := await _size_limit(server)) and source.stat().st_size > limit:
        raise RefusedError(f"This homeserver takes files of up to {limit / 2**20:.3g} MiB.")
    data = await asyncio.to_thread(source.read_bytes)
    media_type = mimetypes.guess_type(name)[0] or _UNKNOWN_TYPE
    content = {
        "msgtype": "m.image" if media_type in _SHOWN_INLINE else "m.file",
        "body": without_ping(name),
        "filename": without_ping(name),
        "info": {"mimetype": media_type, "size": len(data)},
        "m.mentions": {},
    }
    if not encrypted:
        return content | {"url": await server.upload(data, media_type)}
    data, file = await asyncio.to_thread(encrypt_attachment, data)
    return content | {"file": dict(file, url=await server.upload(data, _UNKNOWN_TYPE))}


async def _size_limit(server: Homeserver) -> int:
    """0 if the homeserver names none."""
    settings = await server.read(path("media", "config", version="v1"))
    return int(settings.get("m.upload.size") or 0)
