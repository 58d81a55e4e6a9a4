"""The `[projects.NAME]` and `[authors]` tables of laneway.toml."""

import re
import warnings
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from laneway import values
from laneway.domain import projects
from laneway.values import Section

_GIT_URL = re.compile(r"(https?|ssh|git)://[^\s/-]\S*|file:///.+|/.+|\w[\w.@-]*:(?!//|:)\S+")
_AUTHOR = re.compile(r"[^<>\n\0]*[^<>\s] *<[^<>\s@]+@[^<>\s]+>")


def git_url(url: str) -> str:
    if not _GIT_URL.fullmatch(url):
        raise ValueError(
            'must be what `git clone` takes, as in "https://github.com/acme/app" or '
            '"git@github.com:acme/app.git". For a checkout on this machine, use `path`'
        )
    if re.match(r"https?://[^/]*@", url):
        raise ValueError("holds a login, which agents would see. Remove it, and set `token`")
    return url


def _branch(name: str) -> str:
    if not projects.is_branch_name(name):
        raise ValueError('must be the name of a branch, as in "main"')
    return name


def _inside(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in map(PurePosixPath, paths):
        if path.is_absolute() or not path.parts or {"..", ".git"}.intersection(path.parts):
            raise ValueError('must name files inside `path`, as in [".env"]')
    return paths


def _author(text: str) -> str:
    if not _AUTHOR.fullmatch(text):
        raise ValueError('must be a name and an address, as in "Alice Park <alice@example.com>"')
    return text


Author = Annotated[values.Id, AfterValidator(_author)]

# The key `copy` hides a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "copy" in "Project"')


class Project(Section):
    url: Annotated[values.Id, AfterValidator(git_url)] | None = Field(
        default=None, description="The repository, as `git clone` takes it."
    )
    path: values.Folder | None = Field(
        default=None, description="A checkout on this machine, whose origin is followed."
    )
    token: values.Token | None = Field(
        default=None, description="For the forge. Unset, git uses your own credentials."
    )
    forge: projects.ForgeKind | None = Field(
        default=None, description="Needed for pull requests, unless the host is github.com."
    )
    api_url: values.WebUrl | None = Field(
        default=None, description="The forge's API, where the repository's URL doesn't lead to it."
    )
    base: Annotated[values.Id, AfterValidator(_branch)] | None = Field(
        default=None, description="Where new work starts. Unset, the remote's default branch."
    )
    setup: values.Id | None = Field(
        default=None, description="A shell line that runs in the sandbox before the agent starts."
    )
    copy: Annotated[values.Ids, AfterValidator(_inside)] = Field(  # type: ignore[assignment]
        default=(), description="Ignored files that each checkout gets from `path`."
    )
    poll_every: values.Period = Field(
        default=30, description="How often the forge is asked for checks and reviews."
    )

    def named(self, name: str) -> projects.Project:
        token = self.token.get_secret_value() if self.token else None
        keys: dict[str, Any] = dict(self) | {"token": token}
        return projects.Project(name, **keys)

    def faults(self) -> Iterator[str]:
        if self.url and self.path:
            yield "has both a url and a path. Keep one: a path's origin is followed anyway"
        elif not (self.url or self.path):
            yield 'names no repository. Add url = "https://…" or path = "~/src/app"'
        elif self.copy and not self.path:
            yield "`copy` takes files from your own checkout. Use `path` in place of `url`"
