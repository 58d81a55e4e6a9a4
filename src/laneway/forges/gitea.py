"""Gitea, and Forgejo, which has kept its API."""

from msgspec import Struct
from msgspec.structs import replace

from laneway.domain.pulls import Check, Comment, Review
from laneway.forges.api import Api, ForgeError
from laneway.forges.forge import Forge, Remark
from laneway.forges.site import Site


class _Comment(Struct):
    path: str
    body: str
    diff_hunk: str = ""
    position: int = 0
    original_position: int = 0


class Gitea(Forge):
    def __init__(self, site: Site, token: str | None) -> None:
        login = {"Authorization": f"token {token}"} if token else {}
        super().__init__(site, Api(site, login, ("limit", 50)))

    async def comments(self, number: int, review: Review) -> list[Comment]:
        found = await self._api.get(list[_Comment], f"pulls/{number}/reviews/{review.id}/comments")
        return [
            Comment(
                one.path, one.position or one.original_position or None, one.body, one.diff_hunk
            )
            for one in found
        ]

    async def _conversation(self, number: int) -> list[Remark]:
        try:
            # Gitea gives them all at once, whatever page is asked for.
            return await self._api.get(list[Remark], f"issues/{number}/comments")
        except ForgeError as error:
            if error.status != 403:
                raise
            raise ForgeError("To read comments, the token needs the scope `read:issue`.") from None

    async def is_by_writer(self, review: Review) -> bool:
        try:
            return await super().is_by_writer(review)
        except ForgeError as error:
            if error.status != 403:
                raise
            # Only a repository's admin may ask what others may do there.
            return review.official

    async def log(self, commit: str, check: Check) -> str:
        """A job's commit status links to its page. Gitea lists jobs only for an owner."""
        if "/actions/runs/" not in check.url:
            return ""
        jobs = await self._failed_jobs(commit)
        job = next((job.job for job in jobs if job.url.endswith(check.url)), None)
        return await super().log(commit, replace(check, job=job))
