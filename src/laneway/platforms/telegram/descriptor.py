"""Telegram's config, setup and links."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import Field

from laneway import values
from laneway.domain.links import Link
from laneway.platforms.descriptor import Account, Descriptor, Question
from laneway.ports import Platform

_LINK = r"(t|telegram)\.me/(c/(?P<chat>\d+)|[a-z]\w+)(/\d+)?/(?P<id>\d+)/?([?#].*)?"
_SUPERGROUP = "-100"


class TelegramAccount(Account):
    platform: Literal["telegram"]
    token: values.Token = Field(description="The bot's token.")
    rich_messages: bool = Field(
        default=True, description="Send real tables and headings, which old clients can't show."
    )

    def adapter(self, name: str, folder: Callable[[], Path]) -> Platform:
        from laneway.platforms.telegram.adapter import Telegram

        token = self.token.get_secret_value()
        return Telegram(name, token=token, api_url=self.api_url, rich_messages=self.rich_messages)


def _link(url: str) -> Link | None:
    if not (found := re.fullmatch(_LINK, url, re.IGNORECASE)):
        return None
    if found["chat"]:
        return Link("telegram", found["id"], _SUPERGROUP + found["chat"])
    # A public group's link has its name, and not its id.
    return Link("telegram", found["id"], None, or_in=_SUPERGROUP)


DESCRIPTOR = Descriptor(
    label="Telegram",
    account=TelegramAccount,
    guide="Send /newbot to https://t.me/BotFather. It answers with the bot's token.",
    questions=(Question("token", "TELEGRAM_BOT_TOKEN"),),
    sender_id=r"-?[0-9]+",
    chat_id=r"-?[0-9]+",
    thread_id=r"[0-9]+",
    chat_alias=r"@\w+",
    chat_example="-100123",
    link=_link,
    opens_threads=False,
    fixes={
        "find the chat": "Check the id, and add the bot to the group or send it /start.",
        "post": "Check the topic's id, and let the bot send messages in the group's Permissions.",
        "react": "Allow 👀 in the group's Reactions. Without it, the bot shows that it is typing.",
        "upload a file": "Let the bot send files, under Send Media in the group's Permissions.",
    },
)
