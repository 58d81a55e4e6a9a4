"""What a platform and an agent must offer, and what the runtime offers them.

Each has one small required protocol. The others are capabilities: the runtime checks for
them, and decides what their absence means.
"""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from laneway.domain.authors import Author
from laneway.domain.conversation import Address, Attachment, Conversation, Deletion, Message, Press
from laneway.domain.findings import Finding
from laneway.domain.posts import Action, Limit, Part, Post, Status, Uploaded
from laneway.domain.projects import Kept, Project, Readied
from laneway.domain.pushes import Naming, Push
from laneway.domain.questions import Answer, Question
from laneway.domain.work import Choices, Closing, Diff, Ending, Prompt, Seat, Update


class Inbox(Protocol):
    """The runtime, as one account's adapter sees it."""

    async def receive(self, message: Message) -> None:
        """Return once the message is stored; only then may the platform be acknowledged.

        Repeats are harmless. Messages are admitted in the order in which the calls start, so
        start them in wire order and let them overlap: overlapping calls share one commit.
        """

    async def deleted(self, deletion: Deletion) -> None:
        """Return once it is stored. It may come again, and even before its message."""

    async def press(self, press: Press) -> str | None:
        """Act on a button. Any text returned is for the presser's eyes alone."""

    async def welcomes(self, conversation: Conversation) -> bool:
        """Whether the sender may use the bot there, by the config or by pairing."""

    async def chat_moved(self, old_chat: str, new_chat: str) -> None:
        """Record that the platform gave a chat a new id. Repeats are harmless."""

    def connected(self) -> None:
        """Say that messages are flowing, and that some may have been missed before now."""

    async def adopt(self, address: Address) -> None:
        """Take over what another process left at an address that it no longer serves."""

    async def settled(self, address: Address) -> None:
        """Return once no turn is open at the address and all its posts have gone out."""


class Platform(Protocol):
    """One account's adapter. It translates, and leaves queueing, pacing and retries to the runtime.

    Calls fail with a `PlatformError`, are never repeated behind the runtime's back, and don't
    depend on `listen` being connected.
    """

    async def listen(self, inbox: Inbox) -> None:
        """Connect and pass messages on until cancelled, or until the connection is lost.

        The runtime calls it again: at once if it returns, after a growing pause if it raises.
        """

    def split(self, markdown: str) -> Sequence[Part]:
        """Render a text as messages that fit the platform and can't ping a crowd."""

    def rates(self, address: Address, action: Action) -> Sequence[Limit]:
        """The limits that this action at this address counts against, the narrowest first."""

    async def send(self, post: Post) -> str:
        """Post one message, and return its id."""

    async def edit(self, message_id: str, post: Post) -> None:
        """Replace a message's text and buttons. Repeats are harmless."""

    async def close(self) -> None: ...


@runtime_checkable
class Acknowledges(Protocol):
    async def acknowledge(self, address: Address, message_id: str) -> None:
        """Show, without a post, that a message was seen."""


@runtime_checkable
class Reacts(Protocol):
    async def react(self, address: Address, message_id: str) -> None:
        """The reaction that `acknowledge` prefers, with no falling back on another sign."""


@runtime_checkable
class ShowsStatus(Protocol):
    def has_status(self, address: Address) -> bool: ...

    async def set_status(self, address: Address, status: Status, title: str) -> None:
        """Show how a thread stands, until the next call. The title is for one that has none."""


@runtime_checkable
class ShowsDrafts(Protocol):
    def has_drafts(self, address: Address) -> bool: ...

    async def draft(self, post: Post) -> None:
        """Show a text until the next draft or post, or for 30 seconds. It leaves no message."""


@runtime_checkable
class Deletes(Protocol):
    async def delete(self, address: Address, message_id: str) -> None:
        """Remove a post or an upload of the bot's, and a thread that the bot opened on it."""


@runtime_checkable
class ReadsBack(Protocol):
    async def read_back(self, address: Address, message_id: str) -> str | None:
        """A recent post of the bot's as it reads now, or None if it can't be seen.

        It is fetched by the calls that read what people said there, so it proves that they work.
        """


@runtime_checkable
class ReadsThreads(Protocol):
    async def earlier(self, address: Address, before: str, limit: int) -> Sequence[Message]:
        """A thread's first message and its latest `limit` before the given one, oldest first."""


@runtime_checkable
class CatchesUp(Protocol):
    def missed(self, since: float, known: Sequence[Address]) -> AsyncIterator[Message]:
        """What was said since then, oldest first in each thread, and a root before its replies.

        `known` lists the chats and threads that the bot has lately been in, latest first. A
        chat that can't be read is skipped, and a rate limit is waited out.
        """


@runtime_checkable
class FindsDeletions(Protocol):
    """For a platform whose history doesn't say what was deleted while nobody listened."""

    async def is_deleted(self, address: Address, message_id: str) -> bool:
        """True only on the platform's own word, so not where the bot may not read."""


@runtime_checkable
class StandsBy(Protocol):
    async def stand_by(self) -> None:
        """Get ready to take over. A node calls this now and then, while another has the account."""


@runtime_checkable
class LinksBack(Protocol):
    async def link_to(self, address: Address, message_id: str | None) -> str | None:
        """A web address that opens a message, or without one its thread or chat."""


@runtime_checkable
class Locates(Protocol):
    async def locate(self, address: Address) -> Conversation:
        """The conversation at an address, with `opens` unset. Refused if it is gone.

        `sender` is the other person in a direct chat, and empty anywhere else.
        """

    async def direct_chat(self, person: str) -> str:
        """The id of the bot's direct chat with someone."""


@runtime_checkable
class NamesChats(Protocol):
    async def chat_name(self, chat: str) -> str | None:
        """What a channel or a group is called. Only the operator is shown it."""


@runtime_checkable
class CarriesFiles(Protocol):
    def download(self, attachment: Attachment) -> AsyncIterator[bytes]: ...

    async def upload(self, address: Address, path: Path, name: str, key: str) -> Uploaded:
        """`key` is like `Post.key`. A platform that can't deduplicate by it may post twice."""


@runtime_checkable
class ChecksItself(Protocol):
    def checkup(self) -> AsyncIterator[Finding]:
        """Check the tokens and the app's settings, without taking any message from a gateway."""


class Listener(Protocol):
    """One turn, as its agent sees it."""

    def update(self, update: Update) -> None:
        """Called in wire order. Replayed history never arrives here."""

    async def ask(self, question: Question) -> Answer:
        """Ask the turn's owner. This may take hours, and is cancelled if the prompt ends."""


class AgentContext(Protocol):
    """The agent's memory of one lane, open and ready for one prompt."""

    @property
    def saved(self) -> str | None:
        """What `Agent.open` needs to find this context again. None if the agent keeps none."""

    @property
    def origin(self) -> Literal["new", "kept", "lost"]:
        """`lost`: the agent refused to resume the saved context, so this one is empty."""

    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        """Run one turn. Updates that come after it ends still go to `listener`, until the next.

        If the calling task is cancelled, the agent is stopped before the cancellation goes on:
        asked first, and ended by force if it doesn't comply within a few seconds.
        However it ends, `listener` has been told its `Usage` by then.
        """

    async def steer(self, prompt: Prompt) -> bool:
        """Add to the running prompt. False if the agent can't, or if the prompt has ended."""

    def open_hosts(self, hosts: Sequence[str]) -> None:
        """Add to the running prompt's `hosts`, at once.

        It raises an `AgentError` where other audiences would get them too.
        """


class BackgroundWork(Protocol):
    """What one turn's commands have left running."""

    @property
    def commands(self) -> Sequence[str]:
        """Those that still run, or else those that the `closing` has ended."""

    @property
    def closing(self) -> Closing | None:
        """Set once it has been ended along with its lane's context."""

    async def pause(self) -> None:
        """Return when it is worth looking again."""

    async def end(self) -> None: ...


@runtime_checkable
class KeepsProcess(Protocol):
    """A context that lives in a process, which goes on between prompts."""

    def resting(self, on_closing: Callable[[], None]) -> AbstractContextManager[None]:
        """While its prompt waits for a person, it counts as idle, and may be closed.

        `on_closing` is called first, and has to cancel the prompt.
        """

    async def left_running(self) -> BackgroundWork | None:
        """After a prompt: the background work that has begun since this was last called."""


class Agent(Protocol):
    """One configured agent. Calls fail with an `AgentError`."""

    def open(self, seat: Seat, saved: str | None) -> AbstractAsyncContextManager[AgentContext]:
        """Hold the lane's context for one turn. With nothing saved, start an empty one.

        This never waits for another lane. A failure that may pass, such as a timeout, raises
        and leaves the saved context as it is.
        """

    def warm(self) -> None:
        """Have a process ready for the next lane, though none has been opened. Call it often."""

    def secrets(self) -> Collection[str]:
        """The keys and the login's tokens that it is given now, which no post may show."""

    async def choices(self, seat: Seat) -> Choices:
        """The models, modes and efforts on offer. Safe to call while the lane runs a turn."""

    async def commands(self, seat: Seat) -> Mapping[str, str]:
        """Its own commands and skills that people may run, each with what it is for.

        They are exact while the lane's context is open, and otherwise may be another lane's.
        """

    async def release(self, seat: Seat) -> None:
        """Let go of an idle lane's context."""

    async def close(self) -> None:
        """End every process of this agent, with its children."""


class Workspaces(Protocol):
    """The folders in which one agent's lanes work. Calls fail with an `AgentError`."""

    def files(self, seat: Seat) -> Path:
        """Where the files sent to this lane go. It may not exist yet."""

    async def remove_files(self, seat: Seat, prefix: str) -> None:
        """Remove what `files` holds under names that start like this."""

    async def remove_transcripts(
        self,
        seats: Collection[Seat],
        dropped: Collection[str],
        current: Collection[str],
        before: float,
    ) -> None:
        """Remove what the agent has written down of the `dropped` contexts of these lanes.

        Also of their sessions' other contexts that ended `before` then, and aren't `current`.
        """

    async def clone(self, seat: Seat) -> Path | None:
        """The lane's own clone, if it has one now."""

    def project(self, seat: Seat) -> Project | None:
        """None where the lane works in a plain folder, and has no clone."""

    async def describe(self, seat: Seat) -> str:
        """The project, and where the seat's work starts, as Markdown. Raises if it can't start."""

    async def remote_url(self, seat: Seat) -> str | None: ...

    async def base_branch(self, seat: Seat) -> str | None: ...

    async def ready(
        self, seat: Seat, hosts: Sequence[str], report: Callable[[str], None]
    ) -> Readied | None:
        """Before a turn: fetch, check out, move on to the newest base, and set up.

        `report` is told what is going on. None where the lane has no clone.
        """

    async def prepare(self, seat: Seat) -> Path:
        """The lane's working directory, made if it is missing."""

    async def export(self, seat: Seat) -> None:
        """Bring the lane's commits to its `laneway/…` branch in the operator's repository."""

    async def set_author(self, seat: Seat, author: Author | None) -> None:
        """Whose name the clone's next commits bear. None for the operator's."""

    async def diff(self, seat: Seat, path: str = "") -> Diff:
        """The lane's changes, committed or not. `path` is from the repository's root."""

    async def plan_push(self, seat: Seat, naming: Naming) -> Push:
        """What a push of the lane's HEAD would send, and where. It may raise a `PushError`."""

    async def push(self, seat: Seat, push: Push) -> None:
        """Send exactly that, whatever the lane has done since. Repeats are harmless."""

    async def note_merged(self, seat: Seat, commit: str, into: str) -> None:
        """Say that a forge has merged this commit, perhaps as a copy, into that branch."""

    async def reclaim(
        self, seat: Seat, *, unless_at_work: bool = False, unused_since: float | None = None
    ) -> Kept | None:
        """In each of an idle lane's clones, give up what git can restore. No work is lost.

        Gives what stays of the seat's own. A clone that was used after `unused_since` stays whole.
        """

    def unattended(self) -> Iterator[Seat]:
        """Each lane whose agent has closed since the last call."""

    async def tend(self) -> None:
        """Keep a prepared checkout in reserve for each project in use. Call it often."""

    async def empty_trash(self) -> None:
        """Delete what was given up, which can take minutes."""

    async def erase(self, seats: Sequence[Seat]) -> list[Path]:
        """Remove these lanes' files for good. Gives the clones that stay, for their work."""
