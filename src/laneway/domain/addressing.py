"""Which agents a message is meant for."""

import re

from msgspec.structs import replace

from laneway.domain.conversation import Message
from laneway.domain.routing import Route
from laneway.domain.rules import Rules, Watch

_LEADING_NAME = re.compile(r"\s*(?:@([\w.-]+)[:,]?|([\w.-]+)[:,])\s")


def is_to_bot(message: Message) -> bool:
    return message.mentions_bot or message.conversation.direct


def may_be_follow_up(message: Message) -> bool:
    return message.conversation.thread is not None and not message.mentioned


def addressees(message: Message, route: Route, *, follows: bool) -> tuple[str, ...]:
    """The agents that should answer. `follows`: its sender has addressed the bot in this thread."""
    if not (is_to_bot(message) or (follows and may_be_follow_up(message))):
        return ()
    if message.agent:
        return (message.agent,)
    return (named,) if (named := named_agent(message, route)) else route.agents


def named_agent(message: Message, route: Route) -> str | None:
    if len(route.offered) > 1 and (match := _LEADING_NAME.match(message.text)):
        name = (match[1] or match[2]).casefold()
        return next((agent for agent in route.offered if agent.casefold() == name), None)
    return None


def is_watched(rules: Rules, watch: Watch, message: Message) -> bool:
    """Raises a `TimeoutError` if it depends on the pattern, and the pattern is too slow."""
    named = (replace(message.conversation, sender=other) for other in message.mentioned)
    if any(rules.is_listed(other, watch.mentions) for other in named):
        return True
    return watch.pattern is not None and watch.pattern.is_in(message.text)
