"""Real git repositories, and the lanes that work in them."""

import os
import subprocess
from pathlib import Path

from laneway.agents.unconfined import Unconfined
from laneway.agents.workspaces import Folders
from laneway.domain.work import Seat
from tests.support import sandboxes

CHANNEL = "agent:coder:slack:work:chat:C1"
NOTES = "one\ntwo\nthree\n"


def git(folder, *args, fails=False):
    """Run git as an agent or a person would, apart from this machine's own git config."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ("-c", "user.name=alice", "-c", "user.email=alice@example.com")
    done = subprocess.run(
        ["git", *identity, *args], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert (done.returncode != 0) == fails, done.stderr
    return (done.stderr if fails else done.stdout).strip()


def git_dir(cwd):
    return Path(git(cwd, "rev-parse", "--absolute-git-dir"))


def all_objects(cwd):
    """The text of every object that this repository can read, reachable or not."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, cwd=cwd, capture_output=True, check=True).stdout.decode("latin1")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commit(folder, files, subject="Change things"):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", subject)
    return git(folder, "rev-parse", "HEAD")


def make_repository(folder, *options):
    folder.mkdir()
    git(folder, "init", "--initial-branch=main", *options)
    ignored = ".env\n*.log\n__pycache__/\nnode_modules/\ntarget/\n"
    commit(folder, {"notes.txt": NOTES, "src/app.py": "x = 1\n", ".gitignore": ignored}, "Start")
    return folder


def seat(thread="1", session=CHANNEL):
    return Seat(session, f"lane:coder:slack:work:chat:C1:thread:{thread}")


class Project:
    """A repository and a state folder, side by side."""

    def __init__(self, folder, *options):
        self.repository = make_repository(folder / "app", *options)
        self.state = folder / "state"
        self.folders = self.restarted()

    def restarted(self, within="", clones=True, *, agent="coder", sandboxed=True):
        launcher = (lambda: sandboxes.launcher(self.state)) if sandboxed else Unconfined
        return Folders(self.state, agent, self.repository / within, clones, launcher)

    def git(self, *args):
        return git(self.repository, *args)

    def branches(self):
        return self.git("branch", "--list", "laneway/*", "--format=%(refname:short)").split()
