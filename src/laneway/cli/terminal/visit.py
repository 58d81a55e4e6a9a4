"""One run of `chat` or `ask`: reaching a gateway, and leaving it in good order."""

import asyncio
import getpass
import os
import re
import shlex
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import uvloop

from laneway import app
from laneway.cli.logs import log_for_terminal
from laneway.cli.options import read_config, read_config_offline
from laneway.cli.output import Exit, UsageError
from laneway.config.problems import unknown
from laneway.domain import keys
from laneway.domain.errors import LanewayError
from laneway.platforms.local.client import Client, GatewayGoneError, Thread, Visitor
from laneway.platforms.local.wire import Link, Posted

T = TypeVar("T")

_DEFAULT_CHAT = "main"
_SESSION_KEY = re.compile(r"agent:[!-9;-~]+:[!-~]+")


@dataclass(slots=True)
class Line:
    """An open line to a gateway."""

    client: Client
    thread: Thread
    """The one that is being talked in."""
    standalone: bool
    """The gateway is this process, so its turns end with it."""
    flags: list[str]
    description: str

    def command_for(self, thread: Thread) -> str:
        """The command that comes back to a thread."""
        return shlex.join(["laneway", "chat", *self.flags, "--thread", thread.name])


class Dialogue(Protocol):
    async def run(self) -> Exit: ...

    async def show(self, thread: Thread, post: Posted) -> None:
        """The gateway forgets the post once this returns."""

    def interrupt(self) -> bool:
        """Act on Ctrl-C. False to leave at once."""


class Visit:
    def __init__(
        self,
        config_path: Path | None,
        chat: str | None,
        thread: str | None,
        agent: str | None,
        session: str | None,
    ) -> None:
        if session is not None and not _SESSION_KEY.fullmatch(session):
            raise UsageError("--session takes a session's key. `laneway sessions list` shows them.")
        if session and (agent or chat):
            raise UsageError("A session has its agent and its chat. Leave out --agent and --chat.")
        given = {"--config": config_path, "--chat": chat, "--agent": agent, "--session": session}
        self._flags = [str(word) for pair in given.items() if pair[1] for word in pair]
        if session:
            # Its posts and choices stay apart from those of the terminal's own chats.
            chat, agent = session, keys.parse_session_key(keys.SessionKey(session))[0]
        self._visitor = Visitor(_user(), chat or _DEFAULT_CHAT, agent, session)
        self._thread = thread
        self._config_path = config_path
        self._config = read_config_offline(config_path)

    def run(self, begin: Callable[[Line], Dialogue], *, one_shot: bool = False) -> Exit:
        log_for_terminal(self._config)
        # A thread stays locked until its turns have ended, or belong to a gateway that stays.
        with ExitStack() as locks:
            return uvloop.run(self._run(begin, locks, one_shot))

    async def _run(
        self, begin: Callable[[Line], Dialogue], locks: ExitStack, one_shot: bool
    ) -> Exit:
        folder = app.prepare_state(self._config.state_dir)
        async with AsyncExitStack() as stack:
            connection = folder.connect()
            standalone = connection is None
            if connection is None:
                config = read_config(self._config_path, "accounts")
                if (agent := self._visitor.agent) and agent not in config.agents:
                    raise UsageError(unknown("agent", agent, list(config.agents)))
                terminals = app.standalone(config, one_shot=one_shot)
                connection = (await stack.enter_async_context(terminals)).pair()
            link = await Link.over(connection)
            stack.callback(link.close)
            client = Client(link, folder, locks, self._visitor)
            thread = client.open(self._thread)
            line = Line(client, thread, standalone, self._flags, self._describe(standalone))
            return await _talk(line, begin(line))

    def _describe(self, standalone: bool) -> str:
        who = self._visitor
        where = f"session {who.session}" if who.session else f"chat {who.chat}"
        if not standalone:
            return f"laneway · {where} · through the running gateway"
        return f"laneway · {where} · agents: {who.agent or ', '.join(self._config.agents)}"


async def _talk(line: Line, dialogue: Dialogue) -> Exit:
    loop, told_to_leave = asyncio.get_running_loop(), asyncio.Event()

    def interrupt() -> None:
        if not dialogue.interrupt():
            told_to_leave.set()

    async def leave() -> Exit:
        await told_to_leave.wait()
        return Exit.INTERRUPTED

    loop.add_signal_handler(signal.SIGINT, interrupt)
    loop.add_signal_handler(signal.SIGTERM, told_to_leave.set)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        loop.add_signal_handler(signal.SIGHUP, told_to_leave.set)
    try:
        return await first_of(dialogue.run(), leave(), line.client.listen(dialogue.show))
    except GatewayGoneError as error:
        command = line.command_for(line.thread)
        raise LanewayError(f"{error} To pick this thread up again: {command}") from None


async def first_of(*work: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return next(task for task in tasks if task in done).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return str(os.getuid())
