"""What one bot knows of Discord: itself, its roles and its channels."""

from collections import ChainMap

from cachetools import LRUCache

from laneway.platforms.discord import translate
from laneway.platforms.discord.api import Api
from laneway.platforms.discord.translate import THREADS, Channel, Kind, Location, Translator
from laneway.platforms.payloads import Json

# Threads and direct chats pile up. One that has been forgotten costs a call to look up.
REMEMBERED = 10_000


class Directory:
    def __init__(self, account: str, api: Api) -> None:
        self._api = api
        self._in_servers: dict[str, Channel] = {}
        self._recent: LRUCache[str, Channel] = LRUCache(REMEMBERED)
        self.channels = ChainMap(self._in_servers, self._recent)
        self.translator = Translator(account, self.channels)
        self.live = False
        """The gateway is keeping each channel's `last_message` up to date."""

    def get(self, channel_id: str) -> Channel | None:
        return self._in_servers.get(channel_id) or self._recent.get(channel_id)

    def add(self, data: Json) -> Channel:
        channel = translate.channel(data)
        evictable = channel.kind in THREADS or channel.kind == Kind.DM
        (self._recent if evictable else self._in_servers)[channel.id] = channel
        return channel

    def observe(self, event: str, data: Json) -> None:
        match event:
            case "MESSAGE_CREATE" | "MESSAGE_UPDATE":
                channel = self.get(data["channel_id"])
                direct = "guild_id" not in data and data.get("channel_type") == Kind.DM
                if channel is None and direct:
                    channel = self.add({"id": data["channel_id"], "type": Kind.DM})
                if channel and event == "MESSAGE_CREATE":
                    channel.last_message = data["id"]
            case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
                self.add(data)
            case "INTERACTION_CREATE":
                if "channel" in data and self.get(data["channel_id"]) is None:
                    self.add(data["channel"])
            case "GUILD_CREATE" | "THREAD_LIST_SYNC":
                for entry in (*data.get("channels", ()), *data.get("threads", ())):
                    self.add(entry)
                self.translator.roles |= {role["id"]: role for role in data.get("roles", ())}
            case "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE":
                self.translator.roles[data["role"]["id"]] = data["role"]
            case "READY":
                self._in_servers.clear()
                self._recent.clear()
                self.translator.bot = data["user"]["id"]

    async def fetch(self, channel_id: str) -> Channel:
        return self.add(await self._api.call("GET", f"/channels/{channel_id}"))

    async def channel(self, channel_id: str) -> Channel:
        return self.get(channel_id) or await self.fetch(channel_id)

    async def location(self, channel_id: str) -> Location:
        """The chat and thread that a channel is. With both at hand, this never suspends."""
        channel = await self.channel(channel_id)
        # A channel in a category has a parent too, so only its kind tells a thread.
        if channel.kind in THREADS and channel.parent:
            return Location(await self.channel(channel.parent), channel)
        return Location(channel)

    async def bot(self) -> str:
        """The bot's own user id, also before the gateway has told it."""
        if not self.translator.bot:
            self.translator.bot = (await self._api.call("GET", "/users/@me"))["id"]
        return self.translator.bot
