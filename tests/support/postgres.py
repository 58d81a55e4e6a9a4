"""A real PostgreSQL server of the tests' own, on a free loopback port."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Postgres:
    def __init__(self, parent=None):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        if not any(found):
            pytest.skip("PostgreSQL is not installed")
        self._bin = Path(next(filter(None, found))).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="laneway-pg-", dir=parent))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()

    def __enter__(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--username=laneway", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, *, migrated=False):
        name = f"test_{secrets.token_hex(6)}"
        template = self._migrated if migrated else "template1"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @cached_property
    def _migrated(self):
        """The name of a database with laneway's tables. Copying it is quicker than migrating."""
        from laneway.store.database import Database

        with Database(self._folder / "state", url := self.new_database()):
            return url.rpartition("/")[2]

    def _url(self, name):
        return f"postgresql://laneway@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin / program, *arguments, "-D", "data"],
            cwd=self._folder,
            user=self._user,
            env={"LC_ALL": "C"},
            check=True,
            stdout=subprocess.DEVNULL,
        )


@pytest.fixture(scope="session")
def postgres():
    # A database for each test is hundreds of files, which some disks take long to sync and delete.
    memory = Path("/dev/shm")
    roomy = memory.is_dir() and shutil.disk_usage(memory).free > 2**31
    with Postgres(memory if roomy else None) as server:
        yield server


@pytest.fixture
def migrated():
    """Whether `database_url` has its tables already. A folder of tests may override this."""
    return False


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, migrated):
    """None for SQLite. A test that takes this runs on both databases."""
    if request.param == "sqlite":
        yield None
        return
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database(migrated=migrated))
    server.drop_database(url)
