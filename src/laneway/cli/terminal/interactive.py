"""A chat at a live prompt. Answers appear above it, while the person goes on typing."""

import sys
from collections.abc import Collection, Iterator, Mapping
from typing import NoReturn

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.application.current import set_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.cells import set_cell_size

from laneway.cli import output
from laneway.cli.output import Exit
from laneway.cli.terminal.commands import OWN_COMMANDS, enter, is_quit, is_thread_command
from laneway.cli.terminal.screen import status_of, write_post
from laneway.cli.terminal.visit import Line, first_of
from laneway.domain.commands import COMMANDS, parse_command
from laneway.domain.errors import LanewayError
from laneway.domain.posts import PostKind
from laneway.domain.text import literal
from laneway.platforms.local.client import Thread
from laneway.platforms.local.wire import Posted

_KEYS = "/help lists commands · /thread begins another thread · Ctrl-C stops · Ctrl-D leaves"
_HELP = "In the terminal, Tab completes and Alt-Enter adds a line.\n\n" + "\n".join(
    f"- `/{name}`: {purpose}" for name, purpose in OWN_COMMANDS.items()
)


class _Completions(Completer):
    """Commands, and after `/thread` the threads that are open here."""

    def __init__(self, threads: Collection[str]) -> None:
        self._threads = threads

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        command, space, typed = document.text.partition(" ")
        choices: Mapping[str, str] = {}
        if space and is_thread_command(command):
            choices = dict.fromkeys(self._threads, "")
        elif not space and command.startswith(("/", "!")):
            choices, typed = COMMANDS | OWN_COMMANDS, command[1:]
        for name, purpose in choices.items():
            if name.startswith(typed):
                yield Completion(name, -len(typed), display_meta=purpose)


class Interactive:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._aside = ""
        self._leaving = False
        keys = KeyBindings()
        keys.add("c-c")(self._on_ctrl_c)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._session = PromptSession[str](
            self._prompt,
            key_bindings=keys,
            completer=_Completions(line.client.threads),
            complete_while_typing=False,
        )

    async def run(self) -> Exit:
        line, client = self._line, self._line.client
        output.hint(f"{line.description}\n{_KEYS}\n")
        await first_of(self._read(), self._keep_current())
        self._leaving = True
        if line.standalone:
            await client.stop_all()
        for thread in client.threads.values():
            if thread.started:
                lead = "Still running. For its answer" if thread.busy else "Continue with"
                output.hint(f"{lead}: {line.command_for(thread)}")
        return Exit.OK

    async def show(self, thread: Thread, post: Posted) -> None:
        label = None if thread is self._line.thread else thread.name
        await self._write(post.text, post.kind, label)

    def interrupt(self) -> bool:
        thread = self._line.thread
        if self._leaving:
            return False
        if thread.busy:
            self._line.client.say(thread, "/stop")
        else:
            self._aside = "Nothing is running in this thread. Ctrl-D leaves."
        return True

    async def _read(self) -> None:
        warned = False
        while True:
            try:
                text = await self._session.prompt_async(
                    handle_sigint=False, set_exception_handler=False
                )
            except EOFError:
                text = "/quit"
            self._aside = ""
            if is_quit(text):
                if warned or not (self._line.standalone and self._line.client.busy):
                    return
                self._aside = "Leaving stops the turns that are running. Do it again to leave."
            elif text.strip():
                await self._enter(text)
            warned = is_quit(text)

    async def _enter(self, text: str) -> None:
        if (command := parse_command(text)) and command.name == "help":
            await self._write(_HELP, "notice")
        try:
            enter(self._line, text)
        except LanewayError as error:
            await self._write(literal(str(error), 500), "failure")

    async def _write(self, markdown: str, kind: PostKind, label: str | None = None) -> None:
        with set_app(self._session.app):
            async with in_terminal():
                write_post(sys.stdout, markdown, kind, label)
                print(flush=True)

    async def _keep_current(self) -> NoReturn:
        while True:
            await self._line.client.change()
            self._session.app.invalidate()

    def _on_ctrl_c(self, event: KeyPressEvent) -> None:
        if event.current_buffer.text and not self._line.thread.busy:
            event.current_buffer.reset()
        else:
            self.interrupt()

    def _prompt(self) -> StyleAndTextTuples:
        app = self._session.app
        width = app.output.get_size().columns - 1
        # Once a line is entered, only it stays on the screen.
        above = () if app.is_done else self._statuses()
        return [
            *((style, set_cell_size(text, width).rstrip() + "\n") for style, text in above),
            ("bold ansicyan", f"{self._line.thread.name}> "),
        ]

    def _statuses(self) -> Iterator[tuple[str, str]]:
        for thread in self._line.client.busy:
            here = thread is self._line.thread
            label = "" if here else f"[{thread.name}] "
            if thread.asking:
                move = "" if here else f"/thread {thread.name}, then "
                how = "/allow, /allow thread or /deny" if thread.asks_permission else "a reply"
                yield "ansiyellow", f"{label}Waiting for you: {move}{how}"
            else:
                yield "ansibrightblack", label + (status_of(thread) or "…")
        if self._aside:
            yield "ansibrightblack", self._aside
