"""GitHub, and GitHub Enterprise."""

from collections.abc import Sequence

from msgspec import Struct

from laneway.domain.pulls import Check, CheckResult, Comment, Review
from laneway.forges.api import Api, ForgeError
from laneway.forges.forge import FAILED, Forge, Remark, state_of
from laneway.forges.site import Site

_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


class _Comment(Struct):
    pull_request_review_id: int | None
    path: str
    body: str
    diff_hunk: str = ""
    line: int | None = None
    original_line: int | None = None


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _App(Struct):
    slug: str = ""


class _CheckRun(Struct):
    id: int
    name: str
    output: _Output
    conclusion: str | None = None
    html_url: str | None = None
    app: _App | None = None

    def read(self) -> Check:
        said = filter(None, (self.output.title, self.output.summary, self.output.text))
        # A job of GitHub Actions has the id of its check run.
        job = self.id if self.app == _App("github-actions") else None
        return Check(f"run {self.id}", self.name, self.html_url or "", "\n".join(said), job)


class _CheckRuns(Struct):
    check_runs: list[_CheckRun]


class GitHub(Forge):
    def __init__(self, site: Site, token: str | None) -> None:
        login = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(site, Api(site, _HEADERS | login, ("per_page", 100)))
        self._reads_check_runs = True

    async def comments(self, number: int, review: Review) -> list[Comment]:
        # The call for one review's comments gives no line numbers.
        found = await self._api.get_all(list[_Comment], list, f"pulls/{number}/comments")
        return [
            Comment(one.path, one.line or one.original_line, one.body, one.diff_hunk)
            for one in found
            if one.pull_request_review_id == review.id
        ]

    async def _conversation(self, number: int) -> list[Remark]:
        return await self._api.get_all(list[Remark], list, f"issues/{number}/comments")

    async def failed_checks(self, commit: str) -> list[Check]:
        return [*await self._failed_runs(commit), *await super().failed_checks(commit)]

    async def checks(self, commit: str) -> list[CheckResult]:
        runs = await self._check_runs(commit)
        found = [
            CheckResult(run.name or "workflow", state_of(run.conclusion), run.html_url or "")
            for run in (await self._workflow_runs(commit) if runs is None else runs)
        ]
        return [*found, *await super().checks(commit)]

    async def _failed_runs(self, commit: str) -> list[Check]:
        if (runs := await self._check_runs(commit)) is None:
            return await self._failed_jobs(commit)
        return [run.read() for run in runs if run.conclusion in FAILED]

    async def _check_runs(self, commit: str) -> Sequence[_CheckRun] | None:
        """None for a fine-grained token and a private repository, where it may read only jobs."""
        if not self._reads_check_runs:
            return None
        path = f"commits/{commit}/check-runs"
        try:
            return await self._api.get_all(_CheckRuns, lambda page: page.check_runs, path)
        except ForgeError as error:
            if error.status != 403:
                raise
        # This raises if the refusal had another cause, and then nothing is concluded from it.
        await self._workflow_runs(commit)
        self._reads_check_runs = False
        return None
