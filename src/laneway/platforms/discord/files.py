"""Attachments in, and uploads out."""

import json
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from yarl import URL

from laneway.domain.conversation import Attachment
from laneway.domain.errors import RefusedError, UnreachableError
from laneway.domain.posts import Uploaded
from laneway.platforms.connecting import add_file, reaching
from laneway.platforms.discord import translate
from laneway.platforms.discord.api import TRANSFER_TIMEOUT, Api
from laneway.platforms.discord.posting import NO_PINGS

# A server's limit depends on its boosts, and this is the highest.
LARGEST_UPLOAD = 100 * 2**20

_EXPIRED = (403, 404, 410)


async def download(api: Api, attachment: Attachment) -> AsyncIterator[bytes]:
    ref = translate.file_ref(attachment)
    with reaching("Discord"):
        response = await _get(api, ref.url)
        if response.status in _EXPIRED:
            response.close()
            response = await _get(api, await _fresh_url(api, ref))
        async with response:
            if response.status != 200:
                failure = RefusedError if response.status in _EXPIRED else UnreachableError
                raise failure(f"Discord didn't hand over the file (HTTP {response.status})")
            async for chunk in response.content.iter_any():
                yield chunk


async def upload(api: Api, path: Path, name: str, key: str, channel: str) -> Uploaded:
    try:
        size, file = path.stat().st_size, path.open("rb")
    except OSError as error:
        raise RefusedError(f"can't read {name}: {error.strerror}") from None
    body = {
        "attachments": [{"id": "0", "filename": name}],
        "allowed_mentions": NO_PINGS,
        "nonce": key,
        "enforce_nonce": True,
    }
    with file:
        if size > LARGEST_UPLOAD:
            raise RefusedError(f"Discord takes no file over {LARGEST_UPLOAD // 2**20} MiB")
        form = aiohttp.FormData(quote_fields=False)
        form.add_field("payload_json", json.dumps(body), content_type="application/json")
        add_file(form, "files[0]", file, name)
        messages = f"/channels/{channel}/messages"
        sent = await api.call("POST", messages, data=form, timeout=TRANSFER_TIMEOUT)
    return Uploaded(f"{channel}/{sent['id']}", translate.attachments(sent)[0])


async def _get(api: Api, url: str) -> aiohttp.ClientResponse:
    return await api.http.get(URL(url, encoded=True), timeout=TRANSFER_TIMEOUT)


async def _fresh_url(api: Api, stale: translate.FileRef) -> str:
    message = await api.call("GET", f"/channels/{stale.channel}/messages/{stale.message}")
    files = (file for file in translate.attachments(message) if not file.problem)
    for ref in map(translate.file_ref, files):
        if ref.id == stale.id:
            return ref.url
    raise RefusedError("the file has been removed from its message")
