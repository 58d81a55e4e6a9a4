"""Where a lane's commits go on the remote, and how a push is shown to people."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Mapping

from msgspec import Struct

from laneway.domain.errors import LanewayError
from laneway.domain.questions import DENY, ONCE, Question
from laneway.domain.text import counted, literal

_LONGEST_SUBJECT = 40
_LONGEST_PERSON = 20
_KIND_OF_COMMIT = re.compile(r"^\w+(\([^)]*\))?!?: ")


class PushError(LanewayError):
    """Nothing was pushed. The text is Markdown, and names the fix."""


class Push(Struct, frozen=True):
    """What would be sent. It is read from a checked copy, so the agent can't dress it up."""

    remote: str
    local: str
    """The name that the agent gave its branch. Empty for the one that the lane started on."""
    branch: str
    base: str
    commit: str
    replaces: str | None
    """The branch's tip on the remote. The push fails if that has moved since."""
    rewrites: bool
    """It drops commits that this lane pushed before, as after an amend or a rebase."""
    count: int
    commits: tuple[str, ...]
    """The latest of the `count` that the branch gains, each as an id and a subject."""
    subject: str
    """That of the branch's first commit."""
    stat: str
    """The whole branch against its base."""
    uncommitted: int
    """How many files have changes that stay behind."""

    @property
    def is_done(self) -> bool:
        return self.commit == self.replaces


class Naming(Struct, frozen=True):
    """What decides the name of a lane's branch on the remote. The keys are as `Push.local`."""

    person: str
    title: str = ""
    settled: Mapping[str, str] = {}
    """The branches that the lane has pushed, or was given with `!project`."""
    tried: Mapping[str, str] = {}
    """The names from pushes that failed, or were cut off."""
    merged: Mapping[str, str] = {}
    """By their names on the remote, the last commits of those whose pull requests are merged."""

    def choose(
        self, local: str, subject: str, taken: Collection[str], bases: Collection[str]
    ) -> str:
        """`taken` are the remote's branches. Only a settled name may be among them."""
        settled = local if local in self.settled.values() else self.settled.get(local)
        if settled and settled not in (*bases, *self.merged):
            return settled
        about = _slug(_KIND_OF_COMMIT.sub("", self.title or subject), _LONGEST_SUBJECT)
        person = _slug(self.person.partition(" ")[0], _LONGEST_PERSON)
        # The mirror leaves out `laneway/…`, so no lane would see what others add to such a branch.
        person = "chat" if person in ("", "laneway") else person
        wanted = self.tried.get(local) or local or f"{person}/{about or 'change'}"

        unavailable = {*taken, *bases, *self.merged}
        # Git can't hold both `alice` and `alice/fix`.
        if unavailable.intersection(_folders(wanted)):
            wanted = wanted.replace("/", "-")
        unavailable.update(folder for name in taken for folder in _folders(name))
        names = itertools.chain([wanted], (f"{wanted}-{n}" for n in itertools.count(2)))
        return next(name for name in names if name not in unavailable)


def _folders(branch: str) -> list[str]:
    return [branch[:at] for at, character in enumerate(branch) if character == "/"]


def _slug(text: str, length: int) -> str:
    """The first words that fit. Accents go, and other scripts stay."""
    plain = re.sub(
        r"(?<=[a-z])[\u0300-\u036f]+|['\u2019]", "", unicodedata.normalize("NFKD", text.lower())
    )
    words = "-".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", plain)))
    return (
        words if len(words) <= length else words[: length + 1].rpartition("-")[0] or words[:length]
    )


def question(push: Push, title: str, body: str, number: int | None) -> Question:
    """All that would leave. `number` is the branch's open pull request, if it has one."""
    acts = [] if push.is_done else [f"push {counted(push.count, 'commit')} to {push.branch}"]
    if title:
        acts.append(f"update pull request {number}" if number else "open a pull request")
    how = "a new branch" if push.replaces is None else "adding to it"
    if push.rewrites:
        how = "replacing this thread's earlier commits"
    left_out = push.count - len(push.commits)
    blocks = [
        f"To {push.remote}\nBranch {push.branch}, {how}\nAt {push.commit}",
        "\n".join([*push.commits, *([f"and {left_out:,} more"] if left_out else [])]),
        f"Against {push.base}:\n{push.stat or ' no change'}",
        f"Pull request: {title}" if title else "",
        body if title else "",
    ]
    summary, detail = ", and ".join(acts), "\n\n".join(filter(None, blocks))
    return Question("permission", summary[0].upper() + summary[1:], (ONCE, DENY), "push", detail)


def receipt(push: Push) -> str:
    branch = f"**{literal(push.branch, 200)}**"
    text = f"Pushed {counted(push.count, 'commit')} to {branch}."
    if push.is_done:
        text = f"{branch} is up to date."
    if push.uncommitted:
        text += (
            f" Changes to {counted(push.uncommitted, 'file')} aren't committed, and stayed here."
        )
    return text
