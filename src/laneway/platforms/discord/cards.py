"""What a Discord message shows besides its content: embeds, components, a poll and stickers."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

from laneway.platforms.markdown import writing
from laneway.platforms.payloads import Json


class _Component(IntEnum):
    BUTTON = 2
    TEXT = 10


def shown(data: Json) -> Iterator[str]:
    """Alerts from other programs often say everything in these."""
    for embed in data.get("embeds", ()):
        if _is_card(embed, data):
            yield writing.lines([embed.get("author", {}).get("name"), _embed(embed)])
    yield writing.lines(map(_component, _flattened(data.get("components", ()))))
    if poll := data.get("poll"):
        yield _poll(poll)
    for sticker in data.get("sticker_items", ()):
        yield writing.named("sticker", sticker["name"])


def previews(data: Json) -> Iterator[tuple[str, str]]:
    """The text and the author of each link's preview. Discord may add them a moment later."""
    for embed in data.get("embeds", ()):
        if not _is_card(embed, data) and (embed.get("title") or embed.get("description")):
            yield _embed(embed), embed.get("author", {}).get("name", "")


def uploads(data: Json) -> Iterator[Json]:
    """The files that components show, in the form of attachments. Other media is only a link."""
    for part in _flattened(data.get("components", ())):
        media = part.get("file") or part.get("media") or {}
        if media.get("attachment_id"):
            name = part.get("name") or media["url"].partition("?")[0].rpartition("/")[2]
            yield media | {"id": media["attachment_id"], "filename": name, "size": part.get("size")}


def is_from_bot(data: Json) -> bool:
    return bool(data["author"].get("bot")) or "webhook_id" in data


def _is_card(embed: Json, data: Json) -> bool:
    """Only a program can write one. Some sites' previews have the same type."""
    # A forwarded message has no author, and is quoted as a whole.
    return embed.get("type") == "rich" and ("author" not in data or is_from_bot(data))


def _embed(embed: Json) -> str:
    image = embed.get("image", {}).get("url")
    return writing.lines(
        [
            writing.link(embed.get("title"), embed.get("url")),
            embed.get("description"),
            *(f"{field['name']}: {field['value']}" for field in embed.get("fields", ())),
            image and writing.named("image", None, image),
            *map(_component, _flattened(embed.get("components", ()))),
            embed.get("footer", {}).get("text"),
        ]
    )


def _flattened(components: Sequence[Json]) -> Iterator[Json]:
    for component in components:
        yield component
        yield from _flattened([*component.get("components", ()), *component.get("items", ())])
        if accessory := component.get("accessory"):
            yield accessory


def _component(part: Json) -> str:
    match part:
        case {"type": _Component.TEXT, "content": str(text)}:
            return text
        case {"type": _Component.BUTTON}:
            return writing.named("button", part.get("label"), part.get("url"))
        case {"options": options}:
            return writing.named("menu", ", ".join(option["label"] for option in options))
        case {"media": media}:
            url = None if media.get("attachment_id") else media["url"]
            return writing.named("image", part.get("description"), url)
    return ""


def _poll(poll: Json) -> str:
    counts = (poll.get("results") or {}).get("answer_counts", ())
    votes = {one["id"]: f" (votes: {one['count']})" for one in counts}
    answers = (
        one["poll_media"].get("text", "") + votes.get(one["answer_id"], "")
        for one in poll["answers"]
    )
    return writing.poll(poll["question"].get("text", ""), answers)
