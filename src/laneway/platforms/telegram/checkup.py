"""Whether a Telegram bot can work. It never polls, which would cut off a running gateway."""

from collections.abc import AsyncIterator

from laneway.domain.findings import Finding
from laneway.platforms.telegram.api import BotApi


async def check(api: BotApi) -> AsyncIterator[Finding]:
    me = await api.call("getMe", {})
    yield Finding("ok", f"Telegram knows the bot as @{me['username']}")

    # The address isn't shown: it often holds a secret.
    if (await api.call("getWebhookInfo", {})).get("url"):
        yield Finding(
            "problem",
            "the bot has a webhook, so Telegram sends its messages there",
            "Call the Bot API's deleteWebhook, or give laneway a bot of its own.",
        )
    if me.get("can_join_groups") is False:
        fix = "To use it in groups, send /setjoingroups to @BotFather."
        yield Finding("warning", "the bot can't be added to groups", fix)
    elif not me.get("can_read_all_group_messages"):
        yield Finding(
            "warning",
            "privacy mode is on: in groups the bot misses @mentions and follow-ups",
            "Make it an admin of each group, or turn the mode off with /setprivacy at @BotFather "
            "and add it to the groups again. Direct messages work either way.",
        )
    else:
        yield Finding("ok", "privacy mode is off, so it hears its groups")
