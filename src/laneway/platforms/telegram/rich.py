"""A rich message's blocks as Markdown. Clients send lists, tables and formatted pastes this way."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from laneway.domain.conversation import Attachment
from laneway.domain.text import fenced, quoted
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import MISREADINGS, ODD_PART, Json
from laneway.platforms.telegram import entities, media
from laneway.platforms.telegram.entities import Bot, Reading

# Inline nodes that mean the same as an entity of another name.
_ENTITY_OF = {"url": "text_link"}


def read(message: Json, bot: Bot) -> tuple[Reading, list[Attachment]]:
    reader = _Reader(bot)
    texts = []
    for block in message["blocks"]:
        try:
            texts.append(reader.blocks([block]))
        except MISREADINGS:
            reader.files.append(ODD_PART)
    reader.reading.text = writing.paragraphs(texts).strip()
    return reader.reading, reader.files


class _Reader(Struct):
    bot: Bot
    reading: Reading = field(default_factory=lambda: Reading(""))
    files: list[Attachment] = field(default_factory=list)
    _has_words: bool = False

    def blocks(self, blocks: Sequence[Json]) -> str:
        return writing.paragraphs(map(self._block, blocks))

    def _block(self, block: Json) -> str:
        match block:
            case {"type": "anchor"}:
                return ""
            case {"type": "divider"}:
                return "---"
            case {"type": "heading", "size": int(size)}:
                return f"{'#' * min(size, 6)} {self._text(block['text'])}"
            case {"type": "pre"}:
                return fenced(self._text(block["text"]), block.get("language", ""))
            case {"expression": expression}:
                return f"$${expression}$$"
            case {"items": items}:
                return writing.lines(map(self._item, items))
            case {"cells": rows}:
                cells = [[self._text(cell.get("text")) for cell in row] for row in rows]
                return writing.paragraphs([self._text(block.get("caption")), writing.table(cells)])
        # Any other kind, a future one too, is read by the fields that it has.
        caption = block.get("caption", {})
        files = media.files_in(block)
        self.files += files
        parts = [
            self._text(block.get("summary")),
            self._text(block.get("text")),
            self.blocks(block.get("blocks", ())),
            media.described(block),
            *(writing.named("file", file.name) for file in files),
            self._text(caption.get("text")),
            self._text(block.get("credit") or caption.get("credit")),
        ]
        if not any(parts) and "text" not in block:
            self.files.append(Attachment.unreadable(f"a block of the kind {block['type']}"))
        text = writing.paragraphs(parts)
        return quoted(text) if block["type"].endswith("quote") else text

    def _item(self, item: Json) -> str:
        text = writing.lines(map(self._block, item["blocks"]))
        if item.get("has_checkbox"):
            text = f"[{'x' if item.get('is_checked') else ' '}] {text}"
        is_numbered = any(character.isalnum() for character in item["label"])
        return writing.list_item(item["label"] if is_numbered else "-", text)

    def _text(self, node: Any) -> str:
        match node:
            case str():
                self._has_words |= bool(node.strip())
                return node
            case list():
                return "".join(map(self._text, node))
            case {"alternative_text": str(emoji)}:
                return emoji
            case {"expression": expression}:
                return f"${expression}$"
            case {"type": kind, "text": inner}:
                before = self._has_words
                covered, entity = self._text(inner), node | {"type": _ENTITY_OF.get(kind, kind)}
                written = entities.rewrite(
                    entity, covered, self.bot, self.reading, leads=not before
                )
                if written == "":
                    self._has_words = before
                return covered if written is None else written
            case {"type": kind} if kind != "anchor":
                self.files.append(Attachment.unreadable(f"an element of the kind {kind}"))
        return ""
