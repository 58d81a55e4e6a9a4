"""The kinds of trouble that an agent can have with its model, and what people are told of each."""

from typing import Literal, NamedTuple

Trouble = Literal["rate_limit", "usage_limit", "login", "outage", "overflow", "rejected"]
"""`rejected`: the model refused the request as invalid, perhaps for something in the context."""

MENDED_BY_NEW_CONTEXT: tuple[Trouble, ...] = ("overflow", "rejected")


class Words(NamedTuple):
    name: str
    """What follows the agent's name."""
    way_out: str = ""


WORDS: dict[Trouble, Words] = {
    "rate_limit": Words("has hit its model's rate limit", "Give it a minute."),
    "usage_limit": Words(
        "has reached its account's usage limit",
        "Wait until that resets, or pick another `!model` or `!agent`.",
    ),
    "login": Words("has no valid key or login"),
    "outage": Words("can't get an answer from its model", "The provider may be down for a while."),
    "overflow": Words("has run out of context"),
    "rejected": Words("failed"),
}
