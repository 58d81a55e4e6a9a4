"""The commands and skills that a session offers, less those that a chat must not reach."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress

from laneway.agents.acp.rpc import Json, tables, text_of
from laneway.agents.presets import Preset
from laneway.domain.commands import COMMAND_NAME

ANNOUNCED_WITHIN = 2.0
"""An agent lists its commands just after it has opened a session, or never."""

# By these names agents change their login, their settings, or what they may do unasked.
_WITHHELD = (
    *("add-dir", "approvals", "auth", "config", "extensions", "hooks", "login", "logout"),
    *("marketplace", "mcp", "permissions", "plugin", "plugins", "sandbox", "settings", "yolo"),
)
_MOST = 500
# OpenCode runs !`…` in an argument as a shell command, and asks nobody. Before that it expands
# $' and the like, often to nothing, and so could join a ! to a backtick.
_INSIDE_SHELL_MARK = re.compile(r"(?<=!)(?=[`$])|(?<=\$)(?=[`'])")


class Commands:
    def __init__(self, preset: Preset) -> None:
        self.offered: Mapping[str, str] = preset.unlisted_commands
        """What each is for, by the name that people type."""
        self._preset = preset
        self._own_names: dict[str, str] = {}
        self._announced = asyncio.Event()

    def learn(self, update: Json) -> None:
        withheld = (*_WITHHELD, *self._preset.withheld_commands)
        self.offered = offered = dict(self._preset.unlisted_commands)
        for command in tables(update.get("availableCommands"))[:_MOST]:
            own_name = text_of(command.get("name"))
            # Codex marks a skill with a dollar sign.
            name = own_name.removeprefix("$").lower()
            if COMMAND_NAME.fullmatch(name) and name not in withheld:
                offered[name] = text_of(command.get("description"))
                self._own_names[name] = own_name
        self._announced.set()

    @property
    def is_settled(self) -> bool:
        return self._announced.is_set()

    async def settled(self) -> Mapping[str, str]:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._announced.wait(), ANNOUNCED_WITHIN)
        self._announced.set()
        return self.offered

    def line(self, name: str, argument: str) -> str:
        """The prompt that runs a command."""
        argument = _INSIDE_SHELL_MARK.sub(" ", argument)
        return f"/{self._own_names.get(name, name)} {argument}".rstrip()
