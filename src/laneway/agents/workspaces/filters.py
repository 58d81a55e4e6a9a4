"""Git's filters, which turn a file into what is stored: Git LFS, git-crypt and any other.

A filter that isn't set up lets a file through as it is, so a locked git-crypt clone would commit
plaintext in silence. A clone therefore starts with a guard in the place of each filter that
matters. Setting the real one up, as `git-crypt unlock` does, overrides the guard.
"""

import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from laneway.agents.git import Git, hooks_off
from laneway.agents.workspaces import objects

_GIT_CRYPT = re.compile(r"git-crypt(?:-([\w-]+))?")
_LFS = {
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.smudge": "git-lfs smudge -- %f",
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
}
_COMMANDS = r"^(filter|hook|lfs\.(extension|customtransfer))\."

# Shell for a guard's `clean`. Git reads a percent sign in it as a placeholder, so there is none.
_GUARD = 'f=$(mktemp) && cat >"$f" && if {test}; then cat "$f"; else {refusal}; fi; '
_GUARD_END = 's=$?; rm -f "$f"; exit $s'
_IS_ENCRYPTED = r"""[ ! -s "$f" ] || [ "$(head -c 10 "$f" | tr '\0' _)" = _GITCRYPT_ ]"""
_IS_STORED = 'git cat-file -e "$(git hash-object --no-filters "$f")"'
_AS_BINARY = r"printf '\0'"


def has_lfs() -> bool:
    return shutil.which("git-lfs") is not None


def named_in(git: Git, commits: Collection[str]) -> set[str]:
    """The filters that these commits' attribute files ask for.

    Branches share nearly all their folders, so each folder is looked into once, not each commit.
    """
    if not commits:
        return set()
    folders = objects.walk(git, commits, "--no-walk", "--filter=object:type=tree")
    wanted = (f"{folder}:.gitattributes" for folder in folders)
    found = git.lines("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=wanted)
    files = {line.removesuffix(" blob") for line in found if line.endswith(" blob")}
    search = ("grep", "-h", "-E", r"^[^#].*[[:space:]]filter=", *files, "--")
    return set(re.findall(r"\sfilter=(\S+)", git.run(*search, empty_on=1) if files else ""))


def for_agents(named: Iterable[str], operators: Mapping[str, str]) -> dict[str, str]:
    """The settings that a clone starts with, given the config of the operator's repository."""
    settings = dict(_LFS) if has_lfs() else {}
    for name in sorted({"git-crypt", *named, *_names(operators)} - {"lfs"}):
        if _GIT_CRYPT.fullmatch(name) or operators.get(f"filter.{name}.required") == "true":
            settings |= _guard(name, _refusal(name))
    return settings


def unlocked(git_dir: Path) -> dict[str, str]:
    """The real git-crypt filters, for the keys that this repository holds."""
    settings: dict[str, str] = {}
    for key in git_dir.glob("git-crypt/keys/*"):
        name = "git-crypt" if key.name == "default" else f"git-crypt-{key.name}"
        option = "" if key.name == "default" else f" --key-name={key.name}"
        if _GIT_CRYPT.fullmatch(name):
            settings |= _filter(name, f"git-crypt clean{option}", f"git-crypt smudge{option}")
    return settings


def tamed(git: Git, git_dir: Path) -> tuple[Git, bool]:
    """Git that runs no command from the repository's config, which an agent can write.

    Also gives whether the config sets up a filter whose work this git can't do. A file that such
    a filter would change counts as binary, so that a diff never shows a secret's plaintext.
    """
    config = git.config(_COMMANDS)
    settings = {key: "" for key in config if not key.startswith("hook.")} | hooks_off(config)
    foreign = False
    for name in _names(config):
        if name != "lfs":
            settings |= _guard(name, _AS_BINARY) | {f"filter.{name}.required": "false"}
        if name != "lfs" and not _GIT_CRYPT.fullmatch(name):
            own = {key: value for key, value in config.items() if name in _names([key])}
            foreign |= own != _guard(name, _refusal(name))
    settings |= (_LFS if has_lfs() else {}) | unlocked(git_dir)
    return git.adding(settings=settings), foreign


def _names(config: Iterable[str]) -> set[str]:
    keys = (key.removeprefix("filter.") for key in config if key.startswith("filter."))
    return {key.rpartition(".")[0] for key in keys}


def _guard(name: str, refusal: str) -> dict[str, str]:
    """It lets a file through only in the form in which it is stored."""
    test = _IS_ENCRYPTED if _GIT_CRYPT.fullmatch(name) else _IS_STORED
    return _filter(name, _GUARD.format(test=test, refusal=refusal) + _GUARD_END, "cat")


def _refusal(name: str) -> str:
    if _GIT_CRYPT.fullmatch(name):
        reason = "This clone is locked, and would store plaintext. Run `git-crypt unlock KEYFILE`."
    else:
        reason = f"This file needs the filter {name}. Set it up in this clone first."
    return f"echo {shlex.quote(reason.replace('%', '%%'))} >&2; false"


def _filter(name: str, clean: str, smudge: str) -> dict[str, str]:
    values = {"clean": clean, "smudge": smudge, "required": "true"}
    return {f"filter.{name}.{key}": value for key, value in values.items()}
