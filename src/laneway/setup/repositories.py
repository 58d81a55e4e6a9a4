"""Each project's repository, and the room that the lanes' clones take. Looking creates no state."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from laneway import forges
from laneway.agents.git import GitError
from laneway.agents.workspaces import inventory
from laneway.agents.workspaces.codebase import Codebase
from laneway.config.schema import Config
from laneway.domain.findings import Finding
from laneway.domain.projects import Project, ProjectError
from laneway.domain.text import as_plain, counted, in_bytes

_MUCH = 20 * 10**9


def check_project(project: Project) -> list[Finding]:
    with TemporaryDirectory(prefix="laneway-doctor-") as scratch:
        try:
            return [*_findings(Codebase(Path(scratch).resolve(), project))]
        except (ProjectError, GitError) as error:
            return [_problem(str(error))]


def _findings(codebase: Codebase) -> Iterator[Finding]:
    project, remote, root = codebase.project, codebase.remote, codebase.repository.root
    for name in project.copy:
        if not (root / codebase.within / name).exists():
            fix = "Make it, or remove it from `copy`."
            yield Finding("warning", f"{root} has no {name} to copy", fix)
    if remote is None:
        yield Finding("ok", f"{root} has no origin, so work starts from its own branches")
        return
    if (there := remote.look(codebase.state_dir)).fault:
        yield _problem(there.fault)
    elif (base := project.base or there.head) in there.branches:
        yield Finding("ok", f"{remote.url} answers, and work starts from {base}")
    else:
        fix = "Check `base`." if project.base else "Push a commit there, or set `base`."
        text = f"{remote.url} has no {f'branch {base}' if base else 'default branch'}"
        yield Finding("problem" if project.url else "warning", text, fix)
    if project.token and not there.fault:
        yield asyncio.run(_check_forge(project, remote.url))


async def _check_forge(project: Project, url: str) -> Finding:
    """Git may take a token that the forge's API doesn't, or the API may lie elsewhere."""
    if (site := forges.locate(url, project.forge, project.api_url)) is None:
        fix = (
            "Set `api_url`." if project.forge else 'Set `forge` to "github", "gitea" or "forgejo".'
        )
        return Finding("warning", "branches can be pushed, but no pull request opened", fix)
    try:
        async with forges.connect(site, project.token) as forge:
            await forge.open_from(project.base or "main")
    except forges.ForgeError as error:
        return _problem(str(error))
    return Finding("ok", f"{site.label} shows the token the pull requests of {site.repository}")


def check_workspaces(config: Config) -> list[Finding]:
    state_dir = config.state_dir.resolve()
    clones, shared = inventory.clones(state_dir), sum(inventory.shared_sizes(state_dir).values())
    if not (clones or config.projects):
        return []
    own = sum(clone.bytes for clone in clones)
    text = f"{in_bytes(own)} in {counted(len(clones), 'clone')}, and {in_bytes(shared)} beside them"
    if own + shared < _MUCH:
        return [Finding("ok", text)]
    return [Finding("warning", text, "`laneway workspaces prune` frees what git can restore.")]


def _problem(markdown: str) -> Finding:
    text, _, fix = as_plain(markdown).partition(". ")
    return Finding("problem", text.removesuffix("."), fix or "Check the URL, and the network.")
