"""What the bot says, in the form that an adapter sends."""

from typing import Literal

from msgspec import Struct

from laneway.domain.conversation import Address, Attachment

PostKind = Literal["answer", "notice", "failure", "question", "progress"]
Action = Literal["send", "edit", "acknowledge", "status"]
Status = Literal["working", "waiting", "idle"]
"""How a thread stands. It is `waiting` while a turn there waits for a person."""


class Part(Struct, frozen=True):
    """As much of a text as fits one platform message, with and without markup."""

    rich: str
    plain: str
    structured: str = ""
    """The same with real tables and headings, where those take a call that may be refused."""


class Button(Struct, frozen=True):
    label: str
    data: str
    """At most 64 ASCII characters. It comes back in a `Press`."""
    emoji: str = ""
    """The reaction that stands for it where there are no buttons. Unset, it gets a number."""


class Mention(Struct, frozen=True):
    """One person, whom a post is to notify. Nothing in a post's own text notifies anyone."""

    id: str
    name: str


class Post(Struct, frozen=True):
    """One platform message."""

    address: Address
    part: Part
    key: str
    """At most 25 ASCII characters, and the same for every attempt at this post."""
    kind: PostKind = "answer"
    plain: bool = False
    """Send `part.plain` with no markup, because the platform refused `part.rich`."""
    reply_to: str | None = None
    """The message that this answers. Equal to `address.thread` when the answer opens it."""
    buttons: tuple[Button, ...] = ()
    unsure_since: float | None = None
    """An attempt made after this time may have taken effect: check before sending again."""
    mention: Mention | None = None
    """It goes before the text, if there is room."""


class Uploaded(Struct, frozen=True):
    """A file that the bot has put into a chat."""

    id: str
    """What deleting it takes."""
    attachment: Attachment


class Rate(Struct, frozen=True):
    """A platform's limit. Calls whose rates have the same `bucket` share it, within an account."""

    bucket: str
    per_second: float
    burst: int


class Quota(Struct, frozen=True):
    """A limit on the calls in any stretch of `seconds`, which may all come at once."""

    bucket: str
    calls: int
    seconds: float


Limit = Rate | Quota
