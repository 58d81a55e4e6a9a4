"""Where a git remote's forge takes requests."""

from urllib.parse import urlsplit

from msgspec import Struct

from laneway.domain.pulls import as_url, path_of

_LABELS = {"github": "GitHub", "gitea": "Gitea", "forgejo": "Forgejo"}
_GITHUB = ("github.com", "www.github.com", "ssh.github.com")


class Site(Struct, frozen=True):
    kind: str
    api_url: str
    repository: str
    """As in `acme/app`."""

    @property
    def label(self) -> str:
        return _LABELS[self.kind]


def locate(remote: str, kind: str | None = None, api_url: str | None = None) -> Site | None:
    """None for a remote with no forge that laneway knows of."""
    url, path = urlsplit(as_url(remote)), path_of(remote)
    kind = kind or ("github" if url.hostname in _GITHUB else None)
    if kind is None or len(path) < 2 or not (api_url or url.hostname):
        return None
    if api_url is None:
        # The port of an ssh remote says nothing about the web server's.
        is_web, host = url.scheme in ("http", "https"), url.netloc.rpartition("@")[2]
        origin = f"{url.scheme}://{host}" if is_web else f"https://{url.hostname}"
        if kind != "github":
            api_url = "/".join([origin, *(path[:-2] if is_web else ()), "api/v1"])
        elif url.hostname in _GITHUB:
            api_url = "https://api.github.com"
        elif origin.endswith(".ghe.com"):
            api_url = f"https://api.{url.hostname}"
        else:
            api_url = f"{origin}/api/v3"
    return Site(kind, api_url.rstrip("/"), "/".join(path[-2:]))
