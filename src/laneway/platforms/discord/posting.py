"""Posts and edits, each of which takes effect once however often it is tried."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from cachetools import FIFOCache

from laneway.domain.conversation import Address
from laneway.domain.errors import BadFormatError, RefusedError
from laneway.domain.posts import Post
from laneway.platforms.discord.api import Api, Code, DiscordRefusedError
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.history import History
from laneway.platforms.discord.markup import MAX_CHARACTERS
from laneway.platforms.discord.threads import Threads
from laneway.platforms.payloads import Json

NO_PINGS: Json = {"parse": []}
# Discord says that it keeps a nonce for "a few minutes".
NONCE_WINDOW = 60.0
CLOCK_SKEW = 5.0

# Discord would fetch any URL that an agent writes, with whatever the agent put into it.
_NO_LINK_PREVIEWS = 1 << 2
_SILENT = 1 << 12
_ROW, _BUTTON, _GREY = 1, 2, 2


class Posting:
    def __init__(self, api: Api, directory: Directory, threads: Threads, history: History) -> None:
        self._api = api
        self._directory = directory
        self._threads = threads
        self._history = history
        self._keys: FIFOCache[str, str] = FIFOCache(1000)
        """The keys of the latest posts, by their ids."""

    async def send(self, post: Post) -> str:
        with _raising_bad_format():
            return await self._threads.deliver(post.address, partial(self._send_in, post))

    async def edit(self, message_id: str, post: Post) -> None:
        elsewhere, _, message = message_id.rpartition("/")
        channel = f"/channels/{elsewhere or channel_of(post.address)}"
        edit = partial(self._api.call, "PATCH", f"{channel}/messages/{message}", json=_body(post))
        with _raising_bad_format():
            try:
                await edit()
            except DiscordRefusedError as error:
                if error.code != Code.THREAD_ARCHIVED:
                    raise
                await self._api.call("PATCH", channel, json={"archived": False})
                await edit()

    async def _send_in(self, post: Post, channel: str) -> str:
        at_address = channel == channel_of(post.address)
        flags = _NO_LINK_PREVIEWS | (_SILENT if post.kind == "progress" else 0)
        body = _body(post) | {"nonce": post.key, "enforce_nonce": True, "flags": flags}
        message = None
        if post.unsure_since is not None and post.unsure_since < time.time() - NONCE_WINDOW:
            message = await self._find(channel, post, post.unsure_since - CLOCK_SKEW)
        if message is None:
            message = await self._create(channel, body, None if at_address else post.address.thread)
        self._keys[message] = post.key
        # An edit must find a post that couldn't go into its thread, after a restart too.
        return message if at_address else f"{channel}/{message}"

    async def _create(self, channel: str, body: Json, reply_to: str | None) -> str:
        create = partial(self._api.call, "POST", f"/channels/{channel}/messages")
        if reply_to:
            reference = {"message_id": reply_to, "fail_if_not_exists": False}
            try:
                return str((await create(json=body | {"message_reference": reference}))["id"])
            except DiscordRefusedError as error:
                if error.code != Code.REPLY_NEEDS_HISTORY:
                    raise
        return str((await create(json=body))["id"])

    async def _find(self, channel: str, post: Post, since: float) -> str | None:
        """History holds no nonces, so look for the same text that isn't another post's."""
        bot, content = await self._directory.bot(), _content(post).strip()
        with suppress(RefusedError):
            async for message in self._history.since(channel, since):
                same = message["author"]["id"] == bot and message["content"].strip() == content
                if same and self._keys.get(message["id"], post.key) == post.key:
                    return str(message["id"])
        return None


def channel_of(address: Address) -> str:
    """To Discord, a thread is a channel."""
    return address.thread or address.chat


def _content(post: Post) -> str:
    text = post.part.plain if post.plain else post.part.rich
    addressed = f"<@{post.mention.id}>\n{text}" if post.mention else text
    return addressed if len(addressed) <= MAX_CHARACTERS else text


def _body(post: Post) -> Json:
    buttons = [
        {"type": _BUTTON, "style": _GREY, "label": button.label[:80], "custom_id": button.data}
        for button in post.buttons
    ]
    rows = [{"type": _ROW, "components": buttons[at : at + 5]} for at in range(0, len(buttons), 5)]
    pings = NO_PINGS | {"users": [post.mention.id]} if post.mention else NO_PINGS
    return {"content": _content(post), "components": rows, "allowed_mentions": pings}


@contextmanager
def _raising_bad_format() -> Iterator[None]:
    try:
        yield
    except DiscordRefusedError as error:
        if error.code in (Code.INVALID_BODY, Code.EMPTY_MESSAGE):
            raise BadFormatError(str(error)) from None
        raise
