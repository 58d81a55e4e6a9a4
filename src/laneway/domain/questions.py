"""What a person can be asked during a turn, and what comes of it."""

import re
from typing import Literal, Self

from msgspec import Struct

Form = Literal["permission", "one", "several", "text"]
"""A permission, one of the options, any number of them, or free text."""


class Option(Struct, frozen=True, omit_defaults=True):
    id: str
    """A short word, because it has to fit a button's data."""
    label: str
    verdict: str = ""
    """For a permission: the label in the past tense."""
    emoji: str = ""
    """The reaction that picks it, on a platform with no buttons."""
    admins_only: bool = False


ONCE = Option("once", "Allow", "Allowed", "✅")
FOR_THREAD = Option("thread", "Allow for this thread", "Allowed for this thread", "🧵")
DENY = Option("deny", "Deny", "Denied", "❌")


class Answer(Struct, frozen=True, omit_defaults=True):
    chosen: tuple[str, ...] = ()
    """The ids of options."""
    text: str = ""
    by: str = ""
    """The name of the person who gave it."""
    missing: Literal["expired", "withdrawn", "too_long"] | None = None
    """Why nobody gave one."""

    @property
    def allows(self) -> bool:
        """For a permission. Without an answer, nothing is allowed."""
        return bool(self.chosen) and DENY.id not in self.chosen


class Question(Struct, frozen=True, omit_defaults=True):
    form: Form
    title: str
    options: tuple[Option, ...] = ()
    """For a permission, the first allows the least, and the last is `DENY`."""
    topic: str = ""
    """For a permission: the kind of tool, such as `execute` or `edit`."""
    detail: str = ""
    """Shown as code, such as the exact command, the unified diff or the tool's input."""
    language: str = ""

    @classmethod
    def permission(cls, title: str, topic: str, detail: str, language: str) -> Self:
        """Whether one tool call may run."""
        return cls("permission", title, (ONCE, FOR_THREAD, DENY), topic, detail, language)

    def option(self, id_: str) -> Option | None:
        return next((option for option in self.options if option.id == id_), None)

    def read(self, typed: str) -> Answer | None:
        """What a typed reply means, if it fits. It uses the words that the card shows."""
        if self.form == "text":
            return Answer(text=typed.strip()) if typed.strip() else None
        if self.form == "permission":
            ids = {option.id: option.id for option in self.options} | {"allow": self.options[0].id}
        else:
            ids = {str(number): option.id for number, option in enumerate(self.options, 1)}
        # Last, so that a label such as "2" wins over another option's number.
        ids |= {option.label.casefold(): option.id for option in self.options}
        words = [typed.strip().casefold()]
        if self.form == "several" and words[0] not in ids:
            words = re.split(r"\s*,\s*" if "," in typed else r"\s+", words[0].strip(", "))
        if not all(word in ids for word in words):
            return None
        return Answer(tuple(dict.fromkeys(ids[word] for word in words)))
