"""Where a session's and a lane's files lie in the state folder.

sessions/SESSION/                  one session's folder, open to its owner alone
    agent                          the name of the session's agent
    work/                          the working directory, for an agent with no cwd
    lanes/LANE/files/              what was sent to the lane
    transcripts/STORE/             what a sandboxed agent would keep in its own HOME
homes/AUDIENCE/AGENT/              a sandboxed agent's HOME
worktrees/AUDIENCE/                all agents of one audience may read this
    SESSION/LANE/REPOSITORY/       the lane's clone
    SESSION/LANE/REPOSITORY.git/   its git directory
worktrees/.drafts/LANE/            a clone while it is made or deleted
worktrees/.reserve/AGENT-PROJECT/  checkouts that wait for a lane, and the HOME of their setup
worktrees/.trash/                  what is yet to be deleted
mirrors/REPOSITORY/                the objects that clones borrow
repositories/PROJECT/              takes the lanes' commits, for a project with a url
transcripts/AGENT/                 those of an agent whose processes serve several sessions
lanes/DIGEST                       a link to the lane's folder, out of the agents' reach
lanes/LANE.exports/                what the gateway notes of the lane's clones, and has exported
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from laneway import atomic
from laneway.agents.git import Repository
from laneway.agents.workspaces.disk import read, refuse_links
from laneway.domain import keys
from laneway.domain.keys import LaneKey, SessionKey

_WORD = re.compile(r"[a-z0-9]+")
_CLONE_NAME = "*-" + "[0-9a-f]" * 6
_FILLERS = frozenset({"chat", "thread"})


def digest(text: str, length: int = 24) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


def slug(text: str, length: int) -> str:
    """The end of a text, in characters that any file system and any branch name can hold."""
    return "-".join(_WORD.findall(text.lower()))[-length:].lstrip("-") or "x"


def _label(key: SessionKey | LaneKey) -> str:
    """For people to read. It takes a digest to tell all keys apart."""
    _, agent, *place = keys.split(key)
    ids = [part for part in place if part not in _FILLERS][-2:]
    return f"{slug(agent, 16)}-{slug(' '.join(ids), 32)}"


def audience_of(session: SessionKey) -> str:
    """The name of its audience's folders."""
    return digest(keys.first_chapter(keys.parse_session_key(session)[1]), 20)


def lane_folder(state_dir: Path, session: SessionKey, lane: LaneKey) -> Path:
    """The lane's folder. It lies in the folder of the lane's first session, for good."""
    link = link_to(state_dir, lane)
    if not link.is_symlink():
        parent = f"{_label(session)}-{audience_of(session)}-{digest(session, 12)}"
        # The name also goes into the repository, which another gateway may be using.
        name = f"{_label(lane)}-{digest(f'{state_dir} {lane}', 12)}"
        link_folder(state_dir, lane, state_dir.joinpath("sessions", parent, "lanes", name))
    folder = Path(os.path.normpath(link.parent / link.readlink()))
    make_lane_folder(folder)
    return folder


def link_folder(state_dir: Path, lane: LaneKey, folder: Path) -> None:
    """Note where the lane's folder is, unless that is known."""
    if not (link := link_to(state_dir, lane)).is_symlink():
        _make_top_folder(link.parent)
        with suppress(FileExistsError):
            link.symlink_to(".." / folder.relative_to(state_dir))


def forget_folder(state_dir: Path, lane: LaneKey) -> None:
    link_to(state_dir, lane).unlink(missing_ok=True)


def has_folder(state_dir: Path, lane: LaneKey) -> bool:
    return link_to(state_dir, lane).is_symlink()


def link_to(state_dir: Path, lane: LaneKey) -> Path:
    return state_dir.joinpath("lanes", digest(lane))


def session_of(lane_folder: Path) -> Path:
    return lane_folder.parents[1]


def clones_of(session: Path) -> Path:
    """They lie apart, so that colleagues can be shown them and nothing else of the session."""
    audience, own = session.name.split("-")[-2:]
    return session.parents[1] / "worktrees" / audience / own


def clone_folder(lane_folder: Path) -> Path:
    return clones_of(session_of(lane_folder)) / lane_folder.name


def home_of(session: Path, agent: str) -> Path:
    """The agent's HOME for the session's audience. A fresh start keeps it."""
    audience = session.name.split("-")[-2]
    return session.parents[1] / "homes" / audience / _agent_name(agent)


def shared_home(state_dir: Path, agent: str) -> Path:
    """That of an agent whose processes serve several audiences."""
    return state_dir / "homes" / "shared" / _agent_name(agent)


def note_agent(session: Path, agent: str) -> None:
    # The session's lanes may all do this at once.
    if read(session / "agent") != agent:
        atomic.write(session / "agent", agent.encode())


def is_home_in_use(session: Path, agent: str) -> bool:
    """Whether the agent has any session with this one's audience. Each fresh start makes one."""
    audience = session.name.split("-")[-2]
    return any(read(note) == agent for note in session.parent.glob(f"*-{audience}-*/agent"))


def _agent_name(agent: str) -> str:
    return f"{slug(agent, 16)}-{digest(agent, 12)}"


def transcripts_in(session: Path) -> Path:
    return session / "transcripts"


def shared_transcripts(state_dir: Path, agent: str) -> Path:
    return state_dir / "transcripts" / _agent_name(agent)


class ClonePaths(Struct, frozen=True):
    root: Path
    git_dir: Path
    writable: Path
    """The outermost folder around the clone that its agent can write to."""
    mirror: Path
    drafts: Path
    former: Path
    """Holds the checkout for a moment, while another takes its place."""
    exports: Path
    ever_made: Path
    """A file that exists once the lane has had this clone."""
    note: Path
    trash: Path
    lock: Path
    export_lock: Path


def clone_paths(lane_folder: Path, repository: Repository, mirror: Path, suffix: str) -> ClonePaths:
    """Makes the folder that is to hold the clone. `suffix` tells apart a lane's several."""
    state_dir, lane, folder = lane_folder.parents[3], lane_folder.name, clone_folder(lane_folder)
    _make_top_folder(folder.parents[2])
    refuse_links(folder)
    folder.mkdir(parents=True, exist_ok=True)
    name = (
        f"{slug(repository.root.name, 32)}-{digest(_identity(state_dir, repository) + suffix, 6)}"
    )
    return ClonePaths(
        root=folder / name,
        git_dir=folder / f"{name}.git",
        writable=folder.parent,
        mirror=mirror,
        drafts=drafts_folder(state_dir, lane),
        former=drafts_folder(state_dir, f"{lane}.{name}"),
        exports=exports_folder(state_dir, lane) / name,
        ever_made=exports_folder(state_dir, lane) / f"{name}.made",
        note=exports_folder(state_dir, lane) / f"{name}.note",
        trash=trash_folder(state_dir),
        lock=state_dir / "lanes" / f"{lane}.lock",
        export_lock=state_dir / "lanes" / f"{lane}.exports.lock",
    )


def clones_in(folder: Path) -> list[Path]:
    """Each checkout, or the git directory where that is all that is left."""
    git_dirs = folder.glob(f"{_CLONE_NAME}.git")
    alone = [git_dir for git_dir in git_dirs if not git_dir.with_suffix("").exists()]
    return [*folder.glob(_CLONE_NAME), *alone]


def drafts_folder(state_dir: Path, lane: str) -> Path:
    """A rename can't leave its file system, and `worktrees` may have one of its own."""
    return state_dir / "worktrees" / ".drafts" / lane


def exports_folder(state_dir: Path, lane: str) -> Path:
    return state_dir / "lanes" / f"{lane}.exports"


def trash_folder(state_dir: Path) -> Path:
    return state_dir / "worktrees" / ".trash"


def reserves_folder(state_dir: Path) -> Path:
    return state_dir / "worktrees" / ".reserve"


def reserve_folder(state_dir: Path, agent: str, project: str) -> Path:
    _make_top_folder(state_dir / "worktrees")
    return reserves_folder(state_dir) / f"{_agent_name(agent)}-{_agent_name(project)}"


def notes_of(state_dir: Path, lane: str = "*") -> list[Path]:
    return sorted(state_dir.glob(f"lanes/{lane}.exports/*.note"))


def repository_folder(state_dir: Path, project: str) -> Path:
    _make_top_folder(state_dir / "repositories")
    return state_dir / "repositories" / project


def make_locks_folder(state_dir: Path) -> Path:
    _make_top_folder(state_dir / "lanes")
    return state_dir / "lanes"


def make_mirror_folder(state_dir: Path, repository: Repository, variant: str = "") -> Path:
    name = (
        f"{slug(repository.root.name, 32)}-{digest(_identity(state_dir, repository) + variant, 12)}"
    )
    _make_top_folder(state_dir / "mirrors")
    (state_dir / "mirrors" / name).mkdir(exist_ok=True)
    return state_dir / "mirrors" / name


def _identity(state_dir: Path, repository: Repository) -> str:
    """That of a repository in the state folder stays the same if the folder is moved."""
    is_ours = repository.common_dir.parent == state_dir / "repositories"
    return repository.common_dir.name if is_ours else str(repository.common_dir)


def make_lane_folder(folder: Path) -> None:
    refuse_links(folder)
    if not folder.is_dir():
        session = session_of(folder)
        _make_top_folder(session.parent)
        session.mkdir(0o700, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)


def _make_top_folder(folder: Path) -> None:
    if not folder.is_dir():
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
