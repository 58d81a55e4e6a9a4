"""One message and its answer. Only the answer goes to standard output."""

import asyncio
import select
import shutil
import sys
import termios

from laneway.cli import output
from laneway.cli.output import Exit
from laneway.cli.terminal.screen import status_of, write_post
from laneway.cli.terminal.visit import Line, first_of
from laneway.domain.commands import parse_command
from laneway.platforms.local.client import Thread
from laneway.platforms.local.wire import Posted

_REPLIES = {"y": "/allow", "yes": "/allow", "allow": "/allow"}
_REPLIES |= {"t": "/allow thread", "thread": "/allow thread", "allow thread": "/allow thread"}
_CLEAR_LINE = "\r\x1b[K"


class OneShot:
    def __init__(self, line: Line, text: str, as_json: bool) -> None:
        self._line = line
        self._text = text
        self._as_json = as_json
        self._is_command = parse_command(text) is not None
        self._sent = False
        self._answers: list[str] = []
        self._exit = Exit.OK
        self._live = sys.stderr.isatty()

    async def run(self) -> Exit:
        client, thread = self._line.client, self._line.thread
        try:
            # What an earlier visit left in the thread isn't this message's answer.
            if not self._is_command:
                await self._attend()
            if self._exit is Exit.OK:
                client.say(thread, self._text, top_level=True)
                self._sent = True
                await self._attend()
        finally:
            self._show_status("")
        if self._as_json:
            answer, ok = "\n\n".join(self._answers), self._exit is Exit.OK
            output.say_json({"ok": ok, "answer": answer, "thread": thread.name})
        elif not self._is_command and (self._live or self._exit is not Exit.OK):
            command = self._line.command_for(thread)
            output.hint(f"Continue with: {command}")
        return self._exit

    async def show(self, thread: Thread, post: Posted) -> None:
        self._show_status("")
        if self._sent and post.kind == "failure" and self._exit is Exit.OK:
            self._exit = Exit.FAILED
        if not self._sent or post.kind not in ("answer", "notice" if self._is_command else None):
            write_post(sys.stderr, post.text, post.kind, None if self._sent else "earlier")
        elif self._as_json:
            self._answers.append(post.text)
        else:
            write_post(sys.stdout, post.text, "answer")

    def interrupt(self) -> bool:
        if self._exit is Exit.INTERRUPTED or not self._line.thread.busy:
            return False
        self._exit = Exit.INTERRUPTED
        self._line.client.say(self._line.thread, "/stop")
        return True

    async def _attend(self) -> None:
        client, thread = self._line.client, self._line.thread
        while thread.busy:
            if thread.asking:
                await first_of(self._answer_question(), client.until(lambda: not thread.asking))
            else:
                self._show_status(status_of(thread))
                await client.change()

    async def _answer_question(self) -> None:
        self._show_status("")
        is_permission, reply = self._line.thread.asks_permission, ""
        if not (self._live and sys.stdin.isatty()):
            how = ' permissions = "allow" would grant it.' if is_permission else ""
            output.warn(
                f"{'Denied' if is_permission else 'Skipped'}: there is no terminal to ask.{how}"
            )
        elif is_permission:
            reply = (await _prompt("Allow? [y]es, for this [t]hread, or [N]o: ")).strip()
            reply = _REPLIES.get(reply.lower().lstrip("/!"), reply)
        else:
            reply = (await _prompt("Your answer: ")).strip()
        self._line.client.say(self._line.thread, reply or "/deny")

    def _show_status(self, status: str) -> None:
        if self._live:
            from rich.cells import set_cell_size

            fitted = set_cell_size(status, shutil.get_terminal_size().columns - 1).rstrip()
            print(f"{_CLEAR_LINE}\x1b[2m{fitted}\x1b[0m", end="", file=sys.stderr, flush=True)


async def _prompt(question: str) -> str:
    # Something typed before the request was on the screen is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(question, end="", file=sys.stderr, flush=True)
    # The event loop can watch a terminal only by making it non-blocking, for output too.
    while not select.select([sys.stdin], [], [], 0)[0]:
        await asyncio.sleep(0.05)
    return sys.stdin.readline()
