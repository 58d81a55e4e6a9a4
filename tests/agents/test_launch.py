"""Short jobs, through each launcher."""

import subprocess

import pytest

from laneway.agents.launch import Launch, Mount
from laneway.agents.unconfined import Unconfined
from tests.support import sandboxes
from tests.support.repositories import write


def run(launcher, script, cwd, *mounts, path="/usr/bin:/bin"):
    launch = Launch(("sh", "-c", script), cwd, {"PATH": path, "WORD": "a b"}, mounts)
    done = subprocess.run(launcher.command_line(launch), capture_output=True, text=True)
    return done.stdout.strip()


@pytest.mark.parametrize("launcher", [Unconfined(), sandboxes.launcher()])
def test_a_job_gets_its_folder_and_only_its_own_variables(launcher, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    script = 'echo "$WORD$TOKEN" > said'
    run(launcher, script, tmp_path, Mount(tmp_path, writable=True))
    assert (tmp_path / "said").read_text() == "a b\n"


@sandboxes.needs_sandbox
def test_a_job_sees_what_it_is_given_and_nothing_else(tmp_path):
    write(tmp_path, {"read/a": "", "read/write/b": "", "other/c": ""})
    given = Mount(tmp_path / "read/write", writable=True), Mount(tmp_path / "read")
    script = "touch read/new read/write/new /new /usr/new; find . -type f | sort"
    seen = run(sandboxes.launcher(), script, tmp_path, *given)
    assert seen.split() == ["./read/a", "./read/write/b", "./read/write/new"]
