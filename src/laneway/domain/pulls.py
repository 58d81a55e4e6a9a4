"""Pull requests, and what checks and reviewers say about them, alike on every forge."""

import re
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

_NUMBER = re.compile(r"#?(\d{1,9})")
_LINK = re.compile(r"https?://[^/]+(?:/.*)?/([^/]+/[^/]+)/pulls?/(\d{1,9})(?:[/?#].*)?")
_SCP_LIKE = re.compile(r"([^/:]+):(?!//)(.*)")


class PullRequest(Struct, frozen=True):
    number: int
    url: str
    title: str
    state: Literal["open", "merged", "closed"]
    branch: str
    base: str
    head: str
    """The commit at the tip of `branch`."""
    from_fork: bool = False
    author: str = ""
    """The account that opened it."""


class Check(Struct, frozen=True):
    """One run of a check that has failed."""

    id: str
    name: str
    url: str = ""
    summary: str = ""
    job: int | None = None
    """The forge's own job that ran it, where that is known."""
    log: str = ""
    """The end of that job's log."""


CheckState = Literal["passed", "failed", "pending", "skipped"]


class CheckResult(NamedTuple):
    """How the latest run of any check stands."""

    name: str
    state: CheckState
    url: str


class Comment(Struct, frozen=True):
    """What a reviewer wrote beside the code."""

    path: str
    line: int | None
    text: str
    hunk: str = ""


class Review(Struct, frozen=True):
    id: int
    reviewer: str
    verdict: Literal["approved", "changes", "commented"]
    text: str = ""
    url: str = ""
    official: bool = False
    """The forge itself says that this reviewer's verdict counts."""
    comments: tuple[Comment, ...] = ()
    kind: Literal["review", "mention"] = "review"
    """A mention is a comment in the conversation that names the pull request's author."""


def as_url(remote: str) -> str:
    """Git also takes `user@host:path` for `ssh://user@host/path`."""
    short = _SCP_LIKE.fullmatch(remote)
    return f"ssh://{short[1]}/{short[2].lstrip('/')}" if short else remote


def path_of(remote: str) -> list[str]:
    """The parts of a remote's path. The last two are a forge's owner and repository."""
    return urlsplit(as_url(remote)).path.strip("/").removesuffix(".git").split("/")


def number_in(text: str, remote: str) -> int | None:
    """Reads `12`, `#12`, or a link to a pull request of this remote's repository."""
    text = text.strip().strip("<>")
    if number := _NUMBER.fullmatch(text):
        return int(number[1])
    link = _LINK.fullmatch(text)
    is_ours = link and link[1].casefold() == "/".join(path_of(remote)[-2:]).casefold()
    return int(link[2]) if link and is_ours else None
