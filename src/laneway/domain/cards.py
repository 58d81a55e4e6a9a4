"""How a question reads: in a chat while it is open and once it is closed, and to its agent."""

import re
import unicodedata
from collections.abc import Sequence

from msgspec.structs import replace

from laneway.domain.posts import Button
from laneway.domain.questions import SKIP, Answer, Exchange, Option, Question
from laneway.domain.text import clip, code, duration, fenced, literal, quoted

# Nobody can vouch for more than this from a chat.
LONGEST_DETAIL = 60_000
# With a mention before it, this fits one message on every platform.
_LONGEST_CARD = 1600
_MOST_CHOICES_AS_BUTTONS = 6


def with_nothing_hidden(question: Question) -> Question:
    """Spell out the characters that could hide or reorder what a person is approving."""

    def spell(match: re.Match[str]) -> str:
        hidden = unicodedata.category(match[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return ascii(match[0])[1:-1] if hidden else match[0]

    return replace(question, detail=re.sub(r"[^\t\n -~]", spell, question.detail))


def posts(agent: str, question: Question, *, whole: bool = False) -> list[str]:
    """The card, after a post with what is too long for it, or must outlast it.

    `whole` is for a screen, which takes any length and is never edited.
    """
    who, hint = f"**{literal(agent)}**", how_to_type(question)
    if question.form == "plan":
        subject = f"{who} asks you to approve the plan above."
        texts = [question.detail, f"{subject}\n\n{hint}"]
        return ["\n\n".join(texts)] if whole else texts
    subject = f"{who} asks{_what(question)}"
    parts = [fenced(question.detail, question.language)] if question.detail else []
    if not question.is_decision and question.options:
        parts.append("\n".join(_numbered(*each) for each in enumerate(question.options, 1)))
    card = "\n\n".join([subject, *parts, hint])
    if whole or len(card) <= _LONGEST_CARD:
        return [card]
    if question.is_decision:
        return [*parts, f"{subject}, as shown above.\n\n{hint}"]
    return ["\n\n".join([subject, *parts]), f"{who} waits for your answer.\n\n{hint}"]


def _what(question: Question) -> str:
    if question.form != "permission":
        number, count = question.step
        return f"{f' ({number} of {count})' if count > 1 else ''}: {literal(question.title, 2000)}"
    # A command's title only repeats the command.
    title = "" if question.language == "sh" else f": {literal(question.title, 200)}"
    return f" for permission ({literal(question.topic)}){title}"


def _numbered(number: int, option: Option) -> str:
    more = f": {literal(option.description, 300)}" if option.description else ""
    return f"{number}. {literal(option.label, 200)}{more}"


def buttons(question: Question, token: str) -> tuple[Button, ...]:
    options = question.options
    if not question.is_decision:
        fit = question.form == "one" and len(options) <= _MOST_CHOICES_AS_BUTTONS
        options = (*options, SKIP) if fit else (SKIP,)
    return tuple(Button(option.label, f"{token}:{option.id}", option.emoji) for option in options)


def how_to_type(question: Question) -> str:
    if question.form == "plan":
        return "Reply `yes`, or say what should change."
    if question.form != "permission":
        what = {"one": "a number", "several": "any of the numbers", "text": "your answer"}
        words = ", or in your own words" if question.takes_words else ""
        return f"Reply with {what[question.form]}{words}."
    usual = "Reply `yes`, `no`, or what to do instead."
    if question.scopes:
        return f"{usual} `!allow thread` always allows {', '.join(map(str, question.scopes))} here."
    wider = " or ".join(f"`!allow {option.id}`" for option in question.options[1:-1])
    return f"{usual} There is also {wider}." if wider else usual


def closed(question: Question, verdict: str, *, whole: bool = False) -> str:
    """The line that a card shrinks to. A plan that was part of its card stays."""
    if question.form == "plan":
        return f"{question.detail}\n\nPlan · {verdict}" if whole else f"Plan · {verdict}"
    is_code = question.language == "sh" or question.topic == "network"
    return f"{code(question.detail) if is_code else literal(question.title)} · {verdict}"


def verdict(question: Question, answer: Answer, seconds: float) -> str:
    """`seconds` is how long the question could stay open.

    It repeats nobody's own words, which would then outlast the deletion of their message.
    """
    ended = "Denied" if question.form == "permission" else "Closed"
    match answer.missing:
        case "withdrawn":
            return "Withdrawn, because the agent stopped waiting."
        case "expired":
            return f"{ended}, because nobody answered within {duration(seconds)}."
        case "too_long":
            return f"{ended}, because it was too long to show."
        case "unshown":
            return f"{ended}, because it couldn't be posted."
    by, chosen = literal(answer.by), _chosen(question, answer)
    if answer.feedback:
        return f"Sent back by {by}."
    if not chosen:
        return f"Answered by {by}."
    if question.is_decision or chosen == [SKIP]:
        return f"{chosen[0].verdict} by {by}."
    return f"Answered by {by}: {literal(', '.join(option.label for option in chosen), 100)}"


def recap(exchanges: Sequence[Exchange]) -> str:
    """For an agent that is prompted again, because its last prompt ended on the last of these."""
    lines = [
        "You had begun the request below, and stopped to ask. "
        "Don't redo what is done. A command that was still running may have been ended."
    ]
    for exchange in exchanges:
        question, answer = exchange.question, exchange.answer
        subject = {"permission": "for permission for this", "plan": "for approval of this plan"}
        shown = question.detail if question.is_decision else ""
        lines.append(f"You asked {subject.get(question.form, 'this')}:")
        lines += [quoted(clip(shown or question.title, 8000)), _what_came(question, answer)]
    return "\n".join(lines)


def _what_came(question: Question, answer: Answer) -> str:
    if answer.missing:
        return "Nobody answered. Go on without it, or say what you lack."
    if answer.feedback:
        ask_again = " Revise the plan, and ask for approval again." * (question.form == "plan")
        return f"{answer.by} replied instead, in words that now follow the request.{ask_again}"
    if not question.is_decision:
        said = answer.text or ", ".join(option.label for option in _chosen(question, answer))
        return f"{answer.by} answered:\n{quoted(said)}"
    if not answer.allows:
        return f"{answer.by} refused. Go on without it, or say what you lack."
    if question.form == "plan":
        return f"{answer.by} approved it, and plan mode is over. Carry it out."
    return f"{answer.by} allowed it, but it has not run yet. Make exactly that call again."


def _chosen(question: Question, answer: Answer) -> list[Option]:
    return [option for option in (*question.options, SKIP) if option.id in answer.chosen]
