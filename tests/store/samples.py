"""Conversations written straight to the store."""

from msgspec.structs import replace

from laneway.domain.conversation import Address, Conversation, Message
from laneway.domain.turns import Outcome, Turn
from laneway.domain.work import Usage
from laneway.store.talk import history, search_index, sessions
from laneway.store.work import moves


def queue(tx, text, chat="C1", thread="1", agent="coder", **more):
    audience = f"slack:work:chat:{chat}"
    address = Address("slack", "work", chat, thread)
    place = f"{audience}:thread:{thread}"
    turn = Turn(agent, audience, "shared", place, 1, address, "ann", "U1", "Ann (U1)", "m", text)
    turn = moves.add(tx, replace(turn, **more), "gateway")
    sessions.count_turn(tx, turn)
    return turn


def converse(tx, text, answer="", state="answered", **where):
    turn = queue(tx, text, **where)
    moves.start(tx, turn)
    moves.end(tx, turn, Outcome(state), Usage())
    history.add_turn(tx, turn, state, answer)
    return turn


def remark(tx, text, turn, audience=None):
    """A message in a turn's thread that was not meant for an agent."""
    at = turn.address
    where = Conversation(at.platform, at.account, at.chat, "U2", thread=at.thread)
    message = Message(where, "m", text, tx.now, "Bob")
    history.add_message(tx, message, audience or turn.audience, turn.place, 1, trusted=True)


def index(tx):
    while batch := search_index.next_batch(tx):
        search_index.add_block(tx, search_index.build(batch))
