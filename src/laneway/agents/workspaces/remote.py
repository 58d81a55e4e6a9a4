"""A project's remote: the one place where the gateway's git has a network and credentials.

It runs in a git directory of the gateway's own, so no config of a checkout has a say. What it
fetches goes straight into the mirror.
"""

import json
import os
import posixpath
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from laneway.agents.git import Git, GitError
from laneway.agents.workspaces import disk, gitdir, layout
from laneway.domain.projects import Project
from laneway.domain.text import literal

FRESH_FOR = 60
_ANSWERS_WITHIN = 15
_FETCHES_WITHIN = 3600
_LOGIN = re.compile(r"(?:(?<=http://)|(?<=https://))[^/\s]*@")
# The gateway's other GIT_ variables could point git at another repository.
_FOR_CONNECTING = re.compile(r"GIT_(SSH|SSL|ASKPASS|PROXY|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")
_URL = re.compile(
    r"(?P<site>(?P<scheme>\w+://)?(?:[^@/]+@)?(?P<host>[^:/]*)(?(scheme)(?::\d+)?|:))(?P<path>.+)"
)
# Git LFS asks for a refused token again without end, unless the refusal is noted.
_GIVES_TOKEN = (
    '!f() { [ "$1" = erase ] && : >"${LANEWAY_REFUSED:-/dev/null}"; [ -e "$LANEWAY_REFUSED" ] || '
    '{ echo username=x-access-token; echo "password=$LANEWAY_GIT_TOKEN"; }; }; f'
)
_REFUSED = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \(|error: 40[13]"
    r"|credentials for .* not found|Permission to \S+ denied|marked as read only",
    re.IGNORECASE,
)
_ABSENT = re.compile(
    r"(?<!ssh: )(?<!command )not found|does not appear to be a git|is this a git repository"
    r"|error: 404|Cannot find repository"
)
# Git adds this to whatever ssh has said, which is the cause.
_AFTER_SSH = "fatal: Could not read from remote repository"


class Fetched(Struct, frozen=True):
    """What the remote had when it last answered."""

    branches: dict[str, str] = {}
    tags: dict[str, str] = {}
    head: str | None = None
    """Its default branch."""
    fetched_at: float = 0.0
    tried_at: float = 0.0
    tried: str = ""
    """A digest of the URL and the token, so that a mended one is tried at once."""
    fault: str | None = None
    """Why the latest try failed, as Markdown."""


class Remote:
    def __init__(self, project: Project, url: str, mirror: Path, locks: Path) -> None:
        self.url = without_login(url)
        self._project = project
        self._whole_url = url
        self._mirror = mirror
        self._git_dir = mirror / "origin"
        self._lock = locks / f"{layout.digest(str(mirror))}.fetch.lock"
        self._digest = layout.digest(f"{url} {project.token}", 8)

    @property
    def fetched(self) -> Fetched:
        # The standard library's JSON can hold a branch name that isn't UTF-8.
        with suppress(ValueError):
            return Fetched(**json.loads(disk.read(self._git_dir / "fetched.json")))
        return Fetched()

    def connect(self, git: Git, refused: Path | None = None) -> Git:
        """The same git, which can now reach this remote under the name `origin`.

        The file `refused` is made if the token is refused, and from then on git gets no token.
        """
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or _FOR_CONNECTING.match(name)
        }
        variables |= {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0"}
        variables["GIT_ALLOW_PROTOCOL"] = "https:http:ssh:git:file"
        settings = {"remote.origin.url": self._whole_url}
        settings |= {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        if self._project.token and self.url.startswith("http"):
            site = urlsplit(self.url)
            # The empty helper drops the operator's own, which would also store the token.
            settings["credential.helper"] = ""
            settings[f"credential.{site.scheme}://{site.netloc}.helper"] = _GIVES_TOKEN
            settings["remote.origin.url"] = self.url
            variables["LANEWAY_GIT_TOKEN"] = self._project.token
            variables["LANEWAY_REFUSED"] = str(refused or "")
        return git.adding(variables | dict(git.variables), settings)

    def explain(self, error: GitError) -> str:
        """The cause and its fix, as Markdown."""
        project, url, said = self._project, literal(self.url, 200), without_login(str(error))
        table = f"`[projects.{project.name}]`" if project.name else "a project"
        if "Host key verification failed" in said:
            return (
                f"ssh doesn't know the host key of {url}, or it has changed. As the user that "
                "runs laneway, connect there once with `ssh`, and check the key."
            )
        if "error: 429" in said:
            return f"{url} is limiting my requests. Try again in a few minutes."
        if _REFUSED.search(said):
            if not self.url.startswith("http"):
                return f"{url} refused my ssh key. Give the user that runs laneway one that works."
            if project.token:
                return f"{url} refused the token. Check `token` in {table}, and its rights there."
            return f"{url} wants a login, or doesn't exist. Set `token` in {table}."
        if _ABSENT.search(said):
            fix = f"`url` in {table}" if project.url else "the `origin` of the checkout"
            return f"There is no repository at {url}, or I may not see it. Check {fix}."
        said = said.replace(project.token, "***") if project.token else said
        cause = re.split(r"fatal: |^git \S+ failed: ", said.partition(_AFTER_SSH)[0].strip())[-1]
        return f"I can't reach {url}: {literal(cause.rstrip('.') or 'it hung up', 200)}."

    def fetch(
        self, max_age: float = FRESH_FOR, known: Callable[[], Mapping[str, str]] = dict
    ) -> Fetched:
        """A failure is noted, not raised. `known` gives the branches that the mirror has."""
        since = time.time() - max_age
        if self._is_recent(fetched := self.fetched, since):
            return fetched
        with disk.lock(self._lock):
            if self._is_recent(fetched := self.fetched, since):
                return fetched
            began = time.time()
            try:
                fetched = replace(self._fetch(fetched, known), fetched_at=began, tried_at=began)
            except GitError as error:
                fetched = replace(fetched, fault=self.explain(error), tried_at=time.time())
            fetched = replace(fetched, tried=self._digest)
            disk.write(self._git_dir / "fetched.json", json.dumps(msgspec.structs.asdict(fetched)))
            return fetched

    def look(self, folder: Path) -> Fetched:
        """As `fetch`, but it brings no commits. `folder` is any that is empty."""
        try:
            return _list(self.connect(Git(folder, {"GIT_DIR": str(folder)})))
        except GitError as error:
            return Fetched(fault=self.explain(error))

    def fetch_large_files(self, commit: str) -> None:
        git = self._offline().adding(settings={"lfs.storage": str(self._mirror / "lfs")})
        with TemporaryDirectory(prefix="laneway-git-") as folder:
            self.connect(git, Path(folder, "refused")).run("lfs", "fetch", "origin", commit)

    def _is_recent(self, fetched: Fetched, since: float) -> bool:
        """A failure counts too, or each turn would wait for a remote that is away."""
        has_code = bool(fetched.branches or self._project.path)
        return (
            has_code and fetched.tried == self._digest and since < fetched.tried_at <= time.time()
        )

    def _offline(self) -> Git:
        places = {"GIT_DIR": self._git_dir, "GIT_OBJECT_DIRECTORY": self._mirror / "objects"}
        return Git(self._git_dir, {name: str(at) for name, at in places.items()})

    def _fetch(self, old: Fetched, known: Callable[[], Mapping[str, str]]) -> Fetched:
        if not old.fetched_at:
            self._initialise(known())
        git = self.connect(self._offline())
        there = _list(git)
        if (there.branches, there.tags) == (old.branches, old.tags):
            return there
        # Only this call writes here, so any lock file is from one that was killed.
        for stale in self._git_dir.rglob("*.lock"):
            stale.unlink()
        settings = {"fetch.unpackLimit": "1", "fetch.writeCommitGraph": "false"}
        replace(git.adding(settings=settings), timeout=_FETCHES_WITHIN).run(
            *("fetch", "--quiet", "--prune", "--no-tags", "--no-auto-gc", "--no-write-fetch-head"),
            *("origin", "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"),
        )
        here = _parse(git.lines("for-each-ref", "--format=%(objectname)%09%(refname)"))
        return replace(here, head=there.head)

    def _initialise(self, known: Mapping[str, str]) -> None:
        """Refs to what the mirror has keep the remote from sending it again."""
        object_format = "sha256" if any(len(tip) > 40 for tip in known.values()) else "sha1"
        gitdir.initialise(self._git_dir, object_format, {"core.bare": "true"})
        disk.write(self._git_dir / "HEAD", "ref: refs/heads/main\n")
        gitdir.write_refs(self._git_dir, {f"refs/heads/{name}": at for name, at in known.items()})


def beside(parent: str, url: str) -> str | None:
    """A submodule's URL, written as its parent's is, so that the same login opens it.

    None for one on another host: a repository's files don't decide where the gateway connects.
    """
    ours, theirs = _URL.fullmatch(parent), _URL.fullmatch(url)
    site, path = (ours["site"], ours["path"]) if ours else ("", parent)
    if url.startswith(("./", "../")):
        return site + posixpath.normpath(posixpath.join(path, url))
    if ours and theirs and ours["host"] and ours["host"].lower() == theirs["host"].lower():
        return site + "/" * path.startswith("/") + theirs["path"].lstrip("/")
    return None


def without_login(text: str) -> str:
    return _LOGIN.sub("", text)


def _list(git: Git) -> Fetched:
    return _parse(replace(git, timeout=_ANSWERS_WITHIN).lines("ls-remote", "--symref", "origin"))


def _parse(listing: list[str]) -> Fetched:
    branches, tags, head = {}, {}, None
    for target, _, ref in (line.partition("\t") for line in listing):
        if target.startswith("ref: "):
            head = target.removeprefix("ref: refs/heads/") if ref == "HEAD" else head
        elif ref.startswith("refs/heads/"):
            branches[ref.removeprefix("refs/heads/")] = target
        elif ref.startswith("refs/tags/") and not ref.endswith("^{}"):
            tags[ref] = target
    return Fetched(branches, tags, head)
