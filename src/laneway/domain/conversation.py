"""Where a message was said, by whom, and where its answer goes."""

from typing import Self

from msgspec import Struct

from laneway.domain import keys

TERMINAL_PLATFORM = "local"
TERMINAL_ACCOUNT = "terminal"
LONGEST_MESSAGE = 1_000_000
FROM_A_STRANGER = "its sender isn't allowed to use this bot. Send it yourself if you trust it"


class Address(Struct, frozen=True):
    """Where an answer goes. Pinned when a message is admitted."""

    platform: str
    account: str
    chat: str
    thread: str | None = None

    def __str__(self) -> str:
        if self.thread is None:
            return keys.join(self.platform, self.account, self.chat)
        return keys.join(self.platform, self.account, self.chat, self.thread)

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = keys.split(text)
        if len(parts) not in (3, 4) or not all(parts):
            raise ValueError(
                f"{text!r} is not PLATFORM:ACCOUNT:CHAT or PLATFORM:ACCOUNT:CHAT:THREAD"
            )
        return cls(*parts)

    @property
    def whole_chat(self) -> "Address":
        return Address(self.platform, self.account, self.chat)


class Conversation(Struct, frozen=True):
    """All that routing knows about the origin of a message, on any platform."""

    platform: str
    account: str
    chat: str
    """For a message in a thread, this is the channel that holds the thread."""
    sender: str
    direct: bool = False
    """One person and the bot. A group DM is a channel."""
    thread: str | None = None
    opens: str | None = None
    """For a top-level message: the thread that an answer would open, where one can."""
    private: bool = False
    """The thread has fewer readers than its chat."""
    category: str | None = None
    """A group of chats whose bindings this chat follows."""
    former_chat: str | None = None
    """The chat's first id, if the platform has changed it. Intake fills this in."""

    @classmethod
    def at(cls, address: Address, peer: str | None = None) -> Self:
        """Where nobody has spoken. `peer` is the other person, if the chat is a direct one."""
        where = (address.platform, address.account, address.chat)
        return cls(*where, peer or "", direct=peer is not None, thread=address.thread)

    @property
    def address(self) -> Address:
        thread = self.thread if self.direct else self.thread or self.opens
        return Address(self.platform, self.account, self.chat, thread)


class Attachment(Struct, frozen=True):
    """A file that came with a message. It is fetched when the turn starts."""

    name: str
    """As the sender gave it, so not safe as a path."""
    media_type: str
    ref: str
    """What the adapter needs to fetch it, days later too. It is stored, so it holds no token."""
    size: int | None = None
    voice: bool = False
    stored: int | None = None
    """For a file from an agent: its id in the store, which takes the place of `ref`."""
    source: str | None = None
    """For a file that a request only refers to: the id of the message that brought it."""
    problem: str | None = None
    """Why it won't be fetched, for its sender. The agent is told its name."""
    author: str | None = None
    """For a file of someone else's message that this one links to. Empty if that is unknown."""

    @classmethod
    def unreadable(cls, what: str, problem: str = "I have no way to read it") -> Self:
        """Stands for content that isn't a file, such as "a story"."""
        return cls(what, "", "", size=0, problem=problem)

    @property
    def label(self) -> str:
        return f"[file: {self.name}]" if self.ref else f"[{self.name}]"


class Quote(Struct, frozen=True):
    """The words that a message replies to. They are never part of its request."""

    text: str
    author: str | None
    """None for one of the bot's own posts."""
    author_name: str = ""
    id: str | None = None
    """The message that holds them, if it is someone's in the same chat."""
    attachments: tuple[Attachment, ...] = ()
    from_bot: bool = False


class Message(Struct, frozen=True):
    """Something that a person or another bot said. The bot's own posts are never messages."""

    conversation: Conversation
    id: str
    """Unique within the chat, and the same each time the platform delivers this message."""
    text: str
    """Plain text or Markdown, without the mention of the bot and without platform escapes."""
    sent_at: float
    """By the platform's clock. Neither a repeat nor an edit changes it."""
    sender_name: str = ""
    mentions_bot: bool = False
    """It mentions the bot, replies to it, or is one of its platform commands."""
    mentioned: tuple[str, ...] = ()
    """The ids, or else the handles, of everyone else that it mentions."""
    from_bot: bool = False
    anonymous: bool = False
    """The sender id is a placeholder that several people share, so it authorises nothing."""
    edited: bool = False
    """A new text for an earlier message with this id."""
    edited_at: float = 0
    """When it got this wording, by the platform's clock, if it has ever been edited."""
    unreadable: str | None = None
    """Why its content can't be read, in Markdown for its sender. It may come again, readable."""
    attachments: tuple[Attachment, ...] = ()
    quote: Quote | None = None
    parts: tuple[str, ...] = ()
    """The ids of the further messages as which the platform delivered this one."""
    agent: str | None = None
    """The terminal only: the agent that the operator asked for."""
    session: keys.SessionKey | None = None
    """The terminal only: another chat's session to continue."""


class Deletion(Struct, frozen=True):
    """The platform's word that a message is gone. It may be anyone's, the bot's own too."""

    chat: str
    id: str


class Press(Struct, frozen=True):
    """A press on one of the bot's buttons. Anyone who sees a button can press it."""

    conversation: Conversation
    data: str
    sender_name: str = ""
