"""The forges' clients, kept between calls for what they know of rate limits and past answers."""

from laneway import forges
from laneway.domain.projects import Project
from laneway.forges import Forge, Site


class Clients:
    def __init__(self) -> None:
        self._open: dict[tuple[Site, str], Forge] = {}

    def of(self, project: Project, remote: str) -> Forge | None:
        """None for a project without a token, or with a plain git remote."""
        site = forges.locate(remote, project.forge, project.api_url)
        if not (site and project.token):
            return None
        if (key := (site, project.token)) not in self._open:
            self._open[key] = forges.connect(*key)
        return self._open[key]

    async def close(self) -> None:
        for forge in self._open.values():
            await forge.close()


def source_of(project: Project) -> str:
    return project.url or str(project.path)


def what_is_missing(project: Project, remote: str) -> str:
    """Why a project has no client."""
    if not project.name:
        return "Pull requests need a `[projects.NAME]` table with a `token`, in place of `cwd`."
    table = f"`[projects.{project.name}]`"
    if forges.locate(remote, project.forge, project.api_url):
        return f"Pull requests need a `token` in {table}."
    if project.forge:
        return f"Pull requests need an `api_url` in {table}."
    return f"Pull requests need `forge` and `token` in {table}."
