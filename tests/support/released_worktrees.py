"""Worktrees as laneway made them before it had clones. This uses none of today's layout."""

import hashlib
import shutil

from tests.support.repositories import git


def digest(text, length):
    return hashlib.sha256(str(text).encode()).hexdigest()[:length]


def make_worktree(project, seat):
    """For a seat as `repositories.seat` gives it. Gives the lane's working directory."""
    state, common = project.state, project.repository / ".git"
    chat, thread = seat.session.split(":")[-1].lower(), seat.lane.split(":")[-1]
    audience, session = digest(seat.session.split(":", 2)[2], 20), digest(seat.session, 12)
    name = f"coder-c1-{thread}-{digest(f'{state} {seat.lane}', 12)}"
    lane = f"sessions/coder-work-{chat}-{audience}-{session}/lanes/{name}"
    (state / lane).mkdir(parents=True)
    (state / "lanes").mkdir(exist_ok=True)
    (state / "lanes" / digest(seat.lane, 24)).symlink_to(f"../{lane}")

    folder = state / "worktrees" / audience / session / name
    root, staging = folder / f"app-{digest(common, 6)}", folder / ".staging" / name
    for ref in (f"refs/laneway/{name}/start", f"refs/heads/laneway/{name}"):
        project.git("update-ref", ref, "HEAD")
    project.git("worktree", "add", "--no-checkout", "--lock", staging, f"laneway/{name}")
    own = common / "worktrees" / name
    (own / "locked").write_text("in use by laneway\n")
    (own / "gitdir").write_text(f"{root}/.git\n")

    # No filter ran, so the files came as they are stored.
    unset = ["lfs.smudge", "lfs.process", "lfs.required", "git-crypt.smudge", "git-crypt.required"]
    options = [word for key in unset for word in ("-c", f"filter.{key}=")]
    git(staging, "read-tree", "HEAD")
    git(staging, *options, "checkout-index", "--all", "--index")
    staging.rename(root)
    shutil.rmtree(staging.parent)
    return root


def reclaim_worktree(project, root):
    """The branch and the note of where it started stayed."""
    shutil.rmtree(project.repository / ".git/worktrees" / root.parent.name)
    shutil.rmtree(root)
