"""Commands that answer an open question, or hand it to a colleague."""

from msgspec.structs import replace

from laneway.domain.addressing import is_to_bot, may_be_follow_up, named_agent
from laneway.domain.commands import parse_any_command
from laneway.domain.posts import Mention
from laneway.domain.questions import Answer, Question
from laneway.domain.text import literal
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.questions import Questions, Reading
from laneway.store.chats import colleagues
from laneway.store.chats.outbox import Letter
from laneway.store.transaction import Tx
from laneway.store.work.questions import Asked, Colleague, waiting_at
from laneway.store.work.questions import hand as store_handing


def allow(questions: Questions, tx: Tx, call: Call) -> None:
    def reading(question: Question) -> Answer | None:
        word = call.argument.lower().removeprefix("for this ")
        return question.named(word) if question.is_decision else None

    _reply(questions, tx, call, reading)


def deny(questions: Questions, tx: Tx, call: Call) -> None:
    def reading(question: Question) -> Answer:
        return Answer((question.refusal.id,), call.argument if question.is_decision else "")

    _reply(questions, tx, call, reading)


def answer(questions: Questions, tx: Tx, call: Call) -> None:
    _reply(questions, tx, call, lambda question: question.read(call.argument))


def plainly(questions: Questions, tx: Tx, call: Call) -> bool:
    """A message that is no command. One with files is a request, since an answer has only words."""
    message = call.message
    if message.attachments or parse_any_command(message.text):
        return False
    if not (is_to_bot(message) or may_be_follow_up(message)):
        return False
    agent, text = named_agent(message, call.found.base), message.text
    if agent:
        message = replace(message, text=(text := text.split(maxsplit=1)[-1]))
    if meant := questions.meant_by(tx, message, call.answerer, agent):
        _reply(questions, tx, call, lambda question: question.read(text), meant)
    return bool(meant)


def _reply(
    questions: Questions, tx: Tx, call: Call, reading: Reading, meant: list[Asked] | None = None
) -> None:
    waiting = meant or waiting_at(tx, call.address)
    if reason := questions.reply(tx, waiting, reading, call.message, call.answerer):
        raise CommandError(reason)


def hand(questions: Questions, tx: Tx, call: Call) -> None:
    waiting, where = waiting_at(tx, call.address), call.found.conversation
    if not (theirs := [one for one in waiting if call.admin or one.owner == call.person]):
        only_owner = "Only the person who started this turn, or an admin, can hand it on."
        raise CommandError(only_owner if waiting else "No question is open here.")
    colleague = _named(call, [c for c in colleagues.at(tx, call.address) if c.id != where.sender])
    asked = theirs[0]
    person = call.config.rules.person_of(replace(where, sender=colleague.id))
    store_handing(tx, asked.token, Colleague(person, colleague))
    text = f"{literal(call.speaker)} has handed you {literal(asked.agent)}'s open question."
    letter = Letter(call.address, text, turn_id=asked.turn_id, mention=colleague)
    questions.delivery.post(tx, letter)


def _named(call: Call, here: list[Mention]) -> Mention:
    """By number too, because a Telegram handle isn't the name that we know them by."""
    typed = {word.removeprefix("@").casefold() for word in (call.argument, *call.message.mentioned)}
    found = [
        one
        for number, one in enumerate(here, 1)
        if typed & {one.id.removeprefix("@").casefold(), one.name.casefold(), str(number)}
    ]
    if len(found) == 1:
        return found[0]
    rule = "A question can go to a colleague who has written here"
    if not here:
        raise CommandError(f"{rule}, and nobody else has.")
    lines = [f"{number}. {literal(one.name)}" for number, one in enumerate(here, 1)]
    raise CommandError("\n".join([f"{rule}. `!hand NUMBER` picks one:", "", *lines]))
