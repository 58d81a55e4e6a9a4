"""All that laneway knows about a platform without connecting to it.

Every command loads every descriptor, so one imports its adapter only when asked to make it.
"""

from abc import abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from msgspec import Struct
from pydantic import Field

from laneway import values
from laneway.domain import keys
from laneway.domain.links import Link
from laneway.domain.rules import DmScope, Threads
from laneway.ports import Platform

# What `doctor --live` does, in order.
Step = Literal[
    "find the chat",
    "post",
    "answer that post",
    "edit",
    "react",
    "upload a file",
    "download it",
    "read back",
    "clean up",
]


class Account(values.Section):
    """One table under `[accounts]`. Each platform adds its own keys."""

    platform: str
    allow: values.Ids = Field(
        default=(), description='Sender ids or [people] names; "*" for everyone.'
    )
    admins: values.Ids = Field(default=(), description="Those who may also act on others' turns.")
    dm_scope: DmScope | None = Field(default=None, description="Replaces sessions.dm_scope.")
    threads: Threads | None = Field(default=None, description="Replaces sessions.threads.")
    api_url: values.WebUrl | None = Field(
        default=None, description="Replaces the platform's API address."
    )
    pace: bool = Field(
        default=True, description="Keep under the platform's rate limits in advance."
    )

    @abstractmethod
    def adapter(self, name: str, folder: Callable[[], Path]) -> Platform:
        """Nothing connects yet. `folder` makes and gives a private one for this account's files."""

    def faults(self) -> Iterator[str]:
        """What is wrong with its keys taken together, each with its fix."""
        yield from ()


class TeamAccount(Account):
    """An account on a platform whose user ids are unique only inside one team."""

    team: values.Id | None = Field(
        default=None,
        description="A name that accounts in one workspace share. Unset, the account's name.",
    )


class Question(Struct, frozen=True):
    """Something that `init` takes from a variable, or else asks for."""

    key: str
    variable: str
    secret: bool = True
    """It is typed unseen, and the config only names the variable."""


class SignIn(Struct, frozen=True):
    """Another way to answer a question, such as logging in with a password to get a token."""

    gives: str
    """The key of that question."""
    questions: tuple[Question, ...]
    """Their answers are never stored."""
    run: Callable[[Mapping[str, str]], Coroutine[None, None, Mapping[str, str]]]
    """Turns all the answers, by key, into values of the account's keys, or a `PlatformError`."""


def _no_link(url: str) -> Link | None:
    return None


class Descriptor(Struct, frozen=True, kw_only=True):
    label: str
    account: type[Account]
    guide: str
    """How to get a bot. `init` shows it before its questions."""
    questions: tuple[Question, ...]
    """One for each key that an account must have."""
    sign_in: SignIn | None = None
    sender_id: str
    """A regular expression for people's ids. No name may fit it, or either of the next two."""
    chat_id: str
    thread_id: str
    chat_alias: str | None = None
    """The names that the platform takes in place of a chat's id, in an address to post to."""
    chat_example: str
    link: Callable[[str], Link | None] = _no_link
    """Reads what "Copy link" gives for a message, with its scheme taken off."""
    split_ids: Callable[[str], list[str]] = keys.split
    """The ids in `CHAT` or `CHAT:THREAD`, as typed or as a key has them. Empty if it is neither."""
    opens_threads: bool = True
    """An answer to a top-level message in a channel starts a thread."""
    fixes: Mapping[Step, str] = {}
    """What to do when a step is refused, and the refusal itself doesn't say."""
    extra: str | None = None
    """The extra of laneway that installs the modules in `needs`."""
    needs: tuple[str, ...] = ()

    @property
    def is_installed(self) -> bool:
        return all(map(find_spec, self.needs))

    @property
    def has_teams(self) -> bool:
        return issubclass(self.account, TeamAccount)

    def missing(self, given: Mapping[str, str]) -> str:
        """The variables that would answer the open questions, in words."""

        def unset(questions: Sequence[Question]) -> str:
            return " and ".join(one.variable for one in questions if one.key not in given)

        sign_in = self.sign_in
        if not sign_in or sign_in.gives in given:
            return unset(self.questions)
        if instead := unset(sign_in.questions):
            last = next(one for one in self.questions if one.key == sign_in.gives)
            others = [one for one in self.questions if one is not last]
            return f"{unset([*others, last])} (or, in its place, {instead})"
        return unset([one for one in self.questions if one.key != sign_in.gives])
