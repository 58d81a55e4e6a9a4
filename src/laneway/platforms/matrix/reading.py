"""From a room's events to messages and presses: decrypted, with their edits and their quotes."""

import math
from collections.abc import Sequence

from laneway.domain.conversation import Address, Conversation, Deletion, Message, Press, Quote
from laneway.platforms.matrix import content
from laneway.platforms.matrix.content import CARD, SPOKEN, is_redacted, related, sent_at
from laneway.platforms.matrix.encryption import ENCRYPTED, Encryption
from laneway.platforms.matrix.rooms import Room
from laneway.platforms.matrix.timeline import Timeline
from laneway.platforms.payloads import Json, checked, skipping_unreadable

NO_KEY = (
    "I can't decrypt that message, because its key hasn't reached me. If it was for me, send it "
    "again after `/discardsession`, and check that your client shares keys with unverified devices."
)

# Where `Reader.current` leaves the time of the edit that it has applied.
_EDITED_AT = "laneway.edited_at"


class Reader:
    def __init__(self, account: str, timeline: Timeline, encryption: Encryption) -> None:
        self._account = account
        self._timeline = timeline
        self._encryption = encryption

    async def hear(self, room: Room, event: Json) -> Message | Press | None:
        """What an event means as it arrives."""
        with skipping_unreadable(f"{self._account}, room {room.id}"):
            if event["sender"] == room.bot:
                return None
            if card := related(event, "m.annotation"):
                return await self._press(room, event, card)
            if original := related(event, "m.replace"):
                return await self._edited(room, event, original)
        return await self.message(room, event)

    async def deletions(self, room: Room, event: Json) -> list[Deletion]:
        """One for each chat that the room has been, if the event redacts another."""
        with skipping_unreadable(f"{self._account}, room {room.id}"):
            if event["type"] != "m.room.redaction" or event["sender"] == room.bot:
                return []
            # Rooms from version 11 on name it in the content.
            target = event.get("redacts") or event["content"]["redacts"]
            # Anyone can send a redaction. The homeserver's copy shows whether it had the right.
            if (found := await self._timeline.event(room.id, target)) and is_redacted(found):
                chats = dict.fromkeys([room.id, room.group_chat])
                return [checked(Deletion(chat, target)) for chat in chats]
        return []

    async def message(self, room: Room, event: Json, edit: Json | None = None) -> Message | None:
        """What someone said, in its latest wording. Edits and reactions are not messages."""
        with skipping_unreadable(f"{self._account}, room {room.id}"):
            if event["sender"] == room.bot or not _is_speech(event):
                return None
            if (said := await self.current(room, event, edit)) is None:
                where, name = self._conversation(room, event, None), room.name_of(event["sender"])
                return checked(
                    Message(where, event["event_id"], "", sent_at(event), name, unreadable=NO_KEY)
                )
            if said["type"] in SPOKEN:
                return checked(await self._translate(room, said, edited=edit is not None))
        return None

    async def current(self, room: Room, event: Json, edit: Json | None = None) -> Json | None:
        """The event in the clear, with this edit or else its latest. None without its key."""
        if (said := await self._clear(room, event)) is None:
            return None
        edit = edit or event.get("unsigned", {}).get("m.relations", {}).get("m.replace")
        # A homeserver passes on anyone's edit of anything.
        if edit and "content" in edit and edit["sender"] == event["sender"]:
            match await self._clear(room, edit):
                case {"content": {"m.new_content": dict(new)}} if edit["type"] == event["type"]:
                    relation = {"m.relates_to": said["content"].get("m.relates_to", {})}
                    return said | {"content": new | relation, _EDITED_AT: sent_at(edit)}
        return said

    async def earlier(
        self, room: Room, address: Address, before: str, limit: int
    ) -> Sequence[Message]:
        if address.thread is None:
            return []

        async def readable(event: Json | None) -> list[Message]:
            message = await self.message(room, event) if event else None
            # What was said while the room was a direct chat belongs to another chat.
            if message and not message.unreadable and message.conversation.chat == address.chat:
                return [message]
            return []

        # By time, because redaction takes an event out of its thread, and it is then never met.
        last = await self._timeline.event(room.id, before)
        until = sent_at(last) if last else math.inf
        replies: list[Message] = []
        async for event in self._timeline.thread(room.id, address.thread):
            if len(replies) >= limit:
                break
            if sent_at(event) <= until and event["event_id"] != before:
                replies += await readable(event)
        return await readable(await self._timeline.event(room.id, address.thread)) + replies[::-1]

    async def _clear(self, room: Room, event: Json) -> Json | None:
        if event["type"] != ENCRYPTED:
            return event
        return await self._encryption.decrypt(room.id, event)

    async def _translate(self, room: Room, event: Json, *, edited: bool) -> Message:
        body, answered = event["content"], None
        if target := content.replied_to(event):
            answered = await self._timeline.event(room.id, target)
        where = self._conversation(room, event, answered)
        mentioned, text = content.mentions_in(body, room.bot), content.text_of(body)
        if room.bot in mentioned:
            text = content.without_mention(body, room.bot, room.name_of(room.bot))
        return Message(
            where,
            event["event_id"],
            text,
            sent_at(event),
            sender_name=room.name_of(where.sender),
            mentions_bot=room.bot in mentioned or (answered or {}).get("sender") == room.bot,
            mentioned=tuple(user for user in mentioned if user != room.bot),
            from_bot=content.is_from_bot(body),
            edited=edited,
            edited_at=event.get(_EDITED_AT, 0),
            attachments=content.attachments_of(body),
            quote=await self._quote(room, answered, where.direct) if answered else None,
        )

    def _conversation(self, room: Room, event: Json, answered: Json | None) -> Conversation:
        sender = event["sender"]
        # A client without threads can only reply to a message in one.
        thread = related(event, "m.thread") or (related(answered, "m.thread") if answered else None)
        if room.was_direct(sender, sent_at(event)):
            return Conversation("matrix", self._account, room.id, sender, True, thread)
        # An event that has a relation of its own can't be a thread's root.
        is_related = "rel_type" in event["content"].get("m.relates_to", {})
        opens = None if thread or is_related else event["event_id"]
        return in_group(self._account, room, sender, thread, opens)

    async def _quote(self, room: Room, event: Json, direct: bool) -> Quote | None:
        author = event["sender"]
        if not _is_speech(event) or (room.was_direct(author, sent_at(event)) and not direct):
            return None
        with skipping_unreadable(f"{self._account}, a quote in room {room.id}"):
            if said := await self.current(room, event):
                body = said["content"]
                text, files = content.text_of(body).strip(), content.attachments_of(body)
                if author == room.bot:
                    return Quote(text, None, attachments=files)
                name, from_bot = room.name_of(author), content.is_from_bot(body)
                return Quote(text, author, name, event["event_id"], files, from_bot)
        return None

    async def _edited(self, room: Room, edit: Json, original_id: str) -> Message | None:
        original = await self._timeline.event(room.id, original_id)
        if original and original["sender"] == edit["sender"] and await self._clear(room, edit):
            message = await self.message(room, original, edit)
            return message if message and not message.unreadable else None
        return None

    async def _press(self, room: Room, reaction: Json, card_id: str) -> Press | None:
        post = await self._timeline.event(room.id, card_id)
        if not post or post["sender"] != room.bot:
            return None
        emoji = content.bare_emoji(reaction["content"]["m.relates_to"]["key"])
        card = (await self.current(room, post) or post)["content"].get(CARD)
        if not card or emoji not in card["choices"]:
            return None
        # The card names its address, since it may have been posted in another room than that.
        sender, chat, thread = reaction["sender"], card["chat"], card.get("thread")
        where = Conversation("matrix", self._account, chat, sender, card["direct"], thread)
        if chat == room.group_chat:
            where = in_group(self._account, room, sender, thread)
        return checked(Press(where, card["choices"][emoji], room.name_of(sender)))


def in_group(
    account: str, room: Room, sender: str, thread: str | None, opens: str | None = None
) -> Conversation:
    """A group that was a direct chat has an id of its own, but follows the room's bindings."""
    category = room.id if room.origin.peer else None
    return Conversation(
        "matrix", account, room.group_chat, sender, thread=thread, opens=opens, category=category
    )


def _is_speech(event: Json) -> bool:
    """As far as can be told without decrypting it."""
    if event["type"] not in (*SPOKEN, ENCRYPTED) or "state_key" in event or is_redacted(event):
        return False
    return not (related(event, "m.replace") or related(event, "m.annotation"))
