"""A real Gitea of the tests' own, on a free loopback port."""

import base64
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.support.postgres import free_port

PROGRAM = Path(__file__).resolve().parents[2] / ".tools/gitea/bin/gitea"
PASSWORD = "a-dummy-password"
WORKFLOW = "on: push\njobs:\n  tests:\n    runs-on: stub\n    steps:\n      - run: make test\n"

_CONFIG = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Error
"""


class Gitea:
    """`root` owns every repository. `bot` and `writer` may write to it, and `reader` may read."""

    def __init__(self):
        if not PROGRAM.exists():
            pytest.skip("Gitea is not installed: make tools")
        memory = Path("/dev/shm")
        self._folder = Path(
            tempfile.mkdtemp(prefix="laneway-gitea-", dir=memory if memory.is_dir() else None)
        )
        self._port = free_port()
        self._names = (f"app{number}" for number in itertools.count(1))
        self.url = f"http://127.0.0.1:{self._port}"
        self.tokens = {}

    def __enter__(self):
        folder = self._folder
        (folder / "app.ini").write_text(_CONFIG.format(port=self._port))
        # Gitea refuses to run as root. Another user may be unable to reach the checkout.
        program = shutil.copy(PROGRAM, folder)
        if user := "nobody" if os.geteuid() == 0 else None:
            for path in (folder, folder / "app.ini"):
                shutil.chown(path, user)
        command = [program, "--work-path", folder, "--config", folder / "app.ini"]
        env = {"HOME": str(folder), "PATH": os.defpath, "USER": user or os.environ.get("USER", "")}
        options = {"cwd": folder, "env": env, "user": user, "stdin": subprocess.DEVNULL}
        with (folder / "output").open("wb") as log:
            options |= {"stdout": log, "stderr": log}
            admin = ["--username=root", f"--password={PASSWORD}", "--email=root@git.test"]
            for step in (["migrate"], ["admin", "user", "create", "--admin", *admin]):
                subprocess.run([*command, *step], check=False, **options)
            self._process = subprocess.Popen([*command, "web"], **options)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                self._add_people()
                return self
            time.sleep(0.05)
        log = (folder / "output").read_text()
        self.__exit__()
        raise AssertionError(f"Gitea didn't start:\n{log}")

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _add_people(self):
        for name in ("root", "bot", "writer", "reader"):
            if name != "root":
                person = {"username": name, "password": PASSWORD, "email": f"{name}@git.test"}
                self.call("root", "POST", "admin/users", **person, must_change_password=False)
            login = base64.b64encode(f"{name}:{PASSWORD}".encode()).decode()
            # The bot's token has only the scopes that the docs ask for.
            scopes = ["write:repository", "read:issue"] if name == "bot" else ["all"]
            wish = {"name": "tests", "scopes": scopes}
            path, headers = f"/api/v1/users/{name}/tokens", {"Authorization": f"Basic {login}"}
            self.tokens[name] = self.request("POST", path, headers, wish)["sha1"]

    def call(self, who, method, path, /, **body):
        headers = {"Authorization": f"token {self.tokens[who]}"}
        return self.request(method, f"/api/v1/{path}", headers, body)

    def request(self, method, path, headers, body):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            content = None if method == "GET" else json.dumps(body)
            connection.request(
                method, path, content, headers | {"Content-Type": "application/json"}
            )
            response = connection.getresponse()
            reply = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise RefusedError(response.status, reply)
        return json.loads(reply) if reply else None

    def repository(self, files=None, *, bot="admin"):
        return Repository(self, next(self._names), files or {"README.md": "An app\n"}, bot)


class RefusedError(AssertionError):
    pass


class Repository:
    """A private repository, and what people and CI do there."""

    def __init__(self, gitea, name, files, bot):
        self.gitea = gitea
        self.url = f"{gitea.url}/root/{name}.git"
        self.token = gitea.tokens["bot"]
        self._path = f"repos/root/{name}"
        gitea.call("root", "POST", "user/repos", name=name, private=True, default_branch="main")
        for person, right in {"bot": bot, "writer": "write", "reader": "read"}.items():
            self.call("root", "PUT", f"collaborators/{person}", permission=right)
        self.commit("main", files, by="root")

    def call(self, who, method, path, /, **body):
        return self.gitea.call(who, method, f"{self._path}/{path}", **body)

    def commit(self, branch, files, *, by="writer", new_branch=None):
        """Add files. Gives the commit."""
        added = [
            {
                "operation": "create",
                "path": path,
                "content": base64.b64encode(text.encode()).decode(),
            }
            for path, text in files.items()
        ]
        wish = {"branch": branch, "new_branch": new_branch, "message": f"Add {', '.join(files)}"}
        return self.call(by, "POST", "contents", files=added, **wish)["commit"]["sha"]

    def branches(self):
        refs = self.call("root", "GET", "git/refs/heads")
        return {ref["ref"].removeprefix("refs/heads/"): ref["object"]["sha"] for ref in refs}

    def pulls(self):
        return self.call("root", "GET", "pulls?state=all&sort=oldest")

    def report(self, commit, name, state, description=""):
        self.call(
            "root", "POST", f"statuses/{commit}", context=name, state=state, description=description
        )

    def review(self, number, by, event, text="", comments=()):
        """Each comment is a path, a line and a text."""
        inline = [dict(zip(("path", "new_position", "body"), one, strict=True)) for one in comments]
        self.call(by, "POST", f"pulls/{number}/reviews", event=event, body=text, comments=inline)

    def merge(self, number, how="squash"):
        # Gitea works out in the background whether a pull request can be merged.
        _eventually(lambda: self.call("root", "POST", f"pulls/{number}/merge", Do=how) or True)

    def fail_job(self, commit, log):
        """Do a runner's part for the commit's job of `WORKFLOW`, over Gitea's own protocol."""
        headers = {}

        def runner(method, **body):
            path = f"/api/actions/runner.v1.RunnerService/{method}"
            return self.gitea.request("POST", path, headers, body)

        ticket = self.call("root", "POST", "actions/runners/registration-token")["token"]
        known = runner("Register", name="stub", token=ticket, labels=["stub"])["runner"]
        headers |= {"x-runner-uuid": known["uuid"], "x-runner-token": known["token"]}
        task = _eventually(lambda: runner("FetchTask").get("task"))
        while task["context"]["sha"] != commit:
            task = _eventually(lambda: runner("FetchTask").get("task"))
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        runner("UpdateLog", taskId=task["id"], index=0, rows=rows, noMore=True)
        runner("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": now})


def _eventually(attempt):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(RefusedError):
            if result := attempt():
                return result
        time.sleep(0.1)
    raise AssertionError(f"Gitea still answers {attempt()!r}")


@pytest.fixture(scope="session")
def gitea():
    with Gitea() as server:
        yield server
