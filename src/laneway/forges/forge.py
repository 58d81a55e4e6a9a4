"""What laneway asks of a forge. Gitea's API follows GitHub's, so most calls serve both."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self
from urllib.parse import quote

from msgspec import Meta, Struct

from laneway.domain.pulls import Check, CheckResult, CheckState, Comment, PullRequest, Review
from laneway.domain.text import literal
from laneway.forges.api import Api, ForgeError
from laneway.forges.site import Site

FAILED = ("failure", "error", "timed_out")

_LOG_BYTES_READ = 2**18
_LOG_NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]|\r", re.MULTILINE)
_VERDICTS: Mapping[str, Literal["approved", "changes", "commented"]] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes",
    "REQUEST_CHANGES": "changes",
    "COMMENTED": "commented",
    "COMMENT": "commented",
}


def state_of(conclusion: str | None) -> CheckState:
    if conclusion in FAILED:
        return "failed"
    if conclusion in (None, "pending", "action_required"):
        return "pending"
    return "passed" if conclusion == "success" else "skipped"


class _User(Struct):
    login: str


class _Repository(Struct):
    id: int


class _Side(Struct):
    ref: str
    sha: Annotated[str, Meta(pattern="^[0-9a-f]*$")]
    repo: _Repository | None = None


class _Pull(Struct):
    number: int
    html_url: str
    title: str
    state: str
    head: _Side
    base: _Side
    merged_at: str | None = None
    user: _User | None = None

    def read(self) -> PullRequest:
        head, base = self.head, self.base
        state: Literal["open", "merged", "closed"] = "merged" if self.merged_at else "closed"
        state = "open" if self.state == "open" else state
        about = (self.number, self.html_url, self.title, state)
        from_fork, author = head.repo != base.repo, self.user.login if self.user else ""
        return PullRequest(*about, head.ref, base.ref, head.sha, from_fork, author)


class _Review(Struct):
    id: int
    state: str
    user: _User | None = None
    body: str | None = None
    html_url: str = ""
    official: bool = False
    dismissed: bool = False


class Remark(Struct):
    """A comment in a pull request's conversation."""

    id: int
    user: _User | None = None
    body: str = ""
    html_url: str = ""


class _Permission(Struct):
    permission: str


class _Status(Struct):
    id: int
    context: str
    description: str | None = None
    target_url: str | None = None
    state: str = ""
    status: str = ""
    """Gitea's name for `state`."""


class _Statuses(Struct):
    statuses: list[_Status] | None = None


class _Run(Struct):
    id: int
    name: str | None = None
    html_url: str | None = None
    conclusion: str | None = None


class _Runs(Struct):
    workflow_runs: list[_Run]


class _Job(Struct):
    id: int
    name: str
    html_url: str | None = None
    conclusion: str | None = None


class _Jobs(Struct):
    jobs: list[_Job]


class Forge(ABC):
    """One repository on a forge. Calls fail with a `ForgeError`."""

    def __init__(self, site: Site, api: Api) -> None:
        self.site = site
        self._api = api

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._api.close()

    async def pull_request(self, number: int) -> PullRequest:
        try:
            return (await self._api.get(_Pull, f"pulls/{number}")).read()
        except ForgeError as error:
            if error.status != 404:
                raise
            raise ForgeError(
                f"{self.site.label} shows no pull request {number} in "
                f"{literal(self.site.repository)}. Check the number, and the project's `token`.",
                error.status,
            ) from None

    async def open_from(self, branch: str) -> PullRequest | None:
        """The branch's open pull request."""
        head = f"{self.site.repository.partition('/')[0]}:{branch}"
        # Gitea ignores `head`.
        pulls = await self._api.get_all(list[_Pull], list, "pulls", state="open", head=head)
        found = (pull.read() for pull in pulls)
        return next((pull for pull in found if pull.branch == branch and not pull.from_fork), None)

    async def propose(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        """Open a pull request. Every forge refuses a second one between the same branches."""
        wish = {"head": branch, "base": base, "title": title, "body": body}
        try:
            return (await self._api.send(_Pull, "POST", "pulls", wish)).read()
        except ForgeError as error:
            if error.status in (409, 422) and (pull := await self.open_from(branch)):
                return pull
            raise

    async def reword(self, number: int, title: str, body: str) -> PullRequest:
        """With no `body`, the description stays."""
        wish = {"title": title} | ({"body": body} if body else {})
        return (await self._api.send(_Pull, "PATCH", f"pulls/{number}", wish)).read()

    async def reviews(self, number: int) -> list[Review]:
        """Those that are submitted and still stand, without their `comments`."""
        found = await self._api.get_all(list[_Review], list, f"pulls/{number}/reviews")
        return [
            Review(one.id, one.user.login, verdict, one.body or "", one.html_url, one.official)
            for one in found
            if one.user and not one.dismissed and (verdict := _VERDICTS.get(one.state))
        ]

    async def mentions(self, pull: PullRequest) -> list[Review]:
        """The rest of the conversation is among people, and would use up the automatic rounds."""
        # A quoted line repeats an earlier comment.
        name = rf"(?im)^(?!>).*(?<![\w`])@{re.escape(pull.author)}(?![\w-]|\.\w)"
        return [
            Review(one.id, one.user.login, "commented", one.body, one.html_url, kind="mention")
            for one in await self._conversation(pull.number)
            if one.user and pull.author and re.search(name, one.body)
        ]

    @abstractmethod
    async def _conversation(self, number: int) -> list[Remark]: ...

    async def is_by_writer(self, review: Review) -> bool:
        """Whether its author may write to the repository."""
        path = f"collaborators/{quote(review.reviewer, safe='')}/permission"
        try:
            found = await self._api.get(_Permission, path)
        except ForgeError as error:
            if error.status != 404:
                raise
            return False
        return found.permission in ("write", "admin", "owner")

    @abstractmethod
    async def comments(self, number: int, review: Review) -> list[Comment]: ...

    async def failed_checks(self, commit: str) -> list[Check]:
        """Those whose latest run on this commit has failed, without their `log`."""
        return [
            Check(f"status {one.id}", one.context, one.target_url or "", one.description or "")
            for one in await self._statuses(commit)
            if (one.state or one.status) in FAILED
        ]

    async def checks(self, commit: str) -> list[CheckResult]:
        return [
            CheckResult(one.context, state_of(one.state or one.status), one.target_url or "")
            for one in await self._statuses(commit)
        ]

    async def _statuses(self, commit: str) -> Sequence[_Status]:
        path = f"commits/{commit}/status"
        return await self._api.get_all(_Statuses, lambda page: page.statuses or (), path)

    async def _workflow_runs(self, commit: str) -> Sequence[_Run]:
        path = "actions/runs"
        return await self._api.get_all(
            _Runs, lambda page: page.workflow_runs, path, head_sha=commit
        )

    async def log(self, commit: str, check: Check) -> str:
        """The end of the check's log. Only the forge's own jobs have one."""
        if check.job is None:
            return ""
        end = await self._api.tail(f"actions/jobs/{check.job}/logs", _LOG_BYTES_READ)
        # After the last error comes only the runner's cleaning up.
        before, error, after = _LOG_NOISE.sub("", end).rpartition("##[error]")
        return before + error + after.partition("\n")[0] if error else after

    async def _failed_jobs(self, commit: str) -> list[Check]:
        get_all, failed = self._api.get_all, []
        for run in await self._workflow_runs(commit):
            if run.conclusion not in ("success", "skipped"):
                jobs = await get_all(_Jobs, lambda on: on.jobs, f"actions/runs/{run.id}/jobs")
                failed += [job for job in jobs if job.conclusion in FAILED]
        return [Check(f"run {job.id}", job.name, job.html_url or "", job=job.id) for job in failed]
