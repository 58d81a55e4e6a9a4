"""Whether a Slack app is set up as the manifest says."""

import re
from collections.abc import AsyncIterator
from importlib.resources import files

from laneway.domain.findings import Finding
from laneway.platforms.slack.api import Api
from laneway.platforms.slack.directory import identify_bot

# Without these nothing is heard or said at all.
_VITAL = {"app_mentions:read", "chat:write", "im:history"}
# It comes with being declared an agent. No call needs it, and an app works without it.
_OF_AGENTS = "assistant:write"


def _needed_scopes() -> list[str]:
    manifest = files(__package__).joinpath("manifest.yaml").read_text()
    scopes = re.findall(r"^ +- (\w+:\w+)$", manifest, re.MULTILINE)
    return [scope for scope in scopes if scope != _OF_AGENTS]


async def check(api: Api) -> AsyncIterator[Finding]:
    me = await identify_bot(api)
    name, team = me.get("user", me["user_id"]), me.get("team", me["team_id"])
    yield Finding("ok", f"Slack knows the bot as @{name}, in {team}")

    if api.scopes is None:
        fix = "Compare the bot's scopes under OAuth & Permissions with the manifest."
        yield Finding("warning", "Slack didn't say which scopes the bot has", fix)
    elif missing := [scope for scope in _needed_scopes() if scope not in api.scopes]:
        yield Finding(
            "warning" if _VITAL.isdisjoint(missing) else "problem",
            f"the bot lacks these scopes: {', '.join(missing)}",
            "Add them under OAuth & Permissions, and reinstall the app.",
        )
    else:
        yield Finding("ok", "it has every scope that laneway uses")

    # This only hands out an address. A socket opened there would take a gateway's events.
    await api.call("apps.connections.open", {}, token="app_token")
    yield Finding("ok", "the app token can open a socket")
