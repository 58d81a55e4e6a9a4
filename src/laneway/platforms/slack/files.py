"""Files from and to Slack's storage."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

import aiohttp
from yarl import URL

from laneway.domain.conversation import Address, Attachment
from laneway.domain.errors import RefusedError
from laneway.domain.posts import Uploaded
from laneway.platforms.connecting import reaching
from laneway.platforms.slack.api import Api, check_status

_FILE_HOSTS = {"files.slack.com", "files-origin.slack.com", "files.slack-gov.com"}
# A large file takes as long as it takes, so long as it keeps coming.
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
_UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=900, sock_connect=30)
# Slack posts a file some time after its upload has ended.
_PAUSES_FOR_SHARING = (0, 0.5, 1, 2, 4)


def may_see_token(url: URL, api_url: URL) -> bool:
    """A file shared from another service has that service's URL, which its sharer picks."""
    if (url.scheme, url.host, url.port) == (api_url.scheme, api_url.host, api_url.port):
        return True
    return url.scheme == "https" and url.port == 443 and url.host in _FILE_HOSTS


async def download(api: Api, attachment: Attachment) -> AsyncIterator[bytes]:
    file = (await api.query("files.info", file=attachment.ref))["file"]
    url = URL(file.get("url_private_download") or file.get("url_private") or "")
    if not may_see_token(url, api.url):
        raise RefusedError("the file is not stored in Slack: upload it instead of linking it")

    with reaching("Slack"):
        # aiohttp drops the token if a redirect leaves the host.
        async with api.session.get(
            url, headers=api.authorization(), timeout=_DOWNLOAD_TIMEOUT
        ) as response:
            _check("the download", response)
            # A file that really is HTML comes as an attachment.
            if response.content_type == "text/html" and response.content_disposition is None:
                raise RefusedError(
                    "Slack sent its login page in place of the file",
                    "add the bot scope files:read under OAuth & Permissions, then reinstall",
                )
            async for chunk in response.content.iter_any():
                yield chunk


async def upload(api: Api, address: Address, path: Path, name: str) -> Uploaded:
    size = path.stat().st_size
    if size == 0:
        raise RefusedError("Slack takes no empty files")
    slot = await api.query("files.getUploadURLExternal", filename=name, length=size)
    with reaching("Slack"), path.open("rb") as data:
        async with api.session.post(
            slot["upload_url"], data=data, timeout=_UPLOAD_TIMEOUT
        ) as response:
            _check("the upload", response)
    share = {"files": [{"id": slot["file_id"], "title": name}], "channel_id": address.chat}
    if address.thread:
        share["thread_ts"] = address.thread
    await api.call("files.completeUploadExternal", share)
    file = Attachment(name, "application/octet-stream", slot["file_id"], size)
    return Uploaded(slot["file_id"], file)


async def delete(api: Api, address: Address, file_id: str) -> list[str]:
    """Gives the ts of each post that held the file. Such a post stays, to say that it is gone."""
    posts = []
    # A bot that may not read files can still delete its own.
    with suppress(RefusedError):
        posts = await _posts_with(api, address.chat, file_id)
    await api.call("files.delete", {"file": file_id})
    return posts


async def _posts_with(api: Api, chat: str, file_id: str) -> list[str]:
    for pause in _PAUSES_FOR_SHARING:
        await asyncio.sleep(pause)
        shares = (await api.query("files.info", file=file_id))["file"].get("shares", {})
        if posts := [share["ts"] for chats in shares.values() for share in chats.get(chat, ())]:
            return posts
    return []


def _check(action: str, response: aiohttp.ClientResponse) -> None:
    check_status(action, response)
    if response.status != 200:
        raise RefusedError(f"Slack refused {action} (HTTP {response.status})")
