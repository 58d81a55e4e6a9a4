"""GitHub's REST API on the loopback, for one repository, whose git side is a bare folder.

It pages, answers conditional requests, and counts requests against a rate limit, as GitHub's
documentation says. Logs come from a second server, which must never see the token.
"""

import hashlib
import itertools
import json
import subprocess
import time
from collections import deque

from aiohttp import web

from tests.standins import github_rules
from tests.standins.github_rules import REPOSITORY

TOKEN = "github_pat_11DUMMY0123456789abcdefghijklmnop"
_WHEN = "2030-01-01T00:00:00Z"


class RefusalError(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.response = web.json_response(
            {"message": message, **more}, status=status, headers=headers
        )


class GitHub:
    def __init__(self, folder):
        self.git_dir = folder / "acme" / "app.git"
        self.pulls, self.reviews, self.comments = [], [], []
        self.conversation = []
        self.check_runs, self.statuses, self.logs = [], [], {}
        self.permissions = {"writer": "write", "reader": "read"}
        self.is_fine_grained = False
        self.gives_examples = False
        self.remaining, self.resets_at = 5000, time.time() + 3600
        self.faults = deque()
        """For the next requests: `down`, `secondary_limit`, or for a write, `lost_reply`."""
        self.requests, self.violations = [], []
        self._ids = itertools.count(1001)
        self._silent_until = 0

    async def __aenter__(self):
        app = web.Application()
        for method, route, handler in [
            ("GET", "/pulls", self._list_pulls),
            ("POST", "/pulls", self._create_pull),
            ("GET", "/pulls/{pull_number}", lambda call: self._shown(self._pull(call))),
            ("PATCH", "/pulls/{pull_number}", self._update_pull),
            ("GET", "/pulls/{pull_number}/reviews", lambda call: call.page(self.reviews)),
            ("GET", "/pulls/{pull_number}/comments", lambda call: call.page(self.comments)),
            ("GET", "/issues/{issue_number}/comments", lambda call: call.page(self.conversation)),
            ("GET", "/collaborators/{username}/permission", self._permission),
            ("GET", "/commits/{ref}/check-runs", self._list_check_runs),
            ("GET", "/commits/{ref}/status", self._combined_status),
            ("GET", "/actions/runs", self._list_runs),
            ("GET", "/actions/runs/{run_id}/jobs", self._list_jobs),
            ("GET", "/actions/jobs/{job_id}/logs", self._redirect_to_log),
        ]:
            app.router.add_route(method, REPOSITORY + route, self._serving(route, handler))
        app.router.add_get("/blobs/{job}", self._log)
        app.router.add_route("*", "/{path:.*}", self._unknown)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        for _ in range(2):
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url, self._blobs = (f"http://127.0.0.1:{port}" for _, port in self._runner.addresses)
        self.project = {
            "url": str(self.git_dir),
            "forge": "github",
            "api_url": self.url,
            "token": TOKEN,
        }
        return self

    async def __aexit__(self, *exc_info):
        await self._runner.cleanup()

    # What people and CI do.

    def tip(self, branch):
        command = ["git", "-C", self.git_dir, "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

    def open(self, branch, base="main", title="A change", body="", *, fork=False):
        number = len(self.pulls) + 1
        pull = {"number": number, "state": "open", "title": title, "body": body, "merged_at": None}
        pull["html_url"] = f"https://github.com/acme/app/pull/{number}"
        pull["user"] = {"login": "acme-bot"}
        pull["head"] = {"ref": branch, "sha": "0" * 40, "repo": {"id": 2 if fork else 1}}
        pull["base"] = {"ref": base, "sha": "0" * 40, "repo": {"id": 1}}
        self.pulls.append(pull)
        return pull

    def close(self, number, *, merged):
        self._shown(self.pulls[number - 1])
        self.pulls[number - 1] |= {"state": "closed", "merged_at": _WHEN if merged else None}

    def review(self, by, state, body="", comments=()):
        """Each comment is a path, a line and a text."""
        id_, user = next(self._ids), {"login": by}
        self.reviews.append({"id": id_, "user": user, "state": state, "body": body})
        for path, line, text in comments:
            comment = {"path": path, "line": line, "body": text, "diff_hunk": "@@ -0,0 +1 @@\n+x"}
            self.comments.append(comment | {"pull_request_review_id": id_, "user": user})

    def comment(self, by, body):
        self.conversation.append({"id": next(self._ids), "user": {"login": by}, "body": body})

    def finish_job(self, commit, name, conclusion="failure", log=None):
        """A new run takes the place of an earlier one with its name."""
        id_ = next(self._ids)
        run = {"id": id_, "head_sha": commit, "name": name, "conclusion": conclusion}
        run["html_url"] = f"https://github.com/acme/app/actions/runs/1/job/{id_}"
        others = [r for r in self.check_runs if (r["head_sha"], r["name"]) != (commit, name)]
        self.check_runs = [*others, run]
        if log is not None:
            self.logs[id_] = "".join(f"2030-01-01T00:00:00.1234567Z {x}\n" for x in log.split("\n"))

    def set_status(self, commit, context, state, description):
        status = {"context": context, "state": state, "description": description}
        self.statuses.append((commit, status | {"id": next(self._ids), "target_url": None}))

    # The rules of every request.

    def _serving(self, route, handler):
        route = REPOSITORY + route

        async def serve(request):
            call = _Call(request, await request.json() if request.can_read_body else None)
            self.violations += github_rules.faults_of_request(
                request.method, route, request.match_info, request.query, call.body
            )
            try:
                response = self._answer(call, route, handler)
            except RefusalError as refusal:
                response = refusal.response
            self.requests.append((request.method, request.path, response.status))
            if request.method != "GET" and self._has_fault("lost_reply"):
                request.transport.abort()
            response.headers["X-RateLimit-Remaining"] = str(self.remaining)
            response.headers["X-RateLimit-Reset"] = str(int(self.resets_at))
            return response

        return serve

    def _answer(self, call, route, handler):
        request = call.request
        self._admit(request)
        status = 201 if request.method == "POST" else 200
        if self.gives_examples:
            body = github_rules.example(request.method, route, status)
        elif isinstance(body := handler(call), web.Response):
            return body
        else:
            self.violations += github_rules.faults_of_answer(request.method, route, status, body)
        etag = f'W/"{hashlib.sha256(json.dumps(body).encode()).hexdigest()}"'
        if request.method == "GET" and request.headers.get("If-None-Match") == etag:
            return web.Response(status=304, headers={"ETag": etag})
        self.remaining -= 1
        return web.json_response(body, status=status, headers={"ETag": etag, **call.links})

    def _admit(self, request):
        headers = request.headers
        if headers.get("X-GitHub-Api-Version") != "2022-11-28" or "User-Agent" not in headers:
            self.violations.append("a request without its version or its user agent")
        if time.time() < self._silent_until:
            self.violations.append("a request during a rate limit")
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            raise RefusalError(401, "Bad credentials")
        if (request.match_info["owner"], request.match_info["repo"]) != ("acme", "app"):
            raise RefusalError(404, "Not Found")
        if self._has_fault("down"):
            raise RefusalError(502, "Server Error")
        if self._has_fault("secondary_limit"):
            self._silent_until = time.time() + 120
            raise RefusalError(
                403, "You have exceeded a secondary rate limit.", {"Retry-After": "120"}
            )
        if self.remaining <= 0:
            self._silent_until = int(self.resets_at)
            raise RefusalError(403, "API rate limit exceeded for user ID 1.")

    def _has_fault(self, kind):
        return bool(self.faults) and self.faults[0] == kind and self.faults.popleft()

    async def _unknown(self, request):
        self.violations.append(f"{request.method} {request.path} is nothing that laneway may ask")
        return web.json_response({"message": "Not Found"}, status=404)

    # The operations.

    def _shown(self, pull):
        if pull["state"] == "open":
            pull["head"]["sha"] = self.tip(pull["head"]["ref"]) or pull["head"]["sha"]
        return pull

    def _pull(self, call):
        number = int(call.request.match_info["pull_number"])
        if not 0 < number <= len(self.pulls):
            raise RefusalError(404, "Not Found")
        return self.pulls[number - 1]

    def _open_from(self, head):
        """GitHub ignores a `head` that names no owner."""
        owners = {1: "acme", 2: "stranger"}
        return [
            pull
            for pull in self.pulls
            if pull["state"] == "open"
            and (
                ":" not in head
                or head == f"{owners[pull['head']['repo']['id']]}:{pull['head']['ref']}"
            )
        ]

    def _list_pulls(self, call):
        return call.page([*map(self._shown, self._open_from(call.request.query.get("head", "")))])

    def _create_pull(self, call):
        head, base = call.body["head"], call.body["base"]
        for field in ("head", "base"):
            if not self.tip(call.body[field]):
                raise RefusalError(
                    422, "Validation Failed", errors=[{"field": field, "code": "invalid"}]
                )
        if self._open_from(f"acme:{head}"):
            error = {"code": "custom", "message": f"A pull request already exists for acme:{head}."}
            raise RefusalError(422, "Validation Failed", errors=[error])
        return self._shown(self.open(head, base, call.body["title"], call.body.get("body")))

    def _update_pull(self, call):
        if extra := set(call.body) - {"title", "body"}:
            self.violations.append(f"laneway may not change a pull request's {extra}")
        self._pull(call).update(call.body)
        return self._shown(self._pull(call))

    def _permission(self, call):
        if (name := call.request.match_info["username"]) not in self.permissions:
            raise RefusalError(404, f"{name} is not a user")
        return {"permission": self.permissions[name]}

    def _runs_of(self, commit):
        return [run for run in self.check_runs if run["head_sha"] == commit]

    def _list_check_runs(self, call):
        if self.is_fine_grained:
            raise RefusalError(403, "Resource not accessible by personal access token")
        more = {"output": {"title": None, "summary": None}, "app": {"slug": "github-actions"}}
        runs = [run | more for run in self._runs_of(call.request.match_info["ref"])]
        return {"total_count": len(runs), "check_runs": call.page(runs)}

    def _combined_status(self, call):
        commit = call.request.match_info["ref"]
        latest = {status["context"]: status for at, status in self.statuses if at == commit}
        return {"total_count": len(latest), "statuses": call.page([*latest.values()])}

    def _list_runs(self, call):
        """Each job has a workflow of its own."""
        jobs = self._runs_of(call.request.query["head_sha"])
        runs = [{"id": job["id"] + 9000, "conclusion": job["conclusion"]} for job in jobs]
        return {"total_count": len(runs), "workflow_runs": call.page(runs)}

    def _list_jobs(self, call):
        id_ = int(call.request.match_info["run_id"]) - 9000
        return {"total_count": 1, "jobs": call.page([r for r in self.check_runs if r["id"] == id_])}

    def _redirect_to_log(self, call):
        if (job := int(call.request.match_info["job_id"])) not in self.logs:
            raise RefusalError(410, "Gone")
        return web.Response(status=302, headers={"Location": f"{self._blobs}/blobs/{job}"})

    async def _log(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token went to the server of logs")
        return web.Response(text=self.logs[int(request.match_info["job"])])


class _Call:
    def __init__(self, request, body):
        self.request, self.body, self.links = request, body, {}

    def page(self, items):
        query = self.request.query
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        if number * size < len(items):
            self.links["Link"] = f'<{self.request.url % {"page": number + 1}}>; rel="next"'
        return items[(number - 1) * size : number * size]
