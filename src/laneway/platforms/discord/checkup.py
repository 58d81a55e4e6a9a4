"""Whether a Discord application can work. It opens no gateway session."""

from collections.abc import AsyncIterator

from laneway.domain.findings import Finding
from laneway.platforms.discord.api import Api

# One flag is for verified applications, and the other for the portal's switch.
_MESSAGE_CONTENT = 1 << 18 | 1 << 19
# React, view, send, attach, read history, create public threads, and send in threads.
_PERMISSIONS = sum(1 << bit for bit in (6, 10, 11, 15, 16, 35, 38))
_INVITE = "https://discord.com/oauth2/authorize?scope=bot+applications.commands"


async def check(api: Api) -> AsyncIterator[Finding]:
    me = await api.call("GET", "/users/@me")
    yield Finding("ok", f"Discord knows the bot as @{me['username']}")

    application = await api.call("GET", "/applications/@me")
    if application.get("flags", 0) & _MESSAGE_CONTENT:
        yield Finding("ok", "the Message Content intent is on")
    else:
        yield Finding(
            "problem",
            "the Message Content intent is off, so Discord refuses the connection",
            "In the Developer Portal, open the Bot page and switch on Message Content Intent.",
        )
    if application.get("approximate_guild_count") == 0:
        link = f"{_INVITE}&client_id={application['id']}&permissions={_PERMISSIONS}"
        yield Finding("warning", "the bot is in no server, so nobody can reach it", f"Open {link}")
