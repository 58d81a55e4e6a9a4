"""Slash commands and button presses, which Discord wants answered within three seconds."""

import asyncio

from laneway.domain.commands import COMMANDS
from laneway.platforms.discord.api import Api
from laneway.platforms.discord.markup import MAX_CHARACTERS
from laneway.platforms.discord.posting import NO_PINGS
from laneway.platforms.payloads import Json

COMMAND, PRESS = 2, 3
DEFER_AFTER = 2.0

_REPLY, _DEFER_REPLY, _DEFER_SILENTLY = 4, 5, 6
_EPHEMERAL = 64
_TEXT_OPTION = {"type": 3, "name": "text", "description": "What follows the command"}
_IN_SERVERS_AND_DIRECT_CHATS = [0, 1]


async def register_commands(api: Api, application: str) -> None:
    commands = [
        {
            "name": name,
            "description": description,
            "options": [_TEXT_OPTION],
            "contexts": _IN_SERVERS_AND_DIRECT_CHATS,
        }
        for name, description in COMMANDS.items()
    ]
    await api.call("PUT", f"/applications/{application}/commands", json=commands)


async def answer(api: Api, interaction: Json, outcome: "asyncio.Task[str | None]") -> None:
    """Show the outcome to the one person who acted. If it is slow to come, ask for time."""
    callback = f"/interactions/{interaction['id']}/{interaction['token']}/callback"
    webhook = f"/webhooks/{interaction['application_id']}/{interaction['token']}"

    await asyncio.wait([outcome], timeout=DEFER_AFTER)
    if outcome.done() and (text := outcome.result()):
        reply = {**_body(text), "flags": _EPHEMERAL}
        await api.request("POST", callback, json={"type": _REPLY, "data": reply})
    elif interaction["type"] == PRESS:
        await api.request("POST", callback, json={"type": _DEFER_SILENTLY})
        if text := await outcome:
            await api.request("POST", webhook, json={**_body(text), "flags": _EPHEMERAL})
    else:
        deferral = {"type": _DEFER_REPLY, "data": {"flags": _EPHEMERAL}}
        await api.request("POST", callback, json=deferral)
        if text := await outcome:
            await api.request("PATCH", f"{webhook}/messages/@original", json=_body(text))


def _body(text: str) -> Json:
    return {"content": text[:MAX_CHARACTERS], "allowed_mentions": NO_PINGS}
