"""Real git repositories, and the lanes that work in them."""

import os
import subprocess

from laneway.agents.workspaces import Folders
from laneway.domain.work import Seat

CHANNEL = "agent:coder:slack:work:chat:C1"
NOTES = "one\ntwo\nthree\n"


def git(folder, *args):
    """Run git as an agent or a person would, apart from this machine's own git config."""
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ("-c", "user.name=alice", "-c", "user.email=alice@example.com")
    done = subprocess.run(
        ["git", *identity, *args], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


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

    def restarted(self, within="", worktrees=True):
        return Folders(self.state, "coder", self.repository / within, worktrees)

    def git(self, *args):
        return git(self.repository, *args)

    def branches(self):
        return self.git("branch", "--list", "laneway/*", "--format=%(refname:short)").split()
