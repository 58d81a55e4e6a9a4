"""Who can read an address. Discord is asked each time, because a channel may have been deleted."""

from laneway.domain.conversation import Address, Conversation
from laneway.domain.errors import RefusedError
from laneway.platforms.discord.api import Api, Code, DiscordRefusedError
from laneway.platforms.discord.directory import Directory
from laneway.platforms.discord.translate import FORUMS, THREADS, Channel, Kind, Location


async def locate(api: Api, directory: Directory, address: Address) -> Conversation:
    if not (address.chat + (address.thread or "")).isdecimal():
        raise RefusedError("Discord's channels and threads have numbers as their ids")
    chat = await directory.fetch(address.chat)
    if chat.kind in THREADS:
        raise RefusedError(f"{chat.id} is a thread, so write it as {chat.parent}:{chat.id}")
    if chat.kind == Kind.CATEGORY or (chat.kind in FORUMS and address.thread is None):
        raise RefusedError(f"{chat.id} only holds other channels or threads. Name one of those")
    thread = await _thread(api, directory, chat, address.thread) if address.thread else None
    return directory.translator.conversation(Location(chat, thread), chat.peer or "")


async def _thread(api: Api, directory: Directory, chat: Channel, thread_id: str) -> Channel:
    try:
        thread = await directory.fetch(thread_id)
    except DiscordRefusedError as error:
        if error.code != Code.UNKNOWN_CHANNEL:
            raise
        # The first post will open it, as long as its first message is there.
        await api.call("GET", f"/channels/{chat.id}/messages/{thread_id}")
        return Channel(thread_id, Kind.PUBLIC_THREAD, chat.id)
    if thread.kind not in THREADS or thread.parent != chat.id:
        raise RefusedError(f"{thread_id} is not a thread of channel {chat.id}")
    return thread
