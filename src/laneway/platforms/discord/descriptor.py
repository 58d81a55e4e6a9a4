"""Discord's config, setup and links."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import Field

from laneway import values
from laneway.domain.links import Link
from laneway.platforms.descriptor import Account, Descriptor, Question
from laneway.ports import Platform

_LINK = r"(\w+\.)?discord(app)?\.com/channels/(\d+|@me)/(?P<chat>\d+)/(?P<id>\d+)/?([?#].*)?"


class DiscordAccount(Account):
    platform: Literal["discord"]
    token: values.Token = Field(description="The bot's token.")

    def adapter(self, name: str, folder: Callable[[], Path]) -> Platform:
        from laneway.platforms.discord.adapter import Discord

        return Discord(name, token=self.token.get_secret_value(), api_url=self.api_url)


def _link(url: str) -> Link | None:
    if found := re.fullmatch(_LINK, url):
        # A link into a thread has the thread's id in the place of its channel's.
        return Link("discord", found["id"], found["chat"], or_in="")
    return None


DESCRIPTOR = Descriptor(
    label="Discord",
    account=DiscordAccount,
    guide=(
        "1. At https://discord.com/developers/applications, choose New Application.\n"
        "2. On its Bot page, switch on Message Content Intent, and press Reset Token."
    ),
    questions=(Question("token", "DISCORD_BOT_TOKEN"),),
    sender_id=r"[0-9]+",
    chat_id=r"[0-9]+",
    thread_id=r"[0-9]+",
    chat_example="123",
    link=_link,
    fixes={
        "find the chat": "Check the id, and give the bot View Channel there.",
        "post": "Give the bot Send Messages and Send Messages in Threads in that channel.",
        "answer that post": "Give the bot Create Public Threads and Send Messages in Threads.",
        "react": "Give the bot Add Reactions and Read Message History in that channel.",
        "upload a file": "Give the bot Attach Files in that channel.",
        "read back": "Give the bot Read Message History in that channel.",
    },
)
