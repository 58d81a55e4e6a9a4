"""A message's text and entities as Markdown, and whom they address."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from laneway.domain.commands import COMMANDS
from laneway.domain.text import fenced


class Bot(Struct, frozen=True):
    id: int
    username: str

    def is_named(self, handle: str) -> bool:
        return handle.removeprefix("@").lower() == self.username.lower()


@dataclass(slots=True)
class Reading:
    text: str
    mentions_bot: bool = False
    mentioned: list[str] = field(default_factory=list)
    for_another_bot: bool = False
    """It is a command that names another bot."""


def read(text: str, entities: Sequence[dict[str, Any]], bot: Bot) -> Reading:
    reading = Reading(text)
    if not entities:
        return reading

    units = text.encode("utf-16-le", "surrogatepass")  # Telegram's offsets count these.

    def between(start: int, end: int | None = None) -> str:
        return units[2 * start : end and 2 * end].decode("utf-16-le", "replace")

    done, position = "", 0
    for entity in entities:
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if start < position:  # It is nested in one that was rewritten.
            continue
        before = done + between(position, start)
        written = _rewrite(entity, between(start, end), bot, reading, leads=not before.strip())
        if written is None:
            continue
        if not written and between(end, end + 1) == " ":  # A removed mention takes its space along.
            end += 1
        done, position = before + written, end
    reading.text = (done + between(position)).strip()
    return reading


def _rewrite(
    entity: dict[str, Any], covered: str, bot: Bot, reading: Reading, *, leads: bool
) -> str | None:
    """What stands in the entity's place, or None to leave it. Notes whom it addresses."""
    match entity["type"]:
        case "mention" if bot.is_named(covered):
            reading.mentions_bot = True
            return ""
        case "text_mention" if entity["user"]["id"] == bot.id:
            reading.mentions_bot = True
            return ""
        case "mention":
            reading.mentioned.append(covered.removeprefix("@"))
        case "text_mention":
            reading.mentioned.append(str(entity["user"]["id"]))
        case "bot_command" if leads:
            return _command(covered, bot, reading)
        case "text_link":
            return f"[{covered}]({entity['url']})"
        case "code":
            return f"`` {covered} ``" if "`" in covered else f"`{covered}`"
        case "pre":
            return f"\n{fenced(covered, entity.get('language', ''))}\n"
    return None


def _command(covered: str, bot: Bot, reading: Reading) -> str | None:
    command, _, handle = covered.partition("@")
    if handle and not bot.is_named(handle):
        reading.for_another_bot = True
        reading.mentioned.append(handle)
        return None
    # Telegram's apps send /start when someone first opens the chat.
    command = "/help" if command.lower() == "/start" else command
    reading.mentions_bot |= bool(handle) or command[1:].lower() in COMMANDS
    return command
