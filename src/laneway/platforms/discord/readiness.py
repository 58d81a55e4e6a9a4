"""When to tell the inbox that the bot is connected, which starts the catch-up.

Catching up needs each server's channels, and Discord sends those one server at a time.
"""

import asyncio

from laneway.platforms.discord.directory import Directory
from laneway.platforms.payloads import Json
from laneway.ports import Inbox

# One server's outage mustn't keep the others from catching up.
GUILD_WAIT = 5.0


class Readiness:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._absent_guilds: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None

    def observe(self, inbox: Inbox, event: str, data: Json) -> None:
        match event:
            case "READY":
                self._absent_guilds = {guild["id"] for guild in data["guilds"]}
                self._await_guilds(inbox)
            case "RESUMED" if not self._directory.live:
                self._await_guilds(inbox)
            case "GUILD_CREATE" | "GUILD_DELETE" if data.get("unavailable"):
                self._absent_guilds.add(data["id"])
            case "GUILD_CREATE" if data["id"] in self._absent_guilds:
                self._absent_guilds.remove(data["id"])
                # A server that comes late needs a catch-up of its own.
                if self._directory.live or not self._absent_guilds:
                    self._announce(inbox)

    def disconnected(self) -> None:
        self._directory.live = False
        self._stop_waiting()

    def _await_guilds(self, inbox: Inbox) -> None:
        self._stop_waiting()
        if self._absent_guilds:
            self._timer = asyncio.get_running_loop().call_later(GUILD_WAIT, self._announce, inbox)
        else:
            self._announce(inbox)

    def _announce(self, inbox: Inbox) -> None:
        self._stop_waiting()
        self._directory.live = True
        inbox.connected()

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()
