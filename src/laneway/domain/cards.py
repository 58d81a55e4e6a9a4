"""How a question looks in a chat, while it is open and once it is closed."""

import re
import unicodedata

from msgspec.structs import replace

from laneway.domain.posts import Button
from laneway.domain.questions import Answer, Question
from laneway.domain.text import duration, fenced, literal

# Nobody can vouch for more than this from a chat.
LONGEST_DETAIL = 60_000
# With the rest of the question, this fits one message on every platform.
_LONGEST_INLINE_DETAIL = 1200
# Discord allows five buttons in a row.
_MOST_BUTTONS = 5


def with_nothing_hidden(question: Question) -> Question:
    """Spell out the characters that could hide or reorder what a person is approving."""

    def spell(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return ascii(match[0])[1:-1] if hidden else match[0]

    return replace(question, detail=re.sub(r"[^\t\n -~]", spell, question.detail))


def posts(agent: str, question: Question, verdict: str | None = None) -> list[str]:
    """The card, after a post with the detail if that is long. Until its verdict, it has a hint."""
    subject = f"**{literal(agent)}** asks"
    if question.form != "permission":
        subject += f": {literal(question.title, 500)}"
    else:
        subject += f" for permission ({literal(question.topic)})"
        # A command's title only repeats the command.
        if question.language != "sh":
            subject += f": {literal(question.title, 200)}"
    rest = [verdict or how_to_type(question)]
    if question.form in ("one", "several"):
        numbered = enumerate(question.options, 1)
        rest.insert(0, "\n".join(f"{n}. {literal(option.label)}" for n, option in numbered))
    detail = fenced(question.detail, question.language) if question.detail else ""
    if len(detail) > _LONGEST_INLINE_DETAIL:
        return [detail, "\n\n".join([f"{subject}, as shown above.", *rest])]
    return ["\n\n".join(filter(None, [subject, detail, *rest]))]


def buttons(question: Question, token: str) -> tuple[Button, ...]:
    if question.form == "several" or len(question.options) > _MOST_BUTTONS:
        return ()
    return tuple(
        Button(option.label, f"{token}:{option.id}", option.emoji) for option in question.options
    )


def how_to_type(question: Question) -> str:
    if question.form != "permission":
        what = {"one": "a number", "several": "any of the numbers", "text": "your answer"}
        return f"Type `!answer` and {what[question.form]}."
    if question.scopes:
        named = ", ".join(map(str, question.scopes))
        return f"You can type `!allow` or `!deny`. `!allow thread` always allows {named} here."
    wider = "".join(f", `!allow {option.id}`" for option in question.options[1:-1])
    return f"You can type `!allow`{wider} or `!deny`."


def verdict(question: Question, answer: Answer, seconds: float) -> str:
    """What replaces the hint. `seconds` is how long the question could stay open."""
    closed = "Denied" if question.form == "permission" else "Closed"
    match answer.missing:
        case "withdrawn":
            return "Withdrawn, because the agent stopped waiting."
        case "expired":
            return f"{closed}, because nobody answered within {duration(seconds)}."
        case "too_long":
            return f"{closed}, because it was too long to show."
        case "unshown":
            return f"{closed}, because it couldn't be posted."
    chosen = [option for option in question.options if option.id in answer.chosen]
    if question.form == "permission":
        return f"{chosen[0].verdict} by {literal(answer.by)}."
    said = answer.text or ", ".join(option.label for option in chosen)
    return f"Answered by {literal(answer.by)}: {literal(said, 200)}"
