"""What a person can be asked during a turn, and what comes of it."""

import re
from typing import Literal, Self

from msgspec import Struct

from laneway.domain.scopes import Scope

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
DENY = Option("deny", "Deny", "Denied", "❌")
FOR_THREAD = "thread"
"""The id of the option that grants a permission's scopes."""

# Slack's limit for a button.
_LONGEST_LABEL = 75


class Answer(Struct, frozen=True, omit_defaults=True):
    chosen: tuple[str, ...] = ()
    """The ids of options."""
    text: str = ""
    by: str = ""
    """The name of the person who gave it."""
    missing: Literal["expired", "withdrawn", "too_long", "unshown"] | None = None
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
    scopes: tuple[Scope, ...] = ()
    """For a permission: it needs no asking if there are some, and all have been granted."""

    @classmethod
    def permission(
        cls, title: str, topic: str, detail: str, language: str, scopes: tuple[Scope, ...] = ()
    ) -> Self:
        """Whether one tool call may run."""
        options = (ONCE, _granting(scopes), DENY) if scopes else (ONCE, DENY)
        return cls("permission", title, options, topic, detail, language, scopes)

    def option(self, id_: str) -> Option | None:
        return next((option for option in self.options if option.id == id_), None)

    def nearest(self, id_: str) -> str:
        """A program may always choose `thread`. Where no scope is on offer, that allows once."""
        return ONCE.id if id_ == FOR_THREAD and ONCE in self.options and not self.scopes else id_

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
        words = [self.nearest(typed.strip().casefold())]
        if self.form == "several" and words[0] not in ids:
            words = re.split(r"\s*,\s*" if "," in typed else r"\s+", words[0].strip(", "))
        if not all(word in ids for word in words):
            return None
        return Answer(tuple(dict.fromkeys(ids[word] for word in words)))


def _granting(scopes: tuple[Scope, ...]) -> Option:
    named = ", ".join(map(str, scopes))
    label = f"Always allow {named} here"
    if len(label) > _LONGEST_LABEL:
        label = "Always allow what is named above"
    return Option(FOR_THREAD, label, f"Allowed, with {named} from now on,", "🧵")
