"""From what someone answers to "which project?" to its table in the config."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from laneway.agents.git import Git, checkout_around
from laneway.config.projects import git_url

_SETUP_BY_FILE = {
    "uv.lock": "uv sync",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install",
    "package-lock.json": "npm ci",
    "Cargo.lock": "cargo fetch",
    "go.sum": "go mod download",
}


def locate(typed: str) -> Path | str:
    """A folder, or else a URL. The text of a `ValueError` is a sentence."""
    if (folder := Path(os.path.expanduser(typed))).is_dir():  # noqa: PTH111
        return folder.resolve()
    if ":" not in typed:
        raise ValueError(f"There is no folder {folder}. A URL starts with https:// or git@.")
    try:
        return git_url(typed)
    except ValueError as error:
        raise ValueError(f"The URL {error}.") from None


def name_for(place: Path | str) -> str:
    last = re.split(r"[/:]", str(place).rstrip("/").removesuffix(".git"))[-1]
    name = re.sub(r"[^\w-]+", "-", last).strip("-")[:64]
    return "app" if name in ("", "default") else name


def host_of(place: Path | str) -> str | None:
    """That of the URL, or of the checkout's origin."""
    url = place
    if isinstance(url, Path):
        root = checkout_around(url) or url
        url = Git(root).config(r"^remote\.origin\.url$").get("remote.origin.url", "")
    if "://" in url:
        return urlsplit(url).hostname
    return url.partition(":")[0].rpartition("@")[2] if ":" in url else None


def token_variable(place: Path | str) -> str | None:
    """Where its forge's token is kept. None if it has no forge."""
    host = host_of(place)
    return host and ("GITHUB_TOKEN" if host == "github.com" else "FORGE_TOKEN")


def likely_setup(place: Path | str) -> str:
    files = (name for name in _SETUP_BY_FILE if isinstance(place, Path) and (place / name).exists())
    return _SETUP_BY_FILE.get(next(files, ""), "")
