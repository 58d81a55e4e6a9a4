"""Clients for the forges that hold pull requests: GitHub, and Gitea or Forgejo.

They translate, as a platform's adapter does. None of them can merge, approve or delete anything.
"""

from laneway.forges.api import ForgeError, PassingForgeError
from laneway.forges.forge import Forge
from laneway.forges.gitea import Gitea
from laneway.forges.github import GitHub
from laneway.forges.site import Site, locate

__all__ = ["Forge", "ForgeError", "PassingForgeError", "Site", "connect", "locate"]


def connect(site: Site, token: str | None) -> Forge:
    """With no token, it can read a public repository."""
    return GitHub(site, token) if site.kind == "github" else Gitea(site, token)
