"""A real Matrix homeserver of the tests' own, on a free loopback port, with no federation."""

import json
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from tests.support.postgres import free_port

PROGRAM = Path(__file__).resolve().parents[2] / ".tools/synapse/bin/synapse_homeserver"
SERVER_NAME = "chat.test"
PASSWORD = "a dummy password"
UPLOAD_LIMIT = 2**20

_FREE = {"per_second": 10_000, "burst_count": 10_000}
_NO_RATE_LIMITS = {
    "rc_message": _FREE,
    "rc_room_creation": _FREE,
    "rc_media_create": _FREE,
    "rc_login": dict.fromkeys(("address", "account", "failed_attempts"), _FREE),
    "rc_joins": dict.fromkeys(("local", "remote"), _FREE),
    "rc_joins_per_room": _FREE,
    "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _FREE),
}


def require():
    if not PROGRAM.exists():
        pytest.skip("Synapse is not installed: make tools")


class Synapse:
    def __init__(self, *, rate_limits=False):
        """With `rate_limits`, Synapse's defaults hold for all but registration."""
        require()
        memory = Path("/dev/shm")
        self._folder = Path(
            tempfile.mkdtemp(prefix="laneway-synapse-", dir=memory if memory.is_dir() else None)
        )
        self._port = free_port()
        self._limits = {} if rate_limits else _NO_RATE_LIMITS
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self):
        (self._folder / "config.yaml").write_text(json.dumps(self._config()))
        (self._folder / "log.yaml").write_text('{"version": 1, "root": {"level": "ERROR"}}')
        seed = secrets.token_hex(22)[:43]
        (self._folder / "signing.key").write_text(f"ed25519 test {seed}\n")
        with (self._folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [PROGRAM, "-c", "config.yaml"],
                cwd=self._folder,
                env={"HOME": str(self._folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError):
                self.call(None, "GET", "login")
                return self
            time.sleep(0.05)
        log = (self._folder / "log").read_text()
        self.__exit__()
        raise AssertionError(f"Synapse didn't start:\n{log}")

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def call(self, token, method, *segments, body=None, expect=200, **query):
        """One call of the client API. It blocks, which spares the setup of a test its awaits."""
        endpoint = "/".join(quote(segment, safe="") for segment in segments)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            content = None if method == "GET" else json.dumps(body or {})
            url = f"/_matrix/client/v3/{endpoint}?{urlencode(query)}"
            connection.request(method, url, content, headers)
            response = connection.getresponse()
            reply = json.loads(response.read())
        finally:
            connection.close()
        assert expect in (None, response.status), reply
        return reply

    def register(self, name):
        """Gives the login: `user_id`, `device_id` and `access_token`."""
        request = {"username": name, "password": PASSWORD, "auth": {"type": "m.login.dummy"}}
        return self.call(None, "POST", "register", body=request)

    def log_in(self, user):
        """Another device."""
        who = {"type": "m.id.user", "user": user}
        request = {"type": "m.login.password", "identifier": who, "password": PASSWORD}
        return self.call(None, "POST", "login", body=request)

    def _config(self):
        listener = {"port": self._port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        return {
            "server_name": SERVER_NAME,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "log_config": "log.yaml",
            "signing_key_path": "signing.key",
            "media_store_path": "media",
            "max_upload_size": UPLOAD_LIMIT,
            "macaroon_secret_key": secrets.token_hex(16),
            "report_stats": False,
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "rc_registration": _FREE,
            **self._limits,
        }


@pytest.fixture(scope="session")
def synapse():
    with Synapse() as server:
        yield server
