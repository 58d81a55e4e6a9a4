"""Slack's config, setup and links."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from laneway import values
from laneway.domain.links import Link
from laneway.platforms.descriptor import Descriptor, Question, TeamAccount
from laneway.ports import Platform

_LINK = r"([\w-]+\.)*slack\.com/archives/(?P<chat>\w+)/p(?P<s>\d+)(?P<us>\d{6})/?([?#].*)?"
# What follows the letter for an id's kind. It may lack a digit, but is then longer than GENERAL.
_AFTER_KIND = r"(?:[A-Z]*[0-9][A-Z0-9]*|[A-Z]{8,})"


class SlackAccount(TeamAccount):
    platform: Literal["slack"]
    bot_token: values.Token = Field(description="The bot's token, which starts with xoxb-.")
    app_token: values.Token = Field(description="The app-level token, which starts with xapp-.")

    def adapter(self, name: str, folder: Callable[[], Path]) -> Platform:
        from laneway.platforms.slack.adapter import Slack

        return Slack(
            name,
            bot_token=self.bot_token.get_secret_value(),
            app_token=self.app_token.get_secret_value(),
            api_url=self.api_url,
            pace=self.pace,
        )

    def faults(self) -> Iterator[str]:
        bot, app = self.bot_token.get_secret_value(), self.app_token.get_secret_value()
        if bot.startswith("xapp-") or app.startswith("xoxb-"):
            yield "its tokens are mixed up: bot_token starts with xoxb- and app_token with xapp-"


def _link(url: str) -> Link | None:
    if found := re.fullmatch(_LINK, url):
        return Link("slack", f"{found['s']}.{found['us']}", found["chat"])
    return None


DESCRIPTOR = Descriptor(
    label="Slack",
    account=SlackAccount,
    guide=(
        "1. At https://api.slack.com/apps, choose Create New App, From a manifest, and paste\n"
        f"   {Path(__file__).with_name('manifest.yaml')}\n"
        "2. Under OAuth & Permissions, install it. That gives the bot token, xoxb-...\n"
        "3. Under Basic Information, make an app-level token with connections:write, xapp-..."
    ),
    questions=(Question("bot_token", "SLACK_BOT_TOKEN"), Question("app_token", "SLACK_APP_TOKEN")),
    sender_id=f"[UWB]{_AFTER_KIND}",
    chat_id=f"[CDG]{_AFTER_KIND}",
    thread_id=r"[0-9]+\.[0-9]+",
    chat_example="C123",
    link=_link,
)
