"""A message's text and entities as Markdown, and whom they address."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from laneway.domain.commands import COMMANDS
from laneway.domain.text import fenced, quoted
from laneway.platforms.markdown import writing


class Bot(Struct, frozen=True):
    id: int
    username: str

    def is_named(self, handle: str) -> bool:
        return handle.removeprefix("@").lower() == self.username.lower()


class Reading(Struct):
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
    left = deque(sorted(entities, key=lambda entity: (entity["offset"], -entity["length"])))

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "replace")

    def span(position: int, stop: int, *, leads: bool) -> str:
        """With the entities that start in it, and those nested in them."""
        done = ""
        while left and left[0]["offset"] < stop:
            entity = left.popleft()
            start = max(entity["offset"], position)
            end = max(start, min(entity["offset"] + entity["length"], stop))
            done += between(position, start)
            is_first = leads and not done.strip()
            covered = span(start, end, leads=is_first)
            written = rewrite(entity, covered, bot, reading, leads=is_first)
            done += covered if written is None else written
            # A removed mention takes its space along.
            position = end + (written == "" and between(end, end + 1) == " ")
        return done + between(position, stop)

    reading.text = span(0, len(units) // 2, leads=True).strip()
    return reading


def rewrite(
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
            return writing.link(covered, entity["url"])
        case "code":
            return writing.code(covered)
        case "strikethrough":
            return f"~~{covered}~~"
        case "blockquote" | "expandable_blockquote":
            return quoted(covered)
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
