"""`!forget`, which does what a deletion does, where the platform reports none."""

from laneway.config.platforms import parse_link
from laneway.runtime.commands import remembering
from laneway.runtime.commands.call import Call, CommandError
from laneway.runtime.turns.erasing import Eraser
from laneway.store.chats import messages, reuses
from laneway.store.talk import erasing
from laneway.store.transaction import Tx

_HOW = (
    "Send `!forget` as a reply to someone's message, or with a link to one in this chat. "
    "With a number, it removes that note."
)


def forget(eraser: Eraser, tx: Tx, call: Call) -> str:
    if call.argument.isdecimal():
        return remembering.forget(tx, call)
    message_id, author = _linked(tx, call) if call.argument else _replied_to(call)
    chat = call.address.whole_chat
    if known := messages.find(tx, chat, reuses.parts_of(tx, chat, message_id)[0]):
        author = known.sender or author
    # The same words whether or not there is such a message.
    if not call.admin and author != call.message.conversation.sender:
        raise CommandError("I know no such message of yours. Only an admin can forget others'.")
    eraser.erase(tx, chat, message_id, "forgotten")
    return "Forgotten. It stays in this chat until you delete it. If it held a secret, change that."


def _linked(tx: Tx, call: Call) -> tuple[str, None]:
    link, here = parse_link(call.argument), call.address
    if link is None or link.platform != here.platform:
        raise CommandError(_HOW)
    if link.chat is None or link.chat not in (here.chat, here.thread):
        # Some links don't tell the chat, and then only the message's own record can.
        may_be_here = link.or_in is not None and here.chat.startswith(link.or_in)
        whole = reuses.parts_of(tx, here, link.message)[0]
        traces = messages.find(tx, here, whole) or erasing.copies(tx, here, [whole])
        if not (may_be_here and traces):
            raise CommandError("I know no such message here. If it is in another chat, ask there.")
    return link.message, None


def _replied_to(call: Call) -> tuple[str, str | None]:
    if (quote := call.message.quote) is None or quote.id is None:
        raise CommandError(_HOW)
    return quote.id, quote.author
