"""What a thread works on."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from laneway.domain.errors import AgentError

ForgeKind = Literal["github", "gitea", "forgejo"]

# git-check-ref-format(1), and no dash at the start, which git would read as an option.
_NOT_IN_A_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^(@|HEAD)?$"
)


class ProjectError(AgentError):
    """A project has nothing to start from. The text is Markdown, and has the fix."""


class Project(Struct, frozen=True):
    """A repository, as the config describes it. It has either a `url` or a `path`."""

    name: str
    """Empty for an agent's `cwd`."""
    url: str | None = None
    path: Path | None = None
    token: str | None = None
    forge: ForgeKind | None = None
    api_url: str | None = None
    base: str | None = None
    setup: str | None = None
    copy: tuple[str, ...] = ()
    poll_every: float = 30

    def __repr__(self) -> str:
        """Without the token."""
        return f"Project({self.name!r})"


class Topic(Struct, frozen=True, omit_defaults=True):
    """What a lane works on. It has a clone for each topic that it has had."""

    project: str | None = None
    """None for the agent's own default: its `cwd`, or else the first project."""
    branch: str | None = None
    """An existing branch to go on with, in place of a new one from the base."""
    chapter: int = 1
    """In a chat that is one lane, `!new` starts another branch."""

    @property
    def name_of_branch_choice(self) -> str:
        """A branch is picked for one project and one chapter, and holds for no other."""
        return f"branch:{self.project or ''}:{self.chapter}"


USUAL_TOPIC = Topic()


class Readied(Struct, frozen=True):
    """What became of a lane's checkout before a turn. The texts are Markdown."""

    summary: str
    """The project, the branch and its base."""
    is_first: bool
    remade: bool
    """The checkout is a new folder, which a process that worked in the old one can't see."""
    notes: tuple[str, ...] = ()
    """For the agent."""
    notices: tuple[str, ...] = ()
    """For the thread."""


class Kept(Struct, frozen=True):
    """What stays of a clone that was asked to give up its checkout."""

    whole: bool = False
    """Nothing was removed."""
    changed: int = 0
    ignored: int = 0
    """Like `changed`, it counts files, and folders that git lists as one."""
    commits: bool = False
    """Some are not in the base, or are in a stash."""


def is_branch_name(text: str) -> bool:
    return not _NOT_IN_A_BRANCH.search(text)
