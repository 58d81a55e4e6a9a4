"""What a Telegram message, or a block of one, holds besides text."""

from laneway.domain.conversation import Attachment
from laneway.platforms.markdown import writing
from laneway.platforms.payloads import Json

# The name and media type of each kind of file, where Telegram gives none. The first that is there
# counts, because an animation also comes as a document, and a live photo as a photo.
_FILES = {
    "photo": ("photo.jpg", "image/jpeg"),
    "document": ("file", "application/octet-stream"),
    "voice": ("voice.ogg", "audio/ogg"),
    "voice_note": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "animation": ("animation.mp4", "video/mp4"),
    "live_photo": ("live-photo.mp4", "video/mp4"),
}
_UNREADABLE = {
    "story": "a story",
    "reply_to_story": "the story that you replied to",
    "paid_media": "paid media",
    "giveaway": "a giveaway",
    "giveaway_winners": "a giveaway",
}


def files_in(raw: Json) -> list[Attachment]:
    found = [Attachment.unreadable(what) for kind, what in _UNREADABLE.items() if kind in raw]
    if kind := next((kind for kind in _FILES if kind in raw), None):
        name, media_type = _FILES[kind]
        file = max(raw[kind], key=lambda size: size["width"]) if kind == "photo" else raw[kind]
        attachment = Attachment(
            name=file.get("file_name", name),
            media_type=file.get("mime_type", media_type),
            ref=file["file_id"],
            size=file.get("file_size"),
            voice=kind.startswith("voice"),
        )
        found.insert(0, attachment)
    return found


def described(raw: Json) -> str:
    """Empty if it has none of these. A message with no text or file either is a service notice."""
    match raw:
        case {"sticker": sticker}:
            return writing.named("sticker", sticker.get("emoji"))
        case {"venue": {"title": title, "address": address} as venue}:
            return writing.lines([writing.named("place", f"{title}, {address}"), described(venue)])
        case {"location": {"latitude": latitude, "longitude": longitude}}:
            return writing.named("location", f"{latitude}, {longitude}")
        case {"contact": contact}:
            fields = (contact.get(name) for name in ("first_name", "last_name", "phone_number"))
            return writing.named("contact", " ".join(filter(None, fields)))
        case {"dice": {"emoji": emoji, "value": value}}:
            return writing.named("dice", f"{emoji} {value}")
        case {"poll": poll}:
            asked = writing.poll(poll["question"], map(_answer, poll["options"]))
            return writing.lines([asked, poll.get("description")])
        case {"checklist": {"title": title, "tasks": tasks}}:
            return writing.lines([writing.named("checklist", title), *map(_task, tasks)])
        case {"game": offer} | {"invoice": offer}:
            title = writing.named("game" if "game" in raw else "invoice", offer["title"])
            return writing.lines([title, offer["description"], offer.get("text")])
    return ""


def linked_buttons(raw: Json) -> str:
    """Those of a bot's message that lead somewhere, as an alert's often do."""
    rows = raw.get("reply_markup", {}).get("inline_keyboard", ())
    buttons = (button for row in rows for button in row if "url" in button)
    return " ".join(writing.named("button", button["text"], button["url"]) for button in buttons)


def _answer(option: Json) -> str:
    votes = option.get("voter_count")
    return f"{option['text']} (votes: {votes})" if votes else str(option["text"])


def _task(task: Json) -> str:
    return writing.list_item("-", f"[{'x' if task.get('completion_date') else ' '}] {task['text']}")
