"""Files from and to Slack's storage."""

from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from yarl import URL

from laneway.domain.conversation import Address, Attachment
from laneway.domain.errors import RefusedError
from laneway.platforms.connecting import reaching
from laneway.platforms.slack.api import Api, check_status

_FILE_HOSTS = {"files.slack.com", "files-origin.slack.com", "files.slack-gov.com"}
# A large file takes as long as it takes, so long as it keeps coming.
_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
_UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=900, sock_connect=30)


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
                    "Slack sent its login page in place of the file: "
                    "add the bot scope files:read under OAuth & Permissions, then reinstall"
                )
            async for chunk in response.content.iter_any():
                yield chunk


async def upload(api: Api, address: Address, path: Path, name: str) -> None:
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


def _check(action: str, response: aiohttp.ClientResponse) -> None:
    check_status(action, response)
    if response.status != 200:
        raise RefusedError(f"Slack refused {action} (HTTP {response.status})")
