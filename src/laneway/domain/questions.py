"""What a person can be asked during a turn, and what comes of it."""

import re
from typing import Literal, Self

from msgspec import Struct

from laneway.domain.scopes import Scope

Form = Literal["permission", "plan", "one", "several", "text"]
"""A permission, a plan to approve, one of the options, any number of them, or free text."""


class Option(Struct, frozen=True, omit_defaults=True):
    id: str
    """A short word, because it has to fit a button's data."""
    label: str
    verdict: str = ""
    """For a permission: the label in the past tense."""
    emoji: str = ""
    """The reaction that picks it, on a platform with no buttons."""
    admins_only: bool = False
    description: str = ""


ONCE = Option("once", "Allow", "Allowed", "✅")
DENY = Option("deny", "Deny", "Denied", "❌")
APPROVE = Option("approve", "Approve", "Approved", "✅")
REVISE = Option(DENY.id, "Revise", "Not approved", "✏️")
SKIP = Option("skip", "Skip", "Skipped", "⏭️")
FOR_THREAD = "thread"
"""The id of the option that grants a permission's scopes."""

# Slack's limit for a button.
_LONGEST_LABEL = 75
_YES = ("y", "yes", "ok", "okay", "allow", "approve", "approved", "go ahead")
_NO = ("n", "no", "deny")


class Answer(Struct, frozen=True, omit_defaults=True):
    chosen: tuple[str, ...] = ()
    """The ids of options."""
    text: str = ""
    """An answer in someone's own words. Beside a refusal, it is their feedback."""
    by: str = ""
    """The name of the person who gave it."""
    missing: Literal["expired", "withdrawn", "too_long", "unshown"] | None = None
    """Why nobody gave one."""

    @property
    def allows(self) -> bool:
        """For a permission or a plan. Without an answer, nothing is allowed."""
        return bool(self.chosen) and DENY.id not in self.chosen

    @property
    def feedback(self) -> str:
        return self.text if DENY.id in self.chosen else ""


class Question(Struct, frozen=True, omit_defaults=True):
    form: Form
    title: str
    options: tuple[Option, ...] = ()
    """For a permission, the first allows the least, and the last is `DENY`."""
    topic: str = ""
    """For a permission: the kind of tool, such as `execute` or `edit`."""
    detail: str = ""
    """Shown as code, such as the exact command, the unified diff or the tool's input.

    A plan's is Markdown, and is shown as such.
    """
    language: str = ""
    scopes: tuple[Scope, ...] = ()
    """For a permission: it needs no asking if there are some, and all have been granted."""
    takes_words: bool = False
    """For a choice: an answer in someone's own words will do as well."""
    step: tuple[int, int] = (1, 1)
    """Its number among the questions that are asked in a row, and their count."""

    @classmethod
    def permission(
        cls, title: str, topic: str, detail: str, language: str, scopes: tuple[Scope, ...] = ()
    ) -> Self:
        """Whether one tool call may run."""
        options = (ONCE, _granting(scopes), DENY) if scopes else (ONCE, DENY)
        return cls("permission", title, options, topic, detail, language, scopes)

    @classmethod
    def plan(cls, markdown: str) -> Self:
        return cls("plan", "Plan", (APPROVE, REVISE), "plan", markdown)

    @property
    def is_decision(self) -> bool:
        """It is allowed or refused, and any other reply to it is feedback."""
        return self.form in ("permission", "plan")

    @property
    def refusal(self) -> Option:
        return (self.option(DENY.id) or DENY) if self.is_decision else SKIP

    def is_repeated_by(self, other: "Question") -> bool:
        # Any other tool is named only by its title. Elsewhere that is the agent's own wording.
        if self.is_decision and self.detail and self.language != "json":
            return (self.form, self.topic, self.detail) == (other.form, other.topic, other.detail)
        return self == other

    def option(self, id_: str) -> Option | None:
        offered = self.options if self.is_decision else (*self.options, SKIP)
        return next((option for option in offered if option.id == id_), None)

    def nearest(self, id_: str) -> str:
        """A program may always choose `thread`. Where no scope is on offer, that allows once."""
        return ONCE.id if id_ == FOR_THREAD and ONCE in self.options and not self.scopes else id_

    def named(self, word: str) -> Answer | None:
        """For a decision: the option that follows `!allow`, by default the narrowest."""
        ids = {option.label.casefold(): option.id for option in self.options}
        ids |= {option.id: option.id for option in self.options}
        id_ = ids.get(self.nearest(word.casefold())) if word else self.options[0].id
        return Answer((id_,)) if id_ else None

    def read(self, typed: str) -> Answer | None:
        """What a typed reply means, if it fits."""
        if not (typed := typed.strip()):
            return None
        if self.is_decision:
            if (word := typed.rstrip(".!").casefold()) in _YES:
                return self.named("")
            return Answer((DENY.id,), "" if word in _NO else typed)
        if chosen := self._chosen_by(typed.casefold()):
            return Answer(chosen)
        # A number that isn't on the list is a slip, and no answer in words.
        is_slip = self.form != "text" and re.fullmatch(r"[\d\s,]+", typed)
        takes_words = self.form == "text" or self.takes_words
        return Answer(text=typed) if takes_words and not is_slip else None

    def _chosen_by(self, typed: str) -> tuple[str, ...]:
        ids = {str(number): option.id for number, option in enumerate(self.options, 1)}
        # Last, so that a label such as "2" wins over another option's number.
        ids |= {option.label.casefold(): option.id for option in self.options}
        words = [typed if typed in ids else typed.rstrip(".")]
        if self.form == "several" and words[0] not in ids:
            words = [*map(str.strip, words[0].strip(", ").split("," if "," in typed else None))]
        fits = all(word in ids for word in words)
        return tuple(dict.fromkeys(ids[word] for word in words)) if fits else ()


class Exchange(Struct, frozen=True):
    question: Question
    answer: Answer


def _granting(scopes: tuple[Scope, ...]) -> Option:
    named = ", ".join(map(str, scopes))
    label = f"Always allow {named} here"
    if len(label) > _LONGEST_LABEL:
        label = "Always allow what is named above"
    return Option(FOR_THREAD, label, f"Allowed, with {named} from now on,", "🧵")
